import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxlogreg as jlr
from jaxlogreg import analytic
from tests.reference import simulate

pytestmark = pytest.mark.usefixtures("x64")
CLOSE = {"rtol": 1e-10, "atol": 1e-14}


def random_problem(seed, n_classes=2):
    rng = np.random.default_rng(seed)
    X, y = simulate(40, 4, seed, n_classes)
    by_class = () if n_classes == 2 else (n_classes,)
    theta, vector = 3 * rng.normal(size=(2, *by_class, 5))
    offset = rng.normal(size=(40, *by_class))
    options = {"alpha": rng.random(), "weights": rng.random(40), "offset": offset}
    return theta, vector, X, y, options if seed % 2 else {}


# The references are whole programs: run eagerly, each of their operations is compiled apart.
autodiff_gradient, autodiff_hessian = jax.jit(jlr.gradient), jax.jit(jlr.hessian)


@jax.jit
def softmax_gradient_and_product(theta, vector, X, y, options):
    return jax.jvp(lambda at: jlr.gradient(at, X, y, n_classes=3, **options), (theta,), (vector,))


@pytest.mark.parametrize("seed", range(6))
def test_binary_formulas_equal_autodiff(seed):
    theta, vector, X, y, options = random_problem(seed)
    gradient = autodiff_gradient(theta, X, y, **options)
    hessian = autodiff_hessian(theta, X, y, **options)
    np.testing.assert_allclose(analytic.gradient(theta, X, y, **options), gradient, **CLOSE)
    signed = analytic.signed_gradient(theta, X, 2 * y - 1, **options)
    np.testing.assert_allclose(signed, gradient, **CLOSE)
    np.testing.assert_allclose(analytic.hessian(theta, X, y, **options), hessian, **CLOSE)
    product = analytic.hessian_vector_product(theta, X, vector, **options)
    np.testing.assert_allclose(product, hessian @ vector, **CLOSE)


@pytest.mark.parametrize("seed", range(4))
def test_softmax_formulas_equal_autodiff(seed):
    theta, vector, X, y, options = random_problem(seed, n_classes=3)
    gradient, product = softmax_gradient_and_product(theta, vector, X, y, options)
    np.testing.assert_allclose(analytic.softmax_gradient(theta, X, y, **options), gradient, **CLOSE)
    by_hand = analytic.softmax_hessian_vector_product(theta, X, vector, **options)
    np.testing.assert_allclose(by_hand, product, **CLOSE)


@pytest.mark.parametrize("seed", range(4))
def test_bfgs_updates_along_conjugate_steps_rebuild_the_hessian(seed):
    theta, _, X, y, options = random_problem(seed)
    hessian = np.asarray(autodiff_hessian(theta / 10, X, y, **options))
    estimate = inverse = jnp.eye(5)
    for step in np.linalg.inv(np.linalg.cholesky(hessian)):
        estimate = analytic.bfgs_update(estimate, step, hessian @ step)
        inverse = analytic.bfgs_inverse_update(inverse, step, hessian @ step)
        np.testing.assert_allclose(estimate @ inverse, np.eye(5), atol=1e-11)
    np.testing.assert_allclose(estimate, hessian, atol=1e-12)


def test_check_gradient_tells_a_right_formula_from_a_wrong_one():
    theta, _, X, y, _ = random_problem(0)
    X = X * [1, 1, 1, 1e6]

    cost = jax.jit(lambda t: jlr.cost(t, X, y))

    def check(formula):
        return jlr.check_gradient(cost, formula, theta / 1e6)

    assert check(lambda t: analytic.gradient(t, X, y))
    assert not check(lambda t: 40 * analytic.gradient(t, X, y))
    assert not check(lambda t: analytic.gradient(t, X, y).at[0].multiply(1.001))
    with pytest.raises(ValueError, match="returns shape"):
        check(lambda t: t[1:])
