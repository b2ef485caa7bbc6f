from functools import partial

import numpy as np
import pytest
from scipy.special import expit

import jaxlogreg as jlr
from jaxlogreg.results.comparison import lr_test

close = partial(np.testing.assert_allclose, rtol=2e-6, atol=1e-8)
roughly = partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-7)
NUMBERS = ["estimate", "std_error", "statistic", "p_value"]
TEST = ["statistic", "df", "p_value"]
FITS = {
    "plain": ("y ~ x + z + g", 120, {}),
    "thirty": ("y ~ x + z + g", 30, {}),
    "counts": ("wins ~ x + z + g + offset(o)", 120, {"trials": "trials"}),
    "no_intercept": ("y ~ x + z + copies + trials - 1", 120, {"offset": "o"}),
    "sampling": ("y ~ x + z + g", 120, {"weights": "w"}),
}


def fitted(name, frame):
    formula, n_rows, options = FITS[name]
    return jlr.fit_formula(formula, frame[:n_rows], **options)


@pytest.mark.parametrize("name", ["plain", "thirty", "counts", "no_intercept"])
def test_table_and_fit_statistics(name, frame, r):
    model, expected = fitted(name, frame), r[name]
    table = model.table(level=0.9)
    assert list(table) == ["term", *NUMBERS, "conf_low", "conf_high"]
    roughly(table[NUMBERS], expected["table"])
    close(table[["conf_low", "conf_high"]], expected["wald90"], atol=1e-6)
    close(model.covariance(), expected["covariance"])
    for statistic in ("log_likelihood", "deviance", "null_deviance", "aic", "bic", "n_obs"):
        close(getattr(model, statistic), expected[statistic], rtol=1e-9)


@pytest.mark.parametrize("name", FITS)
def test_robust_and_clustered_errors(name, frame, r):
    model, schools = fitted(name, frame), frame.school[: FITS[name][1]]
    for kind, expected in r[name]["robust"].items():
        close(model.table(cov=kind).std_error, expected)
    close(model.table(cluster=schools).std_error, r[name]["cluster"]["HC0"])
    close(model.table("HC1", schools.astype(str)).std_error, r[name]["cluster"]["HC1"])


@pytest.mark.parametrize("name", FITS)
def test_residuals_and_influence(name, frame, r):
    model = fitted(name, frame)
    for kind, expected in r[name]["residuals"].items():
        close(model.residuals(kind), expected, atol=1e-6)
    close(model.leverage(), r[name]["leverage"])
    roughly(model.cooks_distance(), r[name]["cooks_distance"])


def test_profile_intervals(plain, r):
    roughly(plain.table(ci="profile")[["conf_low", "conf_high"]], r["profile"], atol=1e-4)


def test_likelihood_ratio_tests(plain, frame, r):
    close(plain.drop_terms()[TEST], r["dropped"])
    curved = jlr.fit_formula("y ~ x * log(z) + g", frame)
    assert curved.drop_terms().term.tolist() == ["g", "x:log(z)"]
    close(curved.drop_terms()[TEST], r["dropped_curved"])
    close(lr_test(jlr.fit_formula("y ~ x + log(z)", frame), curved), r["anova"])


def test_wald_tests(plain, r):
    close(plain.wald_test({"g[T.b]": 1, "g[T.c]": -1}), r["wald"][0])
    close(plain.wald_test([0, 0, 0, 1, -1]), r["wald"][0])
    close(plain.wald_test("g"), r["wald"][1])
    close(plain.wald_test(["x", {"z": 2, "g[T.b]": 1}], [1, 0.5]), r["wald"][2])


def test_intervals_for_probabilities(plain, frame, r):
    close(np.transpose(plain.predict_interval(frame[:5])), r["interval"])


def test_marginal_effects(plain, frame, r):
    curved = jlr.fit_formula("y ~ x * log(z) + g", frame)
    for found, name in [
        (plain.marginal_effects(), "effects"),
        (curved.marginal_effects(data=frame), "effects_curved"),
    ]:
        assert found.contrast.tolist() == ["slope", "slope", "b - a", "c - a"]
        close(found.estimate, r[name]["estimate"])
        roughly(found.std_error, r[name]["std_error"])
    close(curved.marginal_effects().estimate, found.estimate)


def test_softmax(softmax, frame, r):
    expected, table = r["softmax"], softmax.table()
    assert table["class"].tolist() == ["q"] * 5 + ["r"] * 5
    for column in ("estimate", "std_error"):
        roughly(table[column], expected[column])
        roughly(softmax.table(reference="r")[column], expected["against_r"][column])
        roughly(softmax.marginal_effects()[column], expected["effects"][column])
    for statistic in ("deviance", "null_deviance", "aic"):
        close(getattr(softmax, statistic), expected[statistic])
    roughly(softmax.table(cov="HC0").std_error, expected["HC0"])
    roughly(softmax.table(cluster="school", data=frame).std_error, expected["cluster"])
    close(softmax.drop_terms()[TEST[:2]].iloc[2], [expected["without_g"] - expected["deviance"], 4])
    logit, error = np.array(list(expected["logits"].values()))
    limits = expit(logit + np.outer([0, -1.959964, 1.959964], error))
    roughly(np.array(softmax.predict_interval(frame[:1]))[:, 0], limits)
    close(softmax.wald_test(("r", "x")).p_value, table.p_value[6])
    assert softmax.wald_test("g").df == 4
