import datetime
import subprocess
import sys
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import jaxlogreg as jlr
from jaxlogreg.tabular.frames import column_values, encode_frame, is_frame

any_frame = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])


@any_frame
@pytest.mark.parametrize("seed", range(3))
def test_equals_get_dummies(frame, seed, monkeypatch):
    monkeypatch.setattr("jaxlogreg.tabular.encoder.TINY", 0)
    rng = np.random.default_rng(seed)
    data = {
        "x": rng.integers(-2, 3, 60).tolist(),
        "flag": (rng.random(60) < 0.5).tolist(),
        "g": rng.choice(["é", "b", "a", "Z"], 60).tolist(),
        "h": rng.choice(["no", "yes"], 60).tolist(),
    }
    assert is_frame(frame(data))
    encoder, X = encode_frame(frame(data))
    assert_array_equal(X.toarray(), pd.get_dummies(pd.DataFrame(data), drop_first=True))
    assert encoder.feature_names == ("x", "flag", "g[T.a]", "g[T.b]", "g[T.é]", "h[T.yes]")
    assert (encoder.transform(frame(dict(reversed(data.items()))))[0] != X).nnz == 0
    names = encode_frame(frame(data), intercept=False)[0].feature_names
    assert names[2:] == ("g[Z]", "g[a]", "g[b]", "g[é]", "h[T.yes]")


VALUES, ORDER = ["low", "high", "mid"], ["low", "unused", "mid", "high"]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"g": pd.Categorical(VALUES, ORDER)}),
        pl.DataFrame({"g": pl.Series(VALUES, dtype=pl.Enum(ORDER))}),
        pa.table({"g": pa.DictionaryArray.from_arrays([0, 3, 2], ORDER)}),
    ],
)
def test_a_categorical_keeps_its_order(frame):
    assert encode_frame(frame)[0].feature_names == ("g[T.mid]", "g[T.high]")
    values, order = column_values(frame["g"])
    assert (values.tolist(), order) == (VALUES, ("low", "mid", "high"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_are_not_copied(dtype):
    frame = pd.DataFrame(np.arange(6, dtype=dtype).reshape(3, 2))
    encoder, X = encode_frame(frame)
    assert np.shares_memory(X, frame.to_numpy())
    assert_array_equal(encoder.transform(frame[[1, 0]])[0], X)


@any_frame
@pytest.mark.parametrize("values", [[1.5, None], [1, None], [True, None], ["a", None]])
def test_missing_values(frame, values):
    with pytest.raises(ValueError, match="'v' has a missing value in row 1"):
        encode_frame(frame({"v": values}))
    assert pd.isna(column_values(frame({"v": values})["v"])[0]).tolist() == [False, True]
    encoder, _ = encode_frame(frame({"v": values[:1]}), intercept=False)
    assert encoder.transform(frame({"v": values}))[1].tolist() == [False, True]
    assert encoder.transform(frame({"v": [None]}))[1].tolist() == [True]


@any_frame
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"person {i}" for i in range(30)], "names or ids"),
        (["1.5", "2", "3", "n/a"], "also the text 'n/a'"),
        (["1,5", "2,5"], "numbers stored as text"),
        ([1.0, np.inf], "infinite or undefined in row 1"),
        ([datetime.date(2020, 1, 1)], "'v' holds values of type"),
    ],
)
def test_columns_that_would_be_misread(frame, values, message):
    with pytest.raises((ValueError, TypeError), match=message):
        encode_frame(frame({"v": values}))


def test_declared_categories_and_scales_are_accepted():
    ids = pl.Series([f"id{i}" for i in range(30)], dtype=pl.Categorical)
    assert encode_frame(pl.DataFrame({"v": ids}))[1].shape == (30, 29)
    assert encode_frame(pl.DataFrame({"v": ["0", "1", "2", "3+"]}))[1].shape == (4, 3)


@any_frame
def test_new_rows_that_do_not_fit(frame):
    encoder, _ = encode_frame(frame({"city": ["Oslo", "Rome"], "age": [1, 2]}))
    with pytest.raises(ValueError, match=r"unseen level 'rome'. Did you mean 'Rome'"):
        encoder.transform(frame({"city": ["rome"], "age": [1]}))
    with pytest.raises(ValueError, match=r"no column 'age'. Did you mean 'Age'"):
        encoder.transform(frame({"city": ["Rome"], "Age": [1]}))
    with pytest.raises(ValueError, match="now holds the label 'old'"):
        encoder.transform(frame({"city": ["Rome"], "age": ["old"]}))


def test_imports_only_what_the_data_needs():
    script = """
import sys, numpy
from jaxlogreg.tabular.frames import column_values, encode_frame, is_frame
assert not is_frame(numpy.eye(2)) and column_values([1, 2])[1] is None
assert not {"narwhals", "pandas", "polars"} & set(sys.modules)
import polars
encode_frame(polars.DataFrame({"g": ["a", "b"], "x": [1, 2]}))
assert not {"pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@any_frame
def test_float_columns_are_matched_by_their_literal_names(frame):
    encoder, _ = encode_frame(frame({"*": [1.0], "^a.*$": [2.0]}))
    X, _ = encoder.transform(frame({"^a.*$": [3.0], "a": [0.0], "*": [4.0]}))
    assert_array_equal(X, [[4, 3]])


@pytest.mark.parametrize(
    "form",
    [
        lambda y: pd.DataFrame({"y": y}),
        lambda y: pa.table({"y": pa.array(y)}),
        lambda y: pl.LazyFrame({"y": pl.Series(list(y), dtype=pl.Enum(["good", "bad"]))}),
        pd.CategoricalIndex,
    ],
)
def test_an_outcome_keeps_its_order_in_any_form(form):
    y = pd.Categorical(["good", "bad", "good", "bad", "bad"], ["good", "bad"])
    model = jlr.fit([0, 0, 1, 1, 1], form(y))
    assert model.classes.tolist() == ["good", "bad"]
    assert model.coef[0] == pytest.approx(np.log(2), abs=1e-4)


@pytest.mark.parametrize(
    "values",
    [
        *(np.ma.array([v, v], mask=[False, True]) for v in (1, 1.5, True, "a", uuid.UUID(int=1))),
        ["a", pd.NA],
        pd.array([1, pd.NA]),
        np.array(["2020-01-01", "NaT"], "datetime64[ns]"),
        pd.Series([uuid.UUID(int=1), pd.NA]),
        pd.Series([datetime.date(2020, 1, 1), pd.NaT]),
        pd.Series(pd.to_datetime(["2020-01-01", None], utc=True)),
        pl.Series([datetime.date(2020, 1, 1), None]),
        pd.Series([1, np.nan], dtype="Sparse[float]"),
    ],
)
def test_every_kind_of_gap_is_none_or_nan(values):
    labels = column_values(values)[0].tolist()
    assert [label is None or label != label for label in labels] == [False, True]


@pytest.fixture
def visits():
    rng = np.random.default_rng(0)
    columns = {"x": rng.integers(0, 3, 40), "z": rng.random(40), "y": rng.random(40) < 0.5}
    return pd.DataFrame(columns).assign(site=np.arange(40) % 8)


def test_masked_weights_leave_their_rows_out(visits):
    weights = np.ma.masked_greater(visits["z"].to_numpy(), 0.8)
    model = jlr.fit_formula("y ~ 1", visits, weights=weights)
    kept = visits[visits["z"] <= 0.8]
    share = np.average(kept["y"], weights=kept["z"])
    assert model.intercept == pytest.approx(np.log(share / (1 - share)), abs=1e-4)


@pytest.mark.parametrize("form", [list, pd.Series, pl.Series])
@pytest.mark.parametrize("label", [lambda i: uuid.UUID(int=i), datetime.date.fromordinal])
def test_dates_and_uuids_serve_as_clusters(visits, form, label):
    model = jlr.fit(visits[["x"]], visits["y"])
    labels = form([label(730_000 + site) for site in visits["site"]])
    assert str(model.table(cluster=labels)) == str(model.table(cluster=visits["site"]))


def test_sparse_columns_equal_dense_ones(visits):
    sparse = visits.astype({name: pd.SparseDtype(own) for name, own in visits.dtypes.items()})
    assert_array_equal(encode_frame(sparse)[1], visits.to_numpy(float))


def test_rows_as_dicts_and_lazy_frames(visits):
    model = jlr.fit_formula("y ~ x", visits, offset="z")
    row = {"x": 2, "z": 0.5, "tags": ["a", "b"], "seen": datetime.date(2020, 1, 1)}
    expected = model.intercept + 2 * model.coef[0] + 0.5
    for rows in (row, [row], pd.Series(row), pl.LazyFrame([row])):
        assert model.decision_function(rows) == pytest.approx([expected])
    found = model.decision_function({"x": [2, pd.NA], "z": 0.5})
    assert found == pytest.approx([expected, np.nan], nan_ok=True)
    with pytest.raises(ValueError, match="Did you mean 'X'"):
        model.predict({"X": 2, "z": 0.5})
    with pytest.raises(TypeError, match="without column names"):
        jlr.fit(visits["x"].to_numpy(), visits["y"]).predict(row)


def test_a_stream_keeps_the_order_of_a_one_column_frame():
    y = pd.DataFrame({"y": pd.Categorical(["good", "bad"] * 2, ["good", "bad"])})
    assert jlr.fit_stream(lambda: [([0, 0, 1, 1], y)]).classes.tolist() == ["good", "bad"]


@pytest.mark.parametrize(
    "use",
    [
        lambda data: str(jlr.fit_formula("y ~ x", data).table(cluster="site")),
        lambda data: str(jlr.fit_formula("y ~ exp(x)", data).marginal_effects()),
        lambda data: jlr.fit_cv("y ~ x", data, alphas=[1], cv=2, groups="site").coef,
        lambda data: jlr.fit_groups(data, "y ~ 1", by="x").intercept,
        lambda data: jlr.fit_many([data.select("x")], [data.select("y")]).coef,
        lambda data: jlr.scan(data.select("x", "z"), data.select("y"))["estimate"],
    ],
)
def test_a_lazy_frame_serves_wherever_its_rows_do(visits, use):
    assert_array_equal(use(pl.from_pandas(visits).lazy()), use(pl.from_pandas(visits)))
