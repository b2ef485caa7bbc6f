"""The full answer where sums over the rows are all that can be had of them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from jaxlogreg.engine import aliasing
from jaxlogreg.engine.batches import check_width
from jaxlogreg.engine.drivers import objective_over_rows
from jaxlogreg.engine.problem import Options, Problem
from jaxlogreg.engine.resolve import attempt
from jaxlogreg.engine.result import Result
from jaxlogreg.objective.objective import Objective
from jaxlogreg.solvers.choice import MAX_DENSE_PARAMETERS
from jaxlogreg.solvers.metric import metric_at
from jaxlogreg.solvers.status import Status

FURTHER_STEPS = 3
"""Each of Newton's steps along a separating direction multiplies its variance by e or more."""
DIVERGING_GROWTH = 4


def aliased_columns(problem: Problem) -> np.ndarray:
    """(1, 1 + d): the unpenalised columns that depend on earlier ones."""
    objective, _ = objective_over_rows(problem)
    return aliasing.dependent_columns(aliasing.weighted_gram(objective), problem.unrestrained)[None]


def solve_detached(
    problem: Problem, options: Options, start_for: Callable[[Problem], np.ndarray | None]
) -> Result:
    """Call it under `double_precision`. `start_for(problem)` gives a start, or None."""
    check_width(problem)
    result = attempt(problem, options, start_for(problem))
    if (result.status == Status.ILL_CONDITIONED).any():
        aliased = aliased_columns(problem)
        problem = replace(problem, free=problem.free & ~aliased)
        result = attempt(problem, options, start_for(problem), check_rank=False)
        result.aliased[:] = aliased
    for index in np.flatnonzero(result.status == Status.SEPARATED).tolist():
        divergence, held = _diverging(problem.single(index), result.theta[index])
        result.divergence[index] = divergence.reshape(result.theta.shape[1:])
        result.held[index] = held.reshape(result.theta.shape[1:])
    return result


def _diverging(problem: Problem, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Result.divergence` and `held`, from the variances that go on growing with further steps."""
    n_outputs, width = theta.shape
    is_open = np.tile(problem.unrestrained, n_outputs)
    is_open[:width] &= n_outputs == 1
    unknown = np.where(is_open, np.nan, 0), is_open
    if theta.size > MAX_DENSE_PARAMETERS or not problem.is_smooth:
        return unknown
    objective, _ = objective_over_rows(problem)
    theta = theta.reshape(1, -1)
    root = _covariance_root(objective, theta)
    step = -(objective.evaluate(theta).gradient @ root.T) @ root
    further = _covariance_root(objective, theta + FURTHER_STEPS * step)
    here, there, step = (_against_first_class(a, n_outputs) for a in (root, further, step))

    def growth() -> np.ndarray:
        return np.nan_to_num((there**2).sum(0) / (here**2).sum(0)) * is_open

    diverges, held = growth() > DIVERGING_GROWTH, np.zeros_like(is_open)
    if not diverges.any():  # rounding hides the direction
        return unknown
    while (left := growth() * (diverges & ~held)).max() > DIVERGING_GROWTH:
        held[chosen := left.argmax()] = True
        for factor in (here, there):
            along = factor[:, chosen] / np.linalg.norm(factor[:, chosen])
            factor -= np.outer(along, along @ factor)
    # Among several directions, only a look at the rows could tell which signs they all share.
    return np.where(diverges, np.sign(step[0]) if held.sum() == 1 else np.nan, 0), held


def _covariance_root(objective: Objective, theta: np.ndarray) -> np.ndarray:
    """R, such that RᵀR is the inverse Hessian."""
    return metric_at(objective, theta, "exact", np.float64).unwhiten(np.eye(theta.size))


def _against_first_class(values: np.ndarray, n_outputs: int) -> np.ndarray:
    by_output = values.reshape(len(values), n_outputs, -1)
    return (by_output - (n_outputs > 1) * by_output[:, :1]).reshape(values.shape)
