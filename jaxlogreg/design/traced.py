"""X inside a compiled program, where XLA does the products."""

from typing import Any

import jax.numpy as jnp
from jax import lax

from jaxlogreg.backend import Array, matmul, pytree, static
from jaxlogreg.design.matrix import grams_of, product, with_total

DENSE_ELEMENTS = 2**22
"""For a Gram matrix, sparse rows are made dense this many numbers at a time."""


@pytree
class TracedDense:
    """`values` is (1, n, d) where all models share it, or a stack (M, n, d)."""

    values: Array
    center: Array

    def window(self, start: Array, size: int, dtype: Any) -> TracedDense:
        values = lax.dynamic_slice_in_dim(self.values, start, size, 1, allow_negative_indices=False)
        return TracedDense(values.astype(dtype), self.center)

    def times(self, theta: Array) -> Array:
        if theta.shape[:2] == (1, 1):  # for one vector, XLA would really transpose X
            return theta[..., :1] + matmul(self.values[0], theta[0, 0, 1:])
        return theta[..., :1] + product(theta[..., 1:], self.values.swapaxes(1, 2))

    def transpose_times(self, values: Array) -> Array:
        # Fused with what is around it, the sum would not be vectorised.
        values = lax.optimization_barrier(values)
        return with_total(values, product(values, self.values))

    def gram(self, weights: Array) -> Array:
        z = jnp.pad(self.values - self.center[:, None], ((0, 0), (0, 0), (1, 0)), constant_values=1)
        if weights.shape[:2] != (1, 1):
            return grams_of(*lax.optimization_barrier((z.swapaxes(1, 2), weights)))
        # The rows stay where they are, since XLA's transposes are slow.
        return matmul(lax.optimization_barrier(weights[0].T * z[0]).T, z[0])[None, None]

    def gram_diagonal(self, weights: Array) -> Array:
        return with_total(weights, product(weights, (self.values - self.center[:, None]) ** 2))


@pytree
class TracedSparse:
    """The row, the column and the value of each entry. Its one window is all of its rows."""

    rows: Array
    columns: Array
    values: Array
    center: Array
    n_rows: int = static()

    def window(self, start: Array, size: int, dtype: Any) -> TracedSparse:
        return self

    def times(self, theta: Array) -> Array:
        return theta[..., :1] + _scatter(
            self.values * theta[..., 1 + self.columns], self.rows, self.n_rows
        )

    def transpose_times(self, values: Array) -> Array:
        return with_total(values, self._column_sums(self.values, values))

    def gram_diagonal(self, weights: Array) -> Array:
        center, total = self.center[:, None], weights.sum(-1, keepdims=True)
        squares, sums = (self._column_sums(self.values**power, weights) for power in (2, 1))
        return with_total(weights, squares - center * (2 * sums - center * total))

    def gram(self, weights: Array) -> Array:
        n_columns = self.center.shape[1]
        size = min(max(DENSE_ELEMENTS // max(n_columns, 1), 1), self.n_rows)
        weights = jnp.pad(weights, ((0, 0), (0, 0), (0, -self.n_rows % size)))

        def add(index: Array, total: Array) -> Array:
            empty = jnp.zeros((size, n_columns), weights.dtype)
            dense = empty.at[self.rows - index * size, self.columns].add(
                self.values, mode="drop", wrap_negative_indices=False
            )
            own = lax.dynamic_slice_in_dim(weights, index * size, size, -1)
            return total + TracedDense(dense[None], self.center).gram(own)

        zero = jnp.zeros((*weights.shape[:2], 1 + n_columns, 1 + n_columns), weights.dtype)
        return lax.fori_loop(0, weights.shape[-1] // size, add, zero)

    def _column_sums(self, entries: Array, by_row: Array) -> Array:
        return _scatter(entries * by_row[..., self.rows], self.columns, self.center.shape[1])


def _scatter(parts: Array, places: Array, size: int) -> Array:
    return jnp.zeros((*parts.shape[:2], size), parts.dtype).at[..., places].add(parts)
