"""Each distinct program takes seconds to compile, so neighbouring tests share theirs."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import jaxlogreg as jlr
from jaxlogreg.solvers.rules import rule_for
from tests.differential.judge import Cost
from tests.differential.problems import Problem
from tests.families import references
from tests.reference import SOLVERS, derivatives, optimum, simulate, with_ones

X, y = simulate()
UNSCALED = X * [1e-3, 1, 50] + [0, 200, 0]
SPLIT = (X[:, 0] + X[:, 2] > 0) * 1


def adam(rate=0.1):
    return optax.chain(optax.clip(1.0), optax.adam(optax.cosine_decay_schedule(rate, 900)))


def solve_unscaled(labels, solver):
    # Newton's method shares its program with the test of an offset.
    offset = np.zeros(200) if solver == "newton" else None
    return jlr.solve(UNSCALED, labels, solver=solver, offset=offset)


def assert_least_cost(theta, share):
    """What the stopping rule promises where rounding ends a fit, with a factor for its estimate."""
    least = derivatives(optimum(UNSCALED, y), UNSCALED, y)[0]
    assert derivatives(np.asarray(theta, float), UNSCALED, y)[0] - least <= 10 * share * least


# In float64, the tests of `fit` run every solver through the same loop.
@pytest.mark.parametrize(
    "solver, is_double",
    [*((solver, False) for solver in [*SOLVERS, adam()]), (optax.lbfgs(), True)],
    ids=[*SOLVERS, "adam", "optax.lbfgs in float64"],
)
def test_every_solver_reaches_the_optimum_in_the_callers_dtype(solver, is_double):
    with jax.enable_x64(is_double):
        solution, separated = solve_unscaled(y, solver), solve_unscaled(SPLIT, solver)
    assert solution.converged
    assert solution.theta.dtype == (np.float64 if is_double else np.float32)
    assert_least_cost(solution.theta, 1e-10 if is_double else 1e-6)
    assert not separated.converged
    assert separated.status == jlr.Status.SEPARATED or not isinstance(solver, str)


def test_an_optimiser_that_is_built_again_compiles_nothing(compilations):
    jlr.solve(X, y, solver=adam())
    compilations.clear()
    assert jlr.solve(X, y, solver=adam()).converged and not compilations
    assert rule_for(adam(0.1), "exact") != rule_for(adam(0.2), "exact")
    assert rule_for(optax.lbfgs(), "exact") == rule_for(optax.lbfgs(), "exact")


def test_an_offset_that_predicts_every_row_is_not_separation():
    assert jlr.solve(X, y, solver="newton", offset=20.0 * (2 * y - 1)).converged
    split = (X[:, 0] > 0).astype(y.dtype)
    found = jlr.solve(X, split, solver="newton", offset=20.0 * (2 * split - 1))
    assert found.status == jlr.Status.SEPARATED


@pytest.mark.parametrize("alpha", [0.0, 1e-4], ids=["plain", "lasso"])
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


solve_five = jax.jit(jax.vmap(jlr.solve))


@pytest.mark.parametrize("is_double", [False, True])
@pytest.mark.parametrize("last", [0, 2])
def test_separation_along_a_small_difference_is_not_an_optimum(last, is_double):
    flag, noises = np.arange(200) < 5, [1e-1, 1e-2, 1e-3, 1e-4, 1e-5]
    Xs = np.array([np.column_stack([X[:, 0], X[:, 0] + own * flag, X[:, last]]) for own in noises])
    if is_double:
        with jax.enable_x64(True):
            converged = solve_five(Xs, np.tile(y | flag, (5, 1))).converged
    else:
        converged = [jlr.solve(near, y | flag).converged for near in Xs]
    assert not np.asarray(converged).any()


def test_the_default_solver_in_float64(x64):
    solutions = solve_five(np.array([UNSCALED] * 5), np.array([y, *[SPLIT] * 4]))
    assert solutions.status.tolist() == [jlr.Status.CONVERGED, *[jlr.Status.SEPARATED] * 4]
    assert solutions.theta.dtype == np.float64
    assert_least_cost(solutions.theta[0], 1e-10)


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
    solutions = solve_five(Xs, ys)
    assert solutions.status.tolist() == statuses.tolist()
    assert np.isnan(solutions.cost[1:4]).all()
    assert solutions.n_iter.max() < 80
    np.testing.assert_allclose(solutions.theta[0], optimum(X, y), rtol=1e-6)


def solve_from(start, X=X, y=y, **options):
    return jlr.solve(X, y, start=start, keep_iterates=True, **options)


def test_any_start_leads_to_the_optimum(x64):
    starts = np.random.default_rng(0).normal(size=(60, 4)) * np.geomspace(0.1, 1e6, 60)[:, None]
    solutions = list(map(solve_from, starts))
    assert all(own.converged for own in solutions)
    np.testing.assert_allclose([own.theta for own in solutions], [optimum(X, y)] * 60, rtol=1e-6)


def test_a_start_far_along_a_separating_direction_is_not_an_optimum(x64):
    flag = np.arange(200) < 5
    hidden = np.column_stack([X[:, :2], X[:, 1] + flag])
    for distance in (60.0, 800.0):
        status = solve_from(np.array([0, 0, -distance, distance]), hidden, y | flag).status
        assert status == jlr.Status.STALLED  # rounding hides the direction from the first step on


@pytest.mark.parametrize("fit", [jlr.fit, jlr.solve])
def test_a_poor_start_is_where_the_history_begins(fit, x64):
    start = np.array([30.0, 50, -40, 20])
    found = fit(X, y, start=start, keep_iterates=True)
    np.testing.assert_allclose(found.history.theta[0], start)
    np.testing.assert_allclose(found.history.cost[0], derivatives(start, X, y)[0] / 200, rtol=1e-5)
    np.testing.assert_array_equal(found.history.iteration[:3], [0, 1, 2])
    np.testing.assert_allclose(found.theta, optimum(X, y), atol=1e-4)


def test_new_values_compile_nothing(x64, compilations):
    solve_from(np.zeros(4), alpha=1.0, tol=1e-8, max_iter=50)
    compilations.clear()
    assert solve_from(np.ones(4), X[::-1], 1 - y, alpha=3.0, tol=1e-12, max_iter=70).converged
    assert compilations == []


def fixed_steps(learning_rate):
    options = {"solver": "gd", "alpha": 3.0, "tol": 1e-15, "max_iter": 5000, "keep_iterates": True}
    rows, labels = references.X, references.LABELS["probit"]
    return jlr.solve(rows, labels, family="probit", learning_rate=learning_rate, **options)


def test_fixed_steps_reach_the_optimum_of_another_link(x64):
    solution = fixed_steps(1.0)
    assert solution.converged
    np.testing.assert_allclose(solution.theta, references.optimum("probit", 3.0), 0, 2e-6)


def test_history_is_bounded_and_ends_at_the_last_iteration(x64):
    solution = fixed_steps(1e-5)
    iterations = np.asarray(solution.history.iteration)
    last = np.nanargmax(iterations)
    assert len(iterations) < 2000
    assert iterations[:1000].tolist() == list(range(1000))
    assert iterations[last] == solution.n_iter == 5000
    np.testing.assert_array_equal(solution.history.theta[last], solution.theta)


def with_gradient(solve):
    """A score of the solution, the solution, and the score's gradient, from one program."""

    def score(inputs):
        solution = solve(**inputs)
        return jnp.sum(jnp.cos(1 + solution.theta)) + solution.cost.sum(), solution

    return jax.jit(jax.value_and_grad(score, has_aux=True))


def assert_finite_differences(score, inputs, rng, names=("X", "alpha", "weights", "offset")):
    _, gradient = score(inputs)
    for name in names:
        step = 1e-5 * rng.normal(size=np.shape(value := inputs[name]))
        above, below = (score(inputs | {name: value + own})[0][0] for own in (step, -step))
        assert float(np.sum(gradient[name] * step)) == pytest.approx(
            float(above - below) / 2, rel=1e-5
        ), name


CLASSES = simulate(n_classes=3)[1]
elastic_net = with_gradient(lambda **inputs: jlr.solve(y=CLASSES, n_classes=3, tol=1e-20, **inputs))


def test_lasso_has_scikit_learns_zeros(x64):
    peer = LogisticRegression(l1_ratio=1, solver="saga", random_state=0, tol=1e-12, max_iter=10_000)
    inputs = {"X": X / 8, "weights": np.ones(200), "offset": np.zeros((200, 3))}
    (_, solution), _ = elastic_net(inputs | {"alpha": np.float64(1), "l1_ratio": np.float64(1)})
    np.testing.assert_allclose(solution.coef, peer.fit(X / 8, CLASSES).coef_, rtol=1e-6)
    assert (np.asarray(solution.coef) == 0).any()


def test_derivatives_of_an_elastic_net_equal_finite_differences(x64):
    rng = np.random.default_rng(2)
    inputs = {"X": X, "offset": rng.normal(size=(200, 3)) / 4, "weights": 0.5 + rng.random(200)}
    penalty = {"alpha": np.float64(9), "l1_ratio": np.float64(0.7)}
    assert_finite_differences(elastic_net, inputs | penalty, rng)


def test_soft_labels_on_rows_in_blocks_and_their_derivatives_through_a_scan(x64):
    def scanned(alpha, scores, **inputs):
        y = jax.nn.softmax(scores)
        return jax.lax.map(lambda own: jlr.solve(y=y, tol=1e-20, alpha=own, **inputs), alpha)

    X, rng, factor = simulate(9001)[0], np.random.default_rng(2), np.array([1.0, 0.2, 3])
    offset, scores = rng.normal(size=(9001, 3)) / 4, X[:, ::-1] + np.sin(X[::-1])
    given = {"offset": offset, "weights": 0.5 + rng.random(9001), "penalty_factor": factor}
    inputs = given | {"X": X, "scores": scores, "alpha": np.array([9.0, 400.0])}
    (_, solutions), _ = (score := with_gradient(scanned))(inputs)
    for theta, alpha in zip(np.asarray(solutions.theta), inputs["alpha"], strict=True):
        residual = softmax(with_ones(X) @ theta.T + offset, 1) - softmax(scores, 1)
        pull = (residual.T * given["weights"]) @ with_ones(X) + alpha * theta * np.r_[0, factor]
        np.testing.assert_allclose(pull, 0, atol=1e-6)
    assert_finite_differences(score, inputs, rng, inputs)


def test_two_derivatives_of_a_batch_are_nan_only_for_an_unfinished_solve(x64):
    def slope(alpha, max_iter):
        return jlr.solve(X, y, alpha=alpha, max_iter=max_iter).coef[0]

    def exact(alpha):
        return optimum(X, y, alpha=alpha)[1]

    def batch(alphas):
        return jax.vmap(jax.value_and_grad(slope))(alphas, np.array([100, 100, 1]))

    found = jax.jit(lambda at: jax.jvp(batch, (at,), (np.ones(3),)))(np.array([1.0, 20.0, 1.0]))
    (_, reverse), (forward, second) = jax.tree.map(np.asarray, found)
    first = [(exact(own + 1e-3) - exact(own - 1e-3)) / 2e-3 for own in (1.0, 20.0)]
    np.testing.assert_allclose([forward, reverse], [[*first, np.nan]] * 2, rtol=1e-5)
    assert second[1] == pytest.approx(
        (exact(20.1) - 2 * exact(20.0) + exact(19.9)) / 0.01, rel=1e-3
    )
