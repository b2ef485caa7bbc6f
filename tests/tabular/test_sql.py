"""`to_sql`, run by the databases themselves, against `predict_proba`."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import jaxlogreg as jlr
from jaxlogreg.tabular.functions import ROW_WISE
from jaxlogreg.tabular.sql.functions import FUNCTIONS

ODD_NAME, ODD_LEVELS = "a \"b`'; --", ["it's", "back\\", "'); DROP TABLE t; --", "é\n{0}"]
OPTIONS = {"missing": "indicate", "min_level_count": 15}


def rows(seed, count=300):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "x": rng.normal(size=count) * (1 + seed),
            "p": rng.uniform(0.1, 0.9, count),
            "n": rng.integers(-9, 10, count),
            "k": rng.choice([1, 2, 3, 7], count, p=[0.3, 0.3, 0.37, 0.03]),
            "g": rng.choice([*"abcd"], count, p=[0.3, 0.3, 0.37, 0.03]),
            "h": rng.choice([*"ab"], count),
            "flag": rng.random(count) < 0.5,
            ODD_NAME: rng.choice(ODD_LEVELS, count),
            "y": rng.random(count) < 0.4,
            "grade": rng.integers(0, 4, count),
        }
    )


def with_gaps(frame):
    gaps = np.random.default_rng(2).random(frame.shape) < 0.1
    return frame.astype({"flag": "boolean"}).mask(gaps & ~frame.columns.isin(["y", "p"]))


DATA, NEW = rows(0), rows(1, 60)


def run(dialect, expression, frame):
    """Floats keep their NaN, which is not NULL, and other gaps are NULL."""
    table = pa.table(
        {name: pa.array(own, from_pandas=own.dtype != float) for name, own in frame.items()}
    )
    with closing(duckdb.connect() if dialect == "duckdb" else sqlite3.connect(":memory:")) as base:
        if dialect == "duckdb":
            base.register("t", table.append_column("place", pa.array(range(len(frame)))))
        else:
            frame.reset_index(drop=True).to_sql("t", base, index_label="place")
        found = [
            row[0] for row in base.execute(f"SELECT {expression} FROM t ORDER BY place").fetchall()
        ]
    assert all(own is None or np.isfinite(own) for own in found)
    return np.array(found, float)


def check(model, new=NEW, dialects=("duckdb", "sqlite"), **options):
    expected = model.predict_proba(new, **options)
    for dialect in dialects:
        for label, own in zip(model.classes.tolist(), expected.T, strict=True):
            found = run(dialect, model.to_sql(dialect, event=label, **options), new)
            assert_allclose(found, own, rtol=1e-9, atol=1e-120)


@pytest.mark.parametrize(
    "terms",
    [
        "x * g * flag + C(k, ref=2):p + offset(n / 7)",
        "flag + g:h + x:flag - 1",
        "1",
        "poly(x, 4) * h + poly(p, 2, raw=TRUE):bs(n, df=4) + bs(x, knots=c(0, 0), degree=2)",
        "g:ns(x, df=4) + ns(log(p), df=1) + scale(x):center(p) + I(n / sd(n) - mean(x) * max(p))",
        "I(n / k) + I(n %/% k) + I(n %% -k) + I(-n^k / 1e7) + I(p^x) + I(n - -2) + I(+x * pi)",
        "round(n / 2) + round(n * 5, -1) + round(x, digits=1) + log(p, base=k + 1) + np.log(p)",
        "cut(n, c(-Inf, 0, 3, Inf)) + cut(n, c(-9, 2, 10), right=FALSE) + factor(n %% 3):C(x>0)",
        "I(g == 'a' | !flag) + I(g %in% c('b', 'c') & h != g) + I(-1 < x <= p) + I(2 == n)",
        "ifelse(n > 0, log(n), 1 / 3) + where(flag, 1, 2) + clip(x, -1, p) + I(k %in% c(1, 7))",
        "pmin(x, n) + pmax(x, -Inf) + minimum(x, 0) + maximum(p, 0.5) + power(n, 2) + sign(n)",
        " + ".join(
            f"{name}(p)"
            for name in sorted(FUNCTIONS.keys() - {"clip", "power", "pmin", "pmax"})
            if not name.endswith("imum")
        ),
    ],
)
def test_terms(terms):
    check(jlr.fit_formula(f"y ~ {terms}", DATA, alpha=1.0))


def test_every_function_has_a_translation():
    others = {"I", "c", "cut", "round", "ifelse", "where", "Treatment", "contr.treatment"}
    assert FUNCTIONS.keys() == ROW_WISE.keys() - others


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("y", {"event": False}),
        ("y", {"family": "probit"}),
        ("y", {"family": "cloglog", "event": False}),
        ("grade", {}),
        ("grade", {"multiclass": "ovr"}),
        ("grade", {"family": "ordinal"}),
    ],
)
def test_families_far_into_their_tails(target, options):
    model = jlr.fit_formula(f"{target} ~ x + h", DATA, **options)
    far = NEW.assign(x=np.sinh(np.linspace(-14, 14, len(NEW))))
    check(model, with_gaps(far[abs(far["x"]) < 1000] if "multiclass" in options else far))


def test_gaps_and_unseen_levels(tmp_path):
    formula = "y ~ ns(x, df=2) * g + C(k) + h + I(n * x) + flag + cut(n, c(-Inf, 0, Inf))"
    new = with_gaps(NEW.replace({"g": {"a": "new"}, "k": {1: 99}}))
    jlr.fit_formula(formula, with_gaps(DATA), alpha=1.0, **OPTIONS).save(tmp_path / "model")
    check(model := jlr.load(tmp_path / "model"), new)
    check(model, new.assign(h="new"), unseen="missing")
    assert np.isnan(run("sqlite", model.to_sql("sqlite"), new.assign(h="new"))).all()
    for alpha in (1.0, 1e4):  # a column counts even if the lasso has no use for it
        check(jlr.fit_formula(formula, DATA, alpha=alpha, l1_ratio=1), new, unseen="missing")


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_what_is_undefined_is_null(dialect):
    formula = "y ~ log(p) + sqrt(p + 1) + I(1 / (p - 2)) + exp(p) + I(p^0.5) + cut(x, c(-9, 0, 9))"
    new = pd.DataFrame({"p": [0, -3, 2, 800, np.inf, 0.5, 0.5], "x": [0] * 5 + [10, 0]})
    found = run(dialect, jlr.fit_formula(formula, DATA, alpha=1.0).to_sql(dialect), new)
    assert np.isnan(found).tolist() == [True] * 6 + [False]


def test_sqlite_takes_neither_text_nor_a_missing_column_for_zero():
    expression = jlr.fit(DATA[["x", "flag"]], DATA["y"]).to_sql("sqlite")
    new = pd.DataFrame({"x": ["", "n/a", "1.5", "1.5"], "flag": ["1", "1", "True", "1"]})
    assert np.isnan(run("sqlite", expression, new)).tolist() == [True, True, True, False]
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        run("sqlite", expression, NEW[["flag"]])


def test_names_and_levels_stay_text():
    check(model := jlr.fit(DATA[[ODD_NAME, "x"]], DATA["y"]))
    assert r"E'back\\'" in model.to_sql("postgres")


@pytest.mark.parametrize("terms", ["x | g + k", "x + (1 | g)"])
def test_groups(terms):
    data = DATA.assign(y=DATA["y"] | (DATA["g"] == "a") & DATA["flag"])
    check(
        jlr.fit_formula(f"y ~ {terms}", data), with_gaps(NEW).replace("c", "new"), unseen="missing"
    )


def test_arrays_wider_than_a_database_nests():
    X = np.random.default_rng(0).normal(size=(20, 1100))
    model = jlr.fit(X, np.arange(20) % 2, alpha=1.0, offset=X[:, 0])
    found = run("sqlite", model.to_sql("sqlite", offset="x0"), pd.DataFrame(X).add_prefix("x"))
    assert_allclose(found, model.predict_proba(X, offset=X[:, 0])[:, 1])


@pytest.mark.parametrize(
    ("formula", "options", "asked", "message"),
    [
        ("y ~ x", {}, {"dialect": "oracle"}, "dialect must be"),
        ("y ~ x", {"offset": DATA["p"]}, {}, "name its column"),
        ("grade ~ x", {}, {}, "event=3"),
        ("grade ~ x", {}, {"event": 9}, "no class 9"),
        ("y ~ x + strata(n)", {}, {}, "other rows"),
        ("y ~ x | g:h", {}, {}, "cross several"),
        ("y ~ own(x)", {"context": {"own": np.sin}}, {}, "Python function"),
        ("y ~ " + "sqrt(" * 30 + "p" + ")" * 30, {"alpha": 1.0}, {}, "nested too deeply"),
    ],
)
def test_refusals(formula, options, asked, message):
    with pytest.raises(ValueError, match=message):
        jlr.fit_formula(formula, DATA, **options).to_sql(**asked)
