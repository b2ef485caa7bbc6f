"""Sums over rows: the one way in which anything reads the data."""

from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import lax

from jaxlogreg.backend import Array, pytree, static
from jaxlogreg.design.matrix import Matrix, Storage

BLOCK_ELEMENTS = 2**15
"""A block of this many numbers stays in a core's cache between the two products that read it."""


class Rows(Protocol):
    def sum(self, term: Callable[..., Any], *args: Any) -> Any:
        """Add up the pytrees `term(block, *args)` over blocks that cover the rows.

        `term` is a module-level function and `args` are pytrees, so that programs are reused.
        It must give nothing for rows of weight zero, which is how blocks are padded.
        """


@pytree
class Block:
    """Rows that are computed on at once: y and weights are (M, n), the offset (M, K, n)."""

    X: Matrix
    y: Array
    weights: Array
    offset: Array | None = None

    def sum(self, term: Callable[..., Any], *args: Any) -> Any:
        return term(self, *args)


@pytree
class Piece:
    """The first `n_rows` rows of some buffers, taken one block at a time.

    The row count is data, so one program serves every count that the buffers can hold. With a
    `stride`, only every so-manieth block is read, which samples the rows without a copy.
    """

    X: Storage
    y: Array
    weights: Array | None
    offset: Array | None
    n_rows: Array
    block_rows: int = static()
    stride: Array = 1
    weight_scale: Array = 1.0

    def sum(self, term: Callable[..., Any], *args: Any) -> Any:
        if self.block_rows == self.y.shape[-1]:
            return term(self._block(0), *args)
        # Traced once, then both measured and looped over.
        traced_term = jax.jit(lambda first: term(self._block(first), *args), inline=True)
        step = self.block_rows * self.stride
        n_blocks = -(-self.n_rows // step)
        shapes = traced_term.eval_shape(n_blocks * step)
        return lax.fori_loop(
            jnp.zeros_like(n_blocks),
            n_blocks,
            lambda index, total: jax.tree.map(jnp.add, total, traced_term(index * step)),
            jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), shapes),
        )

    def _block(self, first: Array) -> Block:
        size, dtype = self.block_rows, jnp.result_type(self.weight_scale)
        # The last block moves back to stay inside the data, and masks the rows it sees again.
        start = jnp.maximum(jnp.minimum(first, self.n_rows - size), 0)
        index = start + jnp.arange(size)

        def cut(values: Array) -> Array:
            return lax.dynamic_slice_in_dim(values, start, size, -1, allow_negative_indices=False)

        weights = self.weight_scale * (1 if self.weights is None else cut(self.weights))
        return Block(
            self.X.window(start, size, dtype),
            cut(self.y).astype(dtype),
            jnp.where(((index >= first) & (index < self.n_rows))[None], weights, 0),
            None if self.offset is None else cut(self.offset),
        )


def block_rows(row_elements: int) -> int:
    """How many rows make a block on a CPU: a power of two."""
    fitting_cache = 1 << max(BLOCK_ELEMENTS // max(row_elements, 1), 1).bit_length() - 1
    # Matrix products need a few hundred rows to reach their speed, whatever the cache says.
    fewest = 256 if row_elements <= 4096 else 32
    return min(max(fitting_cache, fewest), 2048)
