"""The stopping rule that all solvers share.

The `gap` is half the squared Newton decrement: how far the cost is above its minimum, if the
Hessian stays as it is. It does not change with units, shifts of columns or the scale of the
weights. A fit has converged when

- the gap is at most `tol` times the cost;
- the Hessian behind the gap was measured close by; and
- Newton's step strains no row, as `objective.reach` defines it. That proves that an optimum exists,
  and that no far row hides the way to it.

Under an approximate metric the gap is an estimate, so the last two points are asked of the
Hessian's diagonal, measured anew: it shows a flat direction that the metric has hidden.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.backend import Array, Each
from jaxlogreg.objective.objective import NullModel
from jaxlogreg.objective.reach import Reach
from jaxlogreg.solvers.status import Status

MAX_DRIFT = 2.5
MAX_STRAIN = 0.25
DIVERGING_MOVE = 0.1
STRIKES_FOR_SEPARATION = 30
"""Each round moves a diverging row on by 1 or more. One that is merely far out, by up to 1e12 times
its column's spread, lets go of the fit within this many."""
DIAGONAL_SLACK = 30
"""Correlated columns make the gap under a diagonal metric larger than the true one."""
IDLE_AT_ROUNDING = 15
"""After this many iterations without progress, the precision at hand allows no better."""
IDLE_AT_STALL = 50
SIX_DIGIT_ROWS = 50_000
"""Up to here, an unpenalised fit goes on until even small coefficients have six digits."""
NAMED_SOLVER_ROWS = 1024
FEW_PATH_ROWS = 512
CREDIT_FROM = 1e-10
"""From this relative gap on, a closing step may be counted on for more than two digits."""


class Limits(NamedTuple):
    """The numbers that steer a solve. They are data, so new values compile nothing.

    `patience` is what a new metric costs, counted in iterations. `may_diverge` is false where a
    penalty guarantees an optimum. Without `certify`, a small gap is enough to stop.
    `known_conditioning` is that of the columns themselves, if the start might not show it.
    `strikes` is how many rounds in a row must look separated. A metric may count a row
    `overweight` times, which shortens Newton's step by as much. Below a relative gap of
    `least_gap`, the gradient along a diverging direction may be mere rounding.
    """

    tol: Array
    max_iter: Array
    patience: Array
    may_diverge: Array
    min_conditioning: Array = 0.0
    certify: Array = True
    known_conditioning: Array = 0.0
    strikes: Array = STRIKES_FOR_SEPARATION
    overweight: Array = 1
    idle_at_stall: Array = IDLE_AT_STALL
    least_gap: Array = 0.0


class Tally(NamedTuple):
    """What the stopping rule remembers of each model."""

    n_iter: Array
    best_cost: Array
    best_gap: Array
    idle: Array
    strikes: Array
    best_conditioning: Array
    diverged_at: Array


class Evidence(NamedTuple):
    gap_is_small: Array
    is_flat: Array
    cost: Array
    gap: Array
    reach: Reach
    conditioning: Array


def default_tolerance(dtype: Any, n_observations: Array) -> Array:
    """Small enough to leave each coefficient within a thousandth of its standard error."""
    if dtype == np.float32:
        return 1e-10
    return np.maximum(5e-7 / np.maximum(n_observations, 5e4), 1e-20)


def host_tolerance(
    n_rows: int,
    total_weight: Array,
    may_diverge: np.ndarray,
    is_multiclass: bool,
    solver: str | None,
) -> np.ndarray:
    """The default (M, 1) of `fit`. `solver` is None for one that takes no line search."""
    tol = default_tolerance(
        np.float64, n_rows if total_weight is None else np.fmax(n_rows, total_weight)
    )
    if is_multiclass:  # each of many probabilities should have five decimals
        tol = tol / 20
    wants_digits = may_diverge & (solver is not None and n_rows <= SIX_DIGIT_ROWS)
    # Most solvers end without a Newton step, and on small data going further is cheap.
    wants_digits |= solver not in (None, "auto") and n_rows <= NAMED_SOLVER_ROWS
    return np.where(wants_digits, np.minimum(tol, 1e-16), tol)


def path_tolerance(n_rows: int) -> float:
    """Before each model's closing step. On few rows, the same gap leaves fewer digits."""
    return 5e-10 if n_rows <= FEW_PATH_ROWS else 1e-8


class Judge:
    """The stopping rule for one solve. Its numbers are columns in the form that `each` takes."""

    def __init__(self, each: Each, limits: Limits, null: NullModel) -> None:
        self.each, self.limits = each, Limits(*map(each.column, limits))
        self._null, self._null_cost = null, each.column(null.cost)
        self._eps = float(np.finfo(null.cost.dtype).eps)
        # A relative gap that even ill-conditioned problems can reach in this precision.
        self._sure = 1e-6 if null.cost.dtype == np.float32 else 1e-10

    def filled(self, value: float) -> Array:
        return self.each.filled(self._null_cost, value)

    def unseen(self) -> Reach:
        return Reach(self.filled(np.inf), self.filled(0), self.filled(np.inf), self.filled(0))

    def first_status(self) -> Array:
        each, null = self.each, self._null
        status = each.where(each.column(null.lacks_class), Status.ONE_CLASS, Status.RUNNING)
        return each.integers(each.where(each.column(null.invalid), Status.INVALID, status))

    def new_tally(self) -> Tally:
        zero, unknown = self.filled(0), self.filled(np.inf)
        none = self.each.integers(zero)
        return Tally(none, unknown, unknown, none, none, zero, unknown)

    def count_step(self, tally: Tally, stepped: Array, cost: Array, gap: Array) -> Tally:
        where = self.each.where
        lower_cost = cost < tally.best_cost * (1 - 16 * self._eps)
        lower_gap = gap < 0.99 * tally.best_gap
        return Tally(
            tally.n_iter + stepped,
            where(lower_cost, cost, tally.best_cost),
            where(lower_gap, gap, tally.best_gap),
            where(lower_cost | lower_gap, 0, tally.idle + stepped),
            tally.strikes,
            tally.best_conditioning,
            tally.diverged_at,
        )

    def target_gap(self, tally: Tally, cost: Array) -> Array:
        each, tol = self.each, self.limits.tol
        return cost * each.where(tally.idle >= IDLE_AT_ROUNDING, each.maximum(tol, self._sure), tol)

    def credit_for_last_step(self, gap: Array, previous_gap: Array) -> Array:
        """How much of the gap a closing Newton step is sure to remove, as a divisor."""
        each = self.each
        credit = each.divide(previous_gap, 10 * gap)
        most = each.maximum(100, each.divide(CREDIT_FROM, self.limits.tol))
        return each.where(credit > 1, each.minimum(credit, most), 1)

    def has_vanished(self, cost: Array) -> Array:
        """Whether the cost is on its way to zero, where a relative gap never becomes small."""
        return self.limits.may_diverge & (cost <= 10 * self._sure * self._null_cost)

    def nearly_flat(self, cost: Array, gap: Array) -> Array:
        """Whether so little is left to gain that a long Newton step means separation."""
        return (self.limits.may_diverge & (gap <= 10 * self._sure * cost)) | self.has_vanished(cost)

    def verdict(self, tally: Tally, seen: Evidence, can_stall: bool) -> tuple[Array, Tally]:
        """Each model's status."""
        each, limits, where = self.each, self.limits, self.each.where
        best = each.maximum(tally.best_conditioning, seen.conditioning)
        # So far along a separating direction that rounding hides it, Newton's step shows nothing.
        lost_direction = (
            limits.may_diverge
            & (seen.conditioning <= 100 * self._eps)
            & (seen.conditioning < each.maximum(best, limits.known_conditioning) / 100)
        )
        drift, move, strain, setback = seen.reach
        is_near = (drift <= MAX_DRIFT) & (strain * limits.overweight <= MAX_STRAIN)
        certified = (is_near & each.logical_not(lost_direction)) | each.logical_not(limits.certify)
        diverging = seen.is_flat & ((move >= DIVERGING_MOVE) | lost_direction)
        has_vanished = self.has_vanished(seen.cost)
        # Rows far in opposite tails also take long steps, but one gains what the other loses.
        is_visible, is_opposed = (
            diverging & each.logical_not(lost_direction),
            setback >= DIVERGING_MOVE,
        )
        is_seen = is_visible & each.logical_not(is_opposed)
        # If the cost has fallen much since, what seemed to diverge was a far row that has let go.
        is_level = self.nearly_flat(seen.cost, (tally.diverged_at - seen.cost) / 10)
        has_let_go = each.isfinite(tally.diverged_at) & each.logical_not(is_level)
        diverged_at = where(
            is_seen, seen.cost, where(has_let_go | is_visible, np.inf, tally.diverged_at)
        )
        has_diverged = each.isfinite(diverged_at) | has_vanished
        is_final = lost_direction | has_vanished  # more rounds can show no more
        added = where(is_final, STRIKES_FOR_SEPARATION // 3, 1)
        added = where(seen.gap < limits.least_gap * seen.cost, STRIKES_FOR_SEPARATION, added)
        strikes = where(diverging, where(has_let_go, 0, tally.strikes) + added, 0)
        status = where(
            can_stall & (tally.idle >= limits.idle_at_stall), Status.STALLED, Status.RUNNING
        )
        status = where(tally.n_iter >= limits.max_iter, Status.MAX_ITER, status)
        # A direction that was lost before any row was seen to diverge may hide a finite optimum.
        # A single strike claims nothing: it asks for a search of the rows.
        is_blind = each.logical_not(has_diverged) & (limits.strikes > 1)
        struck = where(is_blind, Status.STALLED, Status.SEPARATED)
        status = where(strikes >= limits.strikes, struck, status)
        status = where(seen.gap_is_small & certified, Status.CONVERGED, status)
        # NaN or infinity before the first step comes from the data, and after it from the solver.
        broken = where(tally.n_iter == 0, Status.INVALID, Status.STALLED)
        status = where(each.isfinite(seen.cost + seen.gap), status, broken)
        status = where(seen.conditioning < limits.min_conditioning, Status.ILL_CONDITIONED, status)
        tally = tally._replace(strikes=strikes, best_conditioning=best, diverged_at=diverged_at)
        return each.integers(status), tally
