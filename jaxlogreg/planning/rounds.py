"""The plan for each round on a working set, from its size and from how earlier rounds went."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.planning.costs import Shape
from jaxlogreg.planning.partition import KEPT_ELEMENTS
from jaxlogreg.planning.plan import Plan

MAX_NEWTON_PARAMETERS = 3000
"""With more, a dense Hessian with its inverse would take several hundred megabytes."""
WIDEST_WINDOW = 20
"""Penalties that are solved together. Products gain little from more."""
SHORTEST_WINDOW = 8
"""Of the columns that seem about to join, many never do, so those cut a window to no less."""
WIDEST_SPAN, RIDGE_SPAN = 0.02, 0.4
"""A ridge is part of the Hessian, which therefore serves a shorter stretch of its path."""
LEAST_FALL = 0.7
"""A waypoint's penalty is at most this share of the one before."""
SPARE_COLUMNS = 50
"""A working set may always take this many new columns."""
ENTRIES_PER_SPARE = 100
"""Picking sparse columns reads all entries, so a round may take one for each this many."""
LEAST_DOUBT, MOST_DOUBT = 0.02, 0.3
"""A column's pull may rise this much faster than it has, as a share of the penalty's fall."""
STEP_WORK = 2**23
"""The Python in a step takes as long as this many multiply-adds."""
FEW_STEPS, MANY_STEPS = 5, 10
"""A window that took few steps can be wider, and one that took many should be narrower."""
DENSE_DIAGONAL_STEPS, SPARSE_DIAGONAL_STEPS, MOST_DIAGONAL_STEPS = 12, 3, 500
"""The least that a window takes under the diagonal, and the most that a round allows."""
STEADY_ROWS = 4
"""With fewer rows to a column, the Hessian changes too fast to be worth keeping."""


class Round(NamedTuple):
    """How a window of `n_penalties` is solved on `n_columns`, in at most `most_steps`.

    metric      "exact" for the Hessian at one of the penalties, or "diagonal"
    dtype       the precision of that, and of all passes but the last
    is_copied   whether the columns are kept in a copy, or else read with all the others
    is_kept     whether later rounds should keep these columns and their metric
    price       what measuring the metric costs, in steps
    """

    metric: str
    dtype: Any
    is_copied: bool
    is_kept: bool
    n_columns: int
    n_penalties: int
    price: float
    most_steps: int

    def continues(self, earlier: Round) -> bool:
        return self.is_kept and self[:4] == earlier[:4]


@dataclass
class Pace:
    """What the rounds so far have shown.

    span    the least ratio of a window's last penalty to its first
    fall    the most that a waypoint's penalty may be, as a share of the one before
    debt    the steps that a newer metric would have saved
    """

    shape: Shape
    plan: Plan
    has_ridge: bool
    span: float = RIDGE_SPAN
    fall: float = LEAST_FALL
    doubt: float = 0.1
    debt: float = math.inf
    diagonal_steps: float = 0.0
    needs_float64: bool = False

    def room(self, n_needed: int) -> int:
        """How many columns may join at once."""
        n_entries = self.shape.is_sparse * self.shape.n_rows * self.shape.row_entries
        return max(SPARE_COLUMNS, n_needed, int(n_entries / ENTRIES_PER_SPARE))

    def window(self, multiples: np.ndarray, crowded_from: float) -> np.ndarray:
        """Below `crowded_from`, more columns may join than there is `room` for."""
        is_slow = self.diagonal_steps > MANY_STEPS  # and slower the further a start is predicted
        widest = SHORTEST_WINDOW if is_slow else WIDEST_WINDOW
        near = multiples[:widest]
        length = max(int((near >= crowded_from).sum()), SHORTEST_WINDOW)
        length = min(length, int((near >= near[0] * self.span).sum()))
        is_nearly_all = len(multiples) <= min(1.3 * length, widest)
        return near if is_nearly_all else near[:length]

    def waypoint(self, target: float, crowded_from: float, last_done: float) -> float | None:
        """A larger penalty to solve roughly first, if too many columns would join at `target`."""
        waypoint = min(crowded_from, last_done * self.fall)
        return waypoint if waypoint * LEAST_FALL**0.5 > target else None

    def plan_round(self, n_columns: int, n_penalties: int, wants_newton: bool) -> Round:
        whole, shape = self.shape, self.shape.with_columns(n_columns)
        step = shape._replace(n_sharing=n_penalties + 2).pass_work / 4 + STEP_WORK
        gram, size = shape.n_rows * shape.gram_work(shape.n_pairs), shape.n_parameters
        # A Hessian is measured, inverted, and then read a few dozen times.
        hessian_steps = (gram + (size + 30 * (8 + n_penalties)) * size**2) / step
        n_steps = self.diagonal_steps or _diagonal_steps(shape)
        most = MAX_NEWTON_PARAMETERS // whole.n_outputs
        if n_columns > most or (hessian_steps > n_steps and not wants_newton):
            metric, price, most = "diagonal", 0.0, whole.n_columns
            most_steps = min(max(hessian_steps, 2 * n_steps), MOST_DIAGONAL_STEPS)
        else:
            metric, price = "exact", gram / (step + 16 * n_penalties * size**2)
            most_steps = MANY_STEPS + 4 + price
        is_kept = price >= 2 and shape.n_rows >= STEADY_ROWS * n_columns
        n_columns = self._with_spares(n_columns, is_kept, most)
        is_direct = self.plan.route == "direct"
        is_rounded = is_direct and step > 1.1 * STEP_WORK and not self.needs_float64
        is_small = n_columns <= max(4 * KEPT_ELEMENTS / shape.n_rows, whole.n_columns / 2)
        return Round(
            metric,
            np.float32 if is_rounded else np.float64,
            is_direct and (is_small or whole.is_sparse),
            is_kept or n_columns == whole.n_columns,
            n_columns,
            n_penalties,
            price,
            int(most_steps),
        )

    def _with_spares(self, n_columns: int, is_kept: bool, most: int) -> int:
        n_all = self.shape.n_columns
        if is_kept:
            n_columns += n_columns // 3
        if self.plan.route == "compiled":  # a few sizes, so that a growing set seldom compiles
            n_columns = 1 << max(n_columns, 2 * SPARE_COLUMNS).bit_length()
        is_nearly_all = not self.plan.reduction or 1.2 * n_columns >= n_all
        return n_all if is_nearly_all and n_all <= most else min(n_columns, most)

    def note_waypoint(self, has_missed: bool) -> None:
        self.fall, self.debt = LEAST_FALL if has_missed else self.fall**1.5, math.inf

    def note_window(self, done: Round, n_steps: int, has_converged: bool, has_missed: bool) -> None:
        """A window `has_missed` if one of its penalties needed a column that it did not have."""
        self.doubt = min(max(self.doubt * (2 if has_missed else 0.7), LEAST_DOUBT), MOST_DOUBT)
        self.needs_float64 |= not has_converged
        self.debt += max(n_steps - 4, 0) if has_converged else math.inf
        if done.metric == "diagonal":
            at_worst = 2 * max(n_steps, self.diagonal_steps)
            self.diagonal_steps = n_steps if has_converged else at_worst
        elif n_steps <= FEW_STEPS:
            self.span = max(self.span**1.3, RIDGE_SPAN if self.has_ridge else WIDEST_SPAN)
        elif n_steps > MANY_STEPS:
            self.span = min(self.span**0.7, 0.85)


def _diagonal_steps(shape: Shape) -> float:
    """They grow as the root of a random matrix's condition number."""
    steps, most = (SPARSE_DIAGONAL_STEPS, 0.2) if shape.is_sparse else (DENSE_DIAGONAL_STEPS, 0.8)
    crowding = min(shape.n_columns / shape.n_rows, most) ** 0.5
    return steps * (1 + crowding) / (1 - crowding)
