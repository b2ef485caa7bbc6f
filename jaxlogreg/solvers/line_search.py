"""The step length along a direction."""

import math
from typing import NamedTuple

import numpy as np

from jaxlogreg.backend import Array, Each
from jaxlogreg.objective.objective import Objective, Point
from jaxlogreg.solvers.rule import Rule

MAX_TRIALS = 40


class _Search(NamedTuple):
    point: Point
    length: Array
    pending: Array
    n_trials: Array


def line_search(
    each: Each, objective: Objective, rule: Rule, origin: Point, direction: Array, pending: Array
) -> tuple[Point, Array]:
    """Move the `pending` models. Returns the new point and each length, 0 where none was found.

    An origin of infinite cost has not been evaluated yet, and accepts whatever it gets.
    """
    slope = each.dot(origin.gradient, direction)
    # With float64 parameters, the sums may still have been made in float32.
    ceiling = origin.cost * (1 + (5e-3 if direction.dtype == np.float32 else 1e-5))

    def try_length(search: _Search) -> _Search:
        length = next_length = search.length
        trial = objective.evaluate(origin.theta + length * direction)
        good = each.isfinite(trial.cost)
        if rule.searches:
            new_slope = each.dot(trial.gradient, direction)
            # Once changes in the cost drown in rounding, the slope still tells a good step.
            by_slope = (trial.cost <= ceiling) & (new_slope <= -0.8 * slope)
            good = lowers = (trial.cost < origin.cost + 1e-4 * length * slope) | by_slope
            good &= each.isfinite(new_slope)
            if rule.slope_tolerance is not None:
                is_level = abs(new_slope) <= -rule.slope_tolerance * slope
                good = lowers & (is_level | (search.n_trials > 0))
            secant = each.maximum(each.ratio(-slope, new_slope - slope, otherwise=0.1), 0.1)
            next_length = length * each.minimum(secant, each.where(lowers, 10, 0.5))
        accepted = search.pending & (good | (origin.cost == math.inf))
        pending = search.pending ^ accepted
        return _Search(
            each.select(accepted, trial, search.point),
            each.where(pending, next_length, length),
            pending,
            search.n_trials + 1,
        )

    # The cost cannot fall below zero, which bounds the step where curvature has vanished.
    longest = each.ratio(2 * origin.cost, -slope * rule.searches, otherwise=1)
    trials = MAX_TRIALS if rule.searches else 1
    found = each.while_loop(
        lambda search: each.any(search.pending) & (search.n_trials < trials),
        try_length,
        _Search(origin, each.minimum(longest, 1), pending, 0),
    )
    return found.point, each.where(pending ^ found.pending, found.length, 0)
