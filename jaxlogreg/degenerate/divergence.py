"""Which estimates diverge, where sums over the rows are all that can be had of them."""

from typing import Any

import numpy as np

from jaxlogreg.objective.objective import Objective
from jaxlogreg.planning.plan import MAX_DENSE_PARAMETERS
from jaxlogreg.planning.problem import Problem
from jaxlogreg.planning.result import Result
from jaxlogreg.routes.direct import objective_of
from jaxlogreg.solvers.metric import exact_metric

FURTHER_STEPS = 3
"""Each of Newton's steps along a separating direction multiplies its variance by e or more."""
DIVERGING_GROWTH = 4


def with_divergence(problem: Problem, result: Result) -> Result:
    """For a single separated model."""
    divergence, held = _diverging(problem, result.theta[0])
    result.divergence.flat, result.held.flat = divergence, held
    return result


def _diverging(problem: Problem, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Result.divergence` and `held`, from the variances that go on growing with further steps."""
    n_outputs, width = theta.shape
    is_open = np.tile(problem.unrestrained, n_outputs)
    is_open[:width] &= not problem.family.has_shift
    unknown = np.where(is_open, np.nan, 0), is_open
    if theta.size > MAX_DENSE_PARAMETERS or not problem.job.is_smooth:
        return unknown
    objective, _ = objective_of(problem)
    theta = theta.reshape(1, -1)
    root = _covariance_root(objective, theta)
    step = -(objective.evaluate(theta).gradient @ root.T) @ root
    further = _covariance_root(objective, theta + FURTHER_STEPS * step)
    here, there, step = (
        problem.family.against_reference(objective.by_output(a)).reshape(a.shape)
        for a in (root, further, step)
    )

    def growth(view: Any = np.asarray) -> np.ndarray:
        return np.nan_to_num((view(there) ** 2).sum(0) / (view(here) ** 2).sum(0)) * is_open

    diverges, held = growth() > DIVERGING_GROWTH, np.zeros_like(is_open)
    is_infinite = growth(problem.family.reported) > DIVERGING_GROWTH
    if not diverges.any():  # rounding hides the direction
        return unknown
    while (left := growth() * (diverges & ~held)).max() > DIVERGING_GROWTH:
        held[chosen := left.argmax()] = True
        for factor in (here, there):
            along = factor[:, chosen] / np.linalg.norm(factor[:, chosen])
            factor -= np.outer(along, along @ factor)
    # Among several directions, only a look at the rows could tell which signs they all share.
    signs = np.sign(problem.family.reported(step[0])) if held.sum() == 1 else np.nan
    return np.where(is_infinite, signs, 0), held


def _covariance_root(objective: Objective, theta: np.ndarray) -> np.ndarray:
    """R, such that RᵀR is the inverse Hessian."""
    return exact_metric(objective, theta, np.float64).root[0]
