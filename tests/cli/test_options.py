"""Options that mean what they do in Python."""

import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import jaxlogreg as jlr

FORMULA = "default ~ balance + age"
FIT = ("fit", "loans.csv", "--formula", FORMULA)
ROW = pl.int_range(pl.len())


def column(found, name):
    return [row[name] for row in found["terms"]]


@pytest.mark.parametrize(
    ("typed", "options"),
    [
        (["--cluster", "firm,year"], {"cluster": ["firm", "year"]}),
        (["--survey-strata", "housing"], {"survey_strata": "housing"}),
        (
            ["--survey-strata", "housing", "--cluster", "firm"],
            {"survey_strata": "housing", "cluster": "firm"},
        ),
    ],
)
def test_designs(cli, loans, typed, options):
    data = loans.with_columns(firm=ROW // 8, year=ROW % 8, age=pl.when(ROW > 15).then("age"))
    data.write_csv("loans.csv")
    found = cli.json(*FIT, *typed, "--save", "model")
    expected = jlr.fit_formula(FORMULA, data, **options).table().conf_low
    assert_allclose(column(found, "conf_low"), expected)
    assert_allclose(jlr.load("model").table().conf_low, expected)


@pytest.mark.parametrize(
    ("typed", "weights"), [("balanced", "balanced"), ("YES=3,no=0.5", {"yes": 3, "no": 0.5})]
)
@pytest.mark.parametrize("stream", [(), ("--stream",)])
def test_class_weights(cli, loans, typed, weights, stream):
    options = "--target", "default", "--features", "balance", "--class-weight", typed
    found, rows = (
        cli.json("fit", "loans.csv", *options, *stream),
        (loans[["balance"]], loans["default"]),
    )
    peer = LogisticRegression(alpha=0, class_weight=weights, solver="newton-cholesky", tol=1e-10)
    assert_allclose(column(found, "estimate")[1], peer.fit(*rows).coef_[0], 1e-5)
    assert found["accuracy"] == pytest.approx(peer.score(*rows))


def test_several_ratios_by_another_score(cli, loans):
    typed = "--cv", "3", "--l1-ratio", "0,1", "--scoring", "brier", "--one-standard-error"
    found = cli.json(*FIT, *typed, "--standardize")
    options = {"cv": 3, "l1_ratio": [0, 1], "scoring": "brier", "one_standard_error": True}
    model = jlr.fit_cv(FORMULA, loans, standardize=True, **options)
    assert (found["l1_ratio"], found["cv"]["scoring"]) == (model.settings.l1_ratio, "brier")
    assert found["alpha"] == pytest.approx(model.alpha)


@pytest.mark.parametrize("how", [("--report", "page.html"), ("--stream",)])
def test_gaps_and_rare_levels(cli, loans, how):
    data = loans.select(
        pl.when(ROW > 1).then("default"),
        pl.when(ROW % 7 > 0).then("balance"),
        pl.when(ROW > 20).then("housing").when(ROW > 10).then(pl.format("boat{}", ROW)),
    )
    data.with_columns(pl.col("balance").fill_null(-999)).write_csv("gaps.csv")
    reading = "--missing", "-999"
    typed = "--missing", "indicate", "--min-level-count", "5", "--save", "model"
    found = cli.json("fit", "gaps.csv", "--target", "default", *reading, *typed, *how)
    assert (found["n_obs"], found["n_dropped"]) == (238, 2) and "lacks a picture" not in cli.err
    model = jlr.fit_formula("default ~ .", data, missing="indicate", min_level_count=5)
    chances = cli.table("predict", "model", "gaps.csv", *reading)["p_yes"]
    assert_allclose(chances, model.predict_proba(data)[:, 1], 1e-5)
    scores = cli.json("evaluate", "model", "gaps.csv", *reading, "--false-negative-cost", "4")
    expected = model.evaluate(data, costs={"false_negative": 4})
    assert scores["n_rows"] == 238
    assert scores["best_threshold"] == pytest.approx(expected.best_threshold, 1e-5)


def test_pooled_levels_that_are_numbers_stay_numbers(cli, loans):
    data = loans.with_columns(branch=pl.when(ROW > 20).then(ROW % 2).otherwise(ROW + 2))
    data.write_csv("loans.csv")
    typed = "--formula", "default ~ C(branch)", "--min-level-count", "5", "--save", "model"
    cli("fit", "loans.csv", *typed)
    pl.DataFrame({"branch": [1.0, 99.0]}).write_csv("new.csv")
    expected = [
        (data.filter(own)["default"] == "yes").mean() for own in (pl.col("branch") == 1, ROW <= 20)
    ]
    assert_allclose(cli.table("predict", "model", "new.csv")["p_yes"], expected, 1e-5)


def test_unseen_levels(cli, loans):
    cli("fit", "loans.csv", "--target", "default", "--save", "model")
    loans.with_columns(
        housing=pl.when(ROW > 0).then("housing").otherwise(pl.lit("boat"))
    ).write_csv("new.csv")
    message = cli.error("predict", "model", "new.csv")
    assert all(
        own in message for own in ("--min-level-count,", "--unseen missing", "--missing indicate")
    )
    assert (
        cli.table("predict", "model", "new.csv", "--unseen", "missing")["p_yes"].null_count() == 1
    )
    assert cli.json("evaluate", "model", "new.csv", "--unseen", "missing")["n_dropped"] == 1


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("--alpha 1 --l1-ratio 0,1", "several values"),
        ("--alpha 1 --l1-ratio half", "needs a number"),
        ("--scoring auc", "pass --cv"),
        ("--cv 3 --scoring r2", "--scoring must be"),
        ("--class-weight 5", "like yes=5"),
        ("--class-weight maybe=5", "--class-weight names 'maybe'"),
        ("--cluster age,income --survey-strata housing", "one column"),
        ("--min-level-count 0", "--min-level-count must be"),
    ],
)
def test_mistakes(cli, loans, typed, message):
    assert message in cli.error(*FIT, *typed.split())
