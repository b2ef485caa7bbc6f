"""The two ways to run the solver loop: as one program, or from the host over threads.

A `start` is (M, P), and NaN asks for the default.
"""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxlogreg.backend import Array, kernel, to_host
from jaxlogreg.design.rows import Rows
from jaxlogreg.engine import layout
from jaxlogreg.engine.detached import DetachedProblem
from jaxlogreg.engine.problem import Problem
from jaxlogreg.engine.resident import DeviceRows
from jaxlogreg.engine.sampling import Sample
from jaxlogreg.engine.threads import ThreadedRows
from jaxlogreg.engine.widths import SMALL_ELEMENTS, Padding
from jaxlogreg.objective.objective import NullModel, Objective, prepare
from jaxlogreg.solvers.loop import Method, Outcome, minimise
from jaxlogreg.solvers.path import follow_path
from jaxlogreg.solvers.quadratic import Nonsmooth
from jaxlogreg.solvers.start import default_start
from jaxlogreg.solvers.stopping import Limits


def _fit(
    rows: Rows, setup: tuple[Any, ...], start: Array, method: Method, limits: Limits
) -> Outcome:
    objective, null = prepare(rows, *setup)
    start = jnp.where(jnp.isnan(start), default_start(null, method.rule), start)
    return minimise(objective, null, start, method, limits)


def _path(rows: Rows, setup: tuple[Any, ...], *run: Any) -> Outcome:
    return follow_path(*prepare(rows, *setup), *run)


@kernel
def whole_fit(rows: Rows, *run: Any) -> Outcome:
    return rows.spread(_fit, *run) if isinstance(rows, DeviceRows) else _fit(rows, *run)


@kernel
def _whole_path(rows: Rows, *run: Any) -> Outcome:
    return rows.spread(_path, *run) if isinstance(rows, DeviceRows) else _path(rows, *run)


class CompiledDriver:
    """Copies the rows unless they are on their devices, and runs the whole loop in one call."""

    has_sample = False

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        if isinstance(problem, DetachedProblem):
            padding = Padding(problem.n_columns + 1, problem.n_columns + 1)
            self._rows, center = problem.X.compiled_rows(problem), problem.X.center
        else:
            padding, own_center = Padding.of(problem), layout.center_of(problem)
            self._rows = layout.copied_piece(problem, padding.width - 1)
            center = np.zeros((len(own_center), padding.width - 1))
            center[:, : padding.own - 1] = own_center
        self._padding = padding
        self._setup = (
            problem.likelihood,
            padding.widened(problem.ridge),
            padding.widened(problem.free),
            center,
        )

    def objective(self) -> tuple[Objective, NullModel]:
        """At the problem's own width."""
        return objective_over_rows(self._problem)

    def run(self, start: np.ndarray, method: Method, limits: Limits, rows: str) -> Outcome:
        start = self._padding.widened(start)
        return self._padding.cut(to_host(whole_fit(self._rows, self._setup, start, method, limits)))

    def follow(self, penalty: Nonsmooth, start: np.ndarray, *run: Any) -> Outcome:
        """`follow_path`, with the arguments after its first two."""
        widened = self._padding.widened
        penalty = Nonsmooth(*map(widened, penalty, (0, -np.inf, np.inf)))
        outcome = _whole_path(self._rows, self._setup, penalty, widened(start), *run)
        return self._padding.cut(to_host(outcome))


class HostDriver:
    """Runs the loop in Python, over rows whose sums the host collects."""

    def __init__(self, objective: Objective, null: NullModel, sample: Sample | None = None) -> None:
        self._objective = replace(objective, sample=sample.rows() if sample else None)
        self._null, self._sample, self.has_sample = null, sample, sample is not None

    @classmethod
    def over_threads(cls, problem: Problem, *, sampled: bool = False) -> "HostDriver":
        if isinstance(problem, DetachedProblem):
            rows, center = problem.X.host_rows(problem), problem.X.center
            return cls(*prepare(rows, problem.likelihood, problem.ridge, problem.free, center))
        pieces, center = layout.shared_pieces(problem), layout.center_of(problem)
        objective, null = prepare(
            ThreadedRows(pieces), problem.likelihood, problem.ridge, problem.free, center
        )
        return cls(objective, null, Sample.of(problem, pieces, center) if sampled else None)

    def focus_sample(self, theta: np.ndarray) -> bool:
        """Add the rows that matter most at `theta` to the sample, if so few matter."""
        focused = self._sample and self._sample.focused(theta)
        if focused:
            self._objective = replace(self._objective, sample=focused.rows())
        return bool(focused)

    def objective(self) -> tuple[Objective, NullModel]:
        """The objective over all rows, whose sums come back as NumPy arrays."""
        return replace(self._objective, sample=None), self._null

    def run(self, start: np.ndarray, method: Method, limits: Limits, rows: str) -> Outcome:
        """`rows` is "all", "sample", or "mixed" for the sample's curvature and all gradients."""
        objective = self._objective
        if rows == "sample":
            objective = replace(objective, rows=objective.curvature_rows)
        elif rows == "all":
            objective = replace(objective, sample=None)
        start = np.where(np.isnan(start), default_start(self._null, method.rule), start)
        return minimise(objective, self._null, start, method, limits)

    def follow(self, *run: Any) -> Outcome:
        return follow_path(self._objective, self._null, *run)


Driver = CompiledDriver | HostDriver


def objective_over_rows(problem: Problem) -> tuple[Objective, NullModel]:
    """The problem's objective for use on the host, under `double_precision`."""
    is_large = problem.n_rows * (problem.shape.row_entries + 1) > SMALL_ELEMENTS
    if is_large or isinstance(problem, DetachedProblem):
        return HostDriver.over_threads(problem).objective()
    rows, center = ThreadedRows([layout.copied_piece(problem)]), layout.center_of(problem)
    return prepare(rows, problem.likelihood, problem.ridge, problem.free, center)
