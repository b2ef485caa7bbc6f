"""Changes of variables under which the Hessian is close to the identity.

A metric whitens a gradient. Half the squared length of the result estimates how far the cost is
above its minimum, and the transposed map turns it into Newton's step. Three kinds trade accuracy
for cost: "exact" is each model's own Hessian, "diagonal" its diagonal, and `pooled` lies between.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from jaxlogreg.backend import Array, dot, namespace, pytree, static
from jaxlogreg.cholesky import inverse_root, inverse_sqrt
from jaxlogreg.design.matrix import product, rounding_noise
from jaxlogreg.families import Family
from jaxlogreg.objective import terms
from jaxlogreg.objective.objective import Objective


@pytree
class Metric(ABC):
    """Measured at `theta`. `conditioning` (M, 1) is as in `inverse_root`."""

    theta: Array
    conditioning: Array

    @property
    def is_true(self) -> bool:
        """Whether it is the whole Hessian in the working precision."""
        return False

    @abstractmethod
    def whiten(self, gradient: Array) -> Array: ...

    @abstractmethod
    def unwhiten(self, step: Array) -> Array: ...


@pytree
class ExactMetric(Metric):
    """`root` (M, P, P) is R such that RᵀR is the inverse Hessian."""

    root: Array
    is_rounded: bool = static()

    @property
    def is_true(self) -> bool:
        return not self.is_rounded

    def whiten(self, gradient: Array) -> Array:
        return product(gradient[:, None], self.root.swapaxes(1, 2))[:, 0]

    def unwhiten(self, step: Array) -> Array:
        return product(step[:, None], self.root)[:, 0]


@pytree
class DiagonalMetric(Metric):
    """Centre by `center` (M, K, d), then multiply by `scale` (M, K, 1 + d)."""

    center: Array
    scale: Array
    family: Family = static()

    def whiten(self, gradient: Array) -> Array:
        slopes = self.family.without_shift(gradient.reshape(self.scale.shape))
        return (for_centred(slopes, self.center) * self.scale).reshape(gradient.shape)

    def unwhiten(self, step: Array) -> Array:
        change = for_raw(step.reshape(self.scale.shape) * self.scale, self.center)
        return self.family.without_shift(change).reshape(step.shape)


def for_centred(slopes: Array, center: Array) -> Array:
    """A gradient (..., 1 + d), as that for columns with `center` taken off."""
    first = slopes[..., :1]
    return namespace(slopes).concatenate([first, slopes[..., 1:] - center * first], -1)


def for_raw(change: Array, center: Array) -> Array:
    """A step (..., 1 + d) for centred columns, as that for the user's own."""
    rest = change[..., 1:]
    return namespace(change).concatenate([change[..., :1] - dot(rest, center), rest], -1)


def joined_hessian(blocks: Array, family: Family) -> Array:
    """(M, K, 1 + d, K, 1 + d), from `terms.hessian_blocks`."""
    hessian = terms.join_blocks(blocks, family.n_outputs)
    if not family.has_shift:
        return hessian
    # An output's own curvature rounds away where it is nearly certain. The others' add up to it.
    is_own = np.eye(family.n_outputs, dtype=bool)[:, None, :, None]
    others = hessian * ~is_own
    return others - is_own * others.sum(3, keepdims=True)


def whole_hessian(blocks: Array, family: Family, ridge: Array) -> Array:
    """(M, P, P), from `terms.hessian_blocks`."""
    xp, n_outputs, width = namespace(blocks), family.n_outputs, blocks.shape[-1]
    hessian = joined_hessian(blocks, family)
    if family.has_shift:
        # Any curvature will do for the shift that the loss ignores; this keeps the scale.
        typical = xp.einsum("mkpkp->mp", hessian) / n_outputs**2
        hessian = hessian + with_diagonal(0 * blocks[:, 0], typical)[:, None, :, None]
    return with_diagonal(hessian.reshape(len(blocks), n_outputs * width, -1), ridge)


def with_diagonal(matrix: Array, entries: Array) -> Array:
    """`matrix` (M, P, P) plus `entries` (M, P) along its diagonal."""
    if not isinstance(matrix, np.ndarray):
        return matrix + entries[:, None] * np.eye(entries.shape[-1], dtype=bool)
    matrix = np.array(matrix, np.float64, order="C")
    matrix.reshape(len(matrix), -1)[:, :: entries.shape[-1] + 1] += entries
    return matrix


def exact_metric(
    objective: Objective,
    theta: Array,
    dtype: Any,
    steers: bool = False,
    term: Any = terms.hessian_blocks,
) -> ExactMetric:
    """`dtype` is the precision of the objective's Gram matrices.

    One that `steers` a solver gives a trace of curvature to a column whose own has underflowed.
    Its rows may lie far on their wrong sides, and the gap must show their pull.
    """
    family, blocks = objective.family, objective.sum(term, theta)
    hessian = whole_hessian(blocks, family, objective.ridge) / objective.total_weight[:, :, None]
    of_intercepts = objective.by_output(hessian.diagonal(0, 1, 2))[..., :1]
    noise = (of_intercepts * rounding_noise(objective.center)[:, None]).reshape(theta.shape)
    root, conditioning = inverse_root(hessian, objective.free, dtype, noise)
    if steers and (objective.each.is_traced or not conditioning.all()):
        is_lost = objective.free & (hessian.diagonal(0, 1, 2) == 0) & (noise == 0)
        root = with_diagonal(root, is_lost * root.dtype.type(np.finfo(root.dtype).tiny ** -0.1))
    by_output = root.reshape(*root.shape[:2], family.n_outputs, -1)
    by_output = family.without_shift(for_raw(by_output, objective.center[:, None, None]), 2)
    return ExactMetric(theta, conditioning, by_output.reshape(root.shape), dtype != theta.dtype)


def diagonal_metric(objective: Objective, theta: Array) -> DiagonalMetric:
    xp, (first_row, diagonal) = namespace(theta), objective.sum(terms.hessian_diagonal, theta)
    curvature, squares, given = first_row[..., :1], diagonal[..., 1:], objective.center[:, None]
    # Centring at the weighted mean takes out the largest correlation, that with the intercept.
    center = xp.where(objective.has_intercept[:, None], first_row[..., 1:] / curvature, given)
    squares = xp.maximum(squares - curvature * (center - given) ** 2, 1e-6 * squares)
    diagonal = xp.concatenate([curvature, squares], -1).reshape(theta.shape) + objective.ridge
    scale = objective.by_output(inverse_sqrt(diagonal / objective.total_weight, objective.free))
    conditioning = xp.ones_like(objective.total_weight)
    return DiagonalMetric(theta, conditioning, center, scale, objective.family)


def conditioning_of_columns(objective: Objective) -> Array:
    """That of the Gram matrix, which no saturated linear predictor can spoil."""
    gram = objective.gram()
    return inverse_root(gram, objective.by_output(objective.free)[:, 0], gram.dtype)[1]
