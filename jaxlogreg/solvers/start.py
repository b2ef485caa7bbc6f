"""Where a solve begins."""

import numpy as np

from jaxlogreg.backend import Array, namespace
from jaxlogreg.objective.objective import NullModel, Objective
from jaxlogreg.solvers.rule import Rule


def default_start(null: NullModel, rule: Rule) -> Array:
    """The intercept-only fit, but zero for the textbook iteration."""
    return null.theta if rule.whitened else namespace(null).zeros_like(null.theta)


def usable_start(objective: Objective, null: NullModel, rule: Rule, start: Array) -> Array:
    """The caller's start, unless it is so far out that the cost has no curvature left there."""
    xp = namespace(null)
    theta = objective.by_output(start * xp.ones_like(null.theta)) * objective.free[:, None]
    if objective.n_outputs > 1:
        theta = theta - theta.mean(1, keepdims=True)
    theta = theta.reshape(null.theta.shape)
    if not rule.searches:
        return theta
    uniform_guess = float(np.log(max(objective.n_outputs, 2)))
    return xp.where(objective.evaluate(theta).cost <= 5 * uniform_guess, theta, null.theta)
