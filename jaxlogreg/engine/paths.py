"""One model over a range of penalties."""

from dataclasses import replace

import numpy as np

from jaxlogreg.engine import working_set
from jaxlogreg.engine.batches import progress_bar, solve_problem
from jaxlogreg.engine.drivers import objective_over_rows
from jaxlogreg.engine.problem import Options, Problem
from jaxlogreg.engine.resolve import settle
from jaxlogreg.engine.result import Result
from jaxlogreg.engine.threads import double_precision

SMALLEST_L1_RATIO = 1e-3
"""No ridge penalty zeroes a coefficient, so its path starts where this L1 share would."""


def largest_alpha(problem: Problem) -> float:
    """The smallest alpha at which every penalised coefficient of every model is zero.

    Where its bounds exclude zero, it is at the nearer bound instead.
    """
    lasso = replace(problem, alpha=np.ones_like(problem.alpha), l1_ratio=1.0).lasso
    lasso = lasso.reshape(problem.n_models, problem.loss.n_outputs, -1)
    is_free, resting = lasso[0, 0, 1:] == 0, np.zeros((1, problem.n_columns))
    # Rounding must not let the first coefficient in, nor the tolerance on those that are fitted.
    held, margin = problem, 1e-9
    if problem.lower is not None and problem.upper is not None:
        resting = resting.clip(problem.lower, problem.upper)
        lower, upper = (np.where(is_free, own, resting) for own in (problem.lower, problem.upper))
        held = replace(problem, lower=lower, upper=upper)
    nonzero = np.flatnonzero(is_free | (resting[0] != 0))
    with double_precision():
        objective, null = objective_over_rows(replace(problem, alpha=0 * problem.alpha))
        theta = objective.by_output(null.theta).copy()
        if len(nonzero) or (problem.offset is not None and problem.free[0, 0]):
            rest = held.columns(nonzero, len(nonzero))
            fitted = solve_problem(replace(rest, alpha=0 * rest.alpha), Options())
            theta[..., np.append(0, 1 + nonzero)] = fitted.theta
            margin = 1e-4
        gradient = objective.evaluate(theta.reshape(len(theta), -1)).gradient
        pull = objective.by_output(gradient * objective.total_weight)[..., 1:]
        if problem.lower is not None and problem.upper is not None:
            pull = pull * np.where(pull > 0, problem.lower < resting, problem.upper > resting)
        largest = np.where(lasso[..., 1:] > 0, abs(pull) / lasso[..., 1:], 0 * pull).max(initial=0)
    return float(largest) * (1 + margin) / max(problem.l1_ratio, SMALLEST_L1_RATIO)


def solve_path(problem: Problem, options: Options, alphas: np.ndarray) -> Result:
    """For each alpha in the order given, all of the problem's models."""
    repeated = problem.models(np.tile(np.arange(problem.n_models), len(alphas)))
    repeated = replace(repeated, alpha=alphas.repeat(problem.n_models)[:, None])
    if repeated.is_smooth:
        return solve_problem(repeated, options)
    descending = np.argsort(-alphas, kind="stable")
    n_positive = np.count_nonzero(alphas)
    per_model = []
    with double_precision(), progress_bar(repeated.n_models) as progress:
        for index in range(problem.n_models):
            one, parts = problem.single(index), []
            for outcome in working_set.follow_alphas(one, options, alphas[descending[:n_positive]]):
                parts.append(Result.of(outcome, problem.loss.n_outputs))
                progress.update(len(outcome.theta))
            if n_positive < len(alphas):
                unpenalised = solve_problem(replace(one, alpha=0 * one.alpha), options)
                parts += [unpenalised] * (len(alphas) - n_positive)
            per_model.append(Result.concatenate(parts)[np.argsort(descending)])
        result = Result.interleave(per_model)
        settle(repeated, options, result, None)
    return result
