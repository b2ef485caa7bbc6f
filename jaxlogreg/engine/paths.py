"""One model over a range of penalties."""

from collections.abc import Callable, Iterator

import numpy as np

from jaxlogreg import progress
from jaxlogreg.degenerate.settle import settle
from jaxlogreg.engine.batches import solve_problem
from jaxlogreg.objective import terms
from jaxlogreg.planning.partition import WIDEST_BATCH
from jaxlogreg.planning.plan import Options
from jaxlogreg.planning.problem import Problem
from jaxlogreg.planning.result import Result
from jaxlogreg.routes import working_set
from jaxlogreg.routes.direct import column_deviations, objective_of
from jaxlogreg.routes.entries import Entries
from jaxlogreg.rows.threads import Arithmetic

SMALLEST_L1_RATIO = 1e-3
"""No ridge penalty zeroes a coefficient, so its path starts where this L1 share would."""


def bands(alphas: np.ndarray) -> list[np.ndarray]:
    """The places of the alphas that can be fitted together, from the largest band down."""
    least = alphas[alphas > 0].min(initial=np.finfo(float).max)
    band = (np.log(np.maximum(alphas, least)) - np.log(least)) // np.log(WIDEST_BATCH)
    return [np.flatnonzero(band == own) for own in np.unique(band)[::-1]]


def largest_alpha(problem: Problem) -> float:
    """The smallest alpha at which every penalised coefficient of every model is zero.

    Where its bounds exclude zero, it is at the nearer bound instead.
    """
    return float(_pulls(problem).max(initial=0)) / max(problem.penalty.l1_ratio, SMALLEST_L1_RATIO)


def telling_alphas(problem: Problem) -> tuple[float, float]:
    """The range over which the penalty lets in the columns that clearly bear on y, in any units.

    Scores can be flat or rise between the alphas that matter to a large column and to a small one.
    """
    l1_ratio, one = problem.penalty.l1_ratio, problem.single(0).with_alpha(1)
    own = slice(1, 1 + problem.n_columns)
    pull, mean = (
        _pulls(problem).max((0, 1)),
        np.pad(np.ravel(one.X.mean(0)), (0, one.penalty.n_own)),
    )
    # Beside an intercept, a column that varies only by rounding must not look like a small one.
    deviation = np.hypot(column_deviations(one)[0], mean * (1e-8 if one.free[0, 0] else 1))
    weight = one.n_rows if one.weights is None else one.weights.sum()
    with np.errstate(divide="ignore", invalid="ignore"):
        lasso = one.with_penalty(l1_ratio=1.0).nonsmooth.lasso[0, own]
        bearing = np.nan_to_num(pull * lasso / deviation, posinf=0)
        # Those near the strongest, or at least four standard errors from no effect.
        is_telling = bearing >= min(bearing.max() / 4, 2 * np.sqrt(weight))
        # A ridge halves a coefficient where it equals the loss's curvature.
        halving = (weight * deviation**2 / 4 / one.ridge[0, own])[is_telling]
        entering = pull[is_telling] / l1_ratio
    return np.fmin(entering, halving).min() / 2, 0.0 if l1_ratio else 10 * halving.max()


def _pulls(problem: Problem) -> np.ndarray:
    """(M, K, d): the lasso's alpha that just holds each coefficient, while all others are held."""
    lasso = problem.with_alpha(1).with_penalty(l1_ratio=1.0).nonsmooth.lasso
    lasso = lasso.reshape(problem.n_models, problem.n_outputs, -1)[..., 1:]
    lower, upper = problem.penalty.bounds(problem.n_columns)
    is_free, resting = lasso[0, 0] == 0, np.clip(0, lower, upper)
    nonzero, held = np.flatnonzero(is_free | (resting[0] != 0)), problem.with_alpha(0)
    # Rounding must not let the first coefficient in, nor the tolerance on those that are fitted.
    margin = 1e-9
    with Arithmetic():
        objective, null = objective_of(held, has_grams=False)
        theta = objective.by_output(null.theta).copy()
        if len(nonzero) or (problem.offset is not None and problem.free[0, 0]):
            if problem.penalty.lower is not None:
                ends = np.where(is_free, lower, resting), np.where(is_free, upper, resting)
                held = held.with_penalty(lower=ends[0], upper=ends[1])
            fitted = solve_problem(held.columns(nonzero), Options(compile=False))
            theta[..., np.append(0, 1 + nonzero)], margin = fitted.theta, 1e-4
        pull = objective.sum(terms.loss_and_gradient, theta)[1][..., 1:]
        pull = pull * np.where(pull > 0, lower < resting, upper > resting)
        return np.where(lasso > 0, abs(pull) / lasso, 0 * pull) * (1 + margin)


def solve_path(problem: Problem, options: Options, alphas: np.ndarray) -> Result:
    """For each alpha in the order given, all of the problem's models."""
    repeated = problem.models(np.tile(np.arange(problem.n_models), len(alphas)))
    repeated = repeated.with_alpha(alphas.repeat(problem.n_models)[:, None])
    if entries := Entries.of(repeated, options):
        return entries.widened(solve_path(problem.columns(entries.used), options, alphas))
    with progress.counting(repeated.n_models) as advance, progress.within(advance):
        if repeated.penalty.is_smooth:
            places = np.arange(repeated.n_models).reshape(len(alphas), -1)
            runs = [places[own].ravel() for own in bands(alphas)]
            found = [solve_problem(repeated.models(own), options) for own in runs]
            return Result.concatenate(found)[np.hstack(runs).argsort()] if runs[1:] else found[0]
        with Arithmetic():
            return settle(repeated, options, _follow_all(problem, options, alphas, advance), None)


def _follow_all(
    problem: Problem, options: Options, alphas: np.ndarray, advance: Callable[[int], None]
) -> Result:
    negated, places = np.unique(-alphas, return_inverse=True)
    n_models, result = problem.n_models, None
    for index in range(n_models):
        first = 0
        for part in _follow(problem.single(index), options, -negated):
            count = len(part.cost)
            result = result or part.blank(len(negated) * n_models)
            result[first * n_models + index : (first + count) * n_models : n_models] = part
            first += count
            advance(count)
    assert result is not None
    if np.array_equal(-negated, alphas):
        return result
    return result[(places[:, None] * n_models + np.arange(n_models)).ravel()]


def _follow(problem: Problem, options: Options, alphas: np.ndarray) -> Iterator[Result]:
    """One model at each of the falling `alphas`, a few of them at a time."""
    plan = problem.plan(options)
    if alphas[0]:
        for outcome in working_set.follow_alphas(problem, options, alphas[alphas > 0]):
            yield Result.of(outcome, problem.n_outputs, plan)
    if not alphas[-1]:
        yield solve_problem(problem.with_alpha(0), options)
