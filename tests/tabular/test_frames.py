import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from jaxlogreg.tabular.frames import column_values, encode_frame, is_frame

any_frame = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])


@any_frame
@pytest.mark.parametrize("seed", range(3))
def test_equals_get_dummies(frame, seed, monkeypatch):
    monkeypatch.setattr("jaxlogreg.tabular.encoder.TINY_ELEMENTS", 0)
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
