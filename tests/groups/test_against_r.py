"""Against survival::clogit, fixest::feglm, glm with dummies, and lme4::glmer."""

import functools

import numpy as np
import pandas as pd
import pytest

import jaxlogreg as jlr
from tests.r_cases import CASES, check_table, close, data


@functools.cache
def fitted(name, family=None):
    return jlr.fit_formula(CASES[name]["formula"], data(name), family=family)


@pytest.mark.parametrize("name", ["infert", "travel", "several"])
def test_conditional(name):
    model, case = fitted(name), CASES[name]
    check_table(model, case)
    close(model.null_deviance, -2 * case["null_log_likelihood"])
    assert model.n_obs == case["n_obs"]


def test_the_matched_study_has_its_published_odds_ratio_and_dummies_point_to_strata():
    assert fitted("infert").odds_ratios().odds_ratio[0] == pytest.approx(7.29, abs=0.005)
    with pytest.warns(UserWarning, match=r"strata\("):
        jlr.fit_formula("case ~ spontaneous + induced + C(stratum)", data("infert"))


def test_choices_have_robust_errors_by_stratum():
    model, robust = fitted("travel"), np.array(CASES["travel"]["robust"])
    close(model.table("HC0").std_error, robust)
    close(model.table(cluster="individual").std_error, robust * (210 / 209) ** 0.5)
    with pytest.raises(ValueError, match="within one cluster"):
        model.table(cluster="mode")


@pytest.mark.parametrize("family", ["logit", "probit"])
def test_absorbed_effects_equal_the_fit_with_dummies(family):
    model, frame = fitted("panel", family), data("panel")
    case = CASES["panel"].get(family, CASES["panel"])
    check_table(model, case)
    assert (model.n_obs, model.n_left_out) == (case["n_obs"], len(frame) - case["n_obs"])
    close(model.aic, 2 * case["rank"] - 2 * case["log_likelihood"])
    chances = model.predict_proba(frame)[:, 1]
    close(chances[case["kept"]], case["fitted"])
    assert np.isnan(np.delete(chances, case["kept"])).all()
    close(model.residuals("response"), frame.y[case["kept"]] - case["fitted"], atol=1e-6)
    close(model.table("HC0").std_error, case["HC0"])
    for name, errors in case["cluster"].items():
        close(model.table(cluster=name).std_error, errors)
    effects = model.marginal_effects().sort_values("term", kind="stable")
    for column in ("estimate", "std_error"):
        close(effects[column], case["effects"][column], 1e-5)


def test_the_flights_with_planes_and_numbers_absorbed(public_data):
    case = CASES["flights"]
    model = jlr.fit_formula(case["formula"], pd.read_csv(public_data / "bench" / "flights.csv.gz"))
    check_table(model, case)
    assert model.n_obs == case["n_obs"]
    assert {name: len(own) for name, own in model.group_effects.items()} == case["n_levels"]


@pytest.mark.parametrize("name", ["cbpp", "pairs", "flat"])
def test_a_random_intercept(name):
    model, case = fitted(name), CASES[name]
    best = case["optimum"]
    check_table(model, best, 1e-5)
    close(model.theta, case["estimate"], 1e-3)  # glmer's own, with 25 points
    close(model.group_sd, best["group_sd"], 1e-5)
    close(model.icc, best["group_sd"] ** 2 / (best["group_sd"] ** 2 + np.pi**2 / 3), 1e-5)
    (effects,) = model.group_effects.values()
    close(effects[case["groups"]], best["modes"], 1e-4, 1e-5)
    gain = 2 * (best["log_likelihood"] - case["glm_log_likelihood"])
    close(model.group_test().statistic, gain, atol=1e-5)


def test_no_variance_between_groups_is_exactly_zero():
    assert fitted("flat").group_sd == 0
    assert fitted("flat").group_test().p_value == 1
