"""Where a solve begins."""

import math

from jaxlogreg.backend import Array, namespace
from jaxlogreg.objective.objective import NullModel, Objective
from jaxlogreg.solvers.rule import Rule


def start_or_default(null: NullModel, rule: Rule, start: Array | None) -> Array:
    """NaN asks for the default too: the intercept-only fit, but zero for the textbook iteration."""
    xp = namespace(null.theta)
    default = null.theta if rule.whitened else xp.zeros_like(null.theta)
    return default if start is None else xp.where(xp.isnan(start), default, start)


def usable_start(objective: Objective, null: NullModel, rule: Rule, start: Array) -> Array:
    """The caller's start, unless it is so far out that the cost has no curvature left there."""
    xp, family = namespace(null.theta), objective.family
    theta = objective.by_output(start * xp.ones_like(null.theta) * objective.free)
    theta = family.without_shift(theta).reshape(null.theta.shape)
    if not rule.searches:
        return theta
    uniform_guess = math.log(family.each_fit.n_classes)
    return xp.where(objective.evaluate(theta).cost <= 5 * uniform_guess, theta, null.theta)
