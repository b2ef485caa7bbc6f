"""A model of a batch is the fit to its own data, whatever the others hold."""

import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_sample_weight

import jaxlogreg as jlr
from tests.reference import optimum, simulate, with_ones

X, y = simulate()
Y3, Y4 = (simulate(n_classes=count)[1] for count in (3, 4))
FRAME, SERIES = pd.DataFrame(X, columns=[*"abc"]), pd.Series(y)


def peer(X, y, weights=None):
    return LogisticRegression(tol=1e-12, solver="newton-cholesky").fit(X, y, weights)


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [4, 3, 2, 1, 0], [0, 0, 1], [1, 2, 0], [1, 2]])
def test_each_model_has_its_own_classes(order, as_list):
    Y = np.array([y, Y3, Y3 + 5, Y4, 3 * (1 - y)])[order]
    models = jlr.fit_many(*(([X] * len(Y), list(Y)) if as_list else (X, Y)), alpha=1)
    models = pickle.loads(pickle.dumps(models))
    assert models.status.tolist() == ["converged"] * len(Y)
    for index, own in enumerate(Y):
        expected = peer(X, own)
        assert models[index].classes.tolist() == expected.classes_.tolist()
        assert_allclose(models.predict_proba(X)[index], expected.predict_proba(X), atol=1e-5)
        assert_allclose(np.atleast_2d(models.coef[index]), expected.coef_, atol=1e-4)


def test_a_mixed_batch_keeps_its_names_flags_and_table():
    Y = pd.DataFrame({"three": Y3, "none": 0, "two": y, "id": np.arange(len(y))})
    with pytest.warns(jlr.ConvergenceWarning, match=r"lacking a class \(model 1\)") as caught:
        models = jlr.fit_many(X, Y)
    assert len(caught) == 1
    assert models.status.tolist() == ["converged", "one_class", "converged", "invalid"]
    table = models.table()
    assert table.model.unique().tolist() == models.names == list(Y)
    expected = sm.Logit(y, with_ones(X)).fit(disp=0).bse
    assert_allclose(table[table.model == "two"].std_error, expected, rtol=1e-6)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_each_frame_has_its_own_levels(order):
    frames = [FRAME.assign(g=np.resize([*own], len(y))) for own in ("pq", "pqr", "qr")]
    frames = [frames[index] for index in order]
    models = jlr.fit_many(frames, [y] * 3, alpha=2)
    for model, frame in zip(models, frames, strict=True):
        coded = pd.get_dummies(frame, drop_first=True).to_numpy(float)
        assert_allclose(model.theta, optimum(coded, y, alpha=2), atol=1e-6)


def test_frames_are_matched_by_name_and_a_gap_flags_only_its_own():
    frames = [FRAME.mask(FRAME > 2), FRAME, FRAME[[*"cab"]]]
    with pytest.warns(jlr.ConvergenceWarning, match="1 invalid"):
        models = jlr.fit_many(frames, [y] * 3)
    assert_allclose(models.theta[1:], [optimum(X, y)] * 2, rtol=1e-6)


@pytest.mark.parametrize("event", [None, "bad"])
@pytest.mark.parametrize("layout", ["frame", "columns", "data sets"])
def test_a_categorical_keeps_its_order(layout, event):
    words = np.array(["good", "bad"])[y]
    columns = [pd.Series(pd.Categorical(words, ["good", "bad"])), pd.Series(words)]
    Y = pd.concat(columns, axis=1) if layout == "frame" else columns
    models = jlr.fit_many([X, X] if layout == "data sets" else X, Y, event=event)
    assert [list(own) for own in models.classes] == [["good", "bad"], ["bad", "good"]]
    assert_allclose(models.theta, np.outer([1, 1 if event else -1], optimum(X, y)), rtol=1e-6)


@pytest.mark.parametrize("name", ["Y", "weights", "offset", "trials"])
@pytest.mark.parametrize("layout", ["array", "rows", "data sets"])
def test_a_masked_value_flags_its_model(name, layout):
    given = {"Y": np.array([y, y])}
    given[name] = np.ma.array(given.get(name, np.full((2, len(y)), int(name != "offset"))))
    given[name][1, 7] = np.ma.masked
    given = given if layout == "array" else {key: list(own) for key, own in given.items()}
    with pytest.warns(jlr.ConvergenceWarning):
        models = jlr.fit_many([X, X] if layout == "data sets" else X, **given)
    assert models.status.tolist() == ["converged", "invalid"]
    assert_allclose(models.theta[0], optimum(X, y), rtol=1e-6)


@pytest.mark.parametrize("name", ["y", "weights", "offset", "trials"])
def test_a_masked_value_is_missing_in_a_single_fit(name):
    masked = np.ma.array(y if name == "y" else np.ones(len(y)), mask=np.arange(len(y)) == 7)
    with pytest.raises(ValueError, match=f"{name} has a missing value .*in row 7"):
        jlr.fit(X, **{"y": y, name: masked})


@pytest.mark.parametrize(
    "call",
    [
        lambda: jlr.fit_many(FRAME[::-1], SERIES),
        lambda: jlr.fit_many(FRAME, SERIES.to_frame()[::-1]),
        lambda: jlr.fit_many(FRAME, [SERIES, SERIES[::-1]]),
        lambda: jlr.fit_many([FRAME, FRAME[::-1]], [SERIES, SERIES]),
        lambda: jlr.fit_many(X, SERIES, weights=1 + SERIES[::-1]),
        lambda: jlr.fit_cv(FRAME, y, groups=FRAME.a.round(1)[::-1]),
        lambda: jlr.fit_cv("y ~ a", FRAME.assign(y=y), groups=FRAME.a.round(1)[::-1]),
    ],
)
def test_indexes_that_differ_are_refused(call):
    with pytest.raises(ValueError, match="different pandas indexes"):
        call()


def test_data_sets_may_differ_from_each_other_in_their_indexes():
    models = jlr.fit_many([FRAME, FRAME[::-1]], [SERIES, SERIES[::-1]])
    assert_allclose(models.theta, [optimum(X, y)] * 2, rtol=1e-6)


def test_frequency_weights_must_be_whole():
    weights = np.ones((2, len(y)))
    weights[1, 3] = 1.5
    with pytest.raises(ValueError, match="whole numbers"):
        jlr.fit_many(X, y, weights=weights, weight_kind="frequency")


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("labels", [y, Y3, np.where(X[:, 0] > 0, Y3, y)], ids=["2", "3", "mixed"])
def test_each_group_balances_its_own_classes(labels, weights):
    frame = FRAME.assign(y=np.array([*"zyx"])[labels], g=X[:, 0] > 0, w=1 + np.arange(len(y)) % 3)
    options = {"weights": weights, "class_weight": "balanced", "alpha": 1}
    models = jlr.fit_groups(frame, "y ~ a + b + c", by="g", **options)
    for model, (_, own) in zip(models, frame.groupby("g"), strict=True):
        own = own.loc[own.index.repeat(own.w if weights else 1)]
        expected = peer(own[[*"abc"]], own.y, compute_sample_weight("balanced", own.y))
        assert_allclose(model.predict_proba(FRAME), expected.predict_proba(FRAME), atol=1e-5)


@pytest.mark.parametrize(
    "call",
    [
        lambda **options: jlr.fit_many(X, y, **options),
        lambda **options: jlr.fit_formula("y ~ .", FRAME.assign(y=y), **options),
        lambda **options: jlr.fit_groups(FRAME.assign(y=y, g=1), "y ~ .", by="g", **options),
    ],
)
def test_l1_ratio_needs_an_alpha(call):
    with pytest.raises(ValueError, match=r"l1_ratio .* alpha"):
        call(l1_ratio=1)
    assert_allclose(call(l1_ratio=1, alpha=0).theta.ravel(), optimum(X, y), rtol=1e-6)


@pytest.mark.parametrize("entry", [jlr.fit_path, jlr.fit_cv])
@pytest.mark.parametrize("alphas", [10**9, range(10**9), np.broadcast_to(1.0, 10**9)])
def test_too_many_alphas_are_refused(entry, alphas):
    with pytest.raises(ValueError, match="limit is 100,000"):
        entry(X, y, alphas=alphas)


def test_too_many_coefficients_are_refused():
    wide = np.ones((4, 10**5))
    with pytest.raises(ValueError, match="too much memory"):
        jlr.fit_path(wide, [0, 1, 0, 1], alphas=10**5)
    with pytest.raises(ValueError, match="too much memory"):
        jlr.fit_many(wide, [0, 1, 0, 1], alpha=np.ones(10**5))
