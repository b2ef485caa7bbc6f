"""One model over a range of penalties."""

import numpy as np

from jaxlogreg.degenerate.settle import settle
from jaxlogreg.engine.batches import progress_bar, solve_problem
from jaxlogreg.objective import terms
from jaxlogreg.planning.plan import Options
from jaxlogreg.planning.problem import Problem
from jaxlogreg.planning.result import Result
from jaxlogreg.routes import working_set
from jaxlogreg.routes.direct import objective_of
from jaxlogreg.rows.threads import Arithmetic

SMALLEST_L1_RATIO = 1e-3
"""No ridge penalty zeroes a coefficient, so its path starts where this L1 share would."""


def largest_alpha(problem: Problem) -> float:
    """The smallest alpha at which every penalised coefficient of every model is zero.

    Where its bounds exclude zero, it is at the nearer bound instead.
    """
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
        largest = np.where(lasso > 0, abs(pull) / lasso, 0 * pull).max(initial=0)
    return float(largest) * (1 + margin) / max(problem.penalty.l1_ratio, SMALLEST_L1_RATIO)


def solve_path(problem: Problem, options: Options, alphas: np.ndarray) -> Result:
    """For each alpha in the order given, all of the problem's models."""
    repeated = problem.models(np.tile(np.arange(problem.n_models), len(alphas)))
    repeated = repeated.with_alpha(alphas.repeat(problem.n_models)[:, None])
    if repeated.penalty.is_smooth:
        return solve_problem(repeated, options)
    descending = np.argsort(-alphas, kind="stable")
    n_positive = np.count_nonzero(alphas)
    per_model = []
    with Arithmetic(), progress_bar(repeated.n_models) as progress:
        for index in range(problem.n_models):
            one, parts = problem.single(index), []
            for outcome in working_set.follow_alphas(one, options, alphas[descending[:n_positive]]):
                parts.append(Result.of(outcome, problem.n_outputs, one.plan(options)))
                progress.update(len(outcome.theta))
            if n_positive < len(alphas):
                unpenalised = solve_problem(one.with_alpha(0), options)
                parts += [unpenalised] * (len(alphas) - n_positive)
            per_model.append(Result.concatenate(parts)[np.argsort(descending)])
        return settle(repeated, options, Result.interleave(per_model), None)
