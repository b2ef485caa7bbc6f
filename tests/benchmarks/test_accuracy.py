"""The benchmarks' accuracy check accepts what peers converge to, and nothing short of it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from statsmodels.discrete.discrete_model import Logit

from benchmarks import data
from benchmarks.accuracy import judge
from benchmarks.problem import Answer, Problem


def logit(X, y):
    return Logit(y, np.column_stack([np.ones(len(y)), X])).fit(tol=1e-12, disp=False)


def test_gap_is_the_relative_excess_over_the_log_likelihood_of_statsmodels():
    problem = data.dense(300, 4, 0.5, 1, job="table")
    fit = logit(problem.X, problem.y)
    assert judge(problem, Answer([fit.params], std_error=[fit.bse]), {}).fault == ""
    wrong_errors = Answer([fit.params], std_error=[fit.bse * 1.01])
    assert judge(problem, wrong_errors, {}).fault == "standard errors"
    for shift in (1e-3, 1.0, 30.0):
        verdict = judge(problem, Answer([fit.params + shift], std_error=[fit.bse]), {})
        assert verdict.fault == "cost"
        if shift < 30:  # beyond that, statsmodels' own likelihood overflows
            excess = fit.model.loglike(fit.params + shift) / fit.llf - 1
            assert verdict.gap == pytest.approx(excess, rel=1e-4)


def test_one_bad_model_fails_a_batch_but_a_separated_one_is_left_out():
    problem = data.many(0.001)
    theta = np.array([logit(X, y).params for X, y in zip(problem.X, problem.y, strict=True)])
    assert judge(problem, Answer(theta), {}).fault == ""
    assert judge(problem, Answer(theta[:-1]), {}).fault
    theta[7] = np.nan
    assert judge(problem, Answer(theta), {}).fault == "cost"
    problem.y[7] = problem.X[7, :, 0] > 0
    assert judge(problem, Answer(theta), {}).fault == ""


def test_lasso_against_its_closed_form():
    # With x = ±1 and 30 of 40 labels on their side, the optimum has expit(b) = (30 - alpha) / 40.
    X = np.repeat([[1.0], [-1.0]], 20, axis=0)
    y = np.repeat([1.0, 0, 0, 1], [15, 5, 15, 5])
    problem = Problem("path", X, y, alphas=np.array([10.0, 6, 2]))
    theta = np.column_stack([np.zeros(3), np.log([20 / 20, 24 / 16, 28 / 12])])
    assert judge(problem, Answer(theta), {}).gap < 1e-12
    assert judge(problem, Answer(np.zeros((3, 2))), {}).fault == "cost"


def test_firth_adds_a_half_to_each_cell_of_a_two_by_two_table():
    X = np.repeat([[0.0], [1.0]], 10, axis=0)
    problem = Problem("firth", X, np.repeat([1.0, 0, 1], [3, 7, 10]))
    low, high = np.log([3.5 / 7.5, 10.5 / 0.5])
    assert judge(problem, Answer([[low, high - low]]), {}).gap < 1e-12
    assert judge(problem, Answer([[low, high - low + 0.01]]), {}).fault == "cost"


def test_softmax_of_two_classes_is_the_binary_model_at_half_the_penalty():
    binary = data.dense(300, 4, 0.5, 1)
    A = np.column_stack([np.ones(300), binary.X])

    def cost(theta):
        p = expit(A @ theta)
        return -np.log(np.where(binary.y, p, 1 - p)).sum() + theta[1:] @ theta[1:] / 2

    theta = minimize(cost, np.zeros(5)).x
    softmax = replace(binary, job="softmax", y=binary.y.astype(int), alpha=2.0)
    halves = Answer([-theta / 2, theta / 2])
    assert judge(binary, Answer([theta]), {}).fault == ""
    assert judge(softmax, halves, {}).fault == ""
    assert judge(replace(softmax, alpha=1.0), halves, {}).fault == "cost"
