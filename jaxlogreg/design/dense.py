"""Dense storage."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxlogreg.backend import Array, contract, pair_numbers, pytree, static, take

SUMS_PAY_UP_TO = 24
"""A stack of Gram matrices this narrow is faster as plain sums than as a product for each."""
SYMMETRY_PAYS_FROM = 256
"""From this width, leaving out a quarter of the Gram matrix saves more than slicing costs."""


@pytree
class Dense:
    """A matrix (1, n, d) that all models share, or a stack (M, n, d) with one for each.

    With `columnar`, the last two axes are swapped.
    """

    values: Array
    columnar: bool = static(default=False)

    def window(self, start: Array, size: int, dtype: Any) -> "Dense":
        values = lax.dynamic_slice_in_dim(
            self.values, start, size, self._row_axis, allow_negative_indices=False
        )
        return Dense(values.astype(dtype), self.columnar)

    def times(self, coef: Array) -> Array:
        n_vectors, n_columns = coef.shape[0] * coef.shape[1], coef.shape[2]
        if len(self.values) == 1 and not self.columnar and 1 < n_vectors < n_columns / 8:
            # For a few vectors, XLA is up to twice as fast with the rows of X first.
            by_row = contract("nd,dk->nk", self.values[0], coef.reshape(n_vectors, -1).T)
            return lax.optimization_barrier(by_row).T.reshape(*coef.shape[:2], -1)
        return self._contract("mkd,{}->mkn", coef, self.values)

    def transpose_times(self, values: Array) -> Array:
        return self._contract("mkn,{}->mkd", values, self.values)

    def gram(self, weights: Array, center: Array, dtype: Any) -> Array:
        centered = self.centered(center).values.astype(dtype)
        ones = [(0, 0, 0)] * 3
        ones[3 - self._row_axis] = (1, 0, 0)
        z = lax.pad(centered, jnp.ones((), dtype), ones)
        weights, size = weights.astype(dtype), z.shape[3 - self._row_axis]
        if len(z) > 1:
            return _stacked_grams(z if self.columnar else z.swapaxes(1, 2), weights)
        each = weights.reshape(-1, weights.shape[-1])
        if len(each) > 1 and 4 * len(each) >= size:
            gram = _grams_by_pairs(z[0] if self.columnar else z[0].T, each)
        elif self.columnar:
            gram = contract("pn,qn->pq", (each[:, None] * z).reshape(-1, each.shape[1]), z[0])
        else:
            gram = _row_major_grams(z[0], each)
        return gram.reshape(*weights.shape[:2], size, size)

    def gram_diagonal(self, weights: Array, center: Array) -> Array:
        return Dense(self.centered(center).values ** 2, self.columnar).transpose_times(weights)

    @property
    def _row_axis(self) -> int:
        return 2 if self.columnar else 1

    def centered(self, center: Array) -> "Dense":
        return Dense(self.values - jnp.expand_dims(center, self._row_axis), self.columnar)

    def _contract(self, pattern: str, operand: Array, values: Array) -> Array:
        axes = "dn" if self.columnar else "nd"
        if len(values) == 1 and operand.shape[:2] == (1, 1):
            plain = pattern.format(axes).replace("mk", "")
            return contract(plain, operand[0, 0], values[0])[None, None]
        if len(values) == 1:
            return contract(pattern.format(axes), operand, values[0])
        return contract(pattern.format("m" + axes), operand, values)


def _stacked_grams(columns: Array, weights: Array) -> Array:
    """Each model has its own `columns` (M, p, n)."""
    if columns.shape[1] > SUMS_PAY_UP_TO:
        return contract("mkpn,mqn->mkpq", columns[:, None] * weights[:, :, None], columns)
    # Fused with its neighbours, the sum would not be vectorised.
    columns, weights = lax.optimization_barrier((columns, weights))
    weighted = columns[:, None] * weights[:, :, None]
    return lax.optimization_barrier((weighted[:, :, :, None] * columns[:, None, None]).sum(-1))


def _grams_by_pairs(columns: Array, weights: Array) -> Array:
    """Many weightings of narrow `columns` (p, n): one large product with each pair of them."""
    columns, weights = lax.optimization_barrier((columns, weights.T))
    left, right = np.triu_indices(len(columns))
    sums = contract("pn,nk->pk", take(columns, left) * take(columns, right), weights)
    return take(sums, pair_numbers(len(columns)).ravel()).T


def _row_major_grams(z: Array, weights: Array) -> Array:
    """The rows of `z` (n, p) stay where they are, since XLA's transposes are slow."""
    n_rows, size = z.shape
    weighted = weights.T[:, :, None] * z[:, None]
    if len(weights) > 1 or size < SYMMETRY_PAYS_FROM:
        weighted = lax.optimization_barrier(weighted)
        return contract("np,nq->pq", weighted.reshape(n_rows, -1), z)
    half, weighted = size // 2, weighted[:, 0]
    top = contract("np,nq->pq", weighted[:, :half], z)
    corner = contract("np,nq->pq", weighted[:, half:], z[:, half:])
    return jnp.block([[top], [top[:, half:].T, corner]])


@pytree
class RowMajorView:
    """A dense matrix that starts `skip` elements into a flat buffer.

    JAX shares memory only with buffers aligned to 64 bytes, which NumPy's seldom are.
    """

    buffer: Array
    skip: Array
    n_columns: int = static()

    def window(self, start: Array, size: int, dtype: Any) -> Dense:
        first, length = self.skip + start * self.n_columns, size * self.n_columns
        rows = lax.dynamic_slice_in_dim(self.buffer, first, length, allow_negative_indices=False)
        return Dense(rows.reshape(1, size, -1).astype(dtype))


@pytree
class ColumnMajorView:
    """The rows from `skip` on of a buffer (1, d, n)."""

    buffer: Array
    skip: Array

    def window(self, start: Array, size: int, dtype: Any) -> Dense:
        return Dense(self.buffer, columnar=True).window(self.skip + start, size, dtype)
