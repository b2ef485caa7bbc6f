"""Each family gets its own picture, or none."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.special import expit, ndtr

import jaxlogreg as jlr
from jaxlogreg import plots
from jaxlogreg.plots.solvers import profile_cost
from tests.r_cases import CASES, close, data


def fitted(name, family=None):
    return jlr.fit_formula(CASES[name]["formula"], data(name), family=family)


def axes():
    return Figure().add_subplot()


@pytest.mark.parametrize(
    ("family", "mean"), [("probit", ndtr), ("cloglog", lambda eta: -np.expm1(-np.exp(eta)))]
)
def test_a_link_has_its_own_curve_and_cost_and_no_odds(family, mean):
    model, frame, case = fitted(family, family), data(family), CASES[family]
    along, drawn = plots.probability_curve(model, frame, None, "lwt", ax=axes()).lines[0].get_data()
    intercept, age, lwt = case["estimate"][:3]
    close(drawn, mean(intercept + age * frame.age.median() + lwt * along), 1e-5)
    cost = profile_cost(model, [1, 2], np.array([[age, lwt]]))
    close(cost, [-case["log_likelihood"] / case["n_obs"]])
    with pytest.raises(ValueError, match="no odds ratios"):
        plots.odds_ratios(model, ax=axes())


@pytest.mark.parametrize(
    ("name", "family", "first"),
    [("wine", "ordinal", 4), ("infert", None, 0), ("panel", None, 0), ("pairs", None, 1)],
)
def test_only_coefficients_are_odds_ratios(name, family, first):
    drawn = plots.odds_ratios(fitted(name, family), per={}, ax=axes()).lines[0].get_xdata()
    close(np.log(drawn), CASES[name]["estimate"][first:], 1e-3)


def test_a_random_intercept_is_drawn_at_zero_and_other_groups_are_refused():
    frame, (intercept, x, z) = data("pairs"), CASES["pairs"]["optimum"]["estimate"]
    ax = plots.probability_curve(fitted("pairs"), frame, frame.y, "x", ax=axes())
    along, drawn = ax.lines[0].get_data()
    close(drawn, expit(intercept + x * along + z * frame.z.median()), 1e-4)
    with pytest.raises(ValueError, match="absorbed effects"):
        plots.probability_curve(fitted("panel"), data("panel"), None, "x", ax=axes())
    with pytest.raises(ValueError, match="strata"):
        plots.cost_surface({"auto": fitted("infert")}, ax=axes())
