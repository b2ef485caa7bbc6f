"""Fitting a model with groups, whose likelihood may have to be made more exact on the way."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from jaxlogreg.planning.plan import Options
from jaxlogreg.planning.problem import Problem
from jaxlogreg.planning.result import Result
from jaxlogreg.solvers.status import Status

ROUGH_ITERATIONS = 12
"""A fit that needs more may be held up by an inexact likelihood, which is then looked at."""

Attempt = Callable[[Problem, Options, np.ndarray], Result]


def fit_each(problem: Problem, options: Options, start: np.ndarray | None, fit: Attempt) -> Result:
    """One model after another, since each keeps its groups' effects from one step to the next."""
    results = []
    for index in range(problem.n_models):
        one = problem.single(index)
        given = None if start is None else start[index % len(start)]
        results.append(_fit_one(one, options, given, fit))
    return Result.concatenate(results)


def _fit_one(problem: Problem, options: Options, start: np.ndarray | None, fit: Attempt) -> Result:
    source = problem.X
    source.n_first_steps = 0
    if start is None:
        is_free = problem.free[0] & problem.job.is_smooth & (not options.is_watched)
        start = source.start(is_free | (problem.free[0] & source.has_intercept), problem.ridge[0])
    earlier = None
    while True:
        is_final = source.is_exact or options.is_steered or options.solver != "auto"
        limited = options if is_final else replace(options, max_iter=ROUGH_ITERATIONS)
        result = fit(problem, limited, start[None])
        result = result if earlier is None else result.after(earlier)
        result.n_iter += source.n_first_steps
        if source.is_exact or result.status[0] in (Status.INVALID, Status.ILL_CONDITIONED):
            return result
        if not source.refine(result.theta[0, 0]):
            result.status[:] = Status.STALLED
            return result
        earlier, start = result, result.theta[0, 0]
