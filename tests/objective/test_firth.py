import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import chi2

import jaxlogreg as jlr
from jaxlogreg.inference.table import found_estimates
from tests.reference import derivatives, optimum, simulate, with_ones

R = json.loads((Path(__file__).parents[1] / "r" / "separation.json").read_text())
MADE = pd.DataFrame(R["made"])
X, y, EVENTS = MADE[["a", "b", "flag"]].to_numpy(), MADE.y.to_numpy(), MADE.events.to_numpy()


def penalised_cost(theta, X, y):
    cost, _, information = derivatives(theta, X, y)
    return cost - np.linalg.slogdet(information)[1] / 2


def distance_from_optimum(theta, X, y):
    """Firth's modified score, in standard errors."""
    Z, (_, gradient, information) = with_ones(X), derivatives(theta, X, y)
    p, covariance = expit(Z @ theta), np.linalg.inv(information)
    score = gradient - Z.T @ (((Z @ covariance) * Z).sum(1) * p * (1 - p) * (0.5 - p))
    return np.sqrt(score @ covariance @ score)


@pytest.mark.parametrize("solver", ["auto", "newton", "gd"])
def test_counts_and_an_offset_agree_with_brglm2(solver):
    given = {"trials": MADE.trials, "offset": MADE["shift"]}
    model = jlr.fit(X, MADE.successes, **given, firth=True, solver=solver)
    assert model.converged
    np.testing.assert_allclose(model.theta, R["firth"], atol=1e-6)


def test_a_table_gains_a_half_in_each_cell_and_a_copied_column_is_aliased():
    flag = np.repeat([0.0, 0, 1], [3, 7, 10])
    labels = np.repeat([1, 0, 1], [3, 7, 10])
    model = jlr.fit(np.column_stack([flag, 1 - flag, 0 * flag]), labels, firth=True)
    assert model.aliased == ["x1", "x2"]
    base = np.log(3.5 / 7.5)
    np.testing.assert_allclose(model.theta, [base, np.log(10.5 / 0.5) - base, 0, 0], atol=1e-6)
    assert model.cost == pytest.approx(derivatives(model.theta[:2], flag, labels)[0] / 20)


def test_small_separated_problems_all_converge():
    Xs = np.random.default_rng(0).normal(size=(200, 14, 3)) * [1, 1e3, 1e-3] + [2000, 0, 0]
    Ys = Xs[..., 0] > np.median(Xs[..., 0], 1, keepdims=True)
    models = jlr.fit_many(Xs, Ys, firth=True)
    assert models.converged.all()
    assert max(map(distance_from_optimum, models.theta, Xs, Ys, strict=True)) < 1e-5


def test_many_sparse_columns():
    wide, labels = simulate(5000, 70)
    wide *= abs(wide) > 1.5
    model = jlr.fit(sparse.csr_array(wide), labels, firth=True)
    assert distance_from_optimum(model.theta, wide, labels) < 1e-5


def test_only_separated_members_fall_back():
    models = jlr.fit_many(X, [y, EVENTS], firth="separated")
    assert models.converged.all()
    assert models.result.is_firth.tolist() == [False, True]
    np.testing.assert_allclose(models.theta[0], optimum(X, y), rtol=1e-7)
    assert distance_from_optimum(models.theta[1], X, EVENTS) < 1e-6


@pytest.mark.parametrize("firth", ["separated", True])
def test_a_scan_gives_the_penalised_likelihood_ratio_test(firth):
    candidates = np.column_stack([np.cos(np.arange(60)), X[:, 2], X[:, 0]])
    found = jlr.scan(candidates, EVENTS, covariates=X[:, :2], firth=firth)
    assert found.firth.tolist()[:2] == [firth is True, True]
    assert found.status.tolist() == ["converged", "converged", "aliased"]
    full = minimize(penalised_cost, np.zeros(4), (X, EVENTS))
    held = minimize(lambda theta: penalised_cost(np.append(theta, 0), X, EVENTS), np.zeros(3))
    assert found.estimate[1] == pytest.approx(full.x[3], abs=1e-3)
    assert found.p_value[1] == pytest.approx(chi2.sf(2 * (held.fun - full.fun), 1), rel=1e-6)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (y, {"alpha": 1.0}, "no alpha"),
        (y, {"lower": 0}, "bounds"),
        (np.arange(60) % 3, {}, "two classes"),
        (np.arange(60) % 3, {"multiclass": "ovr"}, "two classes"),
        (y, {"firth": "yes"}, "firth must be one of"),
    ],
)
def test_what_firth_cannot_do_is_refused(labels, options, message):
    with pytest.raises(ValueError, match=message):
        jlr.fit(X, labels, **{"firth": True} | options)


def test_endometrial(public_data):
    data = pd.read_csv(public_data / "classic" / "endometrial.csv")
    with pytest.warns(jlr.SeparationWarning, match="NV"):
        plain = jlr.fit(data[["NV", "PI", "EH"]], data.HG)
    published = [4.30452, np.inf, -0.04218, -2.90261]
    np.testing.assert_allclose(
        found_estimates(plain.result, plain.family)[0, 0], published, atol=5e-6
    )
    firth = jlr.fit(data[["NV", "PI", "EH"]], data.HG, firth=True)
    np.testing.assert_allclose(firth.theta, [3.77456, 2.92927, -0.03475, -2.60416], atol=5e-6)
