"""The stopping rule that all solvers share.

The `gap` is half the squared Newton decrement: how far the cost is above its minimum, if the
Hessian stays as it is. It does not change with units, shifts of columns or the scale of the
weights. A fit has converged when

- the gap is at most `tol` times the cost;
- the Hessian behind the gap was measured close by; and
- Newton's step would barely move any row's linear predictor. That proves that a finite optimum
  exists: on separated data the step moves some row by 1 or more, however small the gap.

Under an approximate metric the gap is an estimate, so the last two points are asked of the
Hessian's diagonal, measured anew: it shows a flat direction that the metric has hidden.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.backend import Array, namespace
from jaxlogreg.objective.objective import NullModel
from jaxlogreg.solvers.status import Status

MAX_DRIFT = 2.5
"""A row's curvature changes by at most e to the power of its linear predictor's move."""
SETTLED_REACH = 0.02
DIVERGING_REACH = 0.1
STRIKES_FOR_SEPARATION = 3
DIAGONAL_SLACK = 30
"""Correlated columns make the gap under a diagonal metric larger than the true one."""
IDLE_AT_ROUNDING = 15
"""After this many iterations without progress, the precision at hand allows no better."""
IDLE_AT_STALL = 50
CREDIT_FROM = 1e-10
"""From this relative gap on, a closing step may be counted on for more than two digits."""


class Limits(NamedTuple):
    """The numbers that steer a solve. They are data, so new values compile nothing.

    `patience` is what a new metric costs, counted in iterations. `may_diverge` is false where a
    penalty guarantees an optimum. Without `certify`, a small gap is enough to stop.
    `known_conditioning` is that of the columns themselves, if the start might not show it.
    `strikes` is how many rounds in a row must look separated.
    """

    tol: Array
    max_iter: Array
    patience: Array
    may_diverge: Array
    min_conditioning: Array = 0.0
    certify: Array = True
    known_conditioning: Array = 0.0
    strikes: Array = STRIKES_FOR_SEPARATION


class Tally(NamedTuple):
    """What the stopping rule remembers of each model."""

    n_iter: Array
    best_cost: Array
    best_gap: Array
    idle: Array
    strikes: Array
    best_conditioning: Array


def default_tolerance(dtype: Any, n_observations: Array) -> Array:
    """Small enough to leave each coefficient within a thousandth of its standard error."""
    if dtype == np.float32:
        return 1e-10
    return np.maximum(5e-7 / np.maximum(n_observations, 5e4), 1e-20)


def _sure_precision(cost: Array) -> float:
    """A relative gap that even ill-conditioned problems can reach in the dtype of `cost`."""
    return 1e-6 if cost.dtype == np.float32 else 1e-10


def first_status(null: NullModel) -> Array:
    xp = namespace(null)
    status = xp.where(null.lacks_class, Status.ONE_CLASS, Status.RUNNING)
    return xp.where(null.invalid, Status.INVALID, status).astype(xp.int32)


def unless_broken(status: Array, tally: Tally, value: Array) -> Array:
    """NaN or infinity before the first step comes from the data, and after it from the solver."""
    xp = namespace(status)
    broken = xp.where(tally.n_iter == 0, Status.INVALID, Status.STALLED)
    return xp.where(xp.isfinite(value), status, broken)


def new_tally(column: Array) -> Tally:
    xp = namespace(column)
    zero, unknown = xp.zeros_like(column, xp.int32), xp.full_like(column, np.inf)
    return Tally(zero, unknown, unknown, zero, zero, xp.zeros_like(column))


def count_step(tally: Tally, stepped: Array, n_steps: Array, cost: Array, gap: Array) -> Tally:
    xp = namespace(cost)
    lower_cost = cost < tally.best_cost * (1 - 16 * float(xp.finfo(cost.dtype).eps))
    lower_gap = gap < 0.99 * tally.best_gap
    return tally._replace(
        n_iter=tally.n_iter + stepped * n_steps,
        best_cost=xp.where(lower_cost, cost, tally.best_cost),
        best_gap=xp.where(lower_gap, gap, tally.best_gap),
        idle=xp.where(lower_cost | lower_gap, 0, tally.idle + stepped),
    )


def target_gap(limits: Limits, tally: Tally, cost: Array) -> Array:
    xp = namespace(cost)
    at_rounding = tally.idle >= IDLE_AT_ROUNDING
    return cost * xp.maximum(limits.tol, at_rounding * _sure_precision(cost)).astype(cost.dtype)


def credit_for_last_step(limits: Limits, gap: Array, previous_gap: Array) -> Array:
    """How much of the gap a closing Newton step is sure to remove, as a divisor."""
    xp = namespace(gap)
    most = xp.maximum(100, xp.asarray(CREDIT_FROM / limits.tol, gap.dtype))
    return xp.fmin(xp.fmax(previous_gap / gap / 10, 1), most)


def has_vanished(limits: Limits, cost: Array, null_cost: Array) -> Array:
    """Whether the cost is on its way to zero, where a relative gap never becomes small."""
    return limits.may_diverge & (cost <= 10 * _sure_precision(cost) * null_cost)


def nearly_flat(limits: Limits, cost: Array, gap: Array, null_cost: Array) -> Array:
    """Whether so little is left to gain that a long Newton step means separation."""
    is_small = gap <= 10 * _sure_precision(cost) * cost
    return (limits.may_diverge & is_small) | has_vanished(limits, cost, null_cost)


def verdict(
    limits: Limits,
    tally: Tally,
    *,
    gap_is_small: Array,
    is_flat: Array,
    drift: Array,
    reach: Array,
    conditioning: Array,
    can_stall: bool,
) -> tuple[Array, Tally]:
    """Each model's status, from how far rows moved under this metric and would move next."""
    xp = namespace(drift)
    # So far along a separating direction that rounding hides it, Newton's step shows nothing.
    lost_direction = (
        limits.may_diverge
        & (conditioning <= 100 * float(xp.finfo(drift.dtype).eps))
        & (conditioning < xp.maximum(tally.best_conditioning, limits.known_conditioning) / 100)
    )
    certified = (drift <= MAX_DRIFT) & (reach <= SETTLED_REACH) & ~lost_direction
    diverging = is_flat & ((reach >= DIVERGING_REACH) | lost_direction)
    strikes = xp.where(diverging, tally.strikes + 1, 0)
    tally = tally._replace(
        strikes=strikes, best_conditioning=xp.maximum(tally.best_conditioning, conditioning)
    )
    status = xp.where(can_stall & (tally.idle >= IDLE_AT_STALL), Status.STALLED, Status.RUNNING)
    status = xp.where(tally.n_iter >= limits.max_iter, Status.MAX_ITER, status)
    status = xp.where(strikes >= limits.strikes, Status.SEPARATED, status)
    converged = gap_is_small & (certified | xp.logical_not(limits.certify))
    return xp.where(converged, Status.CONVERGED, status), tally
