"""The links against R's glm, and the ordinal model against ordinal::clm."""

import functools

import numpy as np
import pytest

import jaxlogreg as jlr
from tests.r_cases import CASES, check_table, close, data

LINKS = ["probit", "cloglog", "probit_counts", "cloglog_counts"]
ORDINAL = ["housing", "wine"]


@functools.cache
def fitted(name):
    options = {"weights": "Freq", "weight_kind": "frequency"} if name == "housing" else {}
    family = "ordinal" if name in ORDINAL else name.removesuffix("_counts")
    return jlr.fit_formula(CASES[name]["formula"], data(name), family=family, **options)


@pytest.mark.parametrize("name", LINKS + ORDINAL)
def test_the_table_and_the_tests_of_terms(name):
    model, case = fitted(name), CASES[name]
    check_table(model, case)
    assert model.n_obs == case["n_obs"]
    close(model.drop_terms().statistic, case["dropped"]["statistic"])
    assert model.drop_terms().df.tolist() == case["dropped"]["df"]


@pytest.mark.parametrize("name", LINKS)
def test_a_link_has_glms_statistics_and_diagnostics(name):
    model, case = fitted(name), CASES[name]
    for statistic in ("deviance", "null_deviance", "aic"):
        close(getattr(model, statistic), case[statistic])
    for kind in ("HC0", "HC3"):
        close(model.table(kind).std_error, case[kind])
    for kind, values in case["residuals"].items():
        close(model.residuals(kind), values, atol=1e-6)
    close(model.leverage(), case["leverage"])
    close(model.cooks_distance(), case["cooks_distance"], 1e-5)


@pytest.mark.parametrize("name", ["probit", "cloglog"])
def test_a_links_clusters_and_effects(name):
    model, case = fitted(name), CASES[name]
    close(model.table(cluster="ftv").std_error, case["cluster"])
    for column in ("estimate", "std_error"):
        close(model.marginal_effects()[column], case["effects"][column], 1e-5)
    assert "odds ratio" not in str(model.summary())
    with pytest.raises(ValueError, match="no odds ratios"):
        model.odds_ratios()


@pytest.mark.parametrize("name", ORDINAL)
def test_an_ordinal_models_predictions_profiles_and_effects(name):
    model, case, n_cuts = fitted(name), CASES[name], len(CASES[name]["classes"]) - 1
    assert model.table().term[:n_cuts].tolist() == case["terms"][:n_cuts]
    close(np.append(model.thresholds, model.coef), case["estimate"])
    close(model.theta, case["estimate"])
    close(model.null_deviance, -2 * case["null_log_likelihood"])
    close(model.table(ci="profile")[["conf_low", "conf_high"]], case["profile"], 1e-5, 1e-6)
    rows, wanted = data(name).iloc[case["predicted"]["rows"]], case["predicted"]
    close(model.predict_proba(rows), wanted["estimate"])
    p, _, high = model.predict_interval(rows)
    reach = np.log(high / (1 - high)) - np.log(p / (1 - p))
    close(reach / 1.959964 * p * (1 - p), wanted["std_error"], 1e-5)
    for column in ("estimate", "std_error"):
        close(model.marginal_effects()[column], np.transpose(case["effects"][column]).ravel(), 1e-5)


def test_an_ordinal_models_robust_errors_and_wald_tests():
    model, case = fitted("wine"), CASES["wine"]
    close(model.table("HC0").std_error, case["HC0"])
    close(model.table(cluster="judge").std_error, case["cluster"])
    close(np.diag(model.covariance()) ** 0.5, case["std_error"])
    z = np.divide(case["estimate"], case["std_error"])
    close(model.wald_test("3|4").statistic, z[2] ** 2)
    close(model.wald_test(np.eye(6)[4]).statistic, z[4] ** 2)
    smaller = jlr.fit_formula("rating ~ contact", data("wine"), family="ordinal")
    close(jlr.lr_test(smaller, model).statistic, case["dropped"]["statistic"][0])
    close(model.leverage().sum(), 6)
