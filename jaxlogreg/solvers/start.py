"""Where a solve begins."""

import numpy as np

from jaxlogreg.backend import Array, dot, namespace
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


def opening_step(objective: Objective, null: NullModel, step: Array, is_at_null: Array) -> Array:
    """Newton's whitened `step`, or from the intercept-only fit the step to Fisher's discriminant.

    The two differ by a factor 1 / (1 − R²) and a shift of the intercept. The discriminant is the
    optimum if each class is normal, and on real data it saves one or two iterations.
    """
    xp, explained = namespace(step), dot(step, step)
    stretch, root_odds = 1 / xp.maximum(1 - explained, 0.3), xp.exp(null.theta[:, :1] / 2)
    distance = xp.minimum(explained * stretch, 100 / (root_odds + 1 / root_odds) ** 2)
    shift = distance * (root_odds - 1 / root_odds) / 2
    # An offset leaves the intercept short of its best value, and the shift might then lead uphill.
    applies = abs(step[:, :1]) * (abs(shift) + 5 * abs(step[:, :1])) < explained / 2
    opening = stretch * step + shift * (xp.arange(step.shape[1]) == 0)
    return xp.where(is_at_null & objective.free[:, :1] & applies, opening, step)
