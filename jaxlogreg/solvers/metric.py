"""Changes of variables under which the Hessian is close to the identity.

A metric whitens a gradient. Half the squared length of the result estimates how far the cost is
above its minimum, and the transposed map turns it into Newton's step. Three kinds trade accuracy
for cost: "exact" is each model's own Hessian, "diagonal" its diagonal, and `pooled` lies between.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxlogreg.backend import (
    Array,
    contract,
    dot,
    is_traced,
    kernel,
    namespace,
    pair_numbers,
    pytree,
    static,
    to_host,
)
from jaxlogreg.objective import terms
from jaxlogreg.objective.objective import Objective
from jaxlogreg.solvers.cholesky import inverse_factor

MOST_FOR_NUMPY = 2**17
"""The host does this many multiplications in less time than it takes to call a program."""


@pytree
class Metric:
    """Centre by `center` (M, K, d), multiply by `scale` (M, K, 1 + d), then by `root`.

    `root` (M, P, P) is an inverse Cholesky factor, or None for a diagonal metric.
    `conditioning` is a lower bound on the smallest eigenvalue of the matrix that was factored.
    """

    center: Array
    scale: Array
    root: Array
    conditioning: Array
    n_outputs: int = static()

    def transform(self, centered: Array) -> Array:
        scaled = (centered * self.scale).reshape(len(centered), -1)
        return scaled if self.root is None else contract("mq,mpq->mp", scaled, self.root)

    def transposed_transform(self, step: Array) -> Array:
        scaled = step if self.root is None else contract("mp,mpq->mq", step, self.root)
        return scaled.reshape(len(step), self.n_outputs, -1) * self.scale

    def whiten(self, gradient: Array) -> Array:
        return self._apply(_whiten, gradient)

    def unwhiten(self, step: Array) -> Array:
        return self._apply(_unwhiten, step)

    def _apply(self, linear_map: Any, vectors: Array) -> Array:
        if is_traced((self, vectors)):
            return linear_map(self, vectors)
        if vectors.size * (8 if self.root is None else self.root.shape[-1]) <= MOST_FOR_NUMPY:
            return linear_map(self._on_host, vectors)
        return np.asarray(_COMPILED[linear_map](self, vectors))

    @functools.cached_property
    def _on_host(self) -> "Metric":
        return to_host(self)


def _without_shift(by_output: Array) -> Array:
    """Softmax ignores a shift of all outputs together; steps must leave that shift at zero."""
    return by_output if by_output.shape[1] == 1 else by_output - by_output.mean(1, keepdims=True)


def _whiten(metric: Metric, gradient: Array) -> Array:
    slopes = _without_shift(gradient.reshape(len(gradient), metric.n_outputs, -1))
    first, rest = slopes[..., :1], slopes[..., 1:]
    centered = namespace((metric, gradient)).concatenate([first, rest - metric.center * first], -1)
    return metric.transform(centered).reshape(gradient.shape)


def _unwhiten(metric: Metric, step: Array) -> Array:
    centered = metric.transposed_transform(step)
    first, rest = centered[..., :1], centered[..., 1:]
    change = namespace(centered).concatenate([first - dot(metric.center, rest), rest], -1)
    return _without_shift(change).reshape(step.shape)


_COMPILED = {linear_map: kernel(linear_map) for linear_map in (_whiten, _unwhiten)}


def rounding_level(dtype: Any, size: int) -> float:
    """About how far rounding moves the eigenvalues of a correlation matrix computed in `dtype`."""
    return 2 * float(np.finfo(dtype).eps) * size**0.5


def inverse_root(diagonal: Array, free: Array) -> Array:
    return jnp.where(free & (diagonal > 0), lax.rsqrt(diagonal), 0)


def factor(matrix: Array, free: Array, dtype: Any) -> tuple[Array, Array, Array]:
    """Scale to a unit diagonal and invert the Cholesky factor. Fixed and empty columns get 0."""
    size = matrix.shape[-1]
    identity = jnp.eye(size, dtype=matrix.dtype)
    diagonal = (matrix * identity).sum(-1)
    scale = inverse_root(diagonal, free)
    correlation = jnp.where(identity, 1, matrix * scale[:, None] * scale[:, :, None])
    root = inverse_factor(correlation, rounding_level(dtype, size))
    # Squares that underflow or overflow lose a column, and must not pass unnoticed.
    has_empty_column = (free & ((diagonal <= 0) | jnp.isposinf(diagonal))).any(-1, keepdims=True)
    conditioning = jnp.where(has_empty_column, 0, 1 / (root**2).sum((1, 2))[:, None])
    return scale, root, conditioning


def join_blocks(blocks: Array, n_outputs: int) -> Array:
    """Arrange `terms.hessian_blocks` as (M, K, 1 + d, K, 1 + d)."""
    return (blocks[:, None] if n_outputs == 1 else blocks[:, pair_numbers(n_outputs)]).swapaxes(
        2, 3
    )


def factor_blocks(blocks: Array, bare: Objective, dtype: Any) -> tuple[Array, Array, Array]:
    """`factor` for the Hessian of the cost whose loss has these `terms.hessian_blocks`."""
    n_models, n_outputs, width = len(blocks), bare.n_outputs, blocks.shape[-1]
    hessian = join_blocks(blocks, n_outputs)
    if n_outputs > 1:
        # Any curvature will do for the shift that softmax ignores; this keeps the scale.
        typical = jnp.einsum("mkpkp->mp", hessian) / n_outputs**2
        hessian += (typical[:, :, None] * jnp.eye(width, dtype=blocks.dtype))[:, None, :, None]
    size = n_outputs * width
    ridge = bare.ridge[:, :, None] * jnp.eye(size, dtype=blocks.dtype)
    hessian = (hessian.reshape(n_models, size, size) + ridge) / bare.total_weight[:, :, None]
    scale, root, conditioning = factor(hessian, jnp.tile(bare.free, n_outputs), dtype)
    return bare.by_output(scale), root, conditioning


def _finish_exact(blocks: Array, bare: Objective, dtype: Any) -> Metric:
    return Metric(bare.center[:, None], *factor_blocks(blocks, bare, dtype), bare.n_outputs)


def _finish_diagonal(sums: tuple[Array, Array], bare: Objective, dtype: Any) -> Metric:
    first_row, squares = sums
    curvature, given = first_row[..., :1], bare.center[:, None]
    # Centring at the weighted mean takes out the largest correlation, that with the intercept.
    center = jnp.where(bare.free[:, None, :1], first_row[..., 1:] / curvature, given)
    squares = jnp.maximum(squares - curvature * (center - given) ** 2, 1e-6 * squares)
    diagonal = jnp.concatenate([curvature, squares], -1) + bare.by_output(bare.ridge)
    scale = inverse_root(diagonal / bare.total_weight[:, :, None], bare.free[:, None])
    return Metric(center, scale, None, jnp.ones_like(bare.total_weight), bare.n_outputs)


_KINDS: dict[str, tuple[Callable[..., Any], Callable[..., Metric]]] = {
    "exact": (terms.hessian_blocks, kernel(_finish_exact, (2,))),
    "diagonal": (terms.hessian_diagonal, kernel(_finish_diagonal, (2,))),
}


def metric_at(objective: Objective, theta: Array, kind: str, dtype: Any) -> Metric:
    """Measure the curvature at `theta`, with the products over rows computed in `dtype`."""
    term, finish = _KINDS[kind]
    options = terms.GramOptions(objective.center, dtype)
    sums = objective.curvature_rows.sum(
        term, objective.likelihood, objective.by_output(theta), options
    )
    return finish(sums, objective.without_rows(), dtype)


def conditioning_of_columns(objective: Objective) -> Array:
    """That of the Gram matrix, which no saturated linear predictor can spoil."""
    dtype = objective.center.dtype
    gram = objective.rows.sum(terms.gram, terms.GramOptions(objective.center, dtype))
    return factor(gram[:, 0], objective.free, dtype)[2]
