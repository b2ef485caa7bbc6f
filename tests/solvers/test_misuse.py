"""JAX's strict modes, a poor start, and arguments that cannot work."""

import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import jaxlogreg as jlr
from tests.reference import assert_at_optimum, derivatives, optimum, simulate
from tests.strict import strict_modes

X, y = simulate()


def test_the_strict_modes_of_jax():
    """A compiled fit is in `routes/test_grid.py`, which has its program."""

    def cost_and_slope(alpha):
        solution = jlr.solve(rows, labels, alpha=alpha)
        return jnp.stack([solution.cost, solution.coef[0]]), solution.theta

    rows, labels = jnp.asarray(X), jnp.asarray(y)
    with strict_modes():
        assert_at_optimum(jlr.fit(X, y).theta, X, y)
        assert jlr.fit(*simulate(n_classes=3)).marginal_effects()["estimate"].notna().all()
        changes, theta = jax.jit(jax.jacrev(cost_and_slope, has_aux=True))(0.0)
        gradient = jlr.gradient(theta, rows, labels)
    np.testing.assert_allclose(theta, best := optimum(X, y), atol=1e-4)
    of_theta = -np.linalg.solve(derivatives(best, X, y)[2], best * [0, 1, 1, 1])
    np.testing.assert_allclose(changes, [(best[1:] ** 2).sum() / 400, of_theta[1]], rtol=1e-3)
    np.testing.assert_allclose(gradient, 0, atol=1e-5)


def test_a_poor_start_counts_against_the_limit():
    start = np.array([30.0, 50, -40, 20])
    with pytest.warns(jlr.ConvergenceWarning):
        models = [jlr.fit(X, y, start=start, max_iter=count, alpha=1) for count in (0, 1, 2)]
    assert [model.n_iter for model in models] == [0, 1, 2]
    np.testing.assert_array_equal(models[0].theta, start)


def test_solve_names_the_way_for_sparse_rows_and_several_alphas():
    with pytest.raises(TypeError, match="todense"):
        jlr.solve(sparse.csr_array(X), y)
    with pytest.raises(ValueError, match="vmap"):
        jlr.solve(X, y, alpha=jnp.ones(3))


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_empty_columns_take_little_more_than_their_coefficients(l1_ratio):
    columns = np.arange(100) % 5 * 2**21
    rows = sparse.csr_array((X[:100, 0], (np.arange(100), columns)), (100, 2**24))
    tracemalloc.start()
    try:
        model = jlr.fit(rows, y[:100], alpha=0.1, l1_ratio=l1_ratio)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2.5 * model.theta.nbytes
    narrow = jlr.fit(rows[:, columns[:5]].toarray(), y[:100], alpha=0.1, l1_ratio=l1_ratio)
    np.testing.assert_allclose(model.coef[columns[:5]], narrow.coef, atol=1e-6)
    assert np.count_nonzero(model.coef) == np.count_nonzero(narrow.coef)


@pytest.mark.parametrize("fit", [jlr.fit, jlr.fit_path, jlr.fit_many])
def test_too_many_columns_are_refused_before_any_is_stored(fit):
    rows = sparse.csr_array((X[:, 0], (np.arange(len(X)), np.arange(len(X)))), (len(X), 2**31))
    with pytest.raises(ValueError, match="2,147,483,648 columns; the limit"):
        fit(rows, y)
