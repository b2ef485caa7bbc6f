"""Other families and models with groups, against R."""

import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import jaxlogreg as jlr
from jaxlogreg.cli import new_rows
from tests.r_cases import CASES, close, data

HOUSING = ["--family", "ordinal", "--weights", "Freq", "--weight-kind", "frequency"]
OPTIONS = {
    "probit": ["--family", "probit"],
    "cloglog_counts": ["--family", "cloglog"],
    "housing": [*HOUSING, "--order", "Low,Medium,High"],
    "wine": ["--family", "ordinal"],
    "several": [],
    "panel": [],
    "cbpp": ["--text", "period"],
}


def fit(name, *options):
    data(name).to_csv("data.csv", index=False)
    return "fit", "data.csv", "--formula", CASES[name]["formula"], *OPTIONS[name], *options


@pytest.mark.parametrize("name", OPTIONS)
def test_a_fit_equals_r_and_its_saved_model_scores_the_same(cli, name, monkeypatch):
    monkeypatch.setattr(new_rows, "CHUNK_ROWS", 50)
    found, case = cli.json(*fit(name, "--save", "model")), CASES[name].get("optimum", CASES[name])
    close(found["log_likelihood"], case["log_likelihood"])
    close(found["accuracy"], cli.json("evaluate", "model", "data.csv")["accuracy"])
    predicted = cli.table("predict", "model", "data.csv")
    close(predicted[:, 1:].to_numpy(), jlr.load("model").predict_proba(data(name)))
    if name == "housing":
        assert found["classes"] == case["classes"]
    if name == "wine":
        close(found["thresholds"], case["estimate"][:4])
    if name == "panel":
        assert found["n_left_out"] == predicted["predicted"].null_count() > 0
    if name == "cbpp":
        close(found["group_sd"], case["group_sd"], 1e-5)


def test_ordinal_text_needs_its_order_in_memory_and_in_a_stream(cli):
    data("housing").to_csv("data.csv", index=False)
    command = "fit", "data.csv", "--target", "Sat", "--features", "Infl,Type,Cont", *HOUSING
    for route in ([], ["--stream"]):
        assert "--order" in cli.error(*command, *route)
        assert "'Medium'" in cli.error(*command, *route, "--order", "Low,High")
        found = cli.json(*command, *route, "--order", "Low,Medium,High")
        close(found["log_likelihood"], CASES["housing"]["log_likelihood"])


@pytest.mark.parametrize("groups", ["group", "group:site"])
@pytest.mark.parametrize(
    "label",
    [float, "{:04}".format, "g:{}".format, lambda n: datetime.datetime.fromordinal(738_000 + n)],
)
def test_groups_are_the_same_in_every_format_and_no_part_of_the_dot(cli, label, groups):
    columns = CASES["pairs"]["data"]
    frame = pl.DataFrame(columns | {"group": list(map(label, columns["group"]))}, strict=False)
    frame = frame.with_columns(site=pl.lit("a")) if "site" in groups else frame
    frame.write_csv("data.csv")
    frame.write_parquet("data.parquet")
    formula = f"y ~ . + (1 | {groups})"
    found = cli.json("fit", "data.csv", "--formula", formula, "--save", "command")
    close(found["group_sd"], CASES["pairs"]["optimum"]["group_sd"], 1e-5)
    model = jlr.fit_formula(formula, frame)
    model.save("python")
    for saved, file in [("command", "data.parquet"), ("python", "data.csv")]:
        close(cli.table("predict", saved, file)["p_1"], model.predict_proba(frame)[:, 1], 1e-5)


def test_groups_that_were_arrays_come_from_columns_of_their_names(cli):
    frame = data("panel")[["x", "firm", "z"]]
    X = frame[["x", "z"]].to_numpy()
    model = jlr.fit(X, data("panel").y, absorb=[frame.firm])
    model.save("model")
    frame.to_csv("data.csv", index=False)
    expected = model.predict_proba(X, absorb=[frame.firm])[:, 1]
    close(cli.table("predict", "model", "data.csv")["p_1"].to_numpy(), expected)


def test_whole_strata_are_held_out(cli):
    found = cli.json(*fit("several", "--test-share", 0.25))
    n_strata = data("several")["set"].nunique()
    assert found["groups"]["n_levels"] == {"set": n_strata - round(n_strata / 4)}
    assert np.isfinite(found["test"]["auc"])


@pytest.mark.parametrize("option", ["--cv 3", "--cov HC3", "--ci profile", "--firth"])
def test_what_groups_cannot_do_is_refused(cli, option):
    assert "A model with a random intercept" in cli.error(*fit("cbpp", *option.split()))


@pytest.mark.parametrize(("name", "has_odds"), [("probit", False), ("panel", True)])
def test_a_report_leaves_out_what_does_not_apply(cli, name, has_odds):
    cli(*fit(name, "--report", "page.html"))
    assert "lacks a picture" not in cli.err
    assert ("odds ratio" in Path("page.html").read_text().lower()) == has_odds
