"""A metric for models, or classes, that share X and are too many for a Hessian each.

One Gram matrix gives a basis in which both it and the ridge are diagonal. There, a model's Hessian
is close to its mean curvature times the Gram matrix plus its ridge, whatever its alpha. Where that
converges slowly, the Hessian is measured exactly on the head of the basis: the directions in which
the data outweighs the ridge the most.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp

from jaxlogreg.backend import EXACT, Array, contract, either, kernel, namespace, pytree
from jaxlogreg.design.dense import Dense
from jaxlogreg.design.rows import Block
from jaxlogreg.objective import terms
from jaxlogreg.objective.objective import Objective
from jaxlogreg.solvers.metric import Metric, factor, factor_blocks, inverse_root

TYPICAL_CURVATURE = 0.1


class Basis(NamedTuple):
    """`vectors` (1, 1 + d, 1 + d) has a direction in each row, in centred coordinates.

    Along each, the Gram matrix per unit of weight is `gram` and the mean ridge is `ridge`.
    """

    vectors: Array
    gram: Array
    ridge: Array
    conditioning: Array


@pytree
class PooledMetric(Metric):
    """`root` holds the basis, and `scale` applies after it, as does `head` to its first part."""

    head: Array

    def transform(self, centered: Array) -> Array:
        scaled = self.scale * contract("mkq,pq->mkp", centered, self.root[0])
        return self._with_head("mq,mpq->mp", scaled)

    def transposed_transform(self, step: Array) -> Array:
        by_output = step.reshape(len(step), self.n_outputs, -1)
        scaled = self.scale * self._with_head("mp,mpq->mq", by_output)
        return contract("mkp,pq->mkq", scaled, self.root[0])

    def _with_head(self, pattern: str, values: Array) -> Array:
        n_models, n_outputs, _ = values.shape
        size = self.head.shape[-1] // n_outputs
        head = contract(pattern, values[..., :size].reshape(n_models, -1), self.head)
        parts = [head.reshape(n_models, n_outputs, size), values[..., size:]]
        return namespace(head).concatenate(parts, -1)


def _mean_gram(block: Block, options: terms.GramOptions) -> Array:
    # An invalid model must not spoil the others.
    weights = jnp.nan_to_num(block.weights, posinf=0, neginf=0).mean(0, keepdims=True)
    return terms.gram(replace(block, weights=weights), options).astype(weights.dtype)


def _diagonalise(gram: Array, bare: Objective, dtype: Any) -> Basis:
    ridge, free = bare.by_output(bare.ridge).mean((0, 1)), bare.free.any(0, keepdims=True)
    total = gram[0, 0, 0, 0]
    scale, root, conditioning = factor(TYPICAL_CURVATURE * gram[0] + jnp.diag(ridge), free, dtype)
    whitening = root[0] * scale
    of_ridge = (whitening * jnp.sqrt(ridge)).astype(dtype)
    is_fixed = jnp.diag(2 * (scale[0] == 0)).astype(dtype)  # sorts those columns last
    share, rotation = jnp.linalg.eigh(jnp.matmul(of_ridge, of_ridge.T, precision=EXACT) + is_fixed)
    share = share.clip(0, 1).astype(gram.dtype)
    vectors = jnp.matmul(rotation.T.astype(gram.dtype), whitening, precision=EXACT)
    return Basis(vectors[None], (1 - share) / TYPICAL_CURVATURE / total, share, conditioning)


_finish_basis = kernel(_diagonalise, (2,))


def basis_of(objective: Objective, dtype: Any) -> Basis:
    gram = objective.curvature_rows.sum(_mean_gram, terms.GramOptions(objective.center, dtype))
    return _finish_basis(gram, objective.without_rows(), dtype)


def _curvature_totals(block: Block, likelihood: terms.Likelihood, theta: Array) -> Array:
    curvature = terms.row_curvature(likelihood.loss.curvature_diagonal, block, likelihood, theta)
    return curvature.sum(-1, keepdims=True)


def _head_blocks(
    block: Block, likelihood: terms.Likelihood, theta: Array, head: Array, gram: terms.GramOptions
) -> tuple[Array, Array]:
    along = terms.times(block, head) - (head[..., 1:] * gram.center).sum(-1, keepdims=True)
    curvature = terms.row_curvature(likelihood.loss.curvature, block, likelihood, theta)
    blocks = Dense(along, columnar=True).gram(curvature, jnp.zeros_like(head[..., 0]), gram.dtype)
    return blocks.astype(theta.dtype), _curvature_totals(block, likelihood, theta)


def _own_ridge(basis: Basis, bare: Objective) -> Array:
    strength = bare.ridge.sum(-1)[:, None, None]
    return jnp.nan_to_num(strength / strength.mean()) * basis.ridge


def _rough(totals: Array, basis: Basis, bare: Objective, size: int) -> PooledMetric:
    diagonal = (totals * basis.gram + _own_ridge(basis, bare)) / bare.total_weight[:, :, None]
    n_head = bare.n_outputs * size
    head = jnp.broadcast_to(jnp.eye(n_head, dtype=totals.dtype), (len(totals), n_head, n_head))
    scale = inverse_root(diagonal, jnp.bool(True))
    center = bare.center[:, None]
    return PooledMetric(center, scale, basis.vectors, basis.conditioning, bare.n_outputs, head)


def _detailed(sums: tuple[Array, Array], basis: Basis, bare: Objective, dtype: Any) -> PooledMetric:
    blocks, size = sums[0][..., 1:, 1:], sums[0].shape[-1] - 1
    metric = _rough(sums[1], basis, bare, size)
    ridge = jnp.tile(_own_ridge(basis, bare)[:, 0, :size], bare.n_outputs)
    free = jnp.ones((1, size), bool)
    scale, head, _ = factor_blocks(blocks, replace(bare, ridge=ridge, free=free), dtype)
    return replace(metric, scale=metric.scale.at[..., :size].set(scale), head=head)


_finish_rough, _finish_detailed = kernel(_rough, (3,)), kernel(_detailed, (3,))


def pooled_metric_at(
    objective: Objective, theta: Array, basis: Basis, size: int, dtype: Any, is_detailed: Array
) -> PooledMetric:
    """With `is_detailed`, exact on the first `size` directions of the basis."""
    rows, bare = objective.curvature_rows, objective.without_rows()
    at = (objective.likelihood, objective.by_output(theta))

    def detailed() -> PooledMetric:
        head = namespace(basis).asarray(basis.vectors)[:, :size]
        sums = rows.sum(_head_blocks, *at, head, terms.GramOptions(objective.center, dtype))
        return _finish_detailed(sums, basis, bare, dtype)

    def rough() -> PooledMetric:
        return _finish_rough(rows.sum(_curvature_totals, *at), basis, bare, size)

    return either(is_detailed, detailed, rough)
