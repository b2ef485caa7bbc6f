import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

import jaxlogreg as jlr
from tests.reference import simulate

pytestmark = pytest.mark.usefixtures("x64")
ONE_ROW = np.zeros((1, 0))


def test_the_loss_has_fourteen_digits_at_any_predictor(x64):
    for eta in np.append(np.linspace(-40, 40, 161), [-700, 1e-9, 700]):
        cost = jlr.cost(np.array([eta]), ONE_ROW, np.zeros(1))
        assert float(cost) == pytest.approx(np.logaddexp(0, eta), rel=1e-14, abs=0)


def test_cost_is_the_weighted_mean_loss_plus_the_penalty():
    X, y = simulate()
    rng = np.random.default_rng(1)
    theta, weights, offset = rng.normal(size=4), rng.random(200), rng.normal(size=200)
    loss = log_loss(y, expit(theta[0] + X @ theta[1:] + offset), sample_weight=weights)
    penalty = 2 * (0.3 * abs(theta[1:]).sum() + 0.35 * (theta[1:] ** 2).sum())
    options = {"weights": weights, "offset": offset}
    cost = jlr.cost(theta, X, y, alpha=2, l1_ratio=0.3, **options)
    assert cost == pytest.approx(loss + penalty / weights.sum(), rel=1e-13)
    assert jlr.log_likelihood(theta, X, y, **options) == pytest.approx(-loss * weights.sum())


def test_softmax_cost_is_the_cross_entropy():
    X, y = simulate(n_classes=3)
    theta = np.random.default_rng(1).normal(size=(3, 4))
    expected = log_loss(y, np.asarray(jax.nn.softmax(theta[:, 0] + X @ theta[:, 1:].T)))
    assert jlr.cost(theta, X, y, n_classes=3) == pytest.approx(expected, rel=1e-13)


def test_admissions_at_zero(public_data):
    data = np.loadtxt(public_data / "classic/ex2data1.txt", delimiter=",")
    arguments = (np.zeros(3), data[:, :2], data[:, 2])
    cost, gradient = jax.jit(lambda *own: (jlr.cost(*own), jlr.gradient(*own)))(*arguments)
    assert cost == pytest.approx(0.693, abs=5e-4)
    np.testing.assert_allclose(gradient, [-0.1, -12.0092, -11.2628], atol=5e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("z", [-900.0, -40.0, 0.0, 18.0, 40.0, 900.0])
@pytest.mark.parametrize("y", [0.0, 1.0])
def test_value_and_derivatives_are_right_at_any_linear_predictor(z, y, dtype):
    arguments = (np.array([z], dtype), ONE_ROW.astype(dtype), np.array([y], dtype))
    sign, close = 1 - 2 * y, {"rtol": 20 * np.finfo(dtype).eps, "atol": 0}
    assert jlr.cost(*arguments).dtype == dtype
    np.testing.assert_allclose(jlr.cost(*arguments), np.logaddexp(0, sign * z), **close)
    np.testing.assert_allclose(jlr.gradient(*arguments), [sign * expit(sign * z)], **close)
    np.testing.assert_allclose(jlr.hessian(*arguments), [[expit(z) * expit(-z)]], **close)
    np.testing.assert_allclose(jlr.sigmoid(dtype(z)), expit(z), **close)


@pytest.mark.parametrize(
    "bad", [{"y": [-1.0]}, {"y": [2.0]}, {"y": [np.nan]}, {"y": [1.0], "weights": [-1.0]}]
)
def test_invalid_values_give_nan(bad):
    assert np.isnan(jlr.cost(jnp.zeros(1), ONE_ROW, **bad))
    assert np.isnan(jlr.gradient(jnp.zeros(1), ONE_ROW, **bad)).all()


def test_wrong_shapes_raise():
    X, y = simulate()
    with pytest.raises(ValueError, match=r"theta must have shape \(4,\)"):
        jlr.cost(np.zeros(3), X, y)
    with pytest.raises(ValueError, match=r"y has shape \(200, 1\)"):
        jlr.cost(np.zeros(4), X, y[:, None])


def test_the_event_is_decided_at_the_threshold_and_above():
    theta, X = np.array([0.0, 1.0]), np.array([[-1.0], [0.0], [1.0]])
    np.testing.assert_allclose(jlr.probability(theta, X), expit(X[:, 0]))
    assert jlr.decide(theta, X).tolist() == [0, 1, 1]
    assert jlr.decide(theta, X, threshold=0.7).tolist() == [0, 0, 1]
