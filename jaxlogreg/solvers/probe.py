"""Whether a Hessian's rounding hides a direction that moves some row, for `solve`.

Newton's step along such a direction is far too short, so a small gap and a small strain prove
nothing. Dependent columns leave one that moves no row, which is harmless.

Products with the Hessian, made row by row, have twice the digits of the matrix. So refinement takes
from a trial direction all that the matrix shows, and leaves what it hides.
"""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxlogreg.backend import Array
from jaxlogreg.cholesky import rounding_level
from jaxlogreg.families import Family
from jaxlogreg.objective import terms
from jaxlogreg.objective.objective import Objective
from jaxlogreg.rows.block import Block
from jaxlogreg.solvers.metric import Metric
from jaxlogreg.solvers.status import Status

DOUBTFUL = 128
"""A conditioning, in rounding levels. A factorisation may raise the diagonal by 100 of them."""
MOST_REFINEMENTS = 30
"""Enough to remove a direction along which Newton's step has a third of its true length."""
LAST_PLACES = 4
"""A sum that cancels to this many units in the last place of its terms counts as zero."""


def unless_hidden(status: Array, objective: Objective, metric: Metric) -> Array:
    """`status`, with STALLED for each CONVERGED that the exact `metric` cannot vouch for."""
    theta, size, rng = metric.theta, metric.theta.shape[1], np.random.default_rng(0)
    mixture = rng.choice([-1, 1], size) * rng.uniform(0.5, 1, size)
    first = metric.unwhiten(jnp.asarray(mixture[None], theta.dtype))

    def refine(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        trial, is_open, count = state
        trial -= metric.unwhiten(metric.whiten(objective.hessian_times(theta, trial)))
        n_moved = objective.sum(_n_moved, trial, objective.by_output(first))
        return trial, is_open & (n_moved > 0), count + 1

    is_doubtful = metric.conditioning <= DOUBTFUL * rounding_level(theta.dtype, size)
    _, is_hidden, _ = lax.while_loop(
        lambda state: state[1].any() & (state[2] < MOST_REFINEMENTS),
        refine,
        (first, is_doubtful & (status == Status.CONVERGED), 0),
    )
    return jnp.where(is_hidden, Status.STALLED, status).astype(status.dtype)


def _n_moved(block: Block, family: Family, trial: Array, first: Array) -> Array:
    """The rows that `trial` moves by more than the rounding of a direction as large as `first`."""
    X: Any = block.X
    is_used, width = terms.row_weights(block) != 0, 1 + X.values.shape[-1]
    sizes = replace(X, values=abs(X.values)).times(abs(first[..., :width]))
    sizes = jnp.where(is_used, sizes.max(1, keepdims=True), 0)
    # Refinement spreads each row's rounding over the others.
    sizes += sizes.sum(-1, keepdims=True) / is_used.sum(-1, keepdims=True)
    moves = family.without_shift(family.design(X, block.y).times(trial), 1)
    is_still = abs(moves) <= LAST_PLACES * jnp.finfo(trial.dtype).eps * sizes
    return (is_used & ~is_still).sum((1, 2), trial.dtype)[:, None]
