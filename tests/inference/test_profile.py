import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import chi2

import jaxlogreg as jlr
from jaxlogreg.inference.profile import deviance_increase, profile_intervals
from tests.objective.test_firth import EVENTS, R, X, penalised_cost, y
from tests.reference import loss_gradient

CRITICAL = chi2.ppf(0.95, 1)


def fitted(X, y, **options):
    with warnings.catch_warnings(action="ignore", category=jlr.SeparationWarning):
        model = jlr.fit(X, y, **options)
    return model.data.problem(model.settings), model.result


def intervals(problem, result):
    """The standard errors only guide the search, so rough ones must do."""
    rough = np.ones(
        result.theta[0, 1:].shape if len(result.theta[0]) > 1 else result.theta.shape[2]
    )
    return np.array(profile_intervals(problem, result, rough, 0.95))


def rise(X, y, result, place, value):
    """Twice the rise in the loss with one parameter held, by SciPy."""
    n_outputs, width = result.theta.shape[1:]
    skip = width * (n_outputs > 1)

    def loss(rest):
        theta = np.append(np.zeros(skip), np.insert(rest, place, value))
        total, gradient = loss_gradient(theta.reshape(n_outputs, -1).squeeze(), X, y)
        return total, np.delete(gradient.ravel()[skip:], place)

    found = minimize(loss, np.zeros(n_outputs * width - skip - 1), jac=True, tol=1e-9)
    return 2 * (found.fun - result.cost[0] * len(y))


def test_intervals_and_dropped_terms_agree_with_r():
    problem, result = fitted(X, y)
    np.testing.assert_allclose(intervals(problem, result), R["intervals"], atol=2e-5)
    found = deviance_increase(problem, result, [[1], [2], [0], [3]])
    np.testing.assert_allclose(found[[0, 1, 3]], R["drop1"], rtol=1e-7)
    assert found[2] == pytest.approx(rise(X, y, result, 0, 0))


def test_a_separated_term_has_one_end_and_the_others_those_of_the_overlap():
    problem, result = fitted(X, EVENTS)
    ends = intervals(problem, result)
    np.testing.assert_allclose(ends[:, :3], R["overlap_intervals"], atol=2e-5)
    assert ends[1, 3] == np.inf
    assert rise(X, EVENTS, result, 3, ends[0, 3]) == pytest.approx(CRITICAL)
    assert deviance_increase(problem, result, [[3]]) == pytest.approx(rise(X, EVENTS, result, 3, 0))


def test_complete_separation():
    x = np.array([[-3], [-2], [-1], [1], [2], [3.0]])
    problem, result = fitted(x, x[:, 0] > 0)
    low, high = intervals(problem, result)
    assert (low[0], *high) == (-np.inf, np.inf, np.inf)
    assert rise(x, 1 * (x[:, 0] > 0), result, 1, low[1]) == pytest.approx(CRITICAL)


@pytest.mark.parametrize("flagged", [[0, 1, 2, 1], [0, 1, 0, 1]])
def test_softmax_against_the_first_class(flagged):
    labels = np.append(flagged, (y + (np.arange(60) % 3 == 0))[4:])
    problem, result = fitted(X, labels)
    ends = intervals(problem, result).reshape(2, 8)
    assert (ends[0] < ends[1]).all()
    assert np.isinf(ends).sum() == (2 not in flagged)
    for end, place in np.argwhere(np.isfinite(ends)):
        assert rise(X, labels, result, place, ends[end, place]) == pytest.approx(CRITICAL)


def test_firth_keeps_the_full_information():
    problem, result = fitted(X, EVENTS, firth=True)
    held = minimize(lambda rest: penalised_cost(np.append(rest, 0), X, EVENTS), np.zeros(3))
    expected = 2 * (held.fun - penalised_cost(result.theta[0, 0], X, EVENTS))
    assert deviance_increase(problem, result, [[3], [0]])[0] == pytest.approx(expected)


def test_published_firth_intervals(public_data):
    data = pd.read_csv(public_data / "classic" / "sex2.csv")
    problem, result = fitted(data.drop(columns="case"), data.case, firth=True)
    np.testing.assert_allclose(
        result.theta[0, 0, [0, 1, 6]], [0.120254, -1.105981, 3.096012], atol=2e-6
    )
    published = [[-1.97379, 0.774568], [-0.307427, 8.03028]]
    np.testing.assert_allclose(intervals(problem, result)[:, [1, 6]], published, atol=2e-5)
