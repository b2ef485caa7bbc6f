"""What one block of rows adds to the sums that inference needs. See `objective.terms`."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxlogreg.backend import Array, pytree, static
from jaxlogreg.design.rows import Block
from jaxlogreg.objective import terms
from jaxlogreg.objective.terms import Likelihood


@pytree
class Wanted:
    """Which matrices to add up, for columns centred at `center` (M, d)."""

    center: Array
    information: bool = static()
    meat: bool = static()


class FitSums(NamedTuple):
    loss: Array
    saturated_loss: Array
    class_weights: Array
    offset: Array
    n_offsets: Array
    n_rows: Array
    information: Array | None
    meat: Array | None


def fit_sums(block: Block, likelihood: Likelihood, theta: Array, wanted: Wanted) -> FitSums:
    """Everything that the ordinary table needs, in one reading of X."""
    totals, labels = terms.totals(block, likelihood), likelihood.labels(block)
    information = meat = None
    if wanted.information:
        options = terms.GramOptions(wanted.center, theta.dtype)
        information = terms.hessian_blocks(block, likelihood, theta, options)
    if wanted.meat:
        eta = terms.linear_predictor(block, theta)
        scores = block.weights[:, None] * likelihood.per_row(likelihood.loss.slope, block, eta)
        meat = _outer_products(block, scores, wanted.center)
    is_share = (labels > 0) & (labels < 1)
    entropy = jnp.where(is_share, -labels * jnp.log(labels) - (1 - labels) * jnp.log1p(-labels), 0)
    return FitSums(
        terms.loss_sum(block, likelihood, theta)[:, 0],
        (block.weights * entropy).sum(-1),
        totals.class_weights,
        totals.offset,
        jnp.zeros((), int) if block.offset is None else (block.offset != 0).sum(),
        (block.weights > 0).sum(-1),
        information,
        meat,
    )


def score_products(block: Block, center: Array) -> Array:
    """The meat of a sandwich, for scores that travel in the offset's place."""
    return _outer_products(block, block.weights[:, None] * block.offset, center)


def _outer_products(block: Block, scores: Array, center: Array) -> Array:
    left, right = np.triu_indices(scores.shape[1])
    return block.X.gram(scores[:, left] * scores[:, right], center, scores.dtype)


def intercept_sums(block: Block, likelihood: Likelihood, intercept: Array) -> tuple[Array, ...]:
    """The loss, gradient and pairwise curvature of the model with only an intercept (M, K)."""
    eta, loss = intercept[..., None] + block.offset, likelihood.loss
    value, slope, curvature = (
        likelihood.per_row(method, block, eta)
        for method in (loss.value, loss.slope, loss.curvature)
    )
    weights = block.weights[:, None]
    return (block.weights * value).sum(-1), (weights * slope).sum(-1), (weights * curvature).sum(-1)
