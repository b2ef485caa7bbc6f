"""Tests, effects and intervals where some terms are aliased or separated."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special

import jaxlogreg as jlr


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    site, b = rng.integers(6, size=500), rng.uniform(1, 4, 500)
    columns = {"site": site, "region": site // 2, "b": b, "t": rng.uniform(1, 2, 500)}
    columns |= {"arm": rng.choice(list("abc"), 500), "plan": rng.choice(list("uv"), 500)}
    return pd.DataFrame(columns).assign(y=1 * (rng.logistic(size=500) < site / 3 - b / 2))


def peer(formula, data):
    return smf.logit(formula, data).fit(disp=0)


def difference(fitted, first, second):
    """The mean difference in probability between two matrices, and its error."""
    p, q = (special.expit(Z @ fitted.params.to_numpy()) for Z in (first, second))
    gradient = ((q * (1 - q)) @ second - (p * (1 - p)) @ first) / len(p)
    return (q - p).mean(), np.sqrt(gradient @ fitted.cov_params() @ gradient)


@pytest.mark.parametrize("terms", ["C(region) + C(site)", "C(site) + C(region)"])
def test_dropping_a_factor_that_another_spans_costs_nothing(terms, data):
    found = jlr.fit_formula(f"y ~ b + {terms}", data).drop_terms().set_index("term")
    assert found.loc["C(region)", ["statistic", "df"]].tolist() == [0, 0]
    full = peer("y ~ b + C(site)", data).llf
    rises = [2 * (full - peer(own, data).llf) for own in ("y ~ b + C(region)", "y ~ C(site)")]
    assert_allclose(found.statistic[["C(site)", "b"]], rises, 1e-6)
    assert found.df[["C(site)", "b"]].tolist() == [3, 1]


@pytest.mark.parametrize(
    ("formula", "offset", "slope"),
    [
        ("y ~ b + offset(log(b))", None, lambda d: 1 / d.b),
        ("y ~ b + offset(t * b / 9)", None, lambda d: d.t / 9),
        ("y ~ b + offset(log(t))", "b", lambda d: 1),
        ("y ~ b + offset(log(t))", None, lambda d: 0),
    ],
)
def test_effects_include_the_slope_of_the_offset(formula, offset, slope, data):
    model = jlr.fit_formula(formula, data, offset=offset)
    expected = (model.predict_proba(data).prod(1) * (model.coef[0] + slope(data))).mean()
    assert_allclose(model.marginal_effects().estimate, expected, 1e-6)


@pytest.mark.parametrize("empty", ["a", "b", "c"])
def test_an_empty_cell_has_no_estimate_in_any_order(empty, data, tmp_path):
    data = data[(data.arm != empty) | (data.plan != "v")]
    model = jlr.fit_formula("y ~ arm * plan", data)
    model.save(tmp_path / "model")
    cells = data.groupby(["arm", "plan"]).y.agg(["mean", "size"])
    with pytest.warns(UserWarning, match="cannot be estimated"):
        effects = model.marginal_effects()
    for contrast, estimate in zip(effects.contrast, effects.estimate, strict=True):
        high, low = contrast.split(" - ")
        expected = np.nan
        if not {high, low} & {empty, "v"}:
            expected = (cells["mean"][high] - cells["mean"][low])[data.plan].mean()
        assert_allclose(estimate, expected, 1e-5)
    new = pd.concat([cells.index.to_frame(), pd.DataFrame({"arm": [empty], "plan": ["v"]})])
    p, n = cells.to_numpy().T
    high = special.expit(special.logit(p) + 1.959964 / np.sqrt(n * p * (1 - p)))
    for own in (model, jlr.load(tmp_path / "model")):
        with pytest.warns(UserWarning, match="cannot be estimated"):
            found = own.predict_interval(new)
        assert_allclose([found.probability, found.high], np.c_[[p, high], [np.nan] * 2], 1e-5)


def test_a_variable_that_is_wholly_aliased_is_as_if_absent(data):
    effects = jlr.fit_formula("y ~ b + twice", data.assign(twice=2 * data.b)).marginal_effects()
    expected = peer("y ~ b", data).get_margeff()
    assert_allclose(effects.estimate, [expected.margeff[0], np.nan], 1e-5)
    assert_allclose(effects.std_error, [expected.margeff_se[0], np.nan], 1e-5)


@pytest.mark.filterwarnings("ignore::jaxlogreg.SeparationWarning")
@pytest.mark.parametrize("is_streamed", [False, True])
def test_levels_beside_a_separated_one_keep_their_errors(is_streamed, data):
    data = data.assign(y=data.y * (data.arm != "c"))
    X = data[["arm", "b"]]
    model = jlr.fit_stream(lambda: [(X, data.y)]) if is_streamed else jlr.fit(X, data.y)
    effects, rest = model.marginal_effects(data=(X, data.y)), data[data.arm != "c"]
    low, high = (np.column_stack([np.ones(500), np.full(500, k), data.b]) for k in (0, 1))
    expected = difference(peer("y ~ arm + b", rest), low, high)
    assert_allclose([effects.estimate[0], effects.std_error[0]], expected, 1e-5)
    assert effects.std_error.isna().tolist() == [False, True, False]


def test_a_separated_first_level_leaves_the_others_their_intervals_and_tests(data):
    data = data.assign(y=data.y * (data.arm != "a"))
    with pytest.warns(jlr.SeparationWarning):
        model = jlr.fit_formula("y ~ arm + b", data)
    rest = peer("y ~ arm + b", data[data.arm != "a"])
    low = model.predict_interval(data).low
    assert np.isnan(low[data.arm == "a"]).all()
    assert_allclose(low[data.arm != "a"], rest.get_prediction().conf_int()[:, 0], 1e-5)
    test = model.wald_test({"arm[T.b]": 1, "arm[T.c]": -1})
    assert_allclose(test.p_value, rest.pvalues["arm[T.c]"], 1e-5)
    assert model.marginal_effects().std_error.isna().tolist() == [True, True, False]


@pytest.mark.parametrize(
    "name", ["booleans", "intercept", "nesting", "offset", "precedence", "reference"]
)
def test_a_saved_formula_reads_its_data_as_it_did(name):
    folder = Path(__file__).parents[1] / "tabular"
    data = pd.DataFrame(json.loads((folder / "random_formulas.json").read_text())["data"])
    model = jlr.load(folder / "models" / f"{name}.v1.jlr")
    expected = data.y - model.predict_proba(data)[:, 1]
    holed = pd.concat([data, data[:1].assign(y=np.nan, a="new")], ignore_index=True)
    for own in (data, holed):
        assert_allclose(model.residuals("response", data=own), expected, atol=1e-12)
