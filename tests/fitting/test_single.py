import doctest
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import optax
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import jaxlogreg as jlr
from tests.reference import SOLVERS, assert_at_optimum, derivatives, optimum, simulate, with_ones

X, y = simulate()
every_solver = pytest.mark.parametrize(
    "solver", [*SOLVERS, optax.adam(0.1)], ids=[*SOLVERS, "adam"]
)


@every_solver
@pytest.mark.parametrize("scale, shift", [(1, 0), (1e-4, 0), (1e9, 0), (1, 2000), (60, 1.7e9)])
def test_units_and_origins_of_columns_do_not_matter(solver, scale, shift):
    expected = optimum(X, y)
    model = jlr.fit(X * [scale, 1, 1] + [shift, 0, 0], y, solver=solver)
    assert model.converged
    np.testing.assert_allclose(model.coef * [scale, 1, 1], expected[1:], atol=1e-4)
    probabilities = model.predict_proba(X * [scale, 1, 1] + [shift, 0, 0])[:, 1]
    np.testing.assert_allclose(probabilities, expit(with_ones(X) @ expected), atol=2e-5)


@every_solver
@pytest.mark.parametrize("total", [1.0, 1e-12, 1e6])
def test_rare_events_in_four_weighted_rows(solver, total):
    weights = total * np.array([10, 1e6, 20, 1e6])
    model = jlr.fit([[0], [0], [1], [1]], [1, 0, 1, 0], weights=weights, solver=solver)
    np.testing.assert_allclose(model.theta, np.log([1e-5, 2]), rtol=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
def test_random_problems_reach_the_documented_accuracy(solver):
    for seed in range(15):
        rng = np.random.default_rng(seed)
        X, y = simulate(rng.integers(80, 250), seed=seed)
        X = X @ (np.eye(3) + rng.normal(size=(3, 3))) * 10.0 ** rng.integers(-2, 3, 3)
        options = {"alpha": seed % 3, "weights": rng.random(len(y)), "offset": rng.random(len(y))}
        model = jlr.fit(X, y, solver=solver, **options)
        assert_at_optimum(model.theta, X, y, **options)
        cost = derivatives(model.theta, X, y, **options)[0] / options["weights"].sum()
        assert model.cost == pytest.approx(cost, rel=1e-10)


@pytest.mark.parametrize("n_rows", [60, 3000, 50_000])
def test_six_digits_of_an_independent_glm(n_rows):
    X, y = simulate(n_rows)
    X[:, 2] = np.random.default_rng(5).normal(size=n_rows)  # a coefficient near zero
    expected = sm.GLM(y, with_ones(X), family=sm.families.Binomial()).fit(tol=1e-14).params
    np.testing.assert_allclose(jlr.fit(X, y).theta, expected, rtol=1e-7)


@pytest.mark.parametrize("alpha", [0.0, 5.0])
def test_a_learning_rate_gives_the_textbook_iteration(alpha):
    raw, iterates = X + 1, [np.zeros(4)]
    for _ in range(40):
        iterates.append(iterates[-1] - 0.3 * derivatives(iterates[-1], raw, y, alpha)[1] / 200)
    options = {"solver": "gd", "learning_rate": 0.3, "alpha": alpha, "keep_iterates": True}
    with pytest.warns(jlr.ConvergenceWarning):
        model = jlr.fit(raw, y, max_iter=40, **options)
    np.testing.assert_allclose(model.history.theta, iterates, atol=1e-14)
    np.testing.assert_allclose(model.theta, iterates[-1], atol=1e-14)
    assert_at_optimum(jlr.fit(raw, y, **options).theta, raw, y, alpha=alpha)


def test_bfgs_replays_its_history_on_request():
    model = jlr.fit(X, y, solver="bfgs", keep_iterates=True)
    history = model.history
    assert history.iteration.tolist() == list(range(model.n_iter + 1))
    expected = [derivatives(theta, X, y)[0] / 200 for theta in history.theta]
    np.testing.assert_allclose(history.cost, expected, rtol=1e-12)


@pytest.mark.parametrize("solver", SOLVERS)
def test_intercept_alone_from_any_start(solver):
    for start in [4, -4, 8, 37, -800, 1e12]:
        model = jlr.fit(np.empty((20, 0)), [1] * 12 + [0] * 8, solver=solver, start=[start])
        assert model.intercept == pytest.approx(np.log(1.5), abs=1e-6)


def test_an_earlier_model_is_a_start():
    first = jlr.fit(X, y)
    assert jlr.fit(X, y, start=first).n_iter <= 1 < first.n_iter


@pytest.mark.parametrize("solver", SOLVERS)
def test_float32_with_an_overshooting_first_step(solver):
    rng = np.random.default_rng(3)
    X = np.exp(3 * rng.normal(size=(250, 3))).astype(np.float32)
    y = rng.random(250) < expit(X[:, 0] / 50 - 4)
    assert_at_optimum(jlr.fit(X, y, solver=solver).theta, X, y)


def test_a_far_outlier_is_neither_separation_nor_the_optimum():
    wild = X.copy()
    wild[y.argmax(), 0] = 1e10 * np.sign(optimum(X, y)[1])
    others = np.arange(200) != y.argmax()
    np.testing.assert_allclose(jlr.fit(wild, y).theta, optimum(X[others], y[others]), rtol=1e-6)


@pytest.mark.parametrize(
    "labels", [(1, 2), (-1, 1), (False, True), ("No", "Yes"), (0.0, 1.0), (b"a", b"b")], ids=str
)
def test_any_two_labels_are_two_classes(labels):
    model = jlr.fit(X, np.array(labels)[y])
    assert (model.classes.tolist(), model.event) == (list(labels), labels[1])
    np.testing.assert_allclose(model.theta, optimum(X, y), rtol=1e-7)
    assert (model.predict(X) == np.array(labels)[1 * (model.decision_function(X) >= 0)]).all()


def test_the_event_follows_event_and_a_categoricals_order():
    words = np.array(["no", "yes"])[y]
    plain, flipped = jlr.fit(X, words), jlr.fit(X, words, event="no")
    np.testing.assert_allclose(flipped.theta, -plain.theta, rtol=1e-7)
    np.testing.assert_allclose(flipped.predict_proba(X), plain.predict_proba(X), rtol=1e-7)
    assert (flipped.predict(X) == plain.predict(X)).all()
    ordered = jlr.fit(X, pd.Series(pd.Categorical(words, ["yes", "no"])))
    assert (ordered.classes.tolist(), ordered.event) == (["yes", "no"], "no")


def test_whole_weights_and_trials_equal_repeated_rows():
    counts = np.random.default_rng(0).integers(0, 3, 200)
    expected = optimum(X.repeat(counts, 0), y.repeat(counts), alpha=2)
    labels = np.where(counts == 0, 7, y)  # a label with no weight is no class
    np.testing.assert_allclose(jlr.fit(X, labels, weights=counts, alpha=2).theta, expected, 1e-6)
    np.testing.assert_allclose(jlr.fit(X, y * counts, trials=counts, alpha=2).theta, expected, 1e-6)


def test_without_an_intercept():
    model = jlr.fit(X + 1, y, fit_intercept=False)
    assert model.intercept == 0
    np.testing.assert_allclose(model.coef, sm.Logit(y, X + 1).fit(disp=0).params, rtol=1e-7)


@pytest.mark.parametrize("solver", SOLVERS)
def test_later_dependent_columns_are_aliased(solver):
    flag = 1.0 * (X[:, 1] > 0)
    for third in (1 - flag, np.full(200, 0.1), 3 * X[:, 0] - flag + 2000):
        model = jlr.fit(np.column_stack([X[:, 0], flag, third]), y, solver=solver)
        assert (model.converged, model.aliased, model.coef[2]) == (True, ["x2"], 0)
        assert_at_optimum(model.theta[:3], np.column_stack([X[:, 0], flag]), y)


def test_a_raw_cubic_in_the_year_is_not_aliased():
    year = np.round(2000 + 10 * X[:, :1])
    model, centered = jlr.fit(year ** [1, 2, 3], y), ((year - 2000) / 10) ** [1, 2, 3]
    expected = expit(with_ones(centered) @ optimum(centered, y))
    np.testing.assert_allclose(model.predict_proba(year ** [1, 2, 3])[:, 1], expected, atol=1e-6)


def test_predictions_are_finite_and_right_at_900():
    model = jlr.fit(X[:, :1], y)
    far = (np.array([[-900.0], [900.0]]) - model.intercept) / model.coef
    np.testing.assert_allclose(model.predict_log_proba(far), [[0, -900], [-900, 0]], atol=1e-9)
    assert model.predict_proba(far).tolist() == [[1, 0], [0, 1]]


def test_prediction_keeps_a_row_for_each_row_and_checks_its_input():
    model = jlr.fit(X, y, offset=X[:, 0])
    rows = np.array([[0, 0, 0], [np.nan, 0, 0]])
    assert model.predict(rows, offset=[99, 0]).tolist() == [1, None]
    assert model.predict(rows[:1], threshold=0.0, offset=[-9]).tolist() == [1]
    with pytest.raises(ValueError, match="needs offset="):
        model.predict(rows)
    with pytest.raises(ValueError, match="2 columns, but the model has 3"):
        model.predict(rows[:, :2], offset=[0, 0])


def test_results_are_numpy_and_nothing_global_or_given_changes():
    given = X.copy()
    given.flags.writeable = False
    model = pickle.loads(pickle.dumps(jlr.fit(given, jax.numpy.asarray(y))))
    assert (type(model.coef), model.coef.dtype) == (np.ndarray, np.float64)
    assert not jax.config.jax_enable_x64


def test_fits_from_several_threads():
    problems = [simulate(seed=seed) for seed in range(12)]
    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(lambda problem: jlr.fit(*problem), problems))
    for model, problem in zip(models, problems, strict=True):
        assert_at_optimum(model.theta, *problem)


def test_row_counts_and_new_values_compile_nothing(compilations):
    X, y = simulate(20_000, 7)
    for index, n_rows in enumerate(np.geomspace(100, 20_000, 40).astype(int)):
        assert jlr.fit(X[:n_rows], y[:n_rows], alpha=index, tol=1e-9, max_iter=50 + index).converged
    assert compilations == []


def test_importing_loads_no_heavy_library():
    heavy = {"pandas", "sklearn", "matplotlib", "polars"}
    code = (
        f"import sys, jaxlogreg.public; sys.exit(', '.join({heavy} & sys.modules.keys()) or None)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("function", [jlr.fit, jlr.fit_many, jlr.solve, jlr.check_gradient])
def test_docstring_examples(function):
    (example,) = doctest.DocTestFinder().find(function, globs=function.__globals__)
    results = doctest.DocTestRunner().run(example)
    assert (results.failed, results.attempted > 0) == (0, True)
