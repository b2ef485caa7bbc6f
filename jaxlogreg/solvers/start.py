"""Where a solve begins."""

import math

import numpy as np

from jaxlogreg.backend import Array, dot, namespace
from jaxlogreg.families import Family
from jaxlogreg.objective.objective import NullModel, Objective
from jaxlogreg.solvers.rule import Rule


def start_or_default(null: NullModel, rule: Rule, start: Array | None) -> Array:
    """NaN asks for the default too: the intercept-only fit, but zero for the textbook iteration."""
    xp, default = namespace(null.theta), null.theta
    if not rule.whitened:  # thresholds cannot all start at zero
        default = xp.where(np.arange(default.shape[1])[::-1] < null.n_own, default, 0)
    return default if start is None else xp.where(xp.isnan(start), default, start)


def is_far_out(cost: Array, family: Family) -> Array:
    """Whether it is several times that of guessing, or not a number."""
    return ~(cost <= 5 * math.log(family.n_classes))


def unless_overflowing(objective: Objective, null: NullModel, start: np.ndarray) -> np.ndarray:
    """A fit to a sample, or the default where a far row outside the sample rules its cost.

    From an exponential loss, Newton's steps come back by only 1 in `eta` each.
    """

    def cost_at(theta: np.ndarray) -> np.ndarray:
        return objective.each.array(objective.evaluate(theta + 0 * null.theta).cost)

    family = objective.family
    if not (family.may_overflow and is_far_out(cost := cost_at(start), family).any()):
        return start
    return np.where(cost <= cost_at(null.theta), start, null.theta)


class GivenStart:
    """From a start so far out that the cost has no curvature, the first step is to the default.

    The solve goes on from `theta`, with `is_left` (M, 1) iterations already spent.
    """

    def __init__(
        self, objective: Objective, null: NullModel, rule: Rule, start: Array, max_iter: Array
    ) -> None:
        xp, family = namespace(null.theta), objective.family
        given = objective.by_output(start * xp.ones_like(null.theta) * objective.free)
        self._point = objective.evaluate(family.without_shift(given).reshape(null.theta.shape))
        self._cost = objective.each.array(self._point.cost)
        self.is_left = is_far_out(self._cost, family) & rule.searches & (max_iter > 0)
        self.theta = xp.where(self.is_left, null.theta, self._point.theta)

    def counted(self, n_iter: Array, record: Array) -> tuple[Array, Array]:
        """The count (M, 1) and the record of that solve, with that first step."""
        xp, (theta, _, gradient) = namespace(record), self._point
        first = xp.concatenate(
            [0 * self._cost, self._cost, xp.sqrt(dot(gradient, gradient)), theta], 1
        )
        later = record + (xp.arange(record.shape[2]) == 0)
        whole = xp.concatenate([first[:, None, : record.shape[2]], later[:, :-2], later[:, -1:]], 1)
        return n_iter + self.is_left, xp.where(self.is_left[:, :, None], whole, record)
