"""`predict` and `evaluate`."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file

from jaxlogreg.cli import new_rows

NUMBERS = ["age", "income", "balance"]


def peer_chances(frame, y):
    X = sm.add_constant(frame[NUMBERS].to_numpy().astype(float))
    codes = np.unique(np.asarray(y), return_inverse=True)[1]
    return sm.MNLogit(codes, X).fit(disp=False).predict(X)


@pytest.fixture
def saved(cli, loans, monkeypatch):
    monkeypatch.setattr(new_rows, "CHUNK_ROWS", 100)
    cli("fit", "loans.csv", "--target", "default", "--drop", "housing", "--save", "model")
    return peer_chances(loans, loans["default"])[:, 1]


def test_predict_keeps_rows_order_and_carried_text(cli, loans, saved):
    ids = [f"{row:05}" for row in range(240)]
    data = loans.with_columns(id=pl.Series(ids), age=pl.when(pl.row_index() != 150).then("age"))
    data["balance", "id", "age", "income"].rename(str.upper).write_csv("new.csv")
    arguments = ("predict", "model", "new.csv", "--keep", "id", "--threshold", "0.3")
    table = cli.table(*arguments, schema_overrides={"ID": pl.String})
    assert table.columns == ["ID", "predicted", "p_no", "p_yes"]
    assert table["ID"].to_list() == ids
    assert table.row(150) == ("00150", None, None, None)
    assert "1 of 240 rows" in cli.err
    table, chances = table.drop_nulls(), np.delete(saved, 150)
    assert_allclose(table["p_yes"], chances, rtol=1e-5)
    assert table["predicted"].to_list() == np.where(chances >= 0.3, "yes", "no").tolist()
    assert cli(*arguments, "--output", "out.csv") == ""
    assert Path("out.csv").read_text() == cli(*arguments)


def test_a_failed_prediction_leaves_the_old_output(cli, loans, saved):
    Path("out.csv").write_text("old")
    loans.drop("age").write_csv("new.csv")
    assert "'age'" in cli.error("predict", "model", "new.csv", "-o", "out.csv")
    assert Path("out.csv").read_text() == "old"
    assert not list(Path().glob(".*"))


def test_evaluate_agrees_with_scikit_learn(cli, loans, saved):
    loans.with_columns(pl.col("default").str.to_uppercase() + ".").write_csv("new.csv")
    found = cli.json("evaluate", "model", "new.csv", "--threshold", "0.3")
    y = (loans["default"] == "yes").to_numpy()
    assert found["confusion"] == metrics.confusion_matrix(y, saved >= 0.3).tolist()
    expected = {
        "accuracy": metrics.accuracy_score(y, saved >= 0.3),
        "log_loss": metrics.log_loss(y, saved),
        "auc": metrics.roc_auc_score(y, saved),
        "brier": metrics.brier_score_loss(y, saved),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert f"{expected['auc']:.4f}" in cli("evaluate", "model", "new.csv")
    loans.with_columns(default=pl.lit("maybe")).write_csv("new.csv")
    assert "'maybe'" in cli.error("evaluate", "model", "new.csv")


def test_three_classes(cli, loans):
    cli("fit", "loans.csv", "--target", "housing", "--drop", "default", "--save", "model")
    y = loans["housing"].to_numpy()
    chances = peer_chances(loans, y)
    assert_allclose(cli.table("predict", "model", "loans.csv")[:, 1:], chances, rtol=1e-4)
    found = cli.json("evaluate", "model", "loans.csv")
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(y, chances, multi_class="ovr"), 1e-3)
    assert found["brier"] == pytest.approx(metrics.brier_score_loss(y, chances), 1e-5)


@pytest.mark.parametrize(
    "how",
    [
        ("--target", "won", "--trials", "played", "--features", "x", "--text", "x"),
        ("--formula", "cbind(won, played - won) ~ C(x)"),
    ],
)
def test_counts_and_levels_that_are_numbers(cli, how):
    Path("a.csv").write_text("x,won,played\n1,1,10\n2,6,8\n")
    assert cli.json("fit", "a.csv", *how, "--save", "model")["accuracy"] == pytest.approx(15 / 18)
    Path("b.csv").write_text("x,won,played\n2.0,6,8\n1.0,1,10\n")
    assert_allclose(cli.table("predict", "model", "b.csv")["p_1"], [0.75, 0.1], rtol=1e-6)
    assert_allclose(cli.json("evaluate", "model", "b.csv")["confusion"], [[9, 2], [1, 6]])


@pytest.mark.parametrize("response", ["age > 40", "housing == 'rent'"])
def test_a_computed_target_and_an_offset(cli, loans, response):
    loans.with_columns(shift=pl.col("income") / 1e5).write_csv("loans.csv")
    formula = ("--formula", f"{response} ~ balance", "--offset", "shift")
    fitted = cli.json("fit", "loans.csv", *formula, "--save", "model")
    found = cli.json("evaluate", "model", "loans.csv")
    assert found["log_loss"] == pytest.approx(fitted["deviance"] / 480)


def test_libsvm(cli, loans):
    y = np.where(loans["default"] == "yes", 1, -1)
    dump_svmlight_file(loans[NUMBERS].to_numpy(), y, "a.txt", zero_based=False)
    cli("fit", "a.txt", "--save", "model")
    chances = peer_chances(loans, y)
    assert_allclose(cli.table("predict", "model", "a.txt")["p_1"], chances[:, 1], rtol=1e-5)
    found = cli.json("evaluate", "model", "a.txt")
    assert found["log_loss"] == pytest.approx(metrics.log_loss(y, chances))


def test_a_damaged_or_absent_model(cli, loans):
    assert cli.error("predict", "loans.csv", "loans.csv").startswith("Error: ")
    assert "absent" in cli.error("evaluate", "absent", "loans.csv")
