"""What one block of rows adds to each sum that a fit needs. `theta` is (M, K, 1 + d)."""

from typing import NamedTuple

import numpy as np

from jaxlogreg.backend import Array, namespace, pairs
from jaxlogreg.families import Family, derivatives
from jaxlogreg.rows.block import Block

CURVATURE_ELEMENTS = 2**17
"""The host computes this many second derivatives at a time, which stay in the cache."""


class Totals(NamedTuple):
    class_weights: Array
    offset: Array
    n_invalid: Array


def linear_predictor(block: Block, theta: Array) -> Array:
    eta = block.X.times(theta)
    if block.offset is not None:
        eta = eta + block.offset
    if len(eta) < len(block.y):
        return namespace(eta).broadcast_to(eta, (len(block.y), *eta.shape[1:]))
    return eta


def row_weights(block: Block) -> Array:
    """(M, 1, n)."""
    return (namespace(block.y).ones_like(block.y[:1]) if block.weights is None else block.weights)[
        :, None
    ]


def totals(block: Block, family: Family) -> Totals:
    xp, is_valid = namespace(block.y), family.is_valid(block.y)
    if block.weights is not None:
        is_valid = is_valid & ~(block.weights < 0)
    return Totals(
        family.class_weights(block.y, block.total),
        xp.zeros((1, 1), block.y.dtype) if block.offset is None else block.total(block.offset),
        1 - is_valid.all(-1, keepdims=True),
    )


def loss_sum(block: Block, family: Family, theta: Array) -> Array:
    return block.total(derivatives.loss(family, linear_predictor(block, theta), block.y))


def loss_and_gradient(block: Block, family: Family, theta: Array) -> tuple[Array, Array]:
    losses, slopes = derivatives.loss_and_slope(family, linear_predictor(block, theta), block.y)
    return block.total(losses), block.X.transpose_times(block.weighted(slopes))


def hessian_times(block: Block, family: Family, theta: Array, vector: Array) -> Array:
    eta, change = linear_predictor(block, theta), block.X.times(vector)
    curved = derivatives.curvature_times(family, eta, block.y, change)
    return block.X.transpose_times(block.weighted(curved))


def moments(block: Block) -> tuple[Array, Array]:
    """Σw·z for z = [1, x], and Σw·z² for z = [1, x − center]."""
    weights = row_weights(block)
    return block.X.transpose_times(weights)[:, 0], block.X.gram_diagonal(weights)[:, 0]


def gram(block: Block) -> Array:
    return block.X.gram(row_weights(block))[:, 0]


def curvature_by_pair(block: Block, family: Family, eta: Array) -> Array:
    """Each row's weighted second derivatives, for the pairs of outputs in `pairs`."""
    n_models, size, n_rows = eta.shape
    if size == 1:
        return block.weighted(derivatives.curvature(family, eta, block.y))
    rows, columns, _ = pairs(size)
    step = (
        max(CURVATURE_ELEMENTS // (n_models * size**2), 64)
        if isinstance(eta, np.ndarray)
        else n_rows
    )
    parts = [
        derivatives.curvature(family, eta[..., at : at + step], block.y[:, at : at + step])[
            :, rows * size + columns
        ]
        for at in range(0, n_rows, step)
    ]
    return block.weighted(namespace(eta).concatenate(parts, -1))


def hessian_blocks(block: Block, family: Family, theta: Array) -> Array:
    """The centred Hessian, one block for each pair of outputs: (M, pairs, 1 + d, 1 + d)."""
    return block.X.gram(curvature_by_pair(block, family, linear_predictor(block, theta)))


def join_blocks(blocks: Array, n_outputs: int) -> Array:
    """Arrange `hessian_blocks` as (M, K, 1 + d, K, 1 + d)."""
    return (blocks[:, None] if n_outputs == 1 else blocks[:, pairs(n_outputs)[2]]).swapaxes(2, 3)


def hessian_diagonal(block: Block, family: Family, theta: Array) -> tuple[Array, Array]:
    """The Hessian's row for the intercept, and its centred diagonal."""
    eta = linear_predictor(block, theta)
    curvature = block.weighted(derivatives.curvature_diagonal(family, eta, block.y))
    return block.X.transpose_times(curvature), block.X.gram_diagonal(curvature)
