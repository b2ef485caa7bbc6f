import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from sklearn.linear_model import LogisticRegression

import jaxlogreg as jlr
from tests.differential.judge import Cost
from tests.differential.problems import Problem
from tests.reference import SOLVERS, derivatives, optimum, simulate

X, y = simulate()
UNSCALED = X * [1e-3, 1, 50] + [0, 200, 0]


# In float64, the tests of `fit` run every solver through the same loop.
@pytest.mark.parametrize(
    "solver, is_double",
    [
        *((solver, False) for solver in [*SOLVERS, optax.adam(0.1)]),
        ("auto", True),
        (optax.lbfgs(), True),
    ],
    ids=[*SOLVERS, "adam", "auto in float64", "optax.lbfgs in float64"],
)
def test_every_solver_reaches_the_optimum_in_the_callers_dtype(solver, is_double):
    with jax.enable_x64(is_double):
        solution = jlr.solve(UNSCALED, y, solver=solver)
        separated = jlr.solve(UNSCALED, (X[:, 0] + X[:, 2] > 0) * 1, solver=solver)
    assert solution.converged
    assert solution.theta.dtype == (np.float64 if is_double else np.float32)
    # What the stopping rule promises where rounding ends a fit, with a factor for its estimate.
    least = derivatives(optimum(UNSCALED, y), UNSCALED, y)[0]
    cost = derivatives(np.asarray(solution.theta, float), UNSCALED, y)[0]
    assert cost - least <= 10 * (1e-10 if is_double else 1e-6) * least
    assert not separated.converged
    assert separated.status == jlr.Status.SEPARATED or not isinstance(solver, str)


def test_each_member_of_a_batch_has_its_own_status(x64):
    flagged = np.column_stack([X[:, :2], np.arange(200) < 5])
    with_nan = np.where(np.arange(200)[:, None] == 7, np.nan, X)
    members = [
        (X, y, jlr.Status.CONVERGED),
        (X, 2 * y - 1, jlr.Status.INVALID),
        (with_nan, y, jlr.Status.INVALID),
        (X, 0 * y, jlr.Status.ONE_CLASS),
        (flagged, y | (np.arange(200) < 5), jlr.Status.SEPARATED),
    ]
    Xs, ys, statuses = map(np.array, zip(*members, strict=True))
    solutions = jax.jit(jax.vmap(jlr.solve))(Xs, ys)
    assert solutions.status.tolist() == statuses.tolist()
    assert np.isnan(solutions.cost[1:4]).all()
    assert solutions.n_iter.max() < 80
    np.testing.assert_allclose(solutions.theta[0], optimum(X, y), rtol=1e-6)


def test_any_start_leads_to_the_optimum(x64):
    starts = np.random.default_rng(0).normal(size=(60, 4)) * np.geomspace(0.1, 1e6, 60)[:, None]
    solutions = jax.vmap(lambda start: jlr.solve(X, y, solver="newton", start=start))(starts)
    assert solutions.converged.all()
    np.testing.assert_allclose(solutions.theta, np.tile(optimum(X, y), (60, 1)), rtol=1e-6)


def test_a_start_far_along_a_separating_direction_is_not_an_optimum(x64):
    flag = np.arange(200) < 5
    hidden = np.column_stack([X[:, :2], X[:, 1] + flag])
    for distance in (60.0, 800.0):
        start = np.array([0, 0, -distance, distance])
        status = jlr.solve(hidden, y | flag, start=start).status
        assert status == jlr.Status.STALLED  # rounding hides the direction from the first step on


@pytest.mark.parametrize("alpha", [0, 1e-4], ids=["plain", "lasso"])
def test_float32_converges_on_nearly_dependent_columns_only_at_the_optimum(alpha):
    for noise, seed in itertools.product([0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5], range(8)):
        rng = np.random.default_rng(seed)
        x, difference = rng.normal(size=(2, 200))
        labels = (x + difference + rng.logistic(size=200) > 0).astype(y.dtype)
        if alpha:  # which alone keeps the estimates finite
            difference = abs(difference) * (2 * labels - 1) * (np.arange(200) < 50)
        near = np.column_stack([x, x + noise * difference, X[:, 2]]).astype("f").astype(float)
        solution = jlr.solve(near, labels, alpha=alpha, l1_ratio=float(alpha > 0))
        assert solution.converged or (noise and (alpha or noise < 1e-2)), (noise, seed)
        if solution.converged:
            cost = Cost(Problem(seed, near, labels, 1 + 0 * x, 0 * x, "lasso", "solve", 0), alpha)
            theta = cost.centred(np.asarray(solution.theta, float))
            assert cost(theta) <= (1 + 1e-5) * cost.least(theta), (noise, seed)


def test_an_offset_that_predicts_every_row_is_not_separation():
    assert jlr.solve(X, y, offset=20.0 * (2 * y - 1)).converged
    split = (X[:, 0] > 0).astype(y.dtype)
    assert jlr.solve(X, split, offset=20.0 * (2 * split - 1)).status == jlr.Status.SEPARATED


@pytest.mark.parametrize("is_double", [False, True])
def test_separation_along_a_small_difference_is_not_an_optimum(is_double):
    flag = np.arange(200) < 5
    for noise, last in itertools.product([1e-1, 1e-2, 1e-3, 1e-4, 1e-5], [0, 2]):
        near = np.column_stack([X[:, 0], X[:, 0] + noise * flag, X[:, last]])
        with jax.enable_x64(is_double):
            assert not jlr.solve(near, y | flag).converged, (noise, last)


def test_new_values_compile_nothing(x64, compilations):
    jlr.solve(X, y, alpha=1.0, tol=1e-8, max_iter=50)
    compilations.clear()
    assert jlr.solve(X[::-1], 1 - y, alpha=3.0, tol=1e-12, max_iter=70).converged
    assert compilations == []


def test_large_data_goes_in_blocks(x64):
    X, y = simulate(9001, 3)
    np.testing.assert_allclose(jlr.solve(X, y).theta, optimum(X, y), rtol=1e-6)


def test_history_is_bounded_and_ends_at_the_last_iteration(x64):
    options = {"solver": "gd", "learning_rate": 1e-5, "max_iter": 5000, "keep_iterates": True}
    solution = jlr.solve(X, y, **options)
    iterations = np.asarray(solution.history.iteration)
    last = np.nanargmax(iterations)
    assert len(iterations) < 2000
    assert iterations[:1000].tolist() == list(range(1000))
    assert iterations[last] == solution.n_iter == 5000
    np.testing.assert_array_equal(solution.history.theta[last], solution.theta)


def test_lasso_has_scikit_learns_zeros(x64):
    X = simulate()[0] / 8
    peer = LogisticRegression(l1_ratio=1, solver="saga", random_state=0, tol=1e-12, max_iter=10_000)
    solution = jlr.solve(X, y, alpha=1.0, l1_ratio=1.0)
    np.testing.assert_allclose(solution.coef, peer.fit(X, y).coef_[0], rtol=1e-6)
    assert (solution.coef == 0).any()


@pytest.mark.parametrize(
    "options", [{}, {"n_classes": 3}, {"l1_ratio": 0.7}], ids=["binary", "softmax", "elastic net"]
)
def test_derivatives_of_the_optimum_equal_finite_differences(x64, options):
    rng, n_classes = np.random.default_rng(2), options.get("n_classes", 2)
    X, y = simulate(n_classes=n_classes)
    offset = rng.normal(size=(200, 3) if n_classes == 3 else 200) / 4
    alpha = np.float64(9)  # a Python float would need a program of its own
    inputs = {"X": X, "alpha": alpha, "weights": 0.5 + rng.random(200), "offset": offset}

    @jax.jit
    @jax.value_and_grad
    def score(inputs):
        solution = jlr.solve(y=y, tol=1e-20, **inputs, **options)
        return jnp.sum(jnp.cos(1 + solution.theta)) + solution.cost

    _, gradient = score(inputs)
    for name, value in inputs.items():
        step = 1e-5 * rng.normal(size=np.shape(value))
        above, below = (score(inputs | {name: value + own})[0] for own in (step, -step))
        assert float(np.sum(gradient[name] * step)) == pytest.approx(
            float(above - below) / 2, rel=1e-5
        ), name


def slope(alpha, max_iter=None):
    return jlr.solve(X, y, alpha=alpha, max_iter=max_iter).coef[0]


def exact(alpha):
    return optimum(X, y, alpha=alpha)[1]


ALPHAS = np.array([1.0, 20.0])
FIRST = [(exact(a + 1e-3) - exact(a - 1e-3)) / 2e-3 for a in ALPHAS]


def test_forward_derivatives_of_a_batch_and_of_its_reverse_ones(x64):
    _, (first, second) = jax.jvp(jax.vmap(jax.value_and_grad(slope)), (ALPHAS,), (np.ones(2),))
    np.testing.assert_allclose(first, FIRST, rtol=1e-5)
    expected = (exact(20.1) - 2 * exact(20.0) + exact(19.9)) / 0.01
    assert float(second[1]) == pytest.approx(expected, rel=1e-3)


def test_derivatives_through_a_scan(x64):
    scanned = jax.grad(lambda a: jax.lax.scan(lambda s, a: (s + slope(a), None), 0.0, a)[0])
    np.testing.assert_allclose(jax.jit(scanned)(ALPHAS), FIRST, rtol=1e-5)


def test_derivatives_in_float32_are_nan_only_for_an_unfinished_solve():
    alphas, limits = jnp.array([*ALPHAS, 1.0]), jnp.array([100, 100, 1])
    *finished, unfinished = jax.vmap(jax.jit(jax.grad(slope)))(alphas, limits).tolist()
    np.testing.assert_allclose(finished, FIRST, rtol=1e-3)
    assert np.isnan(unfinished)
