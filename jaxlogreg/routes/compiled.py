"""The compiled route: a whole solve as one XLA program."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from jaxlogreg.backend import Array
from jaxlogreg.design.overlay import Overlay
from jaxlogreg.design.traced import TracedDense, TracedSparse
from jaxlogreg.objective.objective import prepare
from jaxlogreg.planning import hardware, partition
from jaxlogreg.planning.problem import Problem, Source
from jaxlogreg.routes.direct import center_of
from jaxlogreg.rows.block import Rows
from jaxlogreg.rows.devices import DeviceRows
from jaxlogreg.rows.pieces import Piece
from jaxlogreg.rows.programs import CompiledRows, run_compiled
from jaxlogreg.solvers.loop import Method, Outcome, minimise
from jaxlogreg.solvers.proximal import minimise_proximal
from jaxlogreg.solvers.start import start_or_default
from jaxlogreg.solvers.stopping import Limits


def _fit(rows: Rows, setup: Any, start: Array, method: Method, limits: Limits) -> Outcome:
    objective, null = prepare(rows, *setup)
    return minimise(objective, null, start_or_default(null, method.rule, start), method, limits)


def _proximal_fit(rows: Rows, setup: Any, *run: Any) -> Outcome:
    return minimise_proximal(*prepare(rows, *setup), *run)


def whole_fit(rows: Rows, *run: Any) -> Outcome:
    return rows.spread(_fit, *run) if isinstance(rows, DeviceRows) else _fit(rows, *run)


def whole_proximal_fit(rows: Rows, *run: Any) -> Outcome:
    if isinstance(rows, DeviceRows):
        return rows.spread(_proximal_fit, *run)
    return _proximal_fit(rows, *run)


def run(program: Any, problem: Problem, *arguments: Any) -> Outcome:
    """X goes to the device once, in its own dtype, and is widened a block at a time."""
    center = center_of(problem)
    rows = problem.X.device_rows(problem) if problem.has_source else piece_of(problem, center)
    setup = problem.family, problem.ridge, problem.free, center, problem.penalty.prior(problem.free)
    return run_compiled(program, rows, setup, *arguments)


def rows_on_device(problem: Problem, center: np.ndarray) -> Rows:
    """A copy on the device, whose sums come back to the host."""
    return CompiledRows(jax.device_put(piece_of(problem, center)))


def piece_of(problem: Problem, center: np.ndarray) -> Piece:
    X, n_rows, center = problem.X, problem.n_rows, center[:, : problem.n_stored]
    size = partition.program_block_rows(problem.shape, n_rows, hardware.current().memory)
    if problem.is_sparse:
        entries, size = X.tocoo(), n_rows
        X = TracedSparse(entries.row, entries.col, entries.data.astype(float), center, n_rows)
    elif problem.last_column is not None:
        X = Overlay(TracedDense(X[None, :, :-1], center[:1, :-1]), problem.last_column, center)
    else:
        X = TracedDense(X if problem.is_stacked else X[None], center)
    return Piece(X, problem.y, problem.weights, problem.offset, problem.events, size)


@dataclass(frozen=True)
class Resident(Source):
    """JAX arrays that stay on their devices."""

    arrays: DeviceRows
    center: np.ndarray

    place = "device"

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return self.arrays.X.shape

    def device_rows(self, problem: Problem) -> DeviceRows:
        n_own_rows = self.arrays.X.sharding.shard_shape(self.shape)[0]
        size = partition.program_block_rows(problem.shape, n_own_rows, hardware.current().memory)
        center = center_of(problem)[:, : problem.n_stored]
        return replace(self.arrays, block_rows=size, center=center, events=problem.events)

    def rows(self, problem: Problem) -> Rows:
        return CompiledRows(self.device_rows(problem))

    def columns(self, index: np.ndarray) -> Resident:
        X = _take_columns(self.arrays.X, index)
        return Resident(replace(self.arrays, X=X), self.center[:, index])

    def model(self, index: int) -> Resident:
        if (offset := self.arrays.offset) is None:
            return self
        return replace(self, arrays=replace(self.arrays, offset=offset[:, index : index + 1]))

    def in_memory(self, problem: Problem) -> Problem | None:
        """Rows that are spread over several devices may be too many for the host."""
        own = self.arrays
        if not own.X.is_fully_addressable or (own.mesh and own.X.size > partition.KEPT_ELEMENTS):
            return None
        return replace(
            problem,
            X=np.asarray(own.X),
            y=np.asarray(own.y)[None],
            weights=None if own.weights is None else np.asarray(own.weights)[None],
            offset=None if own.offset is None else np.moveaxis(np.asarray(own.offset), 0, -1),
        )


@jax.jit
def _take_columns(X: Array, index: Array) -> Array:
    return jax.numpy.take(X, index, axis=1)
