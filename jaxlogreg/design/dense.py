"""Dense storage."""

from typing import Any

import jax.numpy as jnp
from jax import lax

from jaxlogreg.backend import Array, contract, pytree, static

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
        return self._contract("mkd,{}->mkn", coef, self.values)

    def transpose_times(self, values: Array) -> Array:
        return self._contract("mkn,{}->mkd", values, self.values)

    def gram(self, weights: Array, center: Array, dtype: Any) -> Array:
        centered = self.centered(center).values.astype(dtype)
        ones = [(0, 0, 0)] * 3
        ones[3 - self._row_axis] = (1, 0, 0)
        z = lax.pad(centered, jnp.ones((), dtype), ones)
        weights = weights.astype(dtype)
        n_models, n_weights, n_rows = weights.shape
        size, left, right = (
            z.shape[3 - self._row_axis],
            *(("pn", "qn") if self.columnar else ("np", "nq")),
        )
        if len(z) > 1:
            weighted = z[:, None] * jnp.expand_dims(weights, 4 - self._row_axis)
            return contract(f"mk{left},m{right}->mkpq", weighted, z)
        z, weights = z[0], weights.reshape(-1, n_rows)
        # Each form keeps the rows where they are, since XLA's transposes are slow.
        if 2 * len(weights) >= size:
            # Many weightings of a narrow X: one large product with each row's outer product.
            outer = z[:, None] * z if self.columnar else z[:, :, None] * z[:, None]
            gram = Dense(_merged(outer, self.columnar), self.columnar).transpose_times(
                weights[None]
            )
        elif len(weights) == 1 and size >= SYMMETRY_PAYS_FROM and not self.columnar:
            half, weighted = size // 2, weights.T * z
            top = contract("np,nq->pq", weighted[:, :half], z)
            corner = contract("np,nq->pq", weighted[:, half:], z[:, half:])
            gram = jnp.block([[top], [top[:, half:].T, corner]])
        else:
            weighted = weights[:, None] * z if self.columnar else weights.T[:, :, None] * z[:, None]
            gram = contract(f"{left},{right}->pq", _merged(weighted, self.columnar)[0], z)
        return gram.reshape(n_models, n_weights, size, size)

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


def _merged(values: Array, columnar: bool) -> Array:
    """An array with two axes beside that of the rows, as the values of a `Dense`."""
    return (
        values.reshape(1, -1, values.shape[-1]) if columnar else values.reshape(1, len(values), -1)
    )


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
