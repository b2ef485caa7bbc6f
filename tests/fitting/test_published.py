"""Values from the books and courses that the data sets come from."""

import numpy as np
import pandas as pd
import pytest

import jaxlogreg as jlr
from tests.reference import SOLVERS


@pytest.fixture
def credit(public_data):
    return pd.read_csv(public_data / "classic/Credit_Data.csv")


@pytest.mark.parametrize("solver", SOLVERS)
def test_admissions_unscaled(public_data, solver):
    data = np.loadtxt(public_data / "classic/ex2data1.txt", delimiter=",")
    model = jlr.fit(data[:, :2], data[:, 2], solver=solver)
    assert model.cost == pytest.approx(0.2034977, abs=5e-8)
    assert model.intercept == pytest.approx(-25.16133, abs=5e-6)
    np.testing.assert_allclose(model.coef, [0.2062317, 0.2014716], atol=5e-8, rtol=0)
    assert np.mean(model.predict(data[:, :2]) == data[:, 2]) == 0.89
    assert model.predict_proba([[45, 85]])[0, 1] == pytest.approx(0.7762907, abs=5e-8)


@pytest.mark.parametrize("solver", SOLVERS)
def test_microchips_on_27_monomials(public_data, solver):
    u, v, y = np.loadtxt(public_data / "classic/ex2data2.txt", delimiter=",").T
    X = np.column_stack([u ** (k - j) * v**j for k in range(1, 7) for j in range(k + 1)])
    model = jlr.fit(X, y, alpha=1, solver=solver)
    assert model.cost == pytest.approx(0.5290027, abs=5e-8)
    assert model.intercept == pytest.approx(1.2727395, abs=1e-7)
    assert np.mean(model.predict(X) == y) == pytest.approx(0.831, abs=5e-4)


def test_credit_default(credit):
    def theta(*features):
        return jlr.fit(credit[list(features)], credit["DEFAULT"]).theta

    np.testing.assert_allclose(theta("BALANCE"), [-10.651331, 0.005499], atol=5e-7, rtol=0)
    np.testing.assert_allclose(theta("INCOME"), [-3.09415, -8.353e-6], rtol=6e-5)
    expected = [-10.869045, 0.005737, 0.000003, -0.646776]
    np.testing.assert_allclose(theta("BALANCE", "INCOME", "STUDENT"), expected, atol=5e-7, rtol=0)


def test_a_fixed_rate_fails_on_raw_balances_and_says_so(credit):
    with pytest.warns(jlr.ConvergenceWarning, match="did not converge in 200 .* learning_rate"):
        model = jlr.fit(
            credit[["BALANCE"]], credit["DEFAULT"], solver="gd", learning_rate=0.001, max_iter=200
        )
    assert (model.converged, model.status) == (False, "max_iter")


def test_party_identification(public_data):
    data = pd.read_csv(public_data / "classic/anes96.csv", sep="\t", quotechar="'")
    X = np.column_stack([np.log(data.popul + 0.1), data[["selfLR", "age", "educ", "income"]]])
    model = jlr.fit(X, data.PID)
    assert -model.cost * len(data) == pytest.approx(-1461.922747, abs=5e-7)
    expected = [-12.105751, -0.14088069, 2.0700801, -0.00943265, 0.3219257, 0.10889408]
    np.testing.assert_allclose(model.theta[6] - model.theta[0], expected, rtol=6e-7)
