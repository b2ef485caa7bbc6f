"""Models over a fixed list of classes, where some of the classes have no weight."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from jaxlogreg.planning.problem import Problem
from jaxlogreg.planning.result import Result
from jaxlogreg.solvers import history
from jaxlogreg.solvers.loop import Outcome

NEVER = -1e30
"""The intercept of a class without weight. It is finite, so that predictions have no NaN."""
FAR_THRESHOLD, NARROW = 500.0, 1e-9
"""An ordered class without weight lies this far out, or is this wide."""


def present_classes(problem: Problem) -> np.ndarray:
    """Which classes have weight. Of two, the event is the second."""
    y = problem.y[0]
    y = y if problem.weights is None else y[problem.weights[0] > 0]
    if problem.family.is_binary and problem.events is None:
        return np.array([(y < 1).any(), (y > 0).any()])
    n_classes = problem.family.n_classes if problem.events is None else len(problem.events)
    return np.bincount(y, minlength=n_classes) > 0


def solve_present(problem: Problem, solve: Callable[[Problem], Result], n_runs: int = 1) -> Result:
    """The limit of `solve`, which fits all models `n_runs` times, as absent classes lose weight."""
    present = present_classes(problem)
    if present.all() or not problem.free[0, 0]:
        return solve(problem)
    n_fits, n_outputs = n_runs * problem.n_models, problem.n_outputs
    theta = np.zeros((n_fits, n_outputs * (1 + problem.n_columns)))
    zero, record = np.zeros((n_fits, 1), np.int32), history.empty_record(theta, 2, False)
    result = Result.of(Outcome(theta, 0.0 * zero, zero, zero, record), n_outputs)
    if problem.family.is_ordered:
        return _solve_ordered(problem, solve, present, result)
    sign = present[1:] * 2 - 1 if len(present) == 2 else present - 1
    result.divergence.reshape(n_runs, len(sign), -1)[..., 0] = sign
    result.theta.reshape(n_runs, len(sign), -1)[..., 0] = -NEVER * sign
    if present.sum() < 2:
        return result
    if problem.events is not None:
        result[np.tile(present, n_runs)] = solve(problem.models(np.flatnonzero(present)))
        return result
    offset = None if problem.offset is None else problem.offset[:, present]
    found = solve(replace(_with_classes(problem, present), offset=offset))
    result.theta[:, present], result.divergence[:, present] = found.theta, found.divergence
    return replace(found, theta=result.theta, divergence=result.divergence)


def _with_classes(problem: Problem, present: np.ndarray) -> Problem:
    y = np.maximum(present.cumsum() - 1, 0).astype(np.int32)[problem.y]
    return replace(problem, y=y).with_family(problem.family.for_classes(int(present.sum())))


def _solve_ordered(
    problem: Problem, solve: Callable[[Problem], Result], present: np.ndarray, blank: Result
) -> Result:
    family, n_cuts = problem.family, int(present.sum()) - 1
    found, theta = blank, blank.theta[..., : problem.n_stored]
    if n_cuts:
        found = solve(fewer := _with_classes(problem, present))
        theta = fewer.family.public(found.theta)
    far = np.full((len(theta), 1, 1), FAR_THRESHOLD)
    thresholds = np.concatenate([-far, theta[..., :n_cuts], far], -1)[..., present.cumsum()[:-1]]
    thresholds += NARROW * (~present).cumsum()[:-1]
    theta = family.private(np.concatenate([thresholds, theta[..., n_cuts:]], -1))
    return replace(found, theta=theta, **Result.nothing_unusual(theta.shape))
