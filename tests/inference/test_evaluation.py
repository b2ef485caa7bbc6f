import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics

import jaxlogreg as jlr

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 2)).round(1)  # with ties
LATENT = X @ [1.5, -1] + RNG.logistic(size=300)
Y, Y3 = np.where(LATENT > 0.5, "yes", "no"), np.digitize(LATENT, [-1, 1])
WEIGHTS = RNG.integers(0, 4, 300) / 2
SCORES = ["log_loss", "brier", "auc", "average_precision", "calibration_error"]
SCORES += ["accuracy", "precision", "recall", "f1"]


def scores(found):
    return [getattr(found, name) for name in SCORES]


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    ("y", "options"),
    [
        (Y, {}),
        (Y, {"event": "no", "family": "probit"}),
        (Y3, {}),
        (Y3, {"family": "ordinal"}),
        (Y3, {"multiclass": "ovr"}),
    ],
)
def test_scores_equal_those_of_scikit_learn(y, options, weights):
    model = jlr.fit(X, y, **options)
    threshold = 0.3 if model.is_binary else 0.5
    found = model.evaluate(X, y, weights=weights, threshold=threshold)
    chances, predicted = model.predict_proba(X), model.predict(X, threshold)
    given = {"sample_weight": weights}
    assert_allclose(found.confusion, metrics.confusion_matrix(y, predicted, **given))
    how = {"average": "macro"}
    if model.is_binary:
        y, predicted = y == model.event, predicted == model.event
        chances, how = chances[:, model.event_index], {"average": "binary"}
    expected = {
        "log_loss": metrics.log_loss(y, chances, **given),
        "brier": metrics.brier_score_loss(y, chances, **given),
        "auc": metrics.roc_auc_score(y, chances, multi_class="ovr", **given),
        "average_precision": metrics.average_precision_score(y, chances, **given),
        "accuracy": metrics.accuracy_score(y, predicted, **given),
        "precision": metrics.precision_score(y, predicted, **how, **given),
        "recall": metrics.recall_score(y, predicted, **how, **given),
        "f1": metrics.f1_score(y, predicted, **how, **given),
    }
    assert {name: getattr(found, name) for name in expected} == pytest.approx(expected, rel=1e-9)
    assert f"{expected['auc']:.4f}" in str(found)


def test_calibration_is_by_quantiles():
    distinct = X + np.linspace(0, 1e-3, 300)[:, None]
    model = jlr.fit(distinct, Y)
    found, order = model.evaluate(distinct, Y, bins=5), model.decision_function(distinct).argsort()
    predicted = model.predict_proba(distinct)[order, 1].reshape(5, -1).mean(1)
    events = (Y[order] == "yes").reshape(5, -1).sum(1)
    intervals = [stats.binomtest(own, 60).proportion_ci(method="wilson") for own in events]
    table = pd.DataFrame(found.calibration)
    assert_allclose(table, np.c_[[60] * 5, predicted, events / 60, intervals], atol=1e-7)
    assert found.calibration_error == pytest.approx(abs(predicted - events / 60).mean())


@pytest.mark.parametrize("event", ["yes", "no"])
@pytest.mark.parametrize("miss", [1e-4, 5, 1e4])
def test_no_threshold_costs_less_than_the_best(event, miss):
    model = jlr.fit(X, Y, event=event)

    def cost(threshold):
        is_wrong = model.predict(X, threshold) != Y
        return np.average(is_wrong * np.where(event == Y, miss, 1), weights=WEIGHTS)

    found = model.evaluate(X, Y, weights=WEIGHTS, costs={"false_negative": miss})
    least = min(map(cost, [*model.predict_proba(X)[:, model.event_index], 1]))
    assert_allclose([found.best_cost, cost(found.best_threshold)], least)
    assert found.cost == pytest.approx(cost(0.5))


def test_counts_and_soft_labels_score_as_their_trials():
    won = np.arange(300) % 4
    frame = pd.DataFrame({"a": X[:, 0], "won": won, "lost": 3 - won, "n": 3})
    single = frame.loc[frame.index.repeat(3)], (np.arange(3) < won[:, None]).ravel()
    expected = scores(jlr.fit(single[0][["a"]], single[1]).evaluate(*single))
    for found in (
        jlr.fit_formula("cbind(won, lost) ~ a", frame).evaluate(frame),
        jlr.fit_formula("won ~ a", frame, trials="n").evaluate(frame),
        jlr.fit(X[:, 0], won / 3, soft_labels=True).evaluate(X[:, :1], won / 3),
    ):
        assert_allclose(scores(found), expected, rtol=1e-5)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, dict])
@pytest.mark.parametrize("left", ["y", "(z > 0.5)"])
def test_a_formula_finds_its_columns_and_leaves_out_gaps(kind, left):
    frame = pd.DataFrame({"a": X[:, 0], "y": Y, "z": LATENT, "w": WEIGHTS})
    model = jlr.fit_formula(f"{left} ~ a", frame, weights="w")
    frame.loc[0, "a"], frame.loc[1, ["y", "z"]], frame.loc[2, "w"] = np.nan, np.nan, np.nan
    found = model.evaluate(kind(frame))
    assert (found.n_rows, found.n_dropped) == (297, 3)
    expected = metrics.roc_auc_score(Y[3:], X[3:, 0], sample_weight=WEIGHTS[3:])
    assert found.auc == pytest.approx(expected)
    unweighted = model.evaluate(kind(frame), weights=1)
    assert unweighted.auc == pytest.approx(metrics.roc_auc_score(Y[2:], X[2:, 0]))


def test_one_class_has_no_ranking():
    found = jlr.fit(X, Y).evaluate(X[:2], ["no", "no"], threshold=1)
    assert np.isnan([found.auc, found.average_precision]).all() and "undefined" in str(found)
    assert (found.accuracy, found.precision) == (1, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": None}, "true classes as y"),
        ({"y": "paid"}, "no column 'paid'"),
        ({"y": Y[:5]}, "300 rows"),
        ({"y": ["maybe"] * 300}, "'maybe'"),
        ({"y": [None] * 300}, "No row"),
        ({"weights": -WEIGHTS}, "negative"),
        ({"threshold": 2}, "threshold"),
        ({"bins": 0}, "bins"),
        ({"costs": (1, 5)}, "costs must be like"),
        ({"costs": {"false_positive": -1}}, "above zero"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        jlr.fit(X, Y).evaluate(X, **{"y": Y} | options)


def test_rows_may_come_as_dicts_that_hold_their_class():
    frame = pd.DataFrame({"a": X[:, 0], "y": Y})
    model = jlr.fit_formula("y ~ a", frame)
    for rows in (frame.to_dict("list"), frame.to_dict("records")):
        assert_allclose(model.evaluate(rows).auc, metrics.roc_auc_score(Y, X[:, 0]))
