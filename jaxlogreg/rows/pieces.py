"""Rows inside a compiled program, which loops over their blocks."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxlogreg.backend import Array, pytree, static
from jaxlogreg.rows.block import Block, own_labels


@pytree
class Piece:
    """As a `Block`, in any dtypes. `X` has a `window`, and `events` are as in `own_labels`."""

    X: Any
    y: Array
    weights: Array | None
    offset: Array | None
    events: Array | None
    block_rows: int = static()

    def sum(self, term: Callable[..., Any], *args: Any) -> Any:
        n_blocks = -(-self.y.shape[-1] // self.block_rows)
        if n_blocks == 1:
            return term(self._block(0), *args)
        # Traced once, then both measured and looped over.
        traced_term = jax.jit(lambda index: term(self._block(index), *args), inline=True)
        shapes = traced_term.eval_shape(0)
        return lax.fori_loop(
            0,
            n_blocks,
            lambda index, total: jax.tree.map(jnp.add, total, traced_term(index)),
            jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), shapes),
        )

    def _block(self, index: Array) -> Block:
        n_rows, dtype = self.y.shape[-1], self.X.center.dtype
        size = min(self.block_rows, n_rows)
        # The last block moves back to stay inside the data, and masks the rows it sees again.
        start = jnp.minimum(index * size, n_rows - size)

        def cut(values: Array) -> Array:
            return lax.dynamic_slice_in_dim(values, start, size, -1, allow_negative_indices=False)

        weights, offset = (
            None if own is None else cut(own).astype(dtype) for own in (self.weights, self.offset)
        )
        if n_rows % size:
            is_new = (start + jnp.arange(size) >= index * size)[None]
            weights = is_new.astype(dtype) if weights is None else jnp.where(is_new, weights, 0)
        labels = own_labels(cut(self.y), self.events, dtype)
        return Block(self.X.window(start, size, dtype), labels, weights, offset)
