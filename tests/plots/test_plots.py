"""The pictures are checked by reading back what they drew."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score

import jaxlogreg as jlr
from jaxlogreg import plots
from jaxlogreg.plots.solvers import profile_cost

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 2))
y = (rng.logistic(size=200) < X @ [2, -1] + 0.5).astype(int)
PEER = sm.GLM(y, sm.add_constant(X), sm.families.Binomial()).fit()


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def model():
    return jlr.fit(X, y, keep_iterates=True)


def boundary(ax):
    contours = [c for c in ax.collections if isinstance(c, ContourSet) and not c.filled]
    return np.concatenate([path.vertices for c in contours for path in c.get_paths()])


def test_sigmoid(ax):
    assert plots.sigmoid(ax=ax) is ax
    z, p = ax.lines[0].get_data()
    assert_allclose(p, expit(z))


def test_straight_boundary(model, ax):
    points = boundary(plots.decision_boundary(model, X, y, ax=ax))
    assert_allclose(PEER.predict(sm.add_constant(points)), 0.5, atol=1e-5)


def test_a_rare_class_stands_out_from_thousands_of_rows(ax):
    own = np.random.default_rng(1)
    rows = own.normal(size=(5000, 2))
    is_rare = rows[:, 0] + own.logistic(size=5000) > 4
    plots.decision_boundary(jlr.fit(rows, is_rare), rows, is_rare, ax=ax)
    common, rare = ax.get_legend_handles_labels()[0]
    assert rare.get_sizes() > 2 * common.get_sizes() and rare.get_alpha() > common.get_alpha()


def test_curved_boundary_with_a_missing_value(ax):
    outside = (X**2).sum(1) * 3 - 4 > rng.logistic(size=200)
    frame = pl.DataFrame({"u": np.r_[np.nan, X[1:, 0]], "v": X[:, 1], "y": outside})
    curved = jlr.fit_formula("y ~ I(u^2) + I(v^2)", frame)
    points = boundary(plots.decision_boundary(curved, frame, outside, ax=ax))
    assert_allclose(points**2 @ curved.coef + curved.intercept, 0, atol=0.01)


def test_boundaries_of_three_classes_are_where_the_best_two_tie(ax):
    labels = (3 * np.c_[X, -X.sum(1)] + rng.gumbel(size=(200, 3))).argmax(1)
    three = jlr.fit(X, labels)
    points = boundary(plots.decision_boundary(three, X, labels, ax=ax))
    chances = np.sort(three.predict_proba(points))
    assert_allclose(chances[:, -1], chances[:, -2], atol=0.03)


def test_probability_curve_band_and_crossing(model, ax):
    plots.probability_curve(model, X, y, "x0", ax=ax)
    along, chance = ax.lines[0].get_data()
    other = np.median(X[:, 1])
    expected = PEER.get_prediction(np.c_[np.ones(400), along, np.full(400, other)])
    assert_allclose(chance, expected.predicted_mean, rtol=1e-5)
    band = ax.collections[0].get_paths()[0].vertices
    assert_allclose(np.unique(band[band[:, 0] == along[200], 1]), expected.conf_int()[200], 1e-4)
    a, b, c = PEER.params
    assert ax.lines[-1].get_xdata()[0] == pytest.approx(-(a + c * other) / b, rel=1e-5)


def test_odds_ratios(model, ax):
    plots.odds_ratios(model, per={"x1": 0.1}, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x0", "x1 per 0.1"]
    assert_allclose(ax.lines[0].get_xdata(), np.exp(PEER.params[1:] * [1, 0.1]), rtol=1e-5)
    ends = np.array(ax.collections[0].get_segments())[..., 0]
    assert_allclose(ends, np.exp(PEER.conf_int()[1:] * [[1], [0.1]]), rtol=1e-4)


def test_variables_that_matter_come_out():
    rng = np.random.default_rng(0)
    data = pl.DataFrame(
        {
            "age": rng.integers(20, 71, 3000),
            "income": rng.normal(5e4, 1e4, 3000),
            "town": np.where(np.arange(3000) < 400, np.arange(3000) // 20, -1).astype(str),
        }
    )
    eta = (data["age"] - 45) ** 2 / 300 + (data["income"] - 5e4) / 1e4
    data = data.with_columns(y=eta > 0.7 + rng.logistic(size=3000))
    formula = "y ~ ns(age, df=4) + C(town) + income"
    for options in ({}, {"alpha": 0.1}):
        model = jlr.fit_formula(formula, data, **options)
        ax = plots.odds_ratios(model, most=3, ax=Figure().add_subplot())
        young, old, income = (label.get_text() for label in ax.get_yticklabels())
        assert (young[:6], old[:6], income) == ("age: 2", "age: 6", "income per 10,000")
        ages = [float(own) for own in young[5:].split(" vs ")]
        gap = np.diff(model.decision_function({"age": ages, "town": "3", "income": 0}))
        assert_allclose(ax.lines[0].get_xdata()[0], np.exp(-gap))
    path = jlr.fit_path(formula, data, alphas=[30, 1], standardize=True)
    lines = plots.regularisation_path(path, ax=Figure().add_subplot()).lines
    assert [own.get_label() for own in lines] == ["income", "ns(age, df=4)", "town"]
    by_age = path[1].decision_function(data.with_columns(town=pl.lit("3"), income=0))
    assert_allclose(lines[1].get_ydata()[1], by_age.std())


def test_roc_with_ties_and_weights(ax):
    chance, weights = PEER.fittedvalues.round(1), np.arange(200) % 4
    alarms, found = plots.roc(y, chance, weights, ax=ax).lines[1].get_data()
    expected = roc_auc_score(y, chance, sample_weight=weights)
    assert np.trapezoid(found, alarms) == pytest.approx(expected)


def test_calibration(ax):
    predicted, observed = plots.calibration(y, PEER.fittedvalues, ax=ax).lines[1].get_data()
    expected = calibration_curve(y, PEER.fittedvalues, n_bins=10, strategy="quantile")
    assert_allclose((observed, predicted), expected)


def test_the_surface_is_the_profiled_cost(model, ax):
    points = np.array([[0.0, 0.0], [3.0, 1.0]])
    peers = [sm.GLM(y, np.ones(200), sm.families.Binomial(), X @ p).fit() for p in points]
    assert_allclose(profile_cost(model, [1, 2], points), [-peer.llf / 200 for peer in peers])
    path = plots.cost_surface({"auto": model}, ax=ax).lines[0].get_xydata()
    assert_allclose(path[-1], PEER.params[1:], rtol=1e-5)


def test_convergence(model, ax):
    steps, excess = plots.convergence({"auto": model}, ax=ax).lines[0].get_data()
    assert steps[-1] == model.n_iter
    assert_allclose(excess, model.history.cost + PEER.llf / 200, atol=1e-9)


def test_path_and_cross_validation(ax):
    path, cv = jlr.fit_path(X, y, alphas=8), jlr.fit_cv(X, y, alphas=8).cv
    strongest, _, best = plots.regularisation_path(path, cv, scale=1, ax=ax).lines
    assert_allclose(strongest.get_ydata()[[0, -1]], [0, PEER.params[1]], atol=0.01)
    curve = plots.cross_validation(cv, ax=Figure().add_subplot()).lines[0].get_xydata()
    assert curve[curve[:, 1].argmin(), 0] == best.get_xdata()[0]


def test_bad_input(model, ax):
    with pytest.raises(ValueError, match="Name 1 of"):
        plots.probability_curve(model, X, ax=ax)
    with pytest.raises(ValueError, match="no column of numbers 'age'"):
        plots.decision_boundary(model, X, y, ["age", "x0"], ax=ax)
    with pytest.raises(ValueError, match="true or false"):
        plots.roc(y + 1, PEER.fittedvalues, ax=ax)
    with pytest.raises(ValueError, match="keep_iterates"):
        plots.cost_surface({"auto": jlr.fit(X, y)}, ax=ax)
