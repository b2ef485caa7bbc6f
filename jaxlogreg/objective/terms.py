"""What one block of rows adds to each sum that a fit needs. `theta` is (M, K, 1 + d)."""

from typing import NamedTuple

import numpy as np

from jaxlogreg.backend import Array, namespace, pairs
from jaxlogreg.families import Family, derivatives
from jaxlogreg.rows.block import Block

CURVATURE_ELEMENTS = 2**17
"""The host computes this many second derivatives at a time, which stay in the cache."""
FINITE = 40.0
"""Up to this `eta`, an exponential loss and its square are finite in float32."""


class Totals(NamedTuple):
    class_weights: Array
    offset: Array
    n_invalid: Array


def linear_predictor(block: Block, family: Family, theta: Array) -> Array:
    eta = family.predictors(block.X, block.y, theta)
    if block.offset is not None:
        eta = eta + block.offset
    if family.may_overflow and block.weights is not None:  # 0·∞ would spoil every sum
        eta = namespace(eta).where(block.weights[:, None] == 0, eta.clip(-FINITE, FINITE), eta)
    if len(eta) < len(block.y):
        return namespace(eta).broadcast_to(eta, (len(block.y), *eta.shape[1:]))
    return eta


def row_weights(block: Block) -> Array:
    """(M, 1, n)."""
    if block.weights is None:
        return namespace(block.y).ones((1, 1, block.y.shape[-1]), block.y.dtype)
    return block.weights[:, None]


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
    return block.total(derivatives.loss(family, linear_predictor(block, family, theta), block.y))


def loss_and_gradient(block: Block, family: Family, theta: Array) -> tuple[Array, Array]:
    eta, design = linear_predictor(block, family, theta), family.design(block.X, block.y)
    losses, slopes = derivatives.loss_and_slope(family, eta, block.y)
    return block.total(losses), design.transpose_times(block.weighted(slopes))


def hessian_times(block: Block, family: Family, theta: Array, vector: Array) -> Array:
    eta, design = linear_predictor(block, family, theta), family.design(block.X, block.y)
    curved = derivatives.curvature_times(family, eta, block.y, design.times(vector))
    return design.transpose_times(block.weighted(curved))


def moments(block: Block) -> tuple[Array, Array]:
    """Σw·z for z = [1, x], and Σw·z² for z = [1, x − center]."""
    weights = row_weights(block)
    return block.X.transpose_times(weights)[:, 0], block.X.gram_diagonal(weights)[:, 0]


def gram(block: Block) -> Array:
    return block.X.gram(row_weights(block))[:, 0]


def curvature_by_pair(block: Block, family: Family, eta: Array) -> Array:
    """Each row's weighted second derivatives for the `pairs` of predictors, to steer by."""
    n_models, size, n_rows = eta.shape
    if size == 1:
        return block.weighted(derivatives.steering(derivatives.curvature, family, eta, block.y))
    rows, columns, _ = pairs(size)
    step = (
        max(CURVATURE_ELEMENTS // (n_models * size**2), 64)
        if isinstance(eta, np.ndarray)
        else n_rows
    )
    parts = [
        derivatives.curvature(family, eta[..., at : at + step], block.y[..., at : at + step])[
            :, rows * size + columns
        ]
        for at in range(0, n_rows, step)
    ]
    return block.weighted(namespace(eta).concatenate(parts, -1))


def hessian_blocks(block: Block, family: Family, theta: Array) -> Array:
    """The centred Hessian, one block for each pair of outputs: (M, pairs, 1 + d, 1 + d)."""
    curvature = curvature_by_pair(block, family, linear_predictor(block, family, theta))
    return family.design(block.X, block.y).gram(curvature)


def join_blocks(blocks: Array, n_outputs: int) -> Array:
    """Arrange `hessian_blocks` as (M, K, 1 + d, K, 1 + d)."""
    return (blocks[:, None] if n_outputs == 1 else blocks[:, pairs(n_outputs)[2]]).swapaxes(2, 3)


def hessian_diagonal(block: Block, family: Family, theta: Array) -> tuple[Array, Array]:
    """The Hessian's row for the intercept, and its centred diagonal."""
    eta = linear_predictor(block, family, theta)
    if (design := family.design(block.X, block.y)) is not block.X:
        return design.first_row_and_diagonal(curvature_by_pair(block, family, eta))
    curvature = curvature_by_output(block, family, eta)
    return block.X.transpose_times(curvature), block.X.gram_diagonal(curvature)


def curvature_by_output(block: Block, family: Family, eta: Array) -> Array:
    kind = derivatives.curvature_diagonal
    return block.weighted(derivatives.steering(kind, family, eta, block.y))
