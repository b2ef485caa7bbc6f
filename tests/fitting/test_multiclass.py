import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

import jaxlogreg as jlr
from tests.reference import SOLVERS, loss_gradient, simulate


def peer_probabilities(X, y, multiclass):
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-11)
    return (OneVsRestClassifier(peer) if multiclass == "ovr" else peer).fit(X, y).predict_proba(X)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("multiclass", ["softmax", "ovr"])
def test_probabilities_equal_scikit_learns_on_unscaled_data(multiclass, solver):
    X, y = load_wine(return_X_y=True)
    model = jlr.fit(X, y, alpha=1, multiclass=multiclass, solver=solver)
    assert (model.coef.shape, model.intercept.shape) == ((3, 13), (3,))
    np.testing.assert_allclose(
        model.predict_proba(X), peer_probabilities(X, y, multiclass), 0, 1e-5
    )


@pytest.mark.parametrize("multiclass", ["softmax", "ovr"])
def test_ten_classes_of_digits(multiclass):
    X, y = load_digits(return_X_y=True)
    model = jlr.fit(X, y, alpha=1, multiclass=multiclass)
    np.testing.assert_allclose(
        model.predict_proba(X), peer_probabilities(X, y, multiclass), 0, 1e-5
    )
    assert model.history.cost[-1] == pytest.approx(model.cost)


@pytest.mark.parametrize("solver", SOLVERS)
def test_unpenalised_softmax_sums_to_zero_over_the_classes(solver):
    X, y = simulate(200, 13, n_classes=3)
    model = jlr.fit(X, np.array(["a", "b", "c"])[y], solver=solver)
    np.testing.assert_allclose(model.theta.sum(0), 0, atol=1e-12)
    np.testing.assert_allclose(loss_gradient(model.theta, X, y)[1], 0, atol=1e-3)
    assert set(model.predict(X)) == {"a", "b", "c"}


def test_weights_and_an_offset_for_each_class():
    X, y = simulate(n_classes=3)
    rng = np.random.default_rng(0)
    options = {"weights": rng.random(200), "offset": rng.normal(size=(200, 3))}
    gradient = loss_gradient(jlr.fit(X, y, **options).theta, X, y, **options)[1]
    np.testing.assert_allclose(gradient, 0, atol=1e-6)
    theta = jlr.fit(X, y, multiclass="ovr", **options).theta[2]
    gradient = loss_gradient(theta, X, y == 2, options["weights"], options["offset"][:, 2])[1]
    np.testing.assert_allclose(gradient, 0, atol=1e-6)


def test_one_vs_all_normalises_where_every_class_underflows():
    X, y = simulate(n_classes=3)
    model = jlr.fit(X, y, multiclass="ovr", offset=np.zeros((200, 3)))
    offset = np.array([[-900, -901, -902]]) - model.decision_function(
        X[:1], offset=np.zeros((1, 3))
    )
    expected = np.exp([0, -1, -2]) / np.exp([0, -1, -2]).sum()
    np.testing.assert_allclose(model.predict_proba(X[:1], offset=offset)[0], expected)
    np.testing.assert_allclose(model.predict_log_proba(X[:1], offset=offset)[0], np.log(expected))
