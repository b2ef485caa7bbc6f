"""What the input leaves open is asked for, and never guessed."""

import datetime
import json
import uuid
import zipfile
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import jaxlogreg as jlr


def test_whole_weights_give_estimates_but_no_errors(frame, X, tmp_path):
    y, weights = frame.y.to_numpy(), frame.copies.to_numpy()
    expected = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), freq_weights=weights).fit()
    first = jlr.fit(X, y, weights=weights)
    first.save(tmp_path / "model")
    assert json.loads(zipfile.ZipFile(tmp_path / "model").read("model.json"))["version"] == 2
    parts = [(X[own], y[own], weights[own]) for own in (weights > 1, weights <= 1)]
    for model in (
        first,
        jlr.load(tmp_path / "model"),
        jlr.fit_stream(lambda: parts),
        jlr.fit_many(X, y, weights=weights)[0],
        jlr.fit_formula("y ~ x + z + g", frame, weights="copies"),
    ):
        assert_allclose(model.theta, expected.params, 1e-5)
        summary = str(model.summary())
        assert "weight_kind='sampling'" in summary and "std. error" not in summary
        assert "p =" not in summary and "BIC" not in summary
        for refused in (
            *(model.table, model.rows, model.odds_ratios, model.covariance, model.drop_terms),
            *(model.marginal_effects, model.leverage, partial(model.summary, "HC0")),
            partial(model.predict_interval, X),
            partial(jlr.lr_test, model, model),
        ):
            with pytest.raises(ValueError, match="weight_kind"):
                refused()
    for refused in (
        jlr.fit_many(X, [y, y], weights=weights).table,
        partial(jlr.bootstrap, X, y, weights=weights),
        partial(jlr.scan, X, y, weights=weights),
    ):
        with pytest.raises(ValueError, match="weight_kind"):
            refused()
    counted = jlr.fit(X, y, weights=weights, weight_kind="frequency")
    assert_allclose(counted.table().std_error, expected.bse, 1e-4)


def test_zeros_and_ones_and_resamples_are_counts(frame, X):
    some = frame.index % 3 > 0
    expected = sm.Logit(frame.y[some], sm.add_constant(X[some])).fit(disp=0)
    assert_allclose(jlr.fit(X, frame.y, weights=1 * some).table().std_error, expected.bse, 1e-5)
    assert jlr.bootstrap(X, frame.y, resamples=2).models.table().std_error.notna().all()


def test_a_saved_model_keeps_its_kind_of_weights(frame, X, tmp_path):
    """The first release saved whole weights as counts, with no `weight_kind` among the options."""
    model = jlr.fit(X, frame.y, weights=frame.copies, weight_kind="frequency")
    model.save(tmp_path / "new")
    with zipfile.ZipFile(tmp_path / "new") as new, zipfile.ZipFile(tmp_path / "old", "w") as old:
        document = json.loads(new.read("model.json"))
        assert document["version"] == 1
        document["options"]["weight_kind"] = None
        old.writestr("model.json", json.dumps(document))
        for name in set(new.namelist()) - {"model.json", "covariance.f64"}:
            old.writestr(name, new.read(name))
    loaded, rows = jlr.load(tmp_path / "old"), frame.index.repeat(frame.copies)
    expected = sm.Logit(frame.y[rows].to_numpy(), sm.add_constant(X[rows])).fit(disp=0)
    assert loaded.weight_kind == "frequency"
    found = loaded.covariance(data=(X, frame.y, frame.copies))
    assert_allclose(found, expected.cov_params(), 1e-4)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, f, other: jlr.fit(X, other.y),
        lambda X, f, other: jlr.fit(X.to_numpy(), f.y, weights=other.w),
        lambda X, f, other: jlr.fit(X, f.wins, trials=other.trials),
        lambda X, f, other: jlr.fit_formula("y ~ x", f, offset=other.o),
        lambda X, f, other: jlr.fit_path(X, other.y),
        lambda X, f, other: jlr.bootstrap(X, other.y),
        lambda X, f, other: jlr.scan(X, other.y),
        lambda X, f, other: jlr.scan(X, f.y.to_numpy(), covariates=other[["o"]]),
        lambda X, f, other: jlr.fit_stream(lambda: [(X, other.y)]),
        lambda X, f, other: jlr.fit(X.to_numpy(), f.y).table(cluster=other.school),
        lambda X, f, other: jlr.fit_formula("y ~ x", f).table(cluster=other.school),
        lambda X, f, other: jlr.fit(X, f.y, offset=f.o).predict(X, offset=other.o),
        lambda X, f, other: jlr.fit_many(X, f.y, offset=f.o).predict(X, offset=other.o),
    ],
)
def test_indexes_that_differ_are_refused(call, frame):
    with pytest.raises(ValueError, match="different pandas indexes"):
        call(frame[["x", "z"]], frame, frame.sort_values("x"))


def test_masked_values_are_missing(plain, frame, X):
    masked = np.ma.array(np.arange(120.0) % 9, mask=np.arange(120) == 7)
    for refused in (
        partial(plain.table, cluster=masked),
        partial(jlr.fit, X, frame.y, offset=masked),
        partial(jlr.fit_stream, lambda: [(X, frame.y, None, masked)]),
        partial(plain.table, cluster=pd.Series(["a"] * 7 + [pd.NA] + ["b"] * 112, dtype=object)),
        partial(plain.table, cluster=["a"] * 7 + [pd.NA] + ["b"] * 112),
    ):
        with pytest.raises(ValueError, match=r"missing value.* in row 7"):
            refused()


@pytest.mark.parametrize(
    "label", [lambda k: uuid.UUID(int=k), lambda k: datetime.date(2020, 1, 1 + k), np.uint8]
)
def test_any_label_serves_as_a_cluster(label, plain, frame, X):
    groups = np.arange(120) % 12
    options = {"disp": 0, "cov_type": "cluster", "cov_kwds": {"groups": groups}}
    expected = sm.Logit(frame.y, sm.add_constant(X)).fit(**options).bse
    assert_allclose(plain.table("HC1", list(map(label, groups.tolist()))).std_error, expected, 1e-5)


def test_misuse_is_refused_at_once_with_its_cause(plain, frame, X):
    y = frame.y.to_numpy()
    with pytest.raises(ValueError, match="at most 1,000,000"):
        jlr.bootstrap(X, y, resamples=10**9)
    for traced, values in [
        (lambda X: jlr.fit(X, y), X),
        (lambda y: jlr.fit(X, y), y),
        (lambda alpha: jlr.fit(X, y, alpha=alpha), 1.0),
        (lambda X: jlr.fit_path(X, y), X),
        (lambda X: jlr.scan(X, y), X),
    ]:
        with pytest.raises(TypeError, match=r"jaxlogreg\.solve"):
            jax.jit(traced)(values)
    with pytest.raises(TypeError, match=r"'sample_weight'\. Did you mean 'weights'"):
        jlr.fit(X, y, sample_weight=y)
    for method in (plain.table, plain.summary, plain.rows, jlr.fit_many(X, y).table):
        with pytest.raises(TypeError, match=r"'clusters'\. Did you mean 'cluster'"):
            method(clusters=y)
