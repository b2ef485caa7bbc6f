"""Fitting a problem's models by its plan, as if nothing were unusual about them."""

from dataclasses import replace
from functools import partial

import numpy as np

from jaxlogreg.objective import terms
from jaxlogreg.planning.plan import FIRTH_IS_CLOSE_FROM, Options, Plan, rough_metric_budget
from jaxlogreg.planning.problem import Problem
from jaxlogreg.planning.result import Result
from jaxlogreg.routes import grouped
from jaxlogreg.routes.direct import column_deviations, objective_of
from jaxlogreg.routes.entries import Entries
from jaxlogreg.routes.smooth import optimise
from jaxlogreg.routes.working_set import optimise_nonsmooth
from jaxlogreg.solvers.status import Status

START_RIDGE = 0.1
"""In standardised units: enough to keep a sample's fit finite, and too little to move it."""


def attempt(
    problem: Problem, options: Options, start: np.ndarray | None, check_rank: bool = True
) -> Result:
    """Call it under `Arithmetic`. `check_rank` is as in `optimise`."""
    if problem.job.has_prior:
        return _attempt_firth(problem, options, start, check_rank)
    if problem.is_grouped:
        return grouped.fit_each(problem, options, start, partial(_by_plan, check_rank=check_rank))
    return _by_plan(problem, options, start, check_rank)


def _by_plan(
    problem: Problem, options: Options, start: np.ndarray | None, check_rank: bool
) -> Result:
    plan = problem.plan(options)
    if entries := Entries.of(problem, options):
        start = None if start is None else entries.narrowed(start)
        return entries.widened(attempt(problem.columns(entries.used), options, start))
    if plan.route == "stream" and start is None and options.learning_rate is None:
        start = _fit_sample(problem)
    if not problem.job.is_smooth:
        return Result.of(optimise_nonsmooth(problem, options, plan, start), problem.n_outputs, plan)
    budget = rough_metric_budget(problem.shape, plan, options)
    limited = options if budget is None else replace(options, max_iter=budget)
    outcome = optimise(problem, limited, plan, start, check_rank=check_rank)
    result = Result.of(outcome, problem.n_outputs, plan)
    for index in (result.status == Status.MAX_ITER).nonzero()[0] if budget else ():
        own = slice(index, index + 1)
        exact = Plan(plan.route, plan.reason, plan.solver, "exact")
        later = optimise(problem.single(index), options, exact, outcome.theta[own])
        result[own] = Result.of(later.after(outcome.part(own)), problem.n_outputs)
    return result


def _attempt_firth(
    problem: Problem, options: Options, start: np.ndarray | None, check_rank: bool
) -> Result:
    plain, is_close = problem.with_penalty(firth=False), False
    if start is None and not problem.has_source and not options.is_steered:
        even = _with_even_leverage(plain).with_penalty(strikes=0)
        rough = attempt(even, replace(options.unsteered(), tol=1e-6), None, check_rank)
        is_found = rough.status == Status.CONVERGED
        start = np.where(is_found[:, None], rough.theta[:, 0], np.nan)
        is_close = bool(is_found.all()) and problem.n_rows > FIRTH_IS_CLOSE_FROM
    if options.solver == "auto" and not is_close:
        # The metric leaves out the penalty's curvature, which L-BFGS learns where it matters.
        options = replace(options, solver="lbfgs")
    plan = problem.plan(options)
    outcome = optimise(problem.with_penalty(strikes=0), options, plan, start, check_rank=check_rank)
    result, objective = Result.of(outcome, 1, plan), objective_of(plain)[0]
    loss = objective.sum(terms.loss_sum, outcome.theta)
    result.cost[:], result.is_firth[:] = (loss / objective.total_weight)[:, 0], True
    return result


def _with_even_leverage(problem: Problem) -> Problem:
    """Firth's penalty adds half of each row's leverage to both classes. This adds the mean one."""
    weights = np.ones((1, problem.n_rows)) if problem.weights is None else problem.weights
    extra = (weights > 0) * (1 + problem.n_columns) / (weights > 0).sum(-1, keepdims=True)
    shares = problem.y + np.nan_to_num(extra / (weights + extra)) * (0.5 - problem.y)
    return replace(problem, y=shares, weights=weights + extra)


def _fit_sample(problem: Problem) -> np.ndarray | None:
    """A start close to a stream's optimum, even where its sample alone is separated or singular."""
    own = problem.with_rows_of(problem.X.sample)
    if problem.job.may_diverge:
        own = own.with_alpha(START_RIDGE * np.sum(problem.weights) / problem.n_rows)  # type: ignore[arg-type]
        own = own.with_penalty(l1_ratio=0.0, factor=None, unit=column_deviations(own))
    theta = attempt(own, Options(tol=1e-10, compile=False), None).theta.reshape(own.n_models, -1)
    return theta if np.isfinite(theta).all() else None
