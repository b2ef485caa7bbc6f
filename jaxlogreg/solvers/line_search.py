"""The step length along a direction."""

from typing import NamedTuple

from jaxlogreg.backend import Array, dot, namespace, select, while_loop
from jaxlogreg.objective.objective import Objective, Point
from jaxlogreg.solvers.rule import Rule, ratio

MAX_TRIALS = 40
ROUGH_NOISE = 1e-5
"""How far a cost from a float32 pass may be off."""


class _Search(NamedTuple):
    point: Point
    length: Array
    pending: Array
    n_trials: Array


def line_search(
    objective: Objective,
    rule: Rule,
    origin: Point,
    direction: Array,
    pending: Array,
    is_rough: bool,
) -> tuple[Point, Array]:
    """Move the `pending` models. Returns the new point and each length, 0 where none was found.

    An origin of infinite cost has not been evaluated yet, and accepts whatever it gets.
    """
    xp = namespace(pending)
    slope = dot(origin.gradient, direction)
    cost_noise = max(16 * float(xp.finfo(slope.dtype).eps) ** 0.5, ROUGH_NOISE)

    def try_length(search: _Search) -> _Search:
        length = search.length
        trial = objective.evaluate(origin.theta + length * direction, is_rough)
        if rule.searches:
            new_slope = dot(trial.gradient, direction)
            # Once changes in the cost drown in rounding, the slope still tells a good step.
            by_slope = (trial.cost <= origin.cost * (1 + cost_noise)) & (new_slope <= -0.8 * slope)
            lowers = (trial.cost < origin.cost + 1e-4 * length * slope) | by_slope
            good = lowers
            if rule.slope_tolerance is not None:
                good &= (abs(new_slope) <= -rule.slope_tolerance * slope) | (search.n_trials > 0)
            secant = ratio(-slope, new_slope - slope, otherwise=0.1)
            next_length = length * xp.clip(secant, 0.1, xp.where(lowers, 10, 0.5))
        else:
            good, next_length = xp.isfinite(trial.cost), length
        accepted = search.pending & (good | xp.isposinf(origin.cost))
        pending = search.pending & ~accepted
        return _Search(
            select(accepted, trial, search.point),
            xp.where(pending, next_length, length),
            pending,
            search.n_trials + 1,
        )

    length = xp.ones_like(slope)
    if rule.searches:
        # The cost cannot fall below zero, which bounds the step where curvature has vanished.
        length = xp.minimum(length, ratio(2 * origin.cost, -slope, otherwise=1))
    trials = MAX_TRIALS if rule.searches else 1
    found = while_loop(
        lambda search: search.pending.any() & (search.n_trials < trials),
        try_length,
        _Search(origin, length, pending, 0),
    )
    return found.point, xp.where(pending & ~found.pending, found.length, 0)
