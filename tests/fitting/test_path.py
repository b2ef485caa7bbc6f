"""L1 penalties and bounds, judged by the optimality conditions on every feature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import jaxlogreg as jlr
from jaxlogreg.planning import plan, rounds
from tests.reference import assert_at_optimum, loss_gradient, simulate


def assert_optimal(model, X, y, factor=1.0, lower=-np.inf, upper=np.inf, within=1e-3, **rows):
    """No coefficient is pulled, beyond a small share of its gradient's noise, where it may go."""
    assert model.converged
    X = X.toarray() if sparse.issparse(X) else X
    coef, share = model.coef, model.settings.l1_ratio
    if model.settings.multiclass == "ovr":
        slopes = [loss_gradient(own, X, y == k, **rows)[1] for k, own in enumerate(model.theta)]
    else:
        slopes = loss_gradient(model.theta, X, y, **rows)[1]
    slopes = np.array(slopes)
    pull = slopes[..., 1:] + model.alpha * factor * (1 - share) * coef
    if model.settings.fit_intercept:
        assert abs(slopes[..., 0]).max() <= within
        X, pull = X - X.mean(0), pull - X.mean(0) * slopes[..., :1]
    lasso, slack = model.alpha * factor * share, within * np.sqrt((X**2).mean(0)) + 1e-12
    assert ((lower <= coef) & (coef <= upper)).all()
    assert ((pull + np.where(coef >= 0, lasso, -lasso) >= -slack) | (coef == upper)).all()
    assert ((pull + np.where(coef > 0, lasso, -lasso) <= slack) | (coef == lower)).all()


def awkward(kind, n_rows, n_columns, n_classes=2):
    X, y = simulate(n_rows, n_columns, n_classes=n_classes)
    rng = np.random.default_rng(1)
    if kind == "unscaled":
        X = X * 10 ** rng.uniform(-3, 3, n_columns)
    elif kind == "shifted":
        X = X + rng.uniform(-2000, 2000, n_columns)
    elif kind == "correlated":
        X = 0.03 * X + X[:, :1]
    elif kind == "duplicated":
        X[:, 1::2] = X[:, ::2]
    elif kind == "constant":
        X[:, 0], X[:, 1] = 0, 7
    return X, y


KINDS = ["plain", "unscaled", "shifted", "correlated", "duplicated", "constant"]
NARROW, WIDE = (120, 6), (60, 400)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [NARROW, WIDE])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_every_feature_is_optimal(kind, shape, l1_ratio):
    X, y = awkward(kind, *shape)
    path = jlr.fit_path(X, y, alphas=20, l1_ratio=l1_ratio)
    assert not path.coef[0].any() and path.coef[1].any()
    for model in path:
        assert_optimal(model, X, y)
    assert_optimal(jlr.fit(X, y, alpha=path.alpha[-1], l1_ratio=l1_ratio), X, y, within=1e-4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [NARROW, WIDE])
@pytest.mark.parametrize("multiclass", ["softmax", "ovr"])
def test_three_classes(kind, shape, multiclass):
    X, y = awkward(kind, *shape, n_classes=3)
    path = jlr.fit_path(X, y, alphas=8, multiclass=multiclass)
    assert not path.coef[0].any() and path.coef[1].any()
    for model in path:
        assert_optimal(model, X, y)


@pytest.mark.parametrize("kind", ["plain", "shifted"])
@pytest.mark.parametrize("shape", [NARROW, WIDE])
def test_no_intercept(kind, shape):
    X, y = awkward(kind, *shape)
    for model in jlr.fit_path(X, y, alphas=8, fit_intercept=False):
        assert model.intercept == 0
        assert_optimal(model, X, y)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("shape", [NARROW, WIDE])
def test_random_factors_bounds_weights_and_offsets(shape, seed):
    X, y = simulate(*shape, seed=seed)
    rng, (n_rows, n_columns) = np.random.default_rng(seed), shape
    rows = {"weights": rng.integers(0, 4, n_rows), "offset": rng.normal(size=n_rows)}
    factor = np.append(0, rng.uniform(0.3, 3, n_columns - 1))
    bounds = {
        "lower": rng.choice([-np.inf, -0.1, 0], n_columns),
        "upper": rng.choice([np.inf, 0.1, 0], n_columns),
    }
    bounds["lower"][1], bounds["upper"][1] = 0.2, 0.5
    l1_ratio = [1, 0.5, 0][seed % 3]
    path = jlr.fit_path(X, y, alphas=8, l1_ratio=l1_ratio, penalty_factor=factor, **bounds, **rows)
    for model in path:
        assert_optimal(model, X, y, factor, **bounds, **rows)
    if l1_ratio:
        assert not path.coef[0, 2:].any() and path.coef[0, 1] == 0.2
        options = {"l1_ratio": l1_ratio, "penalty_factor": factor, **bounds, **rows}
        just_below = jlr.fit_path(X, y, alphas=[0.999 * path.alpha[0]], **options)
        assert (just_below.coef[0, 1:] != path.coef[0, 1:]).any()


def test_softmax_within_bounds():
    X, y = simulate(*NARROW, n_classes=3)
    for alpha, l1_ratio in [(2, 1), (2, 0), (0, 0)]:
        model = jlr.fit(X, y, alpha=alpha, l1_ratio=l1_ratio, lower=0, upper=0.4)
        assert_optimal(model, X, y, lower=0, upper=0.4)


def test_alphas_keep_their_order_and_may_be_zero():
    X, y = simulate(*NARROW)
    path = jlr.fit_path(X, y, alphas=[1, 0, 8, 1])
    assert_array_equal(path.alpha, [1, 0, 8, 1])
    for model in path:
        assert_optimal(model, X, y)


@pytest.mark.parametrize("most_for_newton", [rounds.MAX_NEWTON_PARAMETERS, 3])
def test_a_free_column_that_separates_is_reported(monkeypatch, most_for_newton):
    monkeypatch.setattr(rounds, "MAX_NEWTON_PARAMETERS", most_for_newton)
    monkeypatch.setattr(plan, "NARROW_PARAMETERS", 3)
    X, y = simulate(*NARROW)
    X[:, 0] = (np.arange(len(y)) < 20) * y
    with pytest.warns(jlr.SeparationWarning):
        path = jlr.fit_path(X, y, alphas=[4, 1], penalty_factor=[0, 1, 1, 1, 1, 1])
    assert list(path.status) == ["separated"] * 2 and path.separated == [["x0"]] * 2


@pytest.mark.parametrize("shape", [NARROW, WIDE])
def test_batch(shape):
    X, y = simulate(*shape)
    Y = np.stack([y, np.roll(y, 1), np.roll(y, 2)])
    for model, own in zip(jlr.fit_many(X, Y, alpha=[1, 2, 3], l1_ratio=1), Y, strict=True):
        assert_optimal(model, X, own)


def test_sparse_equals_dense():
    X = sparse.random_array((250, 600), density=0.03, rng=0, format="csr")
    y = np.arange(250) % 2
    path = jlr.fit_path(X, y, alphas=10, min_ratio=0.1, standardize=True)
    dense = jlr.fit_path(X.toarray(), y, alphas=10, min_ratio=0.1, standardize=True)
    assert_allclose(path.alpha, dense.alpha)
    assert_allclose(path.theta, dense.theta, atol=1e-5)
    assert_optimal(path[-1], X, y, factor=X.toarray().std(0))


@pytest.mark.parametrize("kind", ["plain", "unscaled", "shifted"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_too_many_nonzeros_for_newton(monkeypatch, kind, n_classes):
    monkeypatch.setattr(rounds, "MAX_NEWTON_PARAMETERS", 10)
    monkeypatch.setattr(plan, "NARROW_PARAMETERS", 3)
    X, y = awkward(kind, *WIDE, n_classes)
    for model in jlr.fit_path(X, y, alphas=4, min_ratio=0.05, l1_ratio=0.5):
        assert_optimal(model, X, y, within=2e-3)


def test_too_many_classes_for_newton(monkeypatch):
    monkeypatch.setattr(rounds, "MAX_NEWTON_PARAMETERS", 10)
    monkeypatch.setattr(plan, "NARROW_PARAMETERS", 3)
    X, y = simulate(*NARROW, n_classes=3)
    for model in jlr.fit_path(X, y, alphas=[5, 1]):
        assert_optimal(model, X, y, within=2e-3)


@pytest.mark.parametrize("kind", [*KINDS, "tiny", "huge"])
def test_a_path_in_float32_ends_at_the_optimum(kind):
    X, y = awkward(kind, 600, 400)
    X[:, 1::7] *= {"tiny": 1e-25, "huge": 1e25}.get(kind, 1)
    path = jlr.fit_path(X, y, alphas=30, min_ratio=0.05, standardize=True)
    spread = np.where(np.ptp(X, axis=0) > 0, X.std(0), 1)
    for model in path[::3]:
        assert_optimal(model, X, y, spread, within=5e-3)
    single = jlr.fit(X, y, alpha=path.alpha[-1], l1_ratio=1, standardize=True)
    assert_optimal(single, X, y, spread, within=2e-4)


@pytest.mark.parametrize("distance", [1e-5, 1e-3])
def test_the_better_of_two_twin_columns_is_chosen(distance):
    X, y = simulate(600, 80)
    X = np.hstack([X, X + distance * np.random.default_rng(1).normal(size=X.shape)])
    model = jlr.fit_path(X, y, alphas=12, min_ratio=0.02)[-1]
    assert_optimal(model, X, y, within=2e-3)
    both = (model.coef[:80] != 0) & (model.coef[80:] != 0)
    assert np.count_nonzero(model.coef) > 40 and both.sum() <= 4


def test_an_ample_max_iter_is_not_spent_on_cheap_steps():
    X = sparse.random_array((1000, 3000), density=0.01, rng=0, format="csr")
    y = np.arange(1000) % 2
    model = jlr.fit(X, y, alpha=0.02, l1_ratio=1, max_iter=100)
    assert np.count_nonzero(model.coef) > 500
    assert_optimal(model, X, y)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rows_without_weight_may_fill_whole_blocks(form):
    X, y = simulate(12000, 100)
    X[abs(X) < 1.5] = 0
    rows = np.arange(len(y))
    weights = rows % 3 * (rows >= 9000)
    for model in jlr.fit_path(form(X), y, alphas=8, min_ratio=0.05, weights=weights):
        assert_optimal(model, X, y, weights=weights, within=2e-2)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("family", "cuts", "below"),
    [
        ("probit", [0], special.ndtr),
        ("cloglog", [0], lambda cut: np.exp(-np.exp(-cut))),
        ("ordinal", [-1, 0, 1], special.expit),
    ],
)
def test_other_families_on_many_columns(family, cuts, below, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 500)) * (rng.random((300, 500)) < 0.1)
    y = np.digitize(2 * X[:, :10].sum(1) + rng.logistic(size=300), cuts)
    options = {"family": family, "alphas": 12, "min_ratio": 0.1}
    for model in [*jlr.fit_path(form(X), y, **options), jlr.fit_cv(form(X), y, **options)]:
        own, coef = np.split(model.theta, [len(cuts)])
        ends = np.r_[-np.inf, own if family == "ordinal" else -own, np.inf]
        sides = ends[[y, y + 1]] - X @ coef
        lower, upper = (below(sides + 1e-5) - below(sides - 1e-5)) / 2e-5 / np.ptp(below(sides), 0)
        assert model.converged
        assert_allclose(np.bincount(y, upper)[:-1], np.bincount(y, lower)[1:], atol=1e-2)
        pull = X.T @ (lower - upper) / model.alpha
        assert_allclose(pull[coef != 0], np.sign(coef[coef != 0]), atol=2e-3)
        assert abs(pull).max() <= 1.002


def test_empty_columns_are_left_out():
    X, y = simulate(*NARROW)
    spread = sparse.csr_array((X.ravel(), np.tile(np.arange(6) * 9000, 120), np.arange(121) * 6))
    path = jlr.fit_path(spread, y, alphas=[5, 1], lower=-1)
    assert path.plan.reduction == "entries"
    assert np.count_nonzero(path.coef) == np.count_nonzero(path.coef[:, ::9000])
    for model in path:
        assert_optimal(model, spread, y, lower=-1)


def test_a_growing_working_set_seldom_compiles(compilations):
    X, y = simulate(*WIDE, seed=5)
    sizes = (jlr.fit_path(X, y, alphas=100, l1_ratio=0.05, compile=True).coef != 0).sum(1)
    assert len(set(sizes)) > 50 and sizes.max() > 200
    assert 0 < len(compilations) <= 7


@pytest.mark.parametrize("shape", [NARROW, WIDE])
@pytest.mark.parametrize("alphas", [5, [1e4, 1e3]])
def test_nan_in_a_column_that_never_enters(shape, alphas):
    X, y = simulate(*shape)
    X[3, 4] = np.nan
    with pytest.raises(ValueError, match="row 3"):
        jlr.fit_path(X, y, alphas=alphas)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alphas": 0}, "at least 1"),
        ({"alphas": [1, -1]}, "not negative"),
        ({"min_ratio": 2}, "min_ratio"),
        ({"alpha": 1}, "alphas="),
        ({"firth": True}, "firth"),
        ({"penalty_factor": 0}, "no path"),
        ({"solver": "gd"}, "exact zeros"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jlr.fit_path(*simulate(*NARROW), **options)


def test_ridges_of_any_range_and_order():
    X, y = simulate()
    alphas = [1e-9, 1e12, 0, 1, 1e3]
    path = jlr.fit_path(X, y, alphas=alphas, l1_ratio=0)
    for theta, alpha in zip(path.theta, alphas, strict=True):
        assert_at_optimum(theta, X, y, alpha=alpha)
