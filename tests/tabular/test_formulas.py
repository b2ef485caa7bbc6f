import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from jaxlogreg.tabular.encoder import encoder_from_dict
from jaxlogreg.tabular.formulas import encode_formula

R = json.loads((Path(__file__).parent / "model_matrices.json").read_text())
DATA = pd.DataFrame(R["data"])


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("formula", R["cases"])
def test_matches_r_on_old_and_new_rows_and_survives_saving(formula, frame, is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr("jaxlogreg.tabular.encoder.TINY_ELEMENTS", 0)
    data, new = (pd.DataFrame(R[key]).to_dict("list") for key in ("data", "new"))
    result = encode_formula(formula, frame(data))
    assert_allclose(dense(result.X), R["cases"][formula][0], atol=1e-10)
    if sparse.issparse(result.X):
        result.X.check_format(full_check=True)
        assert result.X.has_canonical_format
        assert result.X.indices.dtype == np.int32
    later = dense(result.encoder.transform(frame(new))[0])
    assert_allclose(later, R["cases"][formula][1], atol=1e-10)
    loaded = encoder_from_dict(json.loads(json.dumps(result.encoder.to_dict(), allow_nan=False)))
    for encoder in (loaded, pickle.loads(pickle.dumps(result.encoder))):
        assert_array_equal(dense(encoder.transform(frame(new))[0]), later)
        assert_array_equal(dense(encoder.transform(frame(data))[0]), dense(result.X))
        assert encoder.terms == result.encoder.terms
        empty = frame(data).head(0)
        assert encoder.transform(empty)[0].shape == (0, later.shape[1])


def test_names_terms_and_variables():
    encoder = encode_formula("y ~ b:x + C(k, ref=5) + x + poly(z, 2)", DATA).encoder
    assert encoder.feature_names == (
        *("C(k, ref=5)[T.2]", "C(k, ref=5)[T.10]", "x"),
        *("poly(z, 2)[1]", "poly(z, 2)[2]", "b[T.v]:x"),
    )
    assert encoder.terms == {"C(k, ref=5)": (0, 1), "x": (2,), "poly(z, 2)": (3, 4), "b:x": (5,)}
    assert encoder.variables == {"b": ("u", "v"), "x": None, "k": (5, 2, 10), "z": None}


@pytest.mark.parametrize(
    "term",
    ["C(a, Treatment('r'))", "C(a, contr.treatment(base='r'))", "C(a, levels=['r','p','q'])"],
)
def test_reference_level(term):
    result = encode_formula(f"y ~ {term}", DATA)
    assert_array_equal(dense(result.X), np.c_[DATA.a == "p", DATA.a == "q"])
    assert_array_equal(dense(result.encoder.transform(pd.DataFrame({"a": ["q"]}))[0]), [[0, 1]])


@pytest.mark.parametrize("response", ["I(delay > 15)", "delay > 15"])
def test_missing_rows_are_dropped_before_anything_is_learned(response):
    data = pl.DataFrame(
        {"delay": [20, None, 3, 40, 1], "g": list("bacbc"), "x": [1.0, 99, 2, 3, 50]}
    )
    weights = [1, 1, 2, 3, np.nan]
    result = encode_formula(f"{response} ~ g + center(x)", data, columns={"weights": weights})
    assert result.y.dtype == bool
    assert result.y.tolist() == [True, False, True]
    assert (result.kept.tolist(), result.n_dropped) == ([0, 2, 3], 2)
    assert result.columns["weights"].tolist() == [1, 2, 3]
    assert_array_equal(dense(result.X), [[0, -1], [1, 0], [0, 1]])
    X, missing = result.encoder.transform(pl.DataFrame({"x": [4, 7], "g": [None, "c"]}))
    assert_array_equal(dense(X), [[0, 0], [1, 5]])
    assert missing.tolist() == [True, False]


def test_counts_offsets_and_labels():
    result = encode_formula("cbind(y, k - y) ~ x + offset(log(z))", DATA, columns={"offset": "x"})
    assert_array_equal(result.y, DATA.y)
    assert_array_equal(result.columns["trials"], DATA.k)
    assert_allclose(result.columns["offset"], np.log(DATA.z) + DATA.x)
    assert_allclose(result.encoder.offset(pd.DataFrame({"z": [np.e, None]})), [1, np.nan])
    assert result.encoder.feature_names == ("x",)
    ordered = DATA.assign(b=pd.Categorical(DATA.b, ["v", "unused", "u"]))
    result = encode_formula("b ~ 1", ordered)
    assert (result.y.tolist(), result.level_order) == (DATA.b.tolist(), ("v", "u"))
    assert result.X.shape == (20, 0)


def test_awkward_names_and_the_dot():
    data = pd.DataFrame({"class": [0, 1], "a b": [1, 2], "Sepal.Length": [3, 4], "w": [1, 1]})
    result = encode_formula("class ~ . + I(`a b` * Sepal.Length)", data, columns={"weights": "w"})
    assert_array_equal(result.X, [[1, 3, 3], [2, 4, 8]])


def test_constants_are_saved_but_functions_are_not():
    encoder = encode_formula("y ~ I(x * c0)", DATA, context={"c0": 3}).encoder
    assert_array_equal(encoder_from_dict(encoder.to_dict()).transform(DATA)[0][:, 0], DATA.x * 3)
    result = encode_formula("y ~ twice(x)", DATA, context={"twice": lambda x: 2 * x})
    assert_array_equal(result.X[:, 0], 2 * DATA.x)
    with pytest.raises(ValueError, match=r"cannot be saved.*twice"):
        result.encoder.to_dict()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ log(x)", r"'log\(x\)' is infinite or undefined in row 0"),
        ("y ~ I(log(x) > 0)", "undefined in row 0"),
        ("y ~ x + x^2", r"I\(x\^2\)"),
        ("y ~ X", "no column 'X'. Did you mean 'x'"),
        ("y ~ lgo(x)", "Did you mean 'log'"),
        ("y ~ log(a)", "needs numbers"),
        ("y ~ C(a, ref='s')", "reference level 's'"),
        ("y ~ poly(x, 1000)", "degree"),
        ("y ~ (1 | a)", "Unexpected '|'"),
        ("y ~ x z", "Cannot read"),
        ("y ~ x + (z", "Cannot read"),
        ("y ~ 2:x", "Cannot read"),
        ("y ~ x + y", "also among the terms"),
        ("y ~ mean(x)", "one value for each row"),
        ("x + z", "response ~ terms"),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises(ValueError, match=message):
        encode_formula(formula, DATA)


@pytest.mark.parametrize(
    "change",
    [
        {"expression": "open('note.txt', 'w')"},
        {"expression": "np.load('note.txt')"},
        {"expression": "(x).__class__"},
        {"expression": "[x for x in x]"},
        {"expression": "x + 9**9**9"},
        {"expression": "x + 'a' * 99999999999"},
        {"expression": "-" * 4000 + "x"},
        {"states": [{"shifts": [0] * 10_000, "norms": None}]},
        {"states": []},
        {"n_columns": 10**12},
        {"levels": 3},
    ],
)
def test_an_edited_encoder_is_refused(change, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved = encode_formula("y ~ poly(x, 1)", DATA).encoder.to_dict()
    saved["factors"][0].update(change)
    with pytest.raises(ValueError, match=r"not valid|Cannot compute|infinite"):
        encoder_from_dict(saved).transform(DATA)
    assert not list(tmp_path.iterdir())


def test_flights(public_data):
    data = pl.read_csv(public_data / "bench/flights.csv.gz", null_values="NA")
    formula = "arr_delay > 15 ~ carrier + origin + dest + C(month) + C(hour) + distance"
    result = encode_formula(formula, data)
    assert result.X.shape == (327_346, 15 + 2 + 103 + 11 + 18 + 1)
    assert result.y.sum() == (data["arr_delay"] > 15).sum()
