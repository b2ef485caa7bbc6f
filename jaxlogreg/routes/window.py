"""One round on a working set: a window of penalties from their predicted starts to their check."""

from functools import partial
from typing import NamedTuple

import numpy as np

from jaxlogreg.planning.plan import Options
from jaxlogreg.planning.rounds import FEW_STEPS, Pace
from jaxlogreg.routes import narrow
from jaxlogreg.routes.columns import Columns
from jaxlogreg.routes.smooth import FLOAT32_GAP
from jaxlogreg.solvers import history
from jaxlogreg.solvers.descent import Descent
from jaxlogreg.solvers.front import Front
from jaxlogreg.solvers.loop import Method, Outcome
from jaxlogreg.solvers.status import Status

ROUGH_TOLERANCE = 1e-3
"""Enough for a point that is only a start for another."""


class Checked(NamedTuple):
    """Models that need another round are RUNNING, and those that need another column `are_short`.

    `pulls` is as in `Front`.
    """

    outcome: Outcome
    pulls: np.ndarray
    are_short: np.ndarray


class Window:
    """The penalty times each of `multiples`, on `columns`, starting where the `front` points."""

    def __init__(
        self, columns: Columns, front: Front, multiples: np.ndarray, pace: Pace, method: Method
    ) -> None:
        self._columns, self._front, self._multiples = columns, front, multiples
        self._pace, self._method, self._how = pace, method, columns.how
        self._start = columns.starts(front, multiples)

    def roughly(self) -> Checked:
        descent = self._descent_from(self._start)
        self._approach(descent, self._how.dtype, ROUGH_TOLERANCE, self._how.most_steps)
        pulls, are_short, is_done = self._finish(descent, ROUGH_TOLERANCE, 0)
        # With no proof of convergence, a closing step might throw a far row to its wrong side.
        outcome = self._outcome(descent, np.zeros_like(is_done))
        self._pace.note_waypoint(bool(are_short[0]))
        return Checked(outcome, pulls, are_short)

    def by_descent(self, tol: float, most_steps: int) -> Checked:
        how, descent = self._how, self._descent_from(self._start)
        most_steps = min(how.most_steps, most_steps)
        if how.metric == "diagonal":
            self._approach(descent, how.dtype, ROUGH_TOLERANCE, most_steps)
            if len(descent.trail) > FEW_STEPS:  # it has gone far, and a new diagonal is cheap
                descent = self._descent_from(self._columns.raw(descent.theta))
        self._approach(descent, how.dtype, max(tol, FLOAT32_GAP), most_steps)
        pulls, are_short, is_done = self._finish(descent, tol, most_steps)
        if is_done[0]:
            is_done &= self._columns.hides_nothing(descent, self._multiples, tol)
        has_converged, has_missed = is_done[0] or are_short[0], are_short.any()
        self._pace.note_window(how, len(descent.trail), bool(has_converged), bool(has_missed))
        return Checked(self._outcome(descent, is_done), pulls, are_short)

    def by_newton(self, options: Options) -> Checked:
        """For a window of one."""
        columns, self._pace.debt = self._columns, np.inf
        problem = columns.narrow.with_alpha(self._multiples[0] * columns.narrow.penalty.alpha)
        found = Outcome(
            *map(np.array, narrow.optimise(problem, options, self._method, self._start))
        )
        columns.whole_loss(columns.centred(found.theta))
        record = found.record
        if self._method.keep_iterates:
            record = np.concatenate([record[..., :3], columns.widened(record[..., 3:])], -1)
        outcome = found._replace(theta=columns.widened(found.theta), record=record)
        return Checked(outcome, columns.pulls, self._are_short(columns.pulls))

    def _descent_from(self, start: np.ndarray) -> Descent:
        columns, middle, by = self._columns, len(start) // 2, self._multiples[:, None]
        if self._pace.debt >= self._how.price:
            columns.measure(start[[middle]], by[middle, 0])
            self._pace.debt = 0
        model, lasso = columns.model(self._front, by[middle, 0]), columns.penalty.lasso
        return Descent(model, columns.centred(start), by * lasso, by * columns.ridge)

    def _approach(
        self, descent: Descent, dtype: type, tol: float, most_steps: int, first: int = 0
    ) -> None:
        descent.approach(partial(self._columns.loss, dtype), tol, most_steps, first)

    def _finish(
        self, descent: Descent, tol: float, most_steps: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """End on a step over all columns in float64.

        Returns their pulls, which models need another column, and which gaps pass.
        """
        dtype, first = np.float64 if tol < FLOAT32_GAP else self._how.dtype, 0
        pulls = np.empty((len(self._multiples), self._front.pulls.shape[1]))
        is_done = np.zeros(len(pulls), bool)
        while True:
            self._approach(descent, dtype, tol, most_steps, first)
            has_moved = descent.step(self._columns.whole_loss, first)
            pulls[first:] = self._columns.pulls
            is_done[first:] = has_moved & descent.is_within(tol)[first:]
            first = n_leading(is_done)
            is_spent = len(descent.trail) > most_steps or not descent.model.is_trusted
            are_short = self._are_short(pulls)
            if is_done.all() or is_spent or are_short[: first + 1].any():
                return pulls, are_short, is_done

    def _are_short(self, pulls: np.ndarray) -> np.ndarray:
        index = self._columns.index
        inside, pulls[:, index] = pulls.take(index, 1), 0
        strongest, pulls[:, index] = pulls.max(1, initial=0), inside
        return strongest > self._multiples

    def _outcome(self, descent: Descent, is_done: np.ndarray) -> Outcome:
        columns, status = self._columns, np.where(is_done, Status.CONVERGED, Status.RUNNING)
        if self._how.metric == "diagonal" and self._how.dtype == np.float64:  # the last resort
            status[~np.isfinite(descent.gap + descent.cost)] = Status.STALLED
        theta = np.where(is_done[:, None], descent.proposal, descent.theta)
        return Outcome(
            columns.widened(columns.raw(theta)),
            np.where(is_done, descent.cost - descent.gain, descent.cost)[:, None],
            descent.n_steps[:, None],
            status[:, None],
            history.of_trail(descent.trail, self._method.empty_record(theta)),
        )


def n_leading(flags: np.ndarray) -> int:
    return len(flags) if flags.all() else int(flags.argmin())
