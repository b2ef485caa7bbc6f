"""Against scikit-learn's own estimators, solved tightly."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from jaxlogreg.sklearn import LogisticRegression, LogisticRegressionCV
from tests.reference import assert_at_optimum, simulate, with_ones

X, Y = simulate(120, 6)
TIGHT = {"tol": 1e-10, "max_iter": 5000, "random_state": 0}
# With weights above 1, the steps of the reference solver saga are too long to converge.
WEIGHTS = np.random.default_rng(0).uniform(0.2, 1, len(Y))
CS = [0.01, 0.03, 0.1, 0.3, 1, 3]


def quietly(estimator, *data, **keywords):
    """scikit-learn is renaming its options."""
    with warnings.catch_warnings(action="ignore"):
        return estimator.fit(*data, **keywords)


def assert_same(ours, theirs, names, atol=1e-4):
    for name in names:
        with warnings.catch_warnings(action="ignore"):
            found, expected = getattr(ours, name), getattr(theirs, name)
        if isinstance(expected, dict):
            assert list(found) == list(expected)
            found, expected = list(found.values()), list(expected.values())
        assert np.shape(found) == np.shape(expected), name
        if name != "n_iter_":
            assert_allclose(found, expected, atol=atol, rtol=1e-6, err_msg=name)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"C": 0.1, "class_weight": "balanced"},
        {"C": np.inf},
        {"fit_intercept": False, "class_weight": {"b": 3}},
        {"C": 0.2, "l1_ratio": 0.5, "solver": "saga"},
    ],
)
def test_same_model(n_classes, options):
    X, y = simulate(120, 6, n_classes=n_classes)
    y = np.array(["a", "b", "c"])[y]
    ours = LogisticRegression(**options).fit(X, y, WEIGHTS)
    theirs = quietly(linear_model.LogisticRegression(**options, **TIGHT), X, y, WEIGHTS)
    assert_same(ours, theirs, ["coef_", "intercept_", "n_iter_"])
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-3)


@pytest.mark.parametrize("name", ["LogisticRegression", "LogisticRegressionCV"])
def test_takes_all_of_scikit_learns_defaults(name):
    defaults = getattr(linear_model, name)().get_params()
    ours = globals()[name](**defaults).fit(X, Y)
    assert_array_equal(ours.coef_, globals()[name]().fit(X, Y).coef_)


def test_the_defaults_reach_the_optimum_on_raw_columns():
    raw = X * [1e-3, 1, 1e3, 1, 1, 1] + [0, 2000, 0, 0, 0, 0]
    assert_at_optimum(LogisticRegression().fit(raw, Y).model_.theta, raw, Y, alpha=1)


def test_older_and_newer_names_agree():
    def coef(*penalty, **options):
        return LogisticRegression(*penalty, **options).fit(X, Y).coef_

    assert_array_equal(coef("l1", C=0.25, solver="liblinear"), coef(alpha=4, l1_ratio=1))
    assert_array_equal(coef(None), coef(alpha=0))
    assert_array_equal(coef(None), coef(C=np.inf))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scoring": "neg_log_loss", "class_weight": "balanced", "use_legacy_attributes": True},
        {"scoring": "balanced_accuracy", "use_legacy_attributes": False, "fit_intercept": False},
        {"scoring": "neg_log_loss", "refit": False},
        {"scoring": "neg_log_loss", "l1_ratios": [0, 0.5], "solver": "saga", "Cs": CS[3:]},
    ],
)
def test_same_cross_validation(n_classes, options):
    X, y = simulate(120, 6, n_classes=n_classes)
    options = {"Cs": CS, "cv": 4, **options}
    ours = LogisticRegressionCV(**options).fit(X, y, WEIGHTS)
    theirs = quietly(linear_model.LogisticRegressionCV(**options, **TIGHT), X, y, WEIGHTS)
    names = ["scores_", "coefs_paths_", "coef_", "intercept_", "C_", "Cs_", "n_iter_"]
    assert_same(ours, theirs, names + ["l1_ratio_", "l1_ratios_"] * ("l1_ratios" in options))
    assert_allclose(ours.score(X, y), theirs.score(X, y), atol=1e-4)


def test_metadata_reaches_the_splitter_and_the_scorer():
    with sklearn.config_context(enable_metadata_routing=True):
        scoring = get_scorer("roc_auc").set_score_request(sample_weight=True)
        options = {"Cs": CS, "cv": GroupKFold(4), "scoring": scoring}
        given = {"sample_weight": WEIGHTS, "groups": np.arange(len(Y)) % 7}
        ours = LogisticRegressionCV(**options).fit(X, Y, **given)
        theirs = quietly(linear_model.LogisticRegressionCV(**options, **TIGHT), X, Y, **given)
    assert_same(ours, theirs, ["scores_"])


@pytest.mark.parametrize("refit", [True, False])
def test_a_class_with_a_single_row(refit):
    y = np.where(np.arange(len(Y)) == 7, 2, Y)
    estimator = LogisticRegressionCV(
        Cs=CS, scoring="neg_log_loss", refit=refit, use_legacy_attributes=False
    )
    with pytest.warns(UserWarning) as caught:
        estimator.fit(X, y)
    assert any("class 2" in str(warning.message) for warning in caught)
    assert abs(estimator.scores_).max() < 1 and abs(estimator.intercept_).max() < 10


@pytest.mark.parametrize("kind", [LogisticRegression, LogisticRegressionCV])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_class_without_weight_is_an_error(kind, n_classes, class_weight):
    X, y = simulate(120, 6, n_classes=n_classes)
    with pytest.raises(ValueError, match="weights of class 1 are all zero"):
        kind(class_weight=class_weight).fit(X, y, y != 1)
    with pytest.raises(ValueError, match="weights of class 0 are all zero"):
        kind(class_weight={0: 0}).fit(X, y)


@pytest.mark.parametrize(
    ("n_classes", "scoring"),
    [(2, "neg_brier_score"), (3, "neg_brier_score"), (3, "f1_macro"), (3, "neg_log_loss")],
)
def test_scorers_are_told_of_a_class_that_a_fold_lacks(n_classes, scoring):
    y = np.where(np.arange(len(Y)) < 3, n_classes - 1, Y * (n_classes - 2))
    options = {"Cs": CS, "scoring": scoring}
    ours = quietly(LogisticRegressionCV(**options), X, y)
    theirs = quietly(linear_model.LogisticRegressionCV(**options, **TIGHT), X, y)
    assert_same(ours, theirs, ["scores_", "C_"])


@pytest.mark.parametrize("tol", [1e-4, 1e-6, 1e-7])
@pytest.mark.parametrize("solver", ["lbfgs", "gd", "cg"])
def test_tol_bounds_the_gradient(tol, solver):
    X, y = simulate(3000, 8)
    X = X * [1e4, 1, 1, 1, 30, 1, 1, 1]
    fitted = LogisticRegression(tol=tol, solver=solver).fit(X, y)
    residuals = fitted.predict_proba(X)[:, 1] - y
    assert abs(residuals @ X + fitted.coef_[0]).max() / len(y) <= tol


@pytest.mark.parametrize("max_iter", [3, 100, 120])
def test_max_iter_bounds_the_iterations(max_iter):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.poisson(3 / np.arange(1, 6001) ** 0.7, (400, 6000)))
    y = rng.integers(3, size=400)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        fitted = LogisticRegression(C=1e4, solver="gd", max_iter=max_iter).fit(X, y)
    assert fitted.n_iter_[0] == max_iter


@pytest.mark.parametrize("max_iter", [8, 12, 20])
def test_max_iter_holds_over_all_working_sets(max_iter):
    X = np.random.default_rng(0).normal(size=(300, 2000))
    estimator = LogisticRegression(l1_ratio=1, C=10, max_iter=max_iter)
    assert quietly(estimator, X, X[:, :30].sum(1) > 0).n_iter_[0] <= max_iter


def test_whole_weights_count_rows():
    counts = 1 + np.arange(len(Y)) % 3
    table = LogisticRegression(None, l1_ratio=1).fit(X, Y, counts).model_.table()
    expected = sm.Logit(Y.repeat(counts), with_ones(X.repeat(counts, 0))).fit(disp=0).bse
    assert_allclose(table.std_error, expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["X", "y", "sample_weight"])
def test_a_masked_value_is_missing(name):
    data = {"X": X, "y": Y, "sample_weight": WEIGHTS}
    data[name] = np.ma.array(data[name])
    data[name][5] = np.ma.masked
    with pytest.raises(ValueError, match=r"NaN|missing value in row 5"):
        LogisticRegression().fit(**data)


def test_inside_other_estimators():
    def outputs(model):
        search = GridSearchCV(make_pipeline(StandardScaler(), model), {"logisticregression__C": CS})
        calibrated = CalibratedClassifierCV(model).fit(X, Y).predict_proba(X)[:, 0]
        return np.append(quietly(search, X, Y).cv_results_["mean_test_score"], calibrated)

    expected = outputs(linear_model.LogisticRegression(**TIGHT))
    assert_allclose(outputs(LogisticRegression()), expected, atol=1e-4)


def test_in_worker_processes():
    expected = cross_val_score(LogisticRegression(), X, Y, cv=2)
    # The workers read what that compiled.
    assert_array_equal(cross_val_score(LogisticRegression(), X, Y, cv=2, n_jobs=2), expected)


def test_the_model_knows_the_columns_and_survives_pickling():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    estimator = pickle.loads(pickle.dumps(LogisticRegression().fit(frame, Y)))
    assert estimator.model_.feature_names == list("abcdef")
    assert_allclose(estimator.model_.predict_proba(frame), estimator.predict_proba(frame))


def test_few_iterations_warn_and_a_warm_start_goes_on():
    estimator = LogisticRegression(max_iter=1, warm_start=True)
    with pytest.warns(ConvergenceWarning):
        estimator.fit(X, Y)
    for _ in range(6):
        quietly(estimator, X, Y)
    assert_at_optimum(estimator.model_.theta, X, Y, alpha=1)


def test_log_probabilities_stay_finite():
    assert np.isfinite(LogisticRegression().fit(X, Y).predict_log_proba(1e4 * X)).all()


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (LogisticRegression(C=2, alpha=2), "not both"),
        (LogisticRegression(C=0), "C == 0"),
        (LogisticRegression("l3"), "penalty must be"),
        (LogisticRegression("elasticnet", l1_ratio=None), "l1_ratio must be"),
        (LogisticRegression(solver="adam"), "solver must be"),
        (LogisticRegression(class_weight={0: -1}), "class_weight"),
        (LogisticRegressionCV(Cs=[1, 0]), "Cs must be"),
        (LogisticRegressionCV(Cs=3, alphas=3), "not both"),
        (LogisticRegressionCV(l1_ratios=[2]), "l1_ratio"),
    ],
)
def test_bad_options(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, Y)
