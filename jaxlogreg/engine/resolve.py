"""The full answer for each model, also where there is no ordinary one."""

from dataclasses import replace

import numpy as np

from jaxlogreg.engine import aliasing
from jaxlogreg.engine.drivers import objective_over_rows
from jaxlogreg.engine.optimise import choose_method, optimise
from jaxlogreg.engine.problem import Options, Problem
from jaxlogreg.engine.result import Result
from jaxlogreg.engine.working_set import optimise_nonsmooth
from jaxlogreg.solvers.start import usable_start
from jaxlogreg.solvers.status import Status


def attempt(problem: Problem, options: Options, start: np.ndarray | None, **checks: bool) -> Result:
    """Fit the problem's models as if nothing were unusual about them."""
    if problem.is_smooth:
        outcome = optimise(problem, options, start, **checks)  # type: ignore[arg-type]
    else:
        outcome = optimise_nonsmooth(problem, options, start)
    return Result.of(outcome, problem.loss.n_outputs)


def screened(problem: Problem, options: Options, start: np.ndarray | None) -> np.ndarray | None:
    """A user's start, made fit to start from."""
    if start is None:
        return None
    rule = choose_method(problem, options).rule
    return usable_start(*objective_over_rows(problem), rule, start)


def settle(problem: Problem, options: Options, result: Result, start: np.ndarray | None) -> None:
    """Look closer, one at a time, at the unpenalised models that did not converge."""
    for index in result.unsettled():
        if not problem.may_diverge[index, 0]:
            continue
        own = slice(index, index + 1)
        own_start = start if start is None or len(start) == 1 else start[own]
        result[own] = _settle_one(problem.single(index), options, result[own], own_start)


def _settle_one(
    problem: Problem, options: Options, result: Result, start: np.ndarray | None
) -> Result:
    aliased = np.zeros_like(result.aliased)
    if result.status[0] == Status.ILL_CONDITIONED:
        objective, _ = objective_over_rows(problem)
        unpenalised = problem.free[0] & (problem.ridge + problem.lasso == 0)[0, : len(aliased[0])]
        aliased[0] = aliasing.dependent_columns(aliasing.weighted_gram(objective), unpenalised)
        problem = replace(problem, free=problem.free & ~aliased)
        result = attempt(problem, options, start, check_rank=False)
    return replace(result, aliased=aliased)
