import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics, model_selection

import jaxlogreg as jlr
from jaxlogreg.fitting.cross_validation import fit_cv
from jaxlogreg.inputs.folds import read_folds
from jaxlogreg.inputs.reading import read_arrays
from jaxlogreg.inputs.settings import Settings
from tests.reference import derivatives, loss_gradient, optimum, simulate

ALPHAS = np.array([30, 10, 3, 1, 0.3, 0.1])
X, Y = simulate(120, 6)
X3, Y3 = simulate(120, 6, n_classes=3)


def scores_of_separate_fits(X, y, pairs, score, alpha, **options):
    fits = [jlr.fit(X[a], y[a], alpha=alpha * len(a) / len(y), **options) for a, _ in pairs]
    return [score(y[b], own.predict_proba(X[b])) for own, (_, b) in zip(fits, pairs, strict=True)]


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("multiclass", ["softmax", "ovr"])
@pytest.mark.parametrize(
    ("scoring", "score"),
    [
        ("log_loss", metrics.log_loss),
        ("auc", lambda y, p: metrics.roc_auc_score(y, p, multi_class="ovr")),
        ("brier", metrics.brier_score_loss),
        ("average_precision", metrics.average_precision_score),
        ("accuracy", lambda y, p: np.mean(y == p.argmax(1))),
    ],
)
def test_scores_are_those_of_separate_fits(l1_ratio, multiclass, scoring, score):
    splitter = model_selection.TimeSeriesSplit(4, test_size=20)
    options = {"l1_ratio": l1_ratio, "multiclass": multiclass}
    model = fit_cv(X3, Y3, alphas=ALPHAS, cv=splitter, scoring=scoring, **options)
    expected = scores_of_separate_fits(X3, Y3, list(splitter.split(X3)), score, 3, **options)
    assert_allclose(model.cv.scores[:, 2], expected, rtol=1e-4)
    best = model.cv.mean.argmin() if scoring in ("log_loss", "brier") else model.cv.mean.argmax()
    assert model.alpha == model.cv.best_alpha == ALPHAS[best]
    assert_allclose(model.theta, jlr.fit(X3, Y3, alpha=model.alpha, **options).theta)


@pytest.mark.parametrize(("scoring", "best"), [("brier", np.min), ("f1", np.max)])
def test_several_l1_ratios_share_the_folds(scoring, best):
    options = {"alphas": 4, "min_ratio": 0.01, "cv": 3, "scoring": scoring}
    model = fit_cv(X, Y, l1_ratio=[0, 0.5, 1], **options)
    apart = {ratio: fit_cv(X, Y, l1_ratio=ratio, **options) for ratio in (0, 0.5, 1)}
    for ratio, own in apart.items():
        assert_allclose(model.cv.by_l1_ratio[ratio].scores, own.cv.scores)
    assert best(model.cv.mean) == best([own.cv.mean for own in apart.values()])
    assert_allclose(model.theta, apart[model.settings.l1_ratio].theta)
    for bad in ([], [0.5, 2]):
        with pytest.raises(ValueError, match="l1_ratio"):
            fit_cv(X, Y, l1_ratio=bad)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("scoring", ["log_loss", "auc", "accuracy"])
def test_integer_weights_equal_repeated_rows(l1_ratio, scoring):
    weights = np.random.default_rng(0).integers(0, 5, len(Y))
    rows = np.repeat(np.arange(len(Y)), weights)
    options = {"alphas": 6, "l1_ratio": l1_ratio, "scoring": scoring, "cv": 4, "standardize": True}
    weighted = fit_cv(X, Y, weights=weights, **options)
    repeated = fit_cv(X[rows], Y[rows], groups=rows, **options)
    assert_allclose(weighted.cv.scores, repeated.cv.scores, rtol=1e-5)
    assert_allclose(weighted.cv.standard_error, repeated.cv.standard_error, atol=1e-6)
    assert_allclose(weighted.alpha, repeated.alpha)
    assert_allclose(weighted.theta, repeated.theta, atol=1e-6)


@pytest.mark.parametrize("scoring", ["log_loss", "auc", "accuracy"])
def test_counts_score_as_their_trials(scoring):
    events = np.random.default_rng(0).binomial(2, 0.25 + 0.5 * Y)
    rows = np.repeat(np.arange(len(Y)), 2)
    cv = model_selection.KFold(4)
    counted = fit_cv(X, events, trials=np.full(len(Y), 2), alphas=ALPHAS, cv=cv, scoring=scoring)
    y = np.column_stack([events > 0, events > 1]).ravel()
    single = fit_cv(X[rows], y, alphas=ALPHAS, cv=cv, scoring=scoring)
    assert_allclose(counted.cv.scores, single.cv.scores, rtol=1e-5)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("multiclass", ["softmax", "ovr"])
def test_a_class_with_a_single_row(l1_ratio, multiclass):
    y = np.array(["a", "z"], object)[Y]
    y[7] = "rare"
    with pytest.warns(UserWarning, match="1 of 5 folds .* class 'rare'"):
        model = fit_cv(X, y, alphas=ALPHAS, l1_ratio=l1_ratio, multiclass=multiclass)
    assert list(model.classes) == ["a", "rare", "z"]
    assert model.converged and ((model.cv.scores > 0.3) & (model.cv.scores < 1)).all()


def test_a_fold_without_the_only_event_is_left_out():
    y = np.arange(len(Y)) == 7
    with pytest.warns(UserWarning, match="class True"):
        found = fit_cv(X, y, alphas=ALPHAS).cv
    assert np.isnan(found.scores).all(1).sum() == 1 and np.isfinite(found.mean).all()
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="No fold"):
        fit_cv(X, y, alphas=ALPHAS, scoring="auc")


@pytest.mark.parametrize("seed", range(5))
def test_default_folds_are_stratified_and_keep_groups_whole(seed):
    rng = np.random.default_rng(seed)
    y, groups = rng.choice(3, len(X), p=[0.7, 0.2, 0.1]), rng.integers(30, size=len(X))
    data = read_arrays(X, y, Settings())
    folds = read_folds(5, data, None, seed)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(len(y)))
    assert np.ptp([np.bincount(y[fold.test], minlength=3) for fold in folds], axis=0).max() <= 1
    assert set(folds[0].test) != set(read_folds(5, data, None, seed + 1)[0].test)
    for fold in read_folds(5, data, groups, seed):
        assert_array_equal(np.flatnonzero(np.isin(groups, groups[fold.test])), fold.test)


def test_a_formula_drops_incomplete_rows_from_groups_and_pairs():
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(y=Y, site=np.arange(len(Y)) // 30)
    frame.loc[[3, 50], "b"] = np.nan
    rest, formula = frame.dropna(), "y ~ a + b + c + d + e + f"
    cv = model_selection.LeaveOneGroupOut()
    expected = fit_cv(rest[list("abcdef")], rest.y, alphas=ALPHAS, cv=cv, groups=rest.site).cv
    by_name = fit_cv(formula, frame, alphas=ALPHAS, cv=cv, groups="site")
    by_pairs = fit_cv(formula, frame, alphas=ALPHAS, cv=cv.split(frame, groups=frame.site))
    assert_allclose(by_name.cv.scores, expected.scores)
    assert_allclose(by_pairs.cv.scores, expected.scores)


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0}, {"l1_ratio": 0, "cv": "alo"}])
@pytest.mark.parametrize("units", [[1e9, 1, 1, 1], [1, 1e9, 1, 1], [1e-6] * 4, [1e6] * 4])
def test_the_default_grid_holds_the_best_alpha_in_any_units(units, options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 4))
    eta = X @ [1, 0, 1.5, -1]
    y = eta + rng.logistic(size=2000) > 0
    model = fit_cv(X * units, y, alphas=30, **options)
    assert model.cv.alphas[0] > model.alpha > model.cv.alphas[-1]
    assert (np.diff(model.cv.alphas) < 0).all()
    assert model.cv.mean.min() < np.logaddexp(0, np.where(y, -eta, eta)).mean() + 0.005


def test_a_grid_that_is_given_stays_as_it_is():
    assert len(fit_cv(X * [1e9, 1, 1, 1, 1, 1], Y, alphas=6, min_ratio=0.1).cv.alphas) == 6


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_grid_ends_on_separated_classes(l1_ratio):
    y = X[:, 0] > 0
    model = fit_cv(X + np.outer(y, [3, 0, 0, 0, 0, 0]), y, l1_ratio=l1_ratio)
    assert model.converged and model.cv.mean.min() < 1e-3


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_rounding_in_a_constant_column_does_not_stretch_the_grid(fit_intercept):
    total = np.random.default_rng(0).dirichlet([1, 1, 1], len(Y)).sum(1)
    model = fit_cv(np.column_stack([X, total]), Y, l1_ratio=0, fit_intercept=fit_intercept)
    assert len(model.cv.alphas) == 100


def test_adult_in_its_raw_units(public_data):
    train, test = (
        pd.read_csv(public_data / f"bench/adult-{part}.csv.gz", header=None, comment="|")
        for part in ("train", "test")
    )
    scores = fit_cv(train.iloc[:, :14], train[14], cv=3).decision_function(test.iloc[:, :14])
    assert metrics.roc_auc_score(test[14].str.contains(">"), scores) > 0.904


def test_fits_that_stop_short_are_reported():
    with pytest.warns(jlr.ConvergenceWarning) as caught:
        fit_cv(X, Y, alphas=ALPHAS, cv=4, l1_ratio=0, max_iter=1)
    assert "not reliable" in str(caught[0].message)


@pytest.mark.parametrize("shape", [(120, 6), (30, 40)])
def test_approximate_leave_one_out_is_near_the_exact_one(shape):
    X, y = simulate(*shape)
    offset, alphas = np.linspace(-1, 1, len(y)), [30, 10, 3]
    found = fit_cv(X + 50, y, offset=offset, alphas=alphas, l1_ratio=0, cv="alo").cv
    losses = np.empty((len(y), len(alphas)))
    for row, step in np.ndindex(losses.shape):
        keep = np.arange(len(y)) != row
        theta = optimum(X[keep], y[keep], alpha=alphas[step], offset=offset[keep])
        losses[row, step] = derivatives(theta, X[~keep], y[~keep], offset=offset[~keep])[0]
    assert_allclose(found.mean, losses.mean(0), rtol=0.01)
    assert_allclose(found.standard_error, losses.std(0, ddof=1) / len(y) ** 0.5, rtol=0.04)


@pytest.mark.parametrize("multiclass", ["softmax", "ovr"])
def test_approximate_leave_one_out_with_three_classes(multiclass):
    options = {"alphas": [3], "l1_ratio": 0, "multiclass": multiclass}
    exact = fit_cv(X3, Y3, cv=model_selection.LeaveOneOut(), **options).cv
    model = fit_cv(X3, Y3, cv="alo", **options)
    assert_allclose(model.cv.mean, exact.mean, rtol=0.01)
    assert loss_gradient(model.theta, X3, Y3)[0] / len(Y3) < 0.95 * model.cv.mean[0]


def test_approximate_leave_one_out_counts_weights_as_copies():
    weights = np.random.default_rng(0).integers(0, 5, len(Y))
    rows, options = np.repeat(np.arange(len(Y)), weights), {"l1_ratio": 0, "cv": "alo"}
    weighted = fit_cv(X, Y, weights=weights, alphas=ALPHAS, **options).cv
    repeated = fit_cv(X[rows], Y[rows], alphas=ALPHAS, **options).cv
    assert_allclose(weighted.mean, repeated.mean, rtol=1e-6)
    assert_allclose(weighted.standard_error, repeated.standard_error, rtol=1e-5)


@pytest.mark.parametrize("shape", [(250, 600), (3000, 50)])
def test_approximate_leave_one_out_on_sparse_data(shape):
    X = sparse.random_array(shape, density=0.03, rng=0, format="csr")
    y, options = np.arange(shape[0]) % 2, {"alphas": [1], "l1_ratio": 0, "cv": "alo"}
    dense = fit_cv(X.toarray(), y, **options)
    assert_allclose(fit_cv(X, y, **options).cv.mean, dense.cv.mean, rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "between 2 and the 120 rows"),
        ({"cv": 5, "groups": Y}, "the 2 groups"),
        ({"cv": "loo"}, "cv must be"),
        ({"cv": []}, "no folds"),
        ({"cv": [([0, 500], [1])]}, "indices into the 120 rows"),
        ({"cv": [([], [1])]}, "no rows with weight"),
        ({"cv": Y}, "pair"),
        ({"cv": "alo"}, "l1_ratio=0"),
        ({"cv": "alo", "l1_ratio": 0, "scoring": "auc"}, "biased"),
        ({"scoring": "r2"}, "scoring must be"),
        ({"groups": "site"}, "no column"),
        ({"groups": [1, 2]}, "groups"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit_cv(X, Y, alphas=ALPHAS, **options)
