"""missing=, min_level_count= and unseen=, against frames that pandas filled and pooled by hand."""

import json
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import jaxlogreg as jlr

OPTIONS = {"missing": "indicate", "min_level_count": 25}
rng = np.random.default_rng(0)
N = 600
CITIES = [*"abcdefgh"]
FRAME = pd.DataFrame(
    {
        "x": np.where(rng.random(N) < 0.2, np.nan, rng.uniform(1, 5, N)),
        "city": rng.choice(CITIES, N, p=[0.02, 0.4, 0.3, 0.14, 0.05, 0.04, 0.03, 0.02]),
        "z": rng.normal(size=N),
        "plan": rng.choice(["free", "paid"], N, p=[0.3, 0.7]),
    }
)
FRAME.loc[rng.random(N) < 0.1, "city"] = None
Y = rng.random(N) < expit(FRAME["x"].fillna(1) - 3 + FRAME["z"] + (FRAME["city"] == "c"))
DATA = FRAME.assign(y=Y)


def by_hand(training, new):
    counts = training["city"].value_counts()
    kept = sorted(counts.index[counts >= OPTIONS["min_level_count"]])
    city = new["city"].where(new["city"].isin(kept), "other").where(new["city"].notna(), "gap")
    return new.assign(
        x=new["x"].fillna(training["x"].mean()),
        city=pd.Categorical(city, [*kept, "other", "gap"]),
        x_gap=new["x"].isna(),
    )


@pytest.fixture(scope="module")
def model():
    return jlr.fit(FRAME, Y, **OPTIONS)


@pytest.fixture(scope="module")
def plain():
    return jlr.fit(by_hand(FRAME, FRAME), Y)


def test_the_fit_is_that_of_the_frame_filled_by_hand(model, plain):
    assert model.feature_names[-5:] == [
        *("city[T.(other)]", "city[T.(missing)]", "z", "plan[T.paid]", "x[missing]")
    ]
    assert_allclose(model.table()["std_error"], plain.table()["std_error"])
    assert "city: (missing)" in str(model.summary())
    assert_allclose(model.drop_terms()["statistic"], plain.drop_terms()["statistic"])

    def chunks():  # the first has no value of x at all
        order = np.argsort(FRAME["x"].notna(), kind="stable")
        return ((FRAME.iloc[own], Y.iloc[own]) for own in np.array_split(order, 7))

    for other in (
        model,
        jlr.fit(pl.from_pandas(FRAME), Y.to_numpy(), **OPTIONS),
        jlr.fit_formula("y ~ .", DATA, **OPTIONS),
        jlr.fit_path(FRAME, Y, alphas=[0.0], l1_ratio=0, **OPTIONS)[0],
        jlr.fit_many(FRAME, np.array([Y, ~Y]), **OPTIONS)[0],
        jlr.fit_groups(DATA.assign(all=1), by="all", target="y", **OPTIONS)[0],
        jlr.fit_stream(chunks, **OPTIONS),
    ):
        assert other.feature_names == model.feature_names
        assert_allclose(other.theta, plain.theta, atol=1e-6)


def test_new_rows_take_what_the_training_rows_gave(model, plain, tmp_path):
    new = pd.DataFrame(
        {"x": [np.nan, 9], "city": ["new", None], "z": [1, np.nan], "plan": [None, "free"]}
    )
    filled = by_hand(FRAME, new).fillna({"z": FRAME["z"].mean(), "plan": "paid"})
    assert_allclose(model.predict_proba(new), plain.predict_proba(filled))
    assert_allclose(model.predict_proba(dict.fromkeys(FRAME)).sum(), 1)
    model.save(tmp_path / "model")
    assert_array_equal(jlr.load(tmp_path / "model").predict_proba(new), model.predict_proba(new))


def test_only_a_model_that_needs_it_has_version_4(model, tmp_path):
    for own, version in ((model, 4), (jlr.fit(FRAME[["z", "plan"]], Y, min_level_count=5), 1)):
        own.save(tmp_path / "model")
        with zipfile.ZipFile(tmp_path / "model") as file:
            assert json.loads(file.read("model.json"))["version"] == version


def test_unseen_levels(model):
    new = {"x": 2, "city": "b", "z": 0, "plan": ["trial", None, "free"]}
    with pytest.raises(ValueError, match=r"'trial'.*min_level_count=.*unseen='missing'"):
        model.predict(new)
    eta = model.decision_function(new, unseen="missing")
    assert eta[0] == eta[1] != eta[2]
    strict = jlr.fit_formula("y ~ C(plan, levels=c('paid', 'free'))", DATA)
    assert strict.predict(new, unseen="missing").tolist()[:2] == [None, None]
    absorbed = jlr.fit_formula("y ~ z | plan", DATA).predict_proba(new, unseen="missing")
    assert np.isnan(absorbed[:, 0]).tolist() == [True, True, False]


def test_a_formula_learns_from_the_values_at_hand_and_keeps_its_reference():
    data = DATA.assign(y=Y.where(np.arange(N) > 0).astype(float))
    model = jlr.fit_formula("y ~ log(x) * plan + C(city, ref='h')", data, **OPTIONS)
    assert model.n_dropped == 1 and model.schema.encoder.variables["city"][0] == "h"
    logs = np.log(data["x"][1:])
    rows = {"x": [np.nan, np.exp(logs.mean())], "plan": "paid", "city": "b"}
    assert_allclose(-np.diff(model.decision_function(rows)), model.coef[-1])


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_each_fold_learns_from_its_own_training_rows(l1_ratio):
    rows = np.arange(N)
    folds = [(rows[rows % 2 != k], rows[rows % 2 == k]) for k in range(2)]
    found = jlr.fit_cv(FRAME, Y, alphas=[2.0], l1_ratio=l1_ratio, cv=folds, **OPTIONS).cv
    for (train, test), score in zip(folds, found.scores[:, 0], strict=True):
        training = FRAME.iloc[train]
        own = jlr.fit(by_hand(training, training), Y[train], alpha=1.0, l1_ratio=l1_ratio)
        logs = own.predict_log_proba(by_hand(training, FRAME.iloc[test]))
        assert score == pytest.approx(-np.where(Y[test], logs[:, 1], logs[:, 0]).mean(), 1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jlr.fit(FRAME, Y), "missing='indicate'"),
        (lambda: jlr.fit_stream(lambda: [(FRAME, Y)]), "missing='indicate'"),
        (lambda: jlr.fit(FRAME, Y, missing="mean"), "missing must be"),
        (lambda: jlr.fit(FRAME, Y, min_level_count=0.1), "whole number"),
        (lambda: jlr.fit(FRAME.assign(z=np.nan), Y, **OPTIONS), "'z' has no value"),
        (lambda: jlr.fit(FRAME.assign(**{"x[missing]": 1}), Y, **OPTIONS), "Rename"),
        (lambda: jlr.fit(np.ones((N, 1)), Y, **OPTIONS), "data frame"),
        (lambda: jlr.fit_many(np.ones((1, N, 1)), Y, **OPTIONS), "data frame"),
        (lambda: jlr.fit_stream(lambda: [(np.ones((N, 1)), Y)], **OPTIONS), "data frame"),
        (lambda: jlr.fit_many([FRAME], [Y], **OPTIONS), "fit_groups"),
        (lambda: jlr.fit_cv(FRAME, Y, cv="alo", l1_ratio=0, **OPTIONS), "use folds"),
        (lambda: jlr.fit(FRAME[["z"]], Y).predict(FRAME, unseen="skip"), "unseen must be"),
        (lambda: jlr.fit(FRAME[["z"]], Y, **OPTIONS).to_sklearn(), "encodes"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_ten_months_of_flights_score_the_last_two(public_data):
    flights = pl.read_csv(public_data / "bench/flights.csv.gz", null_values="NA")
    training, new = flights.filter(pl.col("month") <= 10), flights.filter(pl.col("month") > 10)
    formula = "arr_delay > 15 ~ dep_delay + distance + hour + carrier + origin + dest"
    model = jlr.fit_formula(formula, training, alpha=1.0, **OPTIONS)
    assert set(new["dest"]) - set(training["dest"]) and new["dep_delay"].null_count()
    assert np.isfinite(model.predict_proba(new)).all()


def test_every_test_row_of_adult_is_scored(public_data):
    training, new = (
        pd.read_csv(
            public_data / f"bench/adult-{part}.csv.gz",
            header=None,
            skipinitialspace=True,
            na_values="?",
            comment="|",
        )
        for part in ("train", "test")
    )
    model = jlr.fit(training.iloc[:, :14], training[14], alpha=1.0, **OPTIONS)
    assert new.isna().any(axis=1).sum() == 1221
    assert (model.predict(new) == new[14].str.rstrip(".")).mean() > 0.85
