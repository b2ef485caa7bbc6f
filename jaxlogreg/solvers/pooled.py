"""A metric for models, or classes, that share X and are too many for a Hessian each.

One Gram matrix gives a basis in which both it and the ridge are diagonal. There, a model's Hessian
is close to its mean curvature times the Gram matrix plus its ridge, whatever its alpha. Where that
converges slowly, the Hessian is measured exactly on the head of the basis: the directions in which
the data outweighs the ridge the most.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.backend import Array, matmul, namespace, pytree, static
from jaxlogreg.cholesky import inverse_root, inverse_sqrt
from jaxlogreg.design.matrix import grams_of, product
from jaxlogreg.families import Family
from jaxlogreg.objective import terms
from jaxlogreg.objective.objective import Objective
from jaxlogreg.rows.block import Block
from jaxlogreg.solvers.metric import Metric, for_centred, for_raw, whole_hessian

TYPICAL_CURVATURE = 0.1


class Basis(NamedTuple):
    """`vectors` (1, 1 + d, 1 + d) has a direction in each row, for columns less `center`.

    Along each, the Gram matrix per unit of weight is `gram` and the mean ridge is `ridge`.
    """

    vectors: Array
    center: Array
    gram: Array
    ridge: Array
    conditioning: Array


@pytree
class PooledMetric(Metric):
    """`scale` (M, K, 1 + d) applies after the basis, and then any `head` to its first part."""

    vectors: Array
    center: Array
    scale: Array
    head: Array | None
    family: Family = static()

    def whiten(self, gradient: Array) -> Array:
        slopes = self.family.without_shift(gradient.reshape(self.scale.shape))
        slopes = for_centred(slopes, self.center).astype(self.vectors.dtype)
        scaled = self.scale * product(slopes, self.vectors.swapaxes(1, 2))
        return self._with_head(scaled, is_transposed=False).reshape(gradient.shape)

    def unwhiten(self, step: Array) -> Array:
        scaled = self.scale * self._with_head(step.reshape(self.scale.shape), is_transposed=True)
        change = product(scaled.astype(self.vectors.dtype), self.vectors).astype(step.dtype)
        return self.family.without_shift(for_raw(change, self.center)).reshape(step.shape)

    def _with_head(self, values: Array, is_transposed: bool) -> Array:
        if self.head is None:
            return values
        n_models, n_outputs, _ = values.shape
        size = self.head.shape[-1] // n_outputs
        matrix = self.head if is_transposed else self.head.swapaxes(1, 2)
        head = product(values[..., :size].reshape(n_models, 1, -1), matrix)
        parts = [head.reshape(n_models, n_outputs, size), values[..., size:]]
        return namespace(head).concatenate(parts, -1)


def _mean_gram(block: Block) -> Array:
    if block.weights is None:
        return terms.gram(block)
    # An invalid model must not spoil the others.
    weights = namespace(block.weights).nan_to_num(block.weights, posinf=0, neginf=0)
    return terms.gram(block._replace(weights=weights.mean(0, keepdims=True)))


def basis_of(objective: Objective, dtype: Any) -> Basis:
    gram = objective.rows.sum(_mean_gram)
    xp, ridge = namespace(gram), objective.by_output(objective.ridge).mean((0, 1))
    free = objective.by_output(objective.free).any((0, 1))[None]
    root, conditioning = inverse_root(TYPICAL_CURVATURE * gram + xp.diag(ridge), free, dtype)
    whitening = root[0].astype(dtype)
    of_ridge = whitening * xp.sqrt(ridge).astype(dtype)
    is_fixed = xp.diag(2 * (root[0].diagonal() == 0)).astype(dtype)  # sorts those columns last
    share, rotation = xp.linalg.eigh(xp.nan_to_num(matmul(of_ridge, of_ridge.T)) + is_fixed)
    share = share.clip(0, 1).astype(ridge.dtype)
    vectors, per_weight = matmul(rotation.T, whitening), (1 - share) / gram[0, 0, 0]
    return Basis(
        vectors[None],
        objective.center[:, None],
        per_weight / TYPICAL_CURVATURE,
        share,
        conditioning,
    )


def _curvature_totals(block: Block, family: Family, theta: Array) -> Array:
    eta = terms.linear_predictor(block, family, theta)
    return terms.curvature_by_output(block, family, eta).sum(-1)


def _head_blocks(block: Block, family: Family, theta: Array, head: Array) -> tuple[Array, Array]:
    eta = terms.linear_predictor(block, family, theta)
    blocks = grams_of(block.X.times(head), terms.curvature_by_pair(block, family, eta))
    return blocks, terms.curvature_by_output(block, family, eta).sum(-1)


def pooled_metric(
    objective: Objective, theta: Array, basis: Basis, size: int, dtype: Any, is_detailed: Array
) -> PooledMetric:
    """With `is_detailed`, exact on the first `size` directions of the basis."""
    xp, family, weight = namespace(theta), objective.family, objective.total_weight[:, :, None]
    strength = objective.ridge.sum(-1)[:, None, None]
    ridge = xp.nan_to_num(strength / strength.mean()) * basis.ridge
    conditioning = basis.conditioning * xp.ones_like(objective.total_weight)

    def from_totals(totals: Array) -> PooledMetric:
        scale = inverse_sqrt((totals[..., None] * basis.gram + ridge) / weight, np.True_)
        return PooledMetric(theta, conditioning, basis.vectors, basis.center, scale, None, family)

    def rough() -> PooledMetric:
        metric = from_totals(objective.sum(_curvature_totals, theta))
        if not objective.each.is_traced:
            return metric
        identity = xp.eye(family.n_outputs * size, dtype=theta.dtype)
        return replace(metric, head=xp.tile(identity, (len(theta), 1, 1)))

    def detailed() -> PooledMetric:
        directions = for_raw(basis.vectors[:, :size].astype(theta.dtype), basis.center)
        blocks, totals = objective.sum(_head_blocks, theta, directions)
        hessian = whole_hessian(blocks, family, xp.tile(ridge[:, 0, :size], family.n_outputs))
        head, _ = inverse_root(hessian / weight, np.True_, dtype)
        metric = from_totals(totals)
        scale = xp.where(xp.arange(metric.scale.shape[-1]) < size, 1, metric.scale)
        return replace(metric, scale=scale, head=head)

    return objective.each.either(is_detailed, detailed, rough)
