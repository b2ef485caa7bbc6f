"""What one block of rows adds to each sum that a fit needs.

`theta` is (M, K, 1 + d), intercept first. The loss is mapped over the models with `vmap`, and its
derivatives come from autodiff; the products with X serve all models at once.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxlogreg.backend import Array, pytree, static
from jaxlogreg.design.rows import Block
from jaxlogreg.objective.losses import Loss

REACH_POWER = 16
"""Sums are all that rows offer, so this power's norm stands in for a maximum over rows."""


@pytree
class Likelihood:
    """A loss, and for one-vs-all the class (M, 1) that each model takes as its event."""

    loss: Loss
    events: Array | None = None

    def labels(self, block: Block) -> Array:
        if self.events is None:
            return block.y
        return (block.y == self.events).astype(block.y.dtype)

    def per_row(self, method: Callable[..., Array], block: Block, eta: Array, *more: Any) -> Array:
        labels = jnp.broadcast_to(self.labels(block), (len(eta), eta.shape[-1]))
        return jax.vmap(method)(eta, labels, *more)


@pytree
class GramOptions:
    """The point (M, d) about which columns are centred, and the precision of the product."""

    center: Array
    dtype: Any = static()


class Totals(NamedTuple):
    class_weights: Array
    offset: Array
    n_invalid: Array


def times(block: Block, theta: Array) -> Array:
    return theta[..., :1] + block.X.times(theta[..., 1:])


def transpose_times(block: Block, values: Array) -> Array:
    # Fused into the concatenation, the sum would not be vectorised.
    total = jax.lax.optimization_barrier(values.sum(-1, keepdims=True))
    return jnp.concatenate([total, block.X.transpose_times(values)], -1)


def linear_predictor(block: Block, theta: Array) -> Array:
    eta = times(block, theta)
    return eta if block.offset is None else eta + block.offset


def totals(block: Block, likelihood: Likelihood) -> Totals:
    labels, weights = likelihood.labels(block), block.weights
    shares = jax.vmap(likelihood.loss.class_shares)(labels)
    offset = jnp.zeros((1, 1, 1), weights.dtype) if block.offset is None else block.offset
    invalid = ~likelihood.loss.is_valid(labels) | (weights < 0)
    return Totals(
        (weights[:, None] * shares).sum(-1),
        (weights[:, None] * offset).sum(-1),
        invalid.sum(-1, keepdims=True),
    )


def loss_sum(block: Block, likelihood: Likelihood, theta: Array) -> Array:
    eta = linear_predictor(block, theta)
    losses = likelihood.per_row(likelihood.loss.value, block, eta)
    return (block.weights * losses).sum(-1, keepdims=True)


def loss_and_gradient(block: Block, likelihood: Likelihood, theta: Array) -> tuple[Array, Array]:
    eta = linear_predictor(block, theta)
    losses, pull_back = jax.vjp(
        lambda eta: likelihood.per_row(likelihood.loss.value, block, eta), eta
    )
    (slopes,) = pull_back(jnp.broadcast_to(block.weights, losses.shape))
    return (block.weights * losses).sum(-1, keepdims=True), transpose_times(block, slopes)


def rough_loss_and_gradient(
    block: Any, likelihood: Likelihood, theta: Array, center: Array
) -> tuple[Array, Array]:
    """The same to about seven digits, from a dense block in float32 with its columns centred."""
    center = center[:, None]
    rounded = jax.tree.map(
        lambda values: values.astype(jnp.float32),
        (
            replace(block, X=block.X.centered(center[:, 0])),
            theta.at[..., 0].add((theta[..., 1:] * center).sum(-1)),
        ),
    )
    loss, slope = loss_and_gradient(rounded[0], likelihood, rounded[1])
    loss, slope = loss.astype(theta.dtype), slope.astype(theta.dtype)
    return loss, slope.at[..., 1:].add(slope[..., :1] * center)


def hessian_times(block: Block, likelihood: Likelihood, theta: Array, vector: Array) -> Array:
    eta, change = linear_predictor(block, theta), times(block, vector)
    curved = likelihood.per_row(likelihood.loss.curvature_times, block, eta, change)
    return transpose_times(block, block.weights[:, None] * curved)


def moments(block: Block, center: Array) -> tuple[Array, Array, Array]:
    """Σw, and for each column Σw·x and Σw·(x − center)²."""
    weights = block.weights[:, None]
    sums, squares = block.X.transpose_times(weights), block.X.gram_diagonal(weights, center)
    return weights.sum(-1), sums[:, 0], squares[:, 0]


def gram(block: Block, options: GramOptions) -> Array:
    return block.X.gram(block.weights[:, None], options.center, options.dtype)


def row_curvature(
    method: Callable[..., Array], block: Block, likelihood: Likelihood, theta: Array
) -> Array:
    curvature = likelihood.per_row(method, block, linear_predictor(block, theta))
    return block.weights[:, None] * curvature


def hessian_blocks(block: Block, likelihood: Likelihood, theta: Array, gram: GramOptions) -> Array:
    """The centred Hessian, one block for each pair of outputs: (M, pairs, 1 + d, 1 + d)."""
    curvature = row_curvature(likelihood.loss.curvature, block, likelihood, theta)
    return block.X.gram(curvature, gram.center, gram.dtype).astype(theta.dtype)


def hessian_diagonal(
    block: Block, likelihood: Likelihood, theta: Array, gram: GramOptions
) -> tuple[Array, Array]:
    """The Hessian's row for the intercept, and the centred diagonal for the coefficients."""
    curvature = row_curvature(likelihood.loss.curvature_diagonal, block, likelihood, theta)
    return transpose_times(block, curvature), block.X.gram_diagonal(curvature, gram.center)


def reach(block: Block, *changes: Array) -> list[Array]:
    """For each change of theta, Σ |change of the linear predictor| ^ REACH_POWER."""
    moves = (jnp.where(block.weights[:, None] != 0, times(block, change), 0) for change in changes)
    return [(move**REACH_POWER).sum((1, 2))[:, None] for move in moves]
