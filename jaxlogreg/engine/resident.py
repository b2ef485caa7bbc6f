"""Rows that stay on their devices, in their own dtype. Only sums cross between devices."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import PartitionSpec

from jaxlogreg.backend import Array, kernel, pytree, static
from jaxlogreg.design.dense import Dense
from jaxlogreg.design.rows import Piece, Rows
from jaxlogreg.engine import policy
from jaxlogreg.engine.problem import Problem
from jaxlogreg.engine.threads import ThreadedRows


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

    def sum(self, term: Callable[..., Any], *args: Any) -> Any:
        if self.mesh is not None:
            return self.spread(lambda own, *args: own.sum(term, *args), *args)
        weights = None if self.weights is None else self.weights[None]
        offset = None if self.offset is None else jnp.moveaxis(self.offset, 0, -1)
        X, n_rows = Dense(self.X[None]), len(self.y)
        piece = Piece(X, self.y[None], weights, offset, n_rows, self.block_rows)
        return lax.psum(piece.sum(term, *args), self.axes)

    def spread(self, function: Callable[..., Any], *args: Any) -> Any:
        """Run `function(rows, *args)` on each device. All must come to the same result."""
        if self.mesh is None:
            return function(self, *args)
        return jax.shard_map(
            lambda rows, args: function(replace(rows, mesh=None), *args),
            mesh=self.mesh,
            in_specs=(PartitionSpec(self.axes or None), PartitionSpec()),
            out_specs=PartitionSpec(),
            check_vma=False,  # it rejects loops that start from constants
        )(self, args)


@kernel
def typical_row(rows: DeviceRows) -> Array:
    """As `layout.center_of`: the median of three rows that have weight, all from one device."""

    def own_median(own: DeviceRows) -> Array:
        used = jnp.ones(len(own.X), bool) if own.weights is None else own.weights > 0
        first, last = used.argmax(), len(used) - 1 - used[::-1].argmax()
        middle = jnp.where(used[(first + last) // 2], (first + last) // 2, first)
        median = jnp.median(own.X[jnp.stack([first, middle, last])].astype(np.float64), 0)
        if not own.axes:
            return median[None]
        rank = used.any() * (1 + lax.axis_index(own.axes))
        return lax.psum(jnp.where(rank == lax.pmax(rank, own.axes), median, 0), own.axes)[None]

    return rows.spread(own_median)


@dataclass(frozen=True)
class Resident:
    """A `Source` over JAX arrays."""

    rows: DeviceRows
    has_intercept: bool
    ndim: int = 2
    nnz: None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.X.shape

    @functools.cached_property
    def center(self) -> np.ndarray:
        if not self.has_intercept:
            return np.zeros((1, self.shape[1]))
        return np.asarray(typical_row(self.rows))

    def compiled_rows(self, problem: Problem) -> DeviceRows:
        n_own_rows = self.rows.X.sharding.shard_shape(self.shape)[0]
        return replace(self.rows, block_rows=policy.current().block_rows(problem.shape, n_own_rows))

    def host_rows(self, problem: Problem) -> Rows:
        return ThreadedRows([self.compiled_rows(problem)])

    def columns(self, index: np.ndarray, width: int) -> "Resident":
        X = self.rows.X
        beyond = np.pad(index, (0, width - len(index)), constant_values=X.shape[1])
        return replace(self, rows=replace(self.rows, X=_take_columns(X, beyond)))

    def model(self, index: int) -> "Resident":
        offset = self.rows.offset
        if offset is None:
            return self
        return replace(self, rows=replace(self.rows, offset=offset[:, index : index + 1]))


@jax.jit
def _take_columns(X: Array, index: Array) -> Array:
    return jnp.take(X, index, axis=1, mode="fill", fill_value=0)
