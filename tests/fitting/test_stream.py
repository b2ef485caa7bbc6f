from itertools import pairwise

import numpy as np
import optax
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import jaxlogreg as jlr
from jaxlogreg.fitting.stream import fit_stream
from jaxlogreg.inputs import reservoir
from tests.reference import assert_at_optimum, derivatives, loss_gradient, optimum, simulate

N = 3000
X, y = simulate(N, 3)
RNG = np.random.default_rng(1)
WEIGHTS, OFFSET = RNG.integers(0, 4, N).astype(float), RNG.normal(size=N)
EDGES = [0, 0, 1, 700, 700, 713, 2990, N]


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(reservoir, "MOST_ROWS", 250)


def chunked(*parts, edges=EDGES):
    def chunks():
        chunks.passes += 1
        for start, stop in pairwise(edges):
            yield tuple(part[start:stop] for part in parts)

    chunks.passes = 0
    return chunks


def test_uneven_empty_and_sorted_chunks_reach_the_optimum():
    order = np.argsort(y, kind="stable")
    model = fit_stream(chunked(X[order], np.array(["no", "yes"])[y[order]]))
    assert model.converged
    assert model.classes.tolist() == ["no", "yes"]
    np.testing.assert_allclose(model.theta, optimum(X, y), atol=1e-9)


def test_standard_errors_come_from_all_rows():
    model = fit_stream(chunked(X, y, WEIGHTS, OFFSET), weight_kind="frequency")
    options = {"weights": WEIGHTS, "offset": OFFSET}
    theta = optimum(X, y, **options)
    errors = np.sqrt(np.diag(np.linalg.inv(derivatives(theta, X, y, **options)[2])))
    np.testing.assert_allclose(model.theta, theta, atol=1e-9)
    np.testing.assert_allclose(model.table()["std_error"], errors, rtol=1e-7)
    whole = jlr.fit(X, y, **options, weight_kind="frequency")
    for name in ("n_obs", "deviance", "null_deviance", "aic"):
        assert getattr(model, name) == pytest.approx(getattr(whole, name), rel=1e-9)


def test_six_passes_do_and_chunk_sizes_compile_nothing(monkeypatch, compilations):
    monkeypatch.setattr(reservoir, "MOST_ROWS", 4000)
    large = simulate(100_000, 3)
    fit_stream(chunked(*large, edges=[0, 50_000, 100_000]))
    compilations.clear()
    chunks = chunked(*large, edges=[0, 3, 1000, 5000, 99_000, 100_000])
    assert_at_optimum(fit_stream(chunks).theta, *large)
    assert chunks.passes <= 6
    assert not compilations


def test_a_source_may_shuffle_its_rows_and_reuse_its_buffer():
    rng, buffer = np.random.default_rng(0), np.empty((500, 3))

    def chunks():
        for rows in rng.permutation(N).reshape(-1, 500):
            buffer[:] = X[rows]
            yield buffer, y[rows]

    assert_at_optimum(fit_stream(chunks).theta, X, y)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_level_may_first_appear_in_the_last_chunk(library):
    city = np.where(np.arange(N) >= 2990, "Aarau", np.where(X[:, 2] > 0, "Bern", "Chur"))
    frame = library.DataFrame({"x": X[:, 0], "city": city})
    model = fit_stream(chunked(frame, y))
    assert model.feature_names == ["x", "city[T.Bern]", "city[T.Chur]"]
    assert_at_optimum(model.theta, np.column_stack([X[:, 0], city == "Bern", city == "Chur"]), y)
    assert model.predict(frame[:3]).shape == (3,)


def test_declared_orders_and_booleans_are_read_as_in_memory():
    size = pd.Categorical.from_codes(np.arange(N) // 1500, ["small", "large"])
    frame = pd.DataFrame({"x": X[:, 0], "size": size, "flag": X[:, 1] > 0})
    labels = pd.Series(pd.Categorical.from_codes(y, ["well", "ill"]))
    model = fit_stream(chunked(frame, labels))
    assert model.event == "ill"
    assert model.feature_names == jlr.fit(frame, labels).feature_names
    assert_at_optimum(model.theta, np.column_stack([X[:, 0], size.codes, X[:, 1] > 0]), y)


@pytest.mark.parametrize("multiclass", ["softmax", "ovr"])
def test_a_class_may_first_appear_in_the_last_chunk(multiclass):
    labels = np.where(np.arange(N) >= 2990, -1, y)
    model = fit_stream(chunked(X, labels), multiclass=multiclass)
    assert model.classes.tolist() == [-1, 0, 1]
    whole = jlr.fit(X, labels, multiclass=multiclass)
    np.testing.assert_allclose(model.theta, whole.theta, atol=1e-6)


def test_sparse_chunks():
    wide = sparse.random_array((N, 60), density=0.05, rng=0, format="csr")
    assert_at_optimum(fit_stream(chunked(wide, y), alpha=2.0).theta, wide, y, alpha=2.0)


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 150.0, "l1_ratio": 0.9, "standardize": True},
        {"class_weight": "balanced", "event": 0, "fit_intercept": False},
        {"solver": "lbfgs", "start": np.ones(4)},
    ],
)
def test_options_mean_what_they_do_in_memory(options):
    model = fit_stream(chunked(X, y), **options)
    np.testing.assert_allclose(model.theta, jlr.fit(X, y, **options).theta, atol=1e-5)


def test_a_wide_lasso_checks_every_column():
    wide, labels = simulate(N, 120)
    theta = fit_stream(chunked(wide, labels), alpha=80.0, l1_ratio=1.0).theta
    pull, is_zero = loss_gradient(theta, wide, labels)[1][1:], theta[1:] == 0
    assert 0 < is_zero.sum() < 120
    assert (abs(pull[is_zero]) <= 80).all()
    np.testing.assert_allclose(pull[~is_zero], -80 * np.sign(theta[1:][~is_zero]), rtol=1e-4)


def test_a_dependent_column_is_aliased():
    model = fit_stream(chunked(np.column_stack([X[:, :2], X[:, 0] - X[:, 1]]), y))
    assert model.aliased == ["x2"]
    np.testing.assert_allclose(model.theta, [*optimum(X[:, :2], y), 0], atol=1e-8)


def test_separation_names_the_term():
    flag = np.isin(np.arange(N), np.flatnonzero(y)[-5:])
    with pytest.warns(jlr.SeparationWarning, match="x2"):
        model = fit_stream(chunked(np.column_stack([X[:, :2], flag]), y))
    assert (model.status, model.separated) == ("separated", ["x2"])
    assert model.table()["estimate"].iloc[-1] == np.inf
    np.testing.assert_allclose(model.theta[:3], optimum(X[~flag, :2], y[~flag]), atol=1e-6)


def _with(values, index, value):
    changed = values.astype(float)
    changed[index] = value
    return changed


@pytest.mark.parametrize(
    "later",
    [
        (X[:-1], y[:-1]),
        (_with(X, (5, 1), np.nextafter(X[5, 1], 9)), y),
        (X * [-1, -1, 1], y),
        (X, y[::-1]),
        (X, _with(y, 7, 2)),
        (X[:0], y[:0]),
    ],
)
def test_other_data_on_a_later_pass_is_an_error(later):
    passes = iter([(X, y), later])
    with pytest.raises(ValueError, match="different data on pass 2"):
        fit_stream(lambda: [next(passes)])


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ((_with(X, (2995, 1), np.nan), y), r"X has a missing value \(NaN\) in row 2995, column 1"),
        ((pd.DataFrame({"a": _with(y, 705, np.nan)}), y), "row 705, column 'a'"),
        ((X, _with(y, 800, np.nan)), "y has a missing value .* row 800"),
        ((X, _with(y, 800, 0.5)), "continuous: row 800"),
        ((X, y, _with(WEIGHTS, 900, -1)), "row 900 holds -1"),
        ((X, 0 * y), "only one class"),
        ((X[:0], y[:0]), "no rows"),
    ],
)
def test_bad_values_are_named_by_their_overall_row(parts, message):
    with pytest.raises(ValueError, match=message):
        fit_stream(chunked(*parts))


@pytest.mark.parametrize(
    "options", [{"firth": True}, {"solver": optax.sgd(0.1)}, {"trials": 3}, {"weights": WEIGHTS}]
)
def test_what_cannot_be_streamed_is_refused_before_any_pass(options):
    chunks = chunked(X, y)
    with pytest.raises((TypeError, ValueError), match="stream"):
        fit_stream(chunks, **options)
    assert chunks.passes == 0


def test_a_generator_in_place_of_a_function_is_refused():
    with pytest.raises(TypeError, match="must be a function"):
        fit_stream(chunked(X, y)())
