import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_softmax, softmax

import jaxlogreg as jlr
from tests.families.references import LABELS, X, root_of_slopes, slopes

y, Z = LABELS["probit"], np.column_stack([np.ones(len(X)), X])
SHARES = softmax(X @ [[1, 0, -1], [0, 1, 0], [0.5, 0, 0]] + np.sin(X[::-1]), 1)


def noisy(eta, y):
    """One label in ten is flipped."""
    p = 0.1 + 0.8 * jax.nn.sigmoid(eta)
    return -y * jnp.log(p) - (1 - y) * jnp.log1p(-p)


def noisy_losses(theta):
    p = 0.1 + 0.8 * expit(Z @ theta)
    return -np.log(np.where(y, p, 1 - p))


def sandwich(losses, theta):
    scores = slopes(losses, theta)
    bread = np.linalg.inv(slopes(lambda at: slopes(losses, at).sum(0), theta, 1e-3))
    return np.diag(bread @ scores.T @ scores @ bread) ** 0.5


NOISY = jlr.Family.from_loss(noisy)
BEST = root_of_slopes(lambda theta: noisy_losses(theta).sum(), np.array([0, 1, -1, 0]))


@pytest.mark.parametrize("solver", ["auto", "gd", "newton", "cg", "newton-cg", "bfgs", "lbfgs"])
def test_a_loss_that_is_not_convex_under_every_solver(solver):
    model = jlr.fit(X, y, family=NOISY, solver=solver)
    assert (model.status, model.converged) == ("local_optimum", True)
    np.testing.assert_allclose(model.theta, BEST, atol=1e-5)
    np.testing.assert_allclose(model.table().std_error, sandwich(noisy_losses, BEST), 1e-4)


def test_what_such_a_model_says_and_refuses(tmp_path):
    model = jlr.fit(X, y, family=NOISY)
    assert "local optimum" in str(model.summary()) and "sandwich (HC0)" in str(model.summary())
    assert np.isnan(model.aic)
    with pytest.raises(ValueError, match="never runs code"):
        model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="no true likelihood"):
        model.drop_terms()
    copies = np.arange(len(y)) % 3
    counted = jlr.fit(X, y, family=NOISY, weights=copies, weight_kind="frequency")
    repeated = jlr.fit_many(X.repeat(copies, 0), [y.repeat(copies)] * 2, family=NOISY)
    np.testing.assert_allclose(counted.table().std_error, repeated.table().std_error[:4], 1e-5)


def test_it_runs_compiled_and_under_a_penalty(x64):
    found = jlr.solve(X, y, family=NOISY)
    assert found.status == jlr.Status.LOCAL_OPTIMUM and found.converged
    np.testing.assert_allclose(found.theta, BEST, atol=1e-5)
    lasso = jlr.fit(X, y, family=NOISY, alpha=6.0, l1_ratio=1)
    pull = slopes(noisy_losses, lasso.theta).sum(0)
    assert lasso.coef[2] == 0
    np.testing.assert_allclose(pull[:3], [0, -6, 6], atol=1e-3)


def by_softplus(eta, y):
    return jax.nn.softplus(eta) - y * eta


def by_operations_that_numpy_lacks(eta, y):
    return jax.nn.logsumexp(jnp.stack([0 * eta, eta])) - y * eta


@pytest.mark.parametrize("loss", [by_softplus, by_operations_that_numpy_lacks])
def test_the_logit_written_again(loss):
    model, logit = jlr.fit(X, y, family=jlr.Family.from_loss(loss)), jlr.fit(X, y)
    assert model.status == "converged"
    columns = ["estimate", "std_error"]
    np.testing.assert_allclose(model.table()[columns], logit.table("HC0")[columns], 1e-6)
    np.testing.assert_allclose(model.predict_proba(X), logit.predict_proba(X), 1e-6)
    with pytest.warns((jlr.SeparationWarning, jlr.ConvergenceWarning)):
        assert not jlr.fit(X, X[:, 0] > 0, family=model.family).converged


def test_squares_give_the_linear_probability_model():
    family = jlr.Family.from_loss(lambda eta, y: (eta - y) ** 2, mean=lambda eta: eta.clip(0, 1))
    model, wanted = jlr.fit(X, y, family=family), np.linalg.lstsq(Z, y)[0]
    np.testing.assert_allclose(model.theta, wanted, 1e-6)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], (Z @ wanted).clip(0, 1), 1e-6)


def test_a_level_point_that_is_no_minimum_has_not_converged():
    hump = jlr.Family.from_loss(lambda eta, y: 1 + (eta**2 - 1) ** 2 + 0 * y)
    with pytest.warns(jlr.ConvergenceWarning):
        assert not jlr.fit(X[:4], [0, 1, 0, 1], family=hump, start=np.zeros(4)).converged


@pytest.mark.parametrize(
    ("loss", "message"),
    [(lambda eta, y: -y * eta, "never negative"), (lambda eta, y: jnp.ones(2), "one number")],
)
def test_a_loss_that_cannot_serve(loss, message):
    with pytest.raises(ValueError, match=message):
        jlr.Family.from_loss(loss)


def soft_losses(flat):
    return -(SHARES * log_softmax(Z @ np.vstack([np.zeros(4), flat.reshape(2, 4)]).T, 1)).sum(1)


def test_fit_takes_probabilities_when_told(tmp_path):
    best = root_of_slopes(lambda flat: soft_losses(flat).sum(), np.zeros(8))
    model = jlr.fit(X, pd.DataFrame(SHARES, columns=list("cab")), soft_labels=True)
    assert model.classes.tolist() == list("cab")
    np.testing.assert_allclose(model.table().estimate, best, atol=1e-6)
    np.testing.assert_allclose(model.table().std_error, sandwich(soft_losses, best), 1e-4)
    np.testing.assert_allclose(model.residuals("response"), SHARES - model.predict_proba(X))
    model.save(tmp_path / "model")
    assert str(jlr.load(tmp_path / "model").summary()) == str(model.summary())
    with pytest.raises(ValueError, match="soft_labels=True"):
        jlr.fit(X, SHARES[:, 0])
    with pytest.raises(ValueError, match="add up to 1"):
        jlr.fit(X, SHARES[:, :2], soft_labels=True)


def test_fractions_equal_statsmodels():
    import statsmodels.api as sm

    peer = sm.GLM(SHARES[:, 0], Z, sm.families.Binomial()).fit(cov_type="HC0", tol=1e-12)
    table = jlr.fit(X, SHARES[:, 0], soft_labels=True).table()
    np.testing.assert_allclose(table[["estimate", "std_error"]].T, [peer.params, peer.bse], 1e-6)


def test_check_gradient_takes_any_pytree():
    def f(tree):
        return jnp.sum(tree["w"] ** 2) * tree["b"][0]

    def formula(tree, factor=2):
        return {"w": factor * tree["w"] * tree["b"][0], "b": (jnp.sum(tree["w"] ** 2),)}

    tree = {"w": np.array([[1.0, 2.0]]), "b": (3,)}
    assert jlr.check_gradient(f, formula, tree)
    assert not jlr.check_gradient(f, lambda tree: formula(tree, 2.1), tree)
    with pytest.raises(ValueError, match="grad_f returns"):
        jlr.check_gradient(f, lambda tree: tree["w"], tree)


def test_a_loss_is_read_anew_by_each_from_loss_and_then_stays():
    def weighted(eta, y):
        return weight * y * jax.nn.softplus(-eta) + (1 - y) * jax.nn.softplus(eta)

    families = {}
    for weight in (1.0, 5.0):
        families[weight] = jlr.Family.from_loss(weighted)
    assert jlr.Family.from_loss(weighted) == families[5.0]
    for own, family in families.items():
        wanted = jlr.fit(X, y, weights=np.where(y, own, 1)).theta
        np.testing.assert_allclose(jlr.fit(X, y, family=family).theta, wanted, atol=1e-6)


def test_a_loss_cannot_read_a_traced_value():
    with pytest.raises(TypeError, match="is tracing"):
        jax.grad(lambda power: jlr.Family.from_loss(lambda eta, y: noisy(eta, y) ** power))(2.0)


@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_a_flat_tail_that_leaves_a_coefficient_open_has_not_converged():
    family = jlr.Family.from_loss(lambda eta, y: jnp.maximum(0, 1 - (2 * y - 1) * eta) ** 2)
    assert jlr.fit(X, y, family=family).status == "converged"
    few_events = (y == 1) & (np.cumsum(y) <= 6)
    with pytest.warns(jlr.ConvergenceWarning, match="flat"):
        assert not jlr.fit(np.column_stack([X, few_events]), y, family=family).converged
