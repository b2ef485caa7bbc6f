"""The full answer for each model, also where there is no ordinary one."""

from dataclasses import replace

import numpy as np

from jaxlogreg.cholesky import rounding_level
from jaxlogreg.degenerate import aliasing
from jaxlogreg.degenerate.cells import Cells, cells_of
from jaxlogreg.degenerate.divergence import with_divergence
from jaxlogreg.degenerate.far_rows import tamed_sum
from jaxlogreg.degenerate.firth_minima import with_lower_minima
from jaxlogreg.degenerate.saddles import without_saddles
from jaxlogreg.degenerate.separation import Opening
from jaxlogreg.design.matrix import rounding_noise
from jaxlogreg.objective import terms
from jaxlogreg.planning.plan import Options
from jaxlogreg.planning.problem import Problem
from jaxlogreg.planning.result import Result
from jaxlogreg.routes.attempt import attempt
from jaxlogreg.routes.direct import objective_of
from jaxlogreg.routes.stream import Stream
from jaxlogreg.solvers.metric import exact_metric
from jaxlogreg.solvers.status import Status
from jaxlogreg.solvers.stopping import STRIKES_FOR_SEPARATION

MOST_PUSHES = 12
"""Each further fit moves the diverging cells on by a margin of 1 or more."""
MOST_PARTNERS = 8
"""Of the columns that others depend on, this many of the largest are searched for far values."""
LEAST_CONDITIONING, FIRTH_CONDITIONING = 8, 2000
"""In rounding levels. Firth's gradient holds the Hessian's inverse, and so needs more digits."""
SAME_COST = 1e-12
"""Two fits' costs that differ by this share differ only by rounding."""


def settle(problem: Problem, options: Options, result: Result, start: np.ndarray | None) -> Result:
    """Look closer at the unpenalised models that did not converge, or may have in a wrong place."""
    if len(result.unsettled()) and problem.job.may_diverge:
        result = _settle_each(problem, options, result, start)
    if not problem.family.is_likelihood:
        result = without_saddles(problem, result)
    return with_lower_minima(problem, options, result)


def _settle_each(
    problem: Problem, options: Options, result: Result, start: np.ndarray | None
) -> Result:
    # One-vs-all models have the same dependent columns, which one look finds for all of them.
    are_alike = problem.events is not None and problem.job.is_plain | problem.has_source
    are_alike &= not problem.job.has_own_rows and not problem.penalty.alpha.any()
    if are_alike:
        problem, result = _without_aliased(problem, options, result, start)
    for index in result.unsettled():
        if problem.penalty.may_diverge[index, 0]:
            own, one = slice(index, index + 1), problem.single(index)
            found, own_start = (
                result[own],
                start if start is None or len(start) == 1 else start[own],
            )
            if not are_alike:
                one, found = _without_aliased(one, options, found, own_start)
            result[own] = replace(_settle_one(one, options, found), aliased=found.aliased)
    return result


def _without_aliased(
    problem: Problem, options: Options, result: Result, start: np.ndarray | None
) -> tuple[Problem, Result]:
    """A penalty or a bound makes a column count, even if others span it."""
    if problem.job.is_smooth and not (result.status == Status.ILL_CONDITIONED).any():
        return problem, result
    is_bare = problem.bare
    (narrow, places), aliased = problem.without_penalised_columns(), np.zeros_like(is_bare)
    objective, _ = objective_of(narrow)
    gram = objective.gram()[0]
    if (is_bare[places] & (gram.diagonal() < np.finfo(float).tiny) & (gram[0] != 0)).any():
        result.status[:], result.theta[:] = Status.INVALID, np.nan  # squares have underflowed
        return problem, result
    varies = gram.diagonal() > gram[0, 0] * rounding_noise(objective.center)[0]
    dependent, basis = aliasing.null_space(gram * varies * varies[:, None], is_bare[places])
    # A code such as 999999999 also makes a later column, which flags its rows, look dependent.
    partners = np.flatnonzero(basis.any(1) & ~dependent)
    is_suspect = dependent & varies
    is_suspect[partners[np.argsort(-gram.diagonal()[partners])[:MOST_PARTNERS]]] = True
    suspects = np.flatnonzero(is_suspect & (not problem.is_grouped))
    if (tamed := tamed_sum(objective, suspects, terms.gram)) is not None:
        gram = objective.gram(tamed)[0]
        dependent = aliasing.dependent_columns(gram * varies * varies[:, None], is_bare[places])
    aliased[places] = dependent
    if not aliased.any():
        return problem, result
    problem = replace(problem, free=problem.free & ~aliased)
    # The columns that stay must take over from the others, which a start knows nothing of.
    is_kept = start is not None and options.is_steered
    result = attempt(
        problem, options, start * np.tile(~aliased, problem.n_outputs) if is_kept else None
    )
    result.aliased[:] = aliased
    return problem, result


def _settle_one(problem: Problem, options: Options, result: Result) -> Result:
    if not len(result.unsettled()):
        return result
    whole = problem.X.in_memory(problem) if problem.has_source else problem
    if not problem.family.is_likelihood:  # its loss need not vanish on separated rows
        whole = None
    if whole is not None and not problem.job.has_prior:
        is_doubtful = result.status[0] == Status.ILL_CONDITIONED
        result = _with_verdict(whole.single(0), options, result)
        if is_doubtful and result.status[0] != Status.SEPARATED and _is_singular(whole, result):
            result.status[0] = Status.STALLED
            return result
    elif result.status[0] == Status.ILL_CONDITIONED:
        result = attempt(problem, options, None, check_rank=False)
        if problem.job.has_prior and _is_singular(problem, result, FIRTH_CONDITIONING):
            result.status[0] = Status.STALLED
            return result
    if whole is not None and result.status[0] == Status.STALLED and not options.is_steered:
        result = _by_growing_offset(whole, options) or result
    if whole is None and result.status[0] == Status.SEPARATED:
        # With no rows to search, only going further tells separation from a row that is far out.
        patient = problem.with_penalty(strikes=STRIKES_FOR_SEPARATION)
        further = attempt(
            patient, options.unsteered(), result.theta.reshape(1, -1), check_rank=False
        )
        if further.status[0] != Status.SEPARATED:
            return further.after(result)
        if isinstance(problem.X, Stream) and _overlaps(problem, options.unsteered()):
            return _finished(problem, options, result)
    if result.status[0] != Status.SEPARATED:
        return result
    if problem.penalty.firth:
        return attempt(problem.with_penalty(firth=True), options, None, check_rank=False)
    return with_divergence(problem, result) if whole is None else result


def _is_singular(problem: Problem, result: Result, least: float = LEAST_CONDITIONING) -> bool:
    """Whether rounding hides a direction at the fit, so that neither its gap nor its errors hold.

    So it does between a column with the code 999999999 and a flag for those rows.
    """
    theta = result.theta.reshape(1, -1)
    conditioning = exact_metric(objective_of(problem.single(0))[0], theta, np.float64).conditioning
    return bool(0 < conditioning.item() < least * rounding_level(np.float64, theta.size))


def _overlaps(problem: Problem, options: Options) -> bool:
    """Whether a stream that seems to diverge can be shown to have an optimum after all."""
    stream = problem.X
    if problem.job.is_smooth:  # if some rows overlap in every direction, so do all
        sample = problem.with_rows_of(stream.sample)
        found = attempt(sample, options, None)
        is_searched = found.status[0] == Status.SEPARATED
        found = _with_verdict(sample, options, found) if is_searched else found
        if found.status[0] == Status.CONVERGED:
            return True
    if stream.sample.offset is None:
        return False
    # An offset can drive the cost to nearly zero, but has no say in whether an optimum exists.
    found = attempt(replace(problem, X=stream.without_offset()), options, None)
    return bool(found.status[0] == Status.CONVERGED)


def _by_growing_offset(problem: Problem, options: Options) -> Result | None:
    """A large offset leaves no curvature to steer by, but the optimum grows in step with it."""
    if (
        problem.offset is None
        or (largest := abs(problem.offset).max()) <= problem.family.sure_margin
    ):
        return None
    start, problem = None, problem.with_penalty(strikes=0)
    for share in 1.3 ** -np.arange(int(np.log(min(float(largest), 1e4)) / np.log(1.3)), -1.0, -1):
        result = _refit(replace(problem, offset=share * problem.offset), options, start)
        start = 1.3 * result.theta.reshape(1, -1)
    return result if result.status[0] == Status.CONVERGED else None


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
    data, theta = cells_of(problem), probe.theta[0]
    suspects = data.suspects(theta)
    while True:
        opening = Opening.of(data, suspects)
        found = opening.separation(theta)
        if found:
            limit = _fit_overlap(found[0], options, theta)
            if limit.status[0] == Status.CONVERGED:
                break
        if (suspects == data.all).all():
            break
        rest = probe
        for _ in range(MOST_PUSHES):
            # A single strike could end the fit before its first step.
            rest = _fit_overlap(replace(opening, dropped=suspects), options, rest.theta[0], 2)
            more = data.suspects(rest.theta[0]) & ~suspects
            if more.any() or rest.status[0] != Status.SEPARATED:
                break
        # A fit can seem to converge where rounding hides a direction, but its cells still show it.
        if rest.status[0] == Status.CONVERGED and not more.any():
            break
        suspects = suspects | more if more.any() else data.all

    if not found and is_suspected:
        result = _finished(problem, options, result)
        theta = result.theta[0]
        # A cone too thin for the search is still shown by a fit that ends inside it.
        is_sure = len(result.unsettled()) and (data.suspects(theta) == data.all).all()
        if is_sure and (found := Opening.of(data, data.all).separation(theta)):
            limit = _fit_overlap(found[0], options, theta)
    if not found:
        if result.status[0] == Status.STALLED and _is_at_optimum(data, options, result):
            result.status[0] = Status.CONVERGED
        return result
    opening, direction = found
    if limit.status[0] != Status.CONVERGED:
        limit = _fit_overlap(opening, options, theta, strikes=0)
    if limit.status[0] == Status.ONE_CLASS:  # the intercept separates the rows that are left
        probe.status[0] = Status.SEPARATED
        return with_divergence(problem, probe)
    limit.theta[0] = opening.far_along(limit.theta[0], direction)
    limit.divergence[0], limit.held[0] = opening.divergence(direction), opening.held_mask()
    if limit.status[0] == Status.CONVERGED:
        limit.status[0] = Status.SEPARATED
    return replace(limit, n_iter=result.n_iter, record=result.record)


def _is_at_optimum(data: Cells, options: Options, result: Result) -> bool:
    """Where only cells far in a tail decide a coefficient, Newton's steps do not get shorter.

    The least cost without those cells is below the true one. If they are not separated, and the
    fit has reached that bound, it has converged.
    """
    theta, cost = result.theta[0], result.cost[0]
    lost = data.all & (data.losses(theta) < np.finfo(float).eps * cost)
    if not lost.any() or (opening := Opening.of(data, lost)).separation(theta):
        return False
    rest = _fit_overlap(replace(opening, dropped=lost), options, theta)
    return bool(rest.status[0] == Status.CONVERGED and rest.cost[0] >= cost * (1 - SAME_COST))


def _refit(
    problem: Problem, options: Options, start: np.ndarray | None, check_rank: bool = False
) -> Result:
    """A fit to full accuracy, whatever solver and limits the user chose."""
    own = options.unsteered()
    if problem.plan(own).stride > 1 and not problem.penalty.alpha.any():
        own = replace(own, solver="newton")  # a sample could miss the few rows that matter here
    return attempt(problem, own, start, check_rank)


def _fit_overlap(opening: Opening, options: Options, theta: np.ndarray, strikes: int = 1) -> Result:
    """The fit without the opening's cells, with its cost as a mean over all rows."""
    whole, (problem, start) = opening.data.problem, opening.overlap(theta)
    assert problem.weights is not None
    if not problem.weights[:, : whole.n_rows].any():
        return Result.perfect(start * whole.unrestrained)
    rest = problem.with_penalty(strikes=strikes)
    result = _refit(rest, options, start.reshape(1, -1))
    if result.status[0] == Status.INVALID:  # the move to `start` has closed a far row's two cuts
        result = _refit(rest, options, theta.reshape(1, -1))
    tied_loss = np.log(2) * problem.weights[:, whole.n_rows :].sum()
    total_weight = whole.n_rows if whole.weights is None else whole.weights.sum()
    return replace(result, cost=(result.cost * problem.weights.sum() - tied_loss) / total_weight)


def _finished(problem: Problem, options: Options, result: Result) -> Result:
    """Go on with a fit that was stopped on a false suspicion."""
    if options.max_iter is not None:
        options = replace(options, max_iter=max(options.max_iter - int(result.n_iter[0]), 0))
    # A start at which the Hessian was already singular is a poor one.
    start = result.theta.reshape(1, -1) if result.n_iter[0] or options.is_steered else None
    return attempt(problem.with_penalty(strikes=0), options, start, check_rank=False).after(result)
