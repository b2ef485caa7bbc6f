"""Dense storage."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxlogreg.backend import EXACT, Array, pytree, static


@pytree
class Dense:
    """A matrix (1, n, d) that all models share, or a stack (M, n, d) with one for each.

    With `columnar`, the last two axes are swapped.
    """

    values: Array
    columnar: bool = static(default=False)

    def window(self, start: Array, size: int, dtype: Any) -> "Dense":
        values = lax.dynamic_slice_in_dim(self.values, start, size, self._row_axis)
        return Dense(values.astype(dtype), self.columnar)

    def times(self, coef: Array) -> Array:
        return self._contract("mkd,{}->mkn", coef, self.values)

    def transpose_times(self, values: Array) -> Array:
        return self._contract("mkn,{}->mkd", values, self.values)

    def gram(self, weights: Array, center: Array, dtype: Any) -> Array:
        centered = self._centered(center).astype(dtype)
        ones = [(0, 0, 0)] * 3
        ones[3 - self._row_axis] = (1, 0, 0)
        z = lax.pad(centered, jnp.ones((), dtype), ones)
        weights = weights.astype(dtype)
        left, right = ("pn", "qn") if self.columnar else ("np", "nq")
        n_weights = weights.shape[0] * weights.shape[1]
        if len(z) == 1 and 2 * n_weights >= z.shape[3 - self._row_axis]:
            # Many weightings of one narrow X: a single large product with each row's outer product.
            outer = jnp.einsum(f"{left},{right}->npq", z[0], z[0], precision=EXACT)
            return jnp.einsum("mkn,npq->mkpq", weights, outer, precision=EXACT)
        weighted = z[:, None] * jnp.expand_dims(weights, 4 - self._row_axis)
        stack, z = ("", z[0]) if len(z) == 1 else ("m", z)
        return jnp.einsum(f"mk{left},{stack}{right}->mkpq", weighted, z, precision=EXACT)

    def gram_diagonal(self, weights: Array, center: Array) -> Array:
        return Dense(self._centered(center) ** 2, self.columnar).transpose_times(weights)

    @property
    def _row_axis(self) -> int:
        return 2 if self.columnar else 1

    def _centered(self, center: Array) -> Array:
        return self.values - jnp.expand_dims(center, self._row_axis)

    def _contract(self, pattern: str, operand: Array, values: Array) -> Array:
        axes = "dn" if self.columnar else "nd"
        if len(values) == 1:
            return jnp.einsum(pattern.format(axes), operand, values[0], precision=EXACT)
        return jnp.einsum(pattern.format("m" + axes), operand, values, precision=EXACT)


@pytree
class FlatView:
    """A dense matrix that starts `skip` elements into a flat buffer.

    JAX shares memory only with buffers aligned to 64 bytes, which NumPy's seldom are.
    `column_stride` is None for row-major order.
    """

    buffer: Array
    skip: Array
    column_stride: Array | None
    n_columns: int = static()

    def window(self, start: Array, size: int, dtype: Any) -> Dense:
        def run(first: Array, length: int) -> Array:
            return lax.dynamic_slice_in_dim(
                self.buffer, self.skip + first, length, allow_negative_indices=False
            )

        if self.column_stride is None:
            rows = run(start * self.n_columns, size * self.n_columns).reshape(1, size, -1)
            return Dense(rows.astype(dtype))
        firsts = start + self.column_stride * jnp.arange(self.n_columns)
        return Dense(jax.vmap(run, (0, None))(firsts, size)[None].astype(dtype), columnar=True)
