"""The full answer for each model, also where there is no ordinary one."""

from dataclasses import replace

import numpy as np

from jaxlogreg.engine import aliasing
from jaxlogreg.engine.detached import DetachedProblem
from jaxlogreg.engine.drivers import objective_over_rows
from jaxlogreg.engine.optimise import choose_method, is_compiled, optimise
from jaxlogreg.engine.problem import Options, Problem
from jaxlogreg.engine.result import Result
from jaxlogreg.engine.separation import Cells, Opening
from jaxlogreg.engine.working_set import optimise_nonsmooth
from jaxlogreg.objective import terms
from jaxlogreg.solvers import history
from jaxlogreg.solvers.start import usable_start
from jaxlogreg.solvers.status import Status

SUSPECT_MARGIN = 9.0
"""Where a fit ends, a cell this sure may be separated. It affects speed, never the verdict."""
UNDERFLOW_MARGIN = 750.0
MANY_ROWS = 4096
"""Beyond this, passes over the rows cost more than a second compiled program."""


def attempt(problem: Problem, options: Options, start: np.ndarray | None, **checks: bool) -> Result:
    """Fit the problem's models as if nothing were unusual about them."""
    if problem.firth is True:
        return _attempt_firth(problem, options, start, checks.get("check_rank", True))
    if problem.is_smooth:
        is_searched = not isinstance(problem, DetachedProblem)
        outcome = optimise(problem, options, start, is_searched=is_searched, **checks)
    else:
        if not checks.get("check_separation", True):
            problem = replace(problem, has_optimum=True)
        outcome = optimise_nonsmooth(problem, options, start)
    return Result.of(outcome, problem.loss.n_outputs)


def _attempt_firth(
    problem: Problem, options: Options, start: np.ndarray | None, check_rank: bool
) -> Result:
    plain = replace(problem, firth=False)
    is_close = False
    if start is None and problem.n_rows > MANY_ROWS:
        # The ordinary fit is close by, and its passes are several times cheaper.
        rough = optimise(plain, Options(tol=1e-6, max_iter=20, device=options.device))
        start = np.where(rough.status == Status.CONVERGED, rough.theta, np.nan)
        is_close = bool(np.isfinite(start).all())
    if options.solver == "auto" and not is_close:
        # The metric leaves out the penalty's curvature, which L-BFGS learns where it matters.
        options = replace(options, solver="lbfgs")
    outcome = optimise(problem, options, start, check_rank=check_rank, check_separation=False)
    result = Result.of(outcome, 1)
    objective, _ = objective_over_rows(plain)
    loss = objective.rows.sum(terms.loss_sum, objective.likelihood, result.theta)
    result.cost[:], result.is_firth[:] = (loss / objective.total_weight)[:, 0], True
    return result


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
    if result.status[0] == Status.ILL_CONDITIONED or not problem.is_smooth:
        aliased[0] = _dependent_columns(problem)
    if aliased.any():
        problem = replace(problem, free=problem.free & ~aliased)
        # The columns that stay must take over from the others, which a start knows nothing of.
        is_kept = start is not None and _is_steered(options)
        start = start * np.tile(~aliased, problem.loss.n_outputs) if is_kept else None
        result = attempt(problem, options, start)
    if problem.firth is True:
        if result.status[0] == Status.ILL_CONDITIONED:
            result = attempt(problem, options, None, check_rank=False)
    elif len(result.unsettled()):
        result = _with_verdict(problem, options, result)
        if problem.firth and result.status[0] == Status.SEPARATED:
            result = _attempt_firth(replace(problem, firth=True), options, None, False)
    return replace(result, aliased=aliased)


def _is_steered(options: Options) -> bool:
    """Whether the user asked for particular steps, and not just for the optimum."""
    return options.max_iter is not None or options.learning_rate is not None


def _dependent_columns(problem: Problem) -> np.ndarray:
    """(1 + d,). A penalty or a bound makes a column count, even if others span it."""
    is_bare = problem.unrestrained
    if problem.lower is not None and problem.upper is not None:
        is_bare[1:] &= np.isinf(problem.lower[0]) & np.isinf(problem.upper[0])
    narrow, places = problem.without_penalised_columns()
    gram = aliasing.weighted_gram(objective_over_rows(narrow)[0])
    dependent = np.zeros_like(is_bare)
    dependent[places] = aliasing.dependent_columns(gram, is_bare[places])
    return dependent


def _with_verdict(problem: Problem, options: Options, result: Result) -> Result:
    """Decide whether a fit that did not converge is separated, and finish it either way.

    The cells that are nearly certain are searched exactly. A converged fit of the other cells
    proves that they overlap; one that diverges shows which more to suspect.
    """
    # A Hessian that is singular with no column to blame may have lost a direction in rounding.
    is_suspected = result.status[0] in (Status.SEPARATED, Status.ILL_CONDITIONED)
    probe = result
    if not is_suspected:
        probe = _refit(problem, options, None, check_rank=True)
        if not len(probe.unsettled()):
            return result
    data, theta = Cells(problem), probe.theta[0]
    suspects = data.all & (data.margins(theta) > SUSPECT_MARGIN)
    while True:
        opening = Opening.of(data, suspects)
        found = opening.separation(theta)
        if found:
            limit = _fit_overlap(found[0], options, theta)
            if limit.status[0] == Status.CONVERGED:
                break
        if (suspects == data.all).all():
            break
        rest = _fit_overlap(replace(opening, dropped=suspects), options, theta)
        margins = data.margins(rest.theta[0])
        if rest.status[0] == Status.CONVERGED:
            # Far outliers on the right side add exactly nothing to the fit of the others.
            is_whole = not len(opening.held) and problem.is_smooth and not _is_steered(options)
            if is_whole and suspects.any() and (margins[suspects] > UNDERFLOW_MARGIN).all():
                return _continued(result, rest)
            break
        more = data.all & ~suspects & (margins > SUSPECT_MARGIN)
        suspects = suspects | more if more.any() else data.all

    if not found:
        return _finished(problem, options, result) if is_suspected else result
    opening, direction = found
    if limit.status[0] != Status.CONVERGED:
        limit = _fit_overlap(opening, options, theta, check_separation=False)
    limit.theta[0] = opening.far_along(limit.theta[0], direction)
    limit.divergence[0], limit.held[0] = opening.divergence(direction), opening.held_mask()
    if limit.status[0] == Status.CONVERGED:
        limit.status[0] = Status.SEPARATED
    return replace(limit, n_iter=result.n_iter, record=result.record)


def _refit(problem: Problem, options: Options, start: np.ndarray | None, **checks: bool) -> Result:
    """A fit to full accuracy, whatever solver and limits the user chose."""
    # Newton's method takes no sample of the rows, which could miss the few that matter here.
    is_large = not is_compiled(problem) and not problem.alpha.any()
    own = Options(
        "newton" if is_large else "auto", None, None, None, options.keep_iterates, options.device
    )
    return attempt(problem, own, start, **{"check_rank": False} | checks)


def _fit_overlap(opening: Opening, options: Options, theta: np.ndarray, **checks: bool) -> Result:
    """The fit without the opening's cells, with its cost as a mean over all rows."""
    whole, (problem, start) = opening.data.problem, opening.overlap(theta)
    assert problem.weights is not None
    if not problem.weights[:, : whole.n_rows].any():
        return Result.perfect(start * whole.unrestrained)
    result = _refit(problem, options, start.reshape(1, -1), **checks)
    tied_loss = np.log(2) * problem.weights[:, whole.n_rows :].sum()
    total_weight = whole.n_rows if whole.weights is None else whole.weights.sum()
    return replace(result, cost=(result.cost * problem.weights.sum() - tied_loss) / total_weight)


def _finished(problem: Problem, options: Options, result: Result) -> Result:
    """Go on with a fit that was stopped on a false suspicion."""
    if options.max_iter is not None:
        options = replace(options, max_iter=max(options.max_iter - int(result.n_iter[0]), 0))
    # A start at which the Hessian was already singular is a poor one.
    start = result.theta.reshape(1, -1) if result.n_iter[0] or _is_steered(options) else None
    return _continued(
        result, attempt(problem, options, start, check_rank=False, check_separation=False)
    )


def _continued(earlier: Result, later: Result) -> Result:
    record = history.join_records(earlier.record, later.record, earlier.n_iter[:, None])
    return replace(later, n_iter=earlier.n_iter + later.n_iter, record=record)
