"""Rows that stay on their devices, in their own dtype. Only sums cross between devices."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import PartitionSpec

from jaxlogreg.backend import Array, pytree, static
from jaxlogreg.design.traced import TracedDense
from jaxlogreg.rows.pieces import Piece


@pytree
class DeviceRows:
    """X (n, d), y and weights (n,), and an offset (n, M, K), with their rows split over `axes`.

    Within `spread` there is no `mesh`, and the arrays are one device's own part.
    """

    X: Array
    y: Array
    weights: Array | None
    offset: Array | None
    mesh: Any = static(default=None)
    axes: tuple[str, ...] = static(default=())
    block_rows: int = static(default=0)
    center: Array = None
    events: Array | None = None

    def sum(self, term: Callable[..., Any], *args: Any) -> Any:
        if self.mesh is not None:
            return self.spread(lambda own, *args: own.sum(term, *args), *args)
        weights = None if self.weights is None else self.weights[None]
        offset = None if self.offset is None else jnp.moveaxis(self.offset, 0, -1)
        X = TracedDense(self.X[None], self.center)
        piece = Piece(X, self.y[None], weights, offset, self.events, self.block_rows)
        return lax.psum(piece.sum(term, *args), self.axes)

    def spread(self, function: Callable[..., Any], *args: Any) -> Any:
        """Run `function(rows, *args)` on each device. All must come to the same result."""
        if self.mesh is None:
            return function(self, *args)
        return jax.shard_map(
            lambda rows, shared, args: function(replace(rows, mesh=None, **shared), *args),
            mesh=self.mesh,
            in_specs=(PartitionSpec(self.axes or None), PartitionSpec(), PartitionSpec()),
            out_specs=PartitionSpec(),
            check_vma=False,  # it rejects loops that start from constants
        )(
            replace(self, center=None, events=None),
            {"center": self.center, "events": self.events},
            args,
        )


def median_row(X: Array, weights: Array | None) -> Array:
    """The median (1, d) of three rows that have weight, which one far value cannot move."""
    # Taken from X, so that what follows is sharded as X is.
    used = ~jnp.isnan(X[:, :1]).any(1) & (True if weights is None else weights > 0)
    index = jnp.arange(len(X))
    first, last = jnp.where(used, index, len(X)).min(), jnp.where(used, index, 0).max()
    middle = jnp.where(used & (2 * index >= first + last), index, last).min()
    # Sums, since indexing would gather sharded rows.
    three = [jnp.where((index == own)[:, None], X, 0).sum(0) for own in (first, middle, last)]
    return jnp.median(jnp.stack(three), 0)[None]


def typical_row(rows: DeviceRows) -> Array:
    """The `median_row` of one device's rows."""

    def own_median(own: DeviceRows) -> Array:
        median = median_row(own.X, own.weights).astype(np.float64)
        if not own.axes:
            return median
        rank = (own.weights is None or own.weights.any()) * (1 + lax.axis_index(own.axes))
        return lax.psum(jnp.where(rank == lax.pmax(rank, own.axes), median, 0), own.axes)

    return rows.spread(own_median)
