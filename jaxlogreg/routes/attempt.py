"""Fitting a problem's models by its plan, as if nothing were unusual about them."""

from dataclasses import replace

import numpy as np

from jaxlogreg.objective import terms
from jaxlogreg.planning.plan import FIRTH_FROM_PLAIN_ROWS, Options
from jaxlogreg.planning.problem import Problem
from jaxlogreg.planning.result import Result
from jaxlogreg.routes.direct import column_deviations, objective_of
from jaxlogreg.routes.smooth import method_for, optimise
from jaxlogreg.routes.working_set import optimise_nonsmooth
from jaxlogreg.solvers.start import usable_start
from jaxlogreg.solvers.status import Status

START_RIDGE = 0.1
"""In standardised units: enough to keep a sample's fit finite, and too little to move it."""


def attempt(problem: Problem, options: Options, start: np.ndarray | None, **checks: bool) -> Result:
    """Call it under `Arithmetic`. The `checks` are those of `optimise`."""
    if problem.job.has_prior:
        return _attempt_firth(problem, options, start, checks.get("check_rank", True))
    plan = problem.plan(options)
    if plan.route == "stream" and start is None and options.learning_rate is None:
        start = _fit_sample(problem)
    if problem.job.is_smooth:
        outcome = optimise(problem, options, plan, start, **checks)
    else:
        if not checks.get("check_separation", True):
            problem = problem.with_penalty(has_optimum=True)
        outcome = optimise_nonsmooth(problem, options, plan, start)
    return Result.of(outcome, problem.n_outputs, plan)


def screened(problem: Problem, options: Options, start: np.ndarray | None) -> np.ndarray | None:
    """A user's start, made fit to start from."""
    if start is None:
        return None
    rule = method_for(problem, options, problem.plan(options)).rule
    return usable_start(*objective_of(problem), rule, start)


def _attempt_firth(
    problem: Problem, options: Options, start: np.ndarray | None, check_rank: bool
) -> Result:
    plain, is_close = problem.with_penalty(firth=False), False
    if start is None and problem.n_rows > FIRTH_FROM_PLAIN_ROWS:
        rough = attempt(plain, replace(options.unsteered(), tol=1e-6), None)
        is_found = rough.status == Status.CONVERGED
        start, is_close = np.where(is_found[:, None], rough.theta[:, 0], np.nan), is_found.all()
    if options.solver == "auto" and not is_close:
        # The metric leaves out the penalty's curvature, which L-BFGS learns where it matters.
        options = replace(options, solver="lbfgs")
    plan = problem.plan(options)
    outcome = optimise(problem, options, plan, start, check_rank=check_rank, check_separation=False)
    result, objective = Result.of(outcome, 1, plan), objective_of(plain)[0]
    loss = objective.sum(terms.loss_sum, outcome.theta)
    result.cost[:], result.is_firth[:] = (loss / objective.total_weight)[:, 0], True
    return result


def _fit_sample(problem: Problem) -> np.ndarray | None:
    """A start close to a stream's optimum, even where its sample alone is separated or singular."""
    own = problem.with_rows_of(problem.X.sample)
    if problem.job.may_diverge:
        own = own.with_alpha(START_RIDGE * np.sum(problem.weights) / problem.n_rows)  # type: ignore[arg-type]
        own = own.with_penalty(l1_ratio=0.0, factor=None, unit=column_deviations(own))
    theta = attempt(own, Options(tol=1e-10, compile=False), None).theta.reshape(own.n_models, -1)
    return theta if np.isfinite(theta).all() else None
