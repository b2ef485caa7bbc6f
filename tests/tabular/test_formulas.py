import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import jaxlogreg as jlr
from jaxlogreg.tabular.encoder import encoder_from_dict
from jaxlogreg.tabular.formulas import encode_formula

HERE = Path(__file__).parent
R = json.loads((HERE / "model_matrices.json").read_text())
RELEASED = json.loads((HERE / "models/answers.json").read_text())
DATA = pd.DataFrame(R["data"])


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("formula", R["cases"])
def test_matches_r_on_old_and_new_rows_and_survives_saving(formula, frame, is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr("jaxlogreg.tabular.encoder.TINY", 0)
    data, new = (pd.DataFrame(R[key]).to_dict("list") for key in ("data", "new"))
    result = encode_formula(formula, frame(data))
    assert_allclose(dense(result.X), R["cases"][formula][0], atol=1e-10)
    assert result.intercept == R["cases"][formula][2]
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


def test_random_formulas_match_r():
    def digest(X):
        return np.sin(1 + np.arange(X.shape[0])) @ dense(X) @ np.cos(1 + np.arange(X.shape[1]))

    stored = json.loads((HERE / "random_formulas.json").read_text())
    data, new = pl.DataFrame(stored["data"], strict=False), pd.DataFrame(stored["new"])
    for formula, expected in stored["cases"].items():
        result = encode_formula(formula, data)
        loaded = encoder_from_dict(json.loads(json.dumps(result.encoder.to_dict())))
        later, _ = loaded.transform(new)
        found = [result.intercept, result.X.shape[1], digest(result.X), digest(later)]
        assert_allclose(found, expected, rtol=1e-8, atol=1e-8, err_msg=formula)


@pytest.mark.parametrize("name", RELEASED["answers"])
def test_a_saved_model_keeps_the_reading_it_was_fitted_with(name, tmp_path):
    names, probabilities = RELEASED["answers"][name]
    model = jlr.load(HERE / f"models/{name}.v1.jlr")
    model.save(tmp_path / "again.jlr")
    for loaded in (model, jlr.load(tmp_path / "again.jlr")):
        assert loaded.feature_names == names
        assert_allclose(loaded.predict_proba(pd.DataFrame(RELEASED["new"])), probabilities, 1e-12)


def test_names_show_what_was_written_and_both_truth_values():
    encoder = encode_formula("y ~ I(x * k %/% 2) + flag + x:I(z > 5)", DATA).encoder
    names = ("I(x * k %/% 2)", "flag", "x:I(z > 5)[False]", "x:I(z > 5)[True]")
    assert encoder.feature_names == names
    assert encoder_from_dict(encoder.to_dict()).terms == encoder.terms


@pytest.mark.parametrize(
    "flag", [[True, False], [1, 0], [1.0, 0.0], ["True", "False"], ["1", "0"]], ids=str
)
def test_a_coded_boolean_is_still_a_number_however_new_rows_spell_it(flag):
    encoder = encode_formula("y ~ flag + I(3 * flag) + offset(flag == 1) - 1", DATA).encoder
    new = pd.DataFrame({"flag": flag})
    assert_array_equal(encoder.transform(new)[0], [[0, 1, 3], [1, 0, 0]])
    assert_array_equal(encoder.offset(new), [1, 0])


@pytest.mark.parametrize(
    ("term", "levels"),
    [
        ("relevel(factor(k), ref='2')", (2, 5, 10)),
        ("relevel(factor(k), ref=3)", (10, 2, 5)),
        ("relevel(factor(k), ref=5)", (5, 2, 10)),  # There is no fifth level.
        ("relevel(factor(y + 1), ref=2)", (2, 1)),  # Both readings agree.
        ("C(k, ref=2)", (2, 5, 10)),
        ("C(k, contr.treatment(5))", (5, 2, 10)),  # There are not five levels.
    ],
)
def test_a_number_as_the_reference_level(term, levels):
    assert encode_formula(f"b ~ {term}", DATA).encoder.factors[0].levels == levels


def test_a_position_is_refused_where_a_level_without_rows_shifts_it():
    data = DATA.assign(a=pd.Categorical(DATA.a, ["unused", "p", "q", "r"]))
    with pytest.raises(ValueError, match="'p' or 'q'"):
        encode_formula("y ~ relevel(a, ref=2)", data)


def test_powers_of_many_columns():
    data = pd.DataFrame(np.eye(3, 40)).add_prefix("x").assign(y=[0, 1, 1])
    assert encode_formula("y ~ .^3", data).X.shape == (3, 40 + 780 + 9_880)
    assert encode_formula("y ~ (x0 + x1)^999999999", data).X.shape == (3, 3)
    for formula in ("y ~ .^5", "y ~ .^40", "y ~ . * . * . * . * ."):
        with pytest.raises(ValueError, match=r"too many terms.*lower the power"):
            encode_formula(formula, data)


def test_a_formula_on_polars_does_not_import_pandas():
    script = """
import sys, polars
from jaxlogreg.tabular.formulas import encode_formula
data = polars.DataFrame({"y": [0, 1, 1], "g": ["a", "b", "a"], "x": [1, 2, 4]})
encode_formula("y ~ g * log(x) + poly(x, 2)", data, columns={"weights": [1, 2, 3]})
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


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
        ("y ~ relevel(factor(k), ref=2)", "'5' or '2'.*in quotes"),
        ("y ~ C(k, contr.treatment(base=2))", "'5' or '2'"),
        ("y ~ relevel(a, ref=4)", "reference level 4"),
        ("y ~ ns(t * (t > 6), df=3)", "lower df"),
        ("y ~ x * offset(z)", "can only be added"),
        ("y ~ x - offset(z)", "can only be added"),
        ("y ~ (x + z)^0", "Cannot read"),
        ("y ~ (x + z)^", "Cannot read"),
        ("y ~ x +", "Cannot read"),
        ("y ~ x + z)", "Cannot read"),
        ("y ~ 1:x", "Cannot read"),
        ("y ~ I(x %% )", "Cannot read"),
        pytest.param("y ~ " + "(" * 5000 + "x" + ")" * 5000, "Cannot read", id="deep"),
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
