"""Sparse storage: each row is cut into segments of one width, padded with zeros.

A fixed width turns X·v into a gather, a product and a sum, which XLA fuses on any device. Products
go through the segments in chunks, so that nothing the size of X is ever stored beside it.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxlogreg.backend import IN_BOUNDS, Array, pytree, static, take

CHUNK = 512


def _vectors_last(values: Array) -> Array:
    """(M, K, n) as (n, M·K), so that one index fetches the values of all models."""
    return values.reshape(-1, values.shape[-1]).T


@pytree
class Sparse:
    """`columns` and `values` are (1, segments, width), of which `n_chunks` chunks are in use.

    `row` holds each segment's row, and `row_starts` each row's first segment.
    """

    columns: Array
    values: Array
    row: Array
    row_starts: Array
    n_chunks: Array
    n_columns: int = static()

    def times(self, coef: Array) -> Array:
        table = _vectors_last(coef)

        def add(total: Array, first: Array) -> Array:
            columns, values, row = self._chunk(first)
            if table.shape[1] == 1:
                sums = (values[..., None] * take(table, columns)).sum(1)
            else:  # XLA vectorises across the models only if the sum is spelled out
                slots = range(values.shape[1])
                sums = sum(values[:, j, None] * take(table, columns[:, j]) for j in slots)
            return total.at[row].add(sums, **IN_BOUNDS)

        return self._accumulate(add, len(self.row_starts) - 1, coef)

    def transpose_times(self, values: Array) -> Array:
        return self._column_sums(values, lambda entries: entries)

    def gram_diagonal(self, weights: Array, center: Array) -> Array:
        center, total = center[:, None], weights.sum(-1, keepdims=True)
        squares, sums = self._column_sums(weights, jnp.square), self.transpose_times(weights)
        return squares - center * (2 * sums - center * total)

    def gram(self, weights: Array, center: Array, dtype: Any) -> Array:
        """Always in the weights' dtype: scattering float32 is no faster."""
        size = self.n_columns
        half = self._half_products(weights).reshape(*weights.shape[:2], size, size)
        center, total = center[:, None], weights.sum(-1, keepdims=True)
        sums = self.transpose_times(weights)
        half -= center[..., None] * (sums - center * total / 2)[..., None, :]
        top = jnp.concatenate([total / 2, sums - center * total], -1)[..., None, :]
        half = jnp.concatenate([top, jnp.pad(half, ((0, 0), (0, 0), (0, 0), (1, 0)))], -2)
        return half + half.swapaxes(-1, -2)

    def _half_products(self, weights: Array) -> Array:
        """T, flattened, such that XᵀWX = T + Tᵀ. Each pair of entries in a row is visited once."""
        table, size = _vectors_last(weights), self.n_columns
        left, right = np.triu_indices(self.values.shape[-1])
        share = np.where(left == right, 0.5, 1)[:, None]

        def add(total: Array, first: Array) -> Array:
            columns, values, row = self._chunk(first)
            weight = take(table, row)
            # With the slots first, picking pairs of them copies whole runs.
            slot_columns, slot_values = lax.optimization_barrier((columns.T, values.T))
            products = (slot_values[left] * slot_values[right] * share)[..., None] * weight
            index = slot_columns[left] * size + slot_columns[right]
            total = total.at[index].add(products, **IN_BOUNDS)
            start = take(self.row_starts, row)
            count = jnp.maximum(take(self.row_starts, row + 1) - start, 1)

            # Each segment meets the one `shift` places on, going round its row.
            def add_shifted(shift: Array, total: Array) -> Array:
                partner = (
                    start + (first + jnp.arange(CHUNK, dtype=row.dtype) - start + shift) % count
                )
                once = jnp.where(2 * shift == count, 0.5, 2 * shift < count)
                own, other_columns, other_values = lax.optimization_barrier(
                    (
                        (slot_values * once)[..., None] * weight,
                        take(self.columns[0], partner).T,
                        take(self.values[0], partner).T,
                    )
                )
                index = slot_columns[:, None] * size + other_columns
                return total.at[index].add(own[:, None] * other_values[..., None], **IN_BOUNDS)

            return lax.fori_loop(jnp.int32(1), count.max() // 2 + 1, add_shifted, total)

        return self._accumulate(add, size * size, weights)

    def _column_sums(self, by_row: Array, transform: Callable[[Array], Array]) -> Array:
        table = _vectors_last(by_row)

        def add(total: Array, first: Array) -> Array:
            columns, values, row = self._chunk(first)
            products = transform(values)[..., None] * take(table, row)[:, None]
            return total.at[columns].add(products, **IN_BOUNDS)

        return self._accumulate(add, self.n_columns, by_row)

    def _chunk(self, first: Array) -> tuple[Array, ...]:
        return tuple(
            lax.dynamic_slice_in_dim(array, first, CHUNK, allow_negative_indices=False)
            for array in (self.columns[0], self.values[0], self.row)
        )

    def _accumulate(self, add: Callable[[Array, Array], Array], size: int, like: Array) -> Array:
        total = lax.fori_loop(
            jnp.int32(0),
            jnp.int32(self.n_chunks),
            lambda index, total: add(total, index * CHUNK),
            jnp.zeros((size, like.shape[0] * like.shape[1]), like.dtype),
        )
        return total.T.reshape(*like.shape[:2], size)
