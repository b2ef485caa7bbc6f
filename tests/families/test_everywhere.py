"""The links and the ordinal model work wherever the logit does."""

import pickle
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import jaxlogreg as jlr
from jaxlogreg.families import FAMILIES, derivatives
from tests.families.references import (
    LABELS,
    OFFSET,
    WEIGHTS,
    X,
    losses,
    optimum,
    probabilities,
    slopes,
)

each_family = pytest.mark.parametrize("family", list(LABELS))
ROWS = {"weights": WEIGHTS, "offset": OFFSET}


def close(found, expected, atol=2e-6):
    np.testing.assert_allclose(found, expected, 0, atol)


def streamed(y, **options):
    parts = np.array_split(np.arange(len(y)), 3)
    return jlr.fit_stream(lambda: [(X[i], y[i], WEIGHTS[i], OFFSET[i]) for i in parts], **options)


ROUTES = {
    **{
        solver: lambda y, solver=solver, **o: jlr.fit(X, y, solver=solver, **ROWS, **o)
        for solver in ("auto", "gd", "newton", "cg", "newton-cg", "bfgs", "lbfgs")
    },
    "sparse": lambda y, **o: jlr.fit(sparse.csr_array(X), y, **ROWS, **o),
    "shared": lambda y, **o: jlr.fit_many(X, [y[::-1], y], **ROWS, **o)[1],
    "stack": lambda y, **o: jlr.fit_many(np.stack([-X, X]), y, **ROWS, **o)[1],
    "list": lambda y, **o: jlr.fit_many(
        [X[:99], X], [y[:99], y], **{k: [v[:99], v] for k, v in ROWS.items()}, **o
    )[1],
    "path": lambda y, alpha, **o: jlr.fit_path(X, y, alphas=[9, alpha], l1_ratio=0, **ROWS, **o)[1],
    "stream": streamed,
}


@each_family
@pytest.mark.parametrize("alpha", [0.0, 3.0])
def test_every_host_route_finds_the_optimum_and_the_same_table(family, alpha):
    best, tables = optimum(family, alpha, **ROWS), []
    for name, route in ROUTES.items():
        model = route(LABELS[family], family=family, alpha=alpha)
        np.testing.assert_allclose(model.theta, best, 0, 1e-5, err_msg=name)
        close(model.predict_proba(X, offset=OFFSET), probabilities(family, best, X, OFFSET), 1e-5)
        tables.append(np.append(model.table().std_error, model.null_deviance))
    np.testing.assert_allclose(tables, [tables[0]] * len(tables), 1e-5)


def solved(family, alpha):
    count = int(LABELS[family].max()) + 1
    return jlr.solve(X, LABELS[family], family=family, n_classes=count, alpha=alpha, **ROWS).theta


@pytest.mark.parametrize("family", ["probit", "cloglog"])
def test_a_link_traces_through_solve_and_its_derivative(family, x64):
    """XLA's losses are checked far into their tails, and `test_solve` runs the probit's loop."""
    _, change = jax.eval_shape(lambda: jax.jvp(partial(solved, family), (3.0,), (1.0,)))
    assert (change.shape, change.dtype) == ((4,), np.float64)


def test_solve_with_thresholds_and_its_derivative(x64):
    found, change = jax.jvp(partial(solved, "ordinal"), (3.0,), (1.0,))
    best, above, below = (optimum("ordinal", alpha, **ROWS) for alpha in (3.0, 3.1, 2.9))
    close(found, best)
    close(change, (above - below) / 0.2)


def test_an_ordinal_model_in_a_compiled_fit_and_in_the_pure_functions(x64):
    y, best = LABELS["ordinal"], optimum("ordinal")
    close(jlr.fit(X, y, family="ordinal", compile=True).theta, best, 1e-5)
    options, theta = {"family": "ordinal", "n_classes": 4}, best + 0.1 * np.arange(6)
    wanted = slopes(lambda theta: losses("ordinal", theta, X, y).mean(), theta)
    close(jax.jit(lambda theta: jlr.gradient(theta, X, y, **options))(theta), wanted)
    found = jax.jit(lambda theta: jlr.probability(theta, X, family="ordinal"))(theta)
    close(found, probabilities("ordinal", theta, X))


@each_family
@pytest.mark.parametrize("n_noise", [0, 150])
def test_a_lasso_path_meets_its_conditions(family, n_noise):
    wide, y = np.hstack([X, np.random.default_rng(0).normal(size=(240, n_noise))]), LABELS[family]
    path = jlr.fit_path(wide, y, family=family, alphas=8, min_ratio=0.2, standardize=True)
    assert not path.coef[0].any() and path.coef[1].any()
    for model in path[::3]:
        gradient = slopes(lambda theta: losses(family, theta, wide, y).sum(), model.theta)
        pull = gradient[-wide.shape[1] :] / wide.std(0) / model.alpha
        close(gradient[: -wide.shape[1]], 0, 1e-2)
        close(pull[model.coef != 0], -np.sign(model.coef[model.coef != 0]), 1e-3)
        assert abs(pull).max() < 1.001


@each_family
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_cross_validation_scores_held_out_rows_by_the_familys_likelihood(family, l1_ratio):
    y, halves = LABELS[family], np.split(np.arange(240), 2)
    options = {"family": family, "l1_ratio": l1_ratio}
    model = jlr.fit_cv(X, y, alphas=[4.0], cv=[halves], **options)
    theta = jlr.fit(X[:120], y[:120], alpha=2.0, **options).theta
    close(model.cv.mean, losses(family, theta, X[120:], y[120:]).mean(), 1e-5)
    for scoring in ("auc", "accuracy"):
        assert jlr.fit_cv(X, y, alphas=5, scoring=scoring, **options).cv.mean.max() > 0.35


@pytest.mark.parametrize("rare", [0, 2, 4])
def test_a_fold_may_lack_an_ordered_class(rare):
    y = LABELS["ordinal"] + (LABELS["ordinal"] >= rare)
    y[-1] = rare
    with pytest.warns(UserWarning, match="no row of class"):
        model = jlr.fit_cv(X, y, family="ordinal", alphas=[4.0], cv=[np.split(np.arange(240), 2)])
    y = LABELS["ordinal"]
    theta = jlr.fit(X[:120], y[:120], family="ordinal", alpha=2.0, l1_ratio=1).theta
    close(model.cv.mean, losses("ordinal", theta, X[120:-1], y[120:-1]).mean(), 1e-5)


@each_family
def test_resamples_groups_files_and_pickles(family, tmp_path):
    y = LABELS[family]
    drawn = jlr.bootstrap(X, y, family=family, resamples=4)
    close(drawn.models.theta[2], optimum(family, weights=drawn.counts(2)), 1e-5)
    assert drawn.table().term.tolist() == drawn.model.table().term.tolist()
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y, half=np.arange(240) // 120)
    models = jlr.fit_groups(frame, "y ~ .", by="half", family=family)
    close(models.theta[1], optimum(family, weights=frame.half.to_numpy()), 1e-5)
    close(models.predict_proba(frame)[1], models[1].predict_proba(frame))
    close(models.table().std_error[-3:], models[1].table().std_error[-3:])
    (model := drawn.model).save(tmp_path / "model")
    for copy in (jlr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert str(copy.summary()) == str(model.summary())
        assert np.array_equal(copy.predict_proba(X), model.predict_proba(X))
        close(copy.table("HC3", data=(X, y)).std_error, model.table("HC3").std_error)
    assert jlr.fit(X, y, family=family, start=model).n_iter <= 1
    with pytest.raises(ValueError, match="plain logit"):
        model.to_sklearn()


@pytest.mark.parametrize("family", ["probit", "cloglog"])
def test_a_links_scan_crossing_and_interval(family):
    y = LABELS[family]
    model, found = (
        jlr.fit(X, y, family=family),
        jlr.scan(X[:, 2:], y, covariates=X[:, :2], family=family),
    )
    close(found[["estimate", "std_error"]], model.table()[["estimate", "std_error"]][-1:])
    row = [[model.crossing(0, 0.3, {"x1": 0, "x2": 0}), 0, 0]]
    close(probabilities(family, model.theta, np.array(row))[0, 1], 0.3)
    limit = model.table().conf_high[:1].to_numpy()
    wanted = probabilities(family, np.append(limit, 0), np.zeros((1, 1)))[:, 1]
    close(model.predict_interval(np.zeros((1, 3))).high, wanted)


@each_family
def test_separated_and_aliased_terms_are_named(family):
    y = LABELS[family]
    flag = (y == y.max()) & (np.arange(240) % 5 == 0)
    with pytest.warns(jlr.SeparationWarning):
        model = jlr.fit(np.column_stack([X, flag, X[:, 0] + 1]), y, family=family)
    assert (model.separated, model.aliased) == (["x3"], ["x4"])
    close(model.theta[:-2], optimum(family, weights=~flag), 1e-5)
    rest = jlr.fit(X[~flag], y[~flag], family=family)
    close(model.table().std_error[:-2], rest.table().std_error, 1e-5)


def test_a_column_that_splits_the_ordered_classes_sends_the_upper_thresholds_with_it():
    y = LABELS["ordinal"]
    with pytest.warns(jlr.SeparationWarning):
        model = jlr.fit(np.column_stack([X, y >= 2]), y, family="ordinal")
    assert sorted(model.separated) == ["1|2", "2|3", "x3"]
    two_logits = jlr.fit(np.column_stack([X, y >= 2]), y % 2)
    close(model.coef[:3], two_logits.coef[:3], 1e-5)


def test_two_ordered_classes_are_the_logit():
    ordered, logit = (jlr.fit(X, LABELS["probit"], family=own) for own in ("ordinal", "logit"))
    close(ordered.theta, logit.theta * [-1, 1, 1, 1])
    close(ordered.table().std_error, logit.table().std_error)
    close(ordered.predict_proba(X), logit.predict_proba(X))


def test_the_order_of_text_is_never_assumed():
    levels = ["low", "mid", "high", "top"]
    text = np.array(levels)[LABELS["ordinal"]]
    ranked = pd.Series(pd.Categorical(text, levels, ordered=True))
    calls = [
        lambda y: jlr.fit(X, y, family="ordinal"),
        lambda y: jlr.fit_many(X, [y, y], family="ordinal")[0],
        lambda y: jlr.fit_stream(lambda: [(X[:9], y[:9]), (X[9:], y[9:])], family="ordinal"),
    ]
    for call in calls:
        assert call(ranked).table().term[:2].tolist() == ["low|mid", "mid|high"]
        for unordered in (text, pd.Series(text, dtype="category")):
            with pytest.raises(ValueError, match="ordered categorical"):
                call(unordered)
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=text)
    model = jlr.fit_formula(f"ordered(y, levels={levels}) ~ .", frame, family="ordinal")
    close(model.theta, optimum("ordinal"))
    with pytest.warns(UserWarning, match="family='ordinal'"):
        jlr.fit(X, ranked)
    assert jlr.fit(X, ranked, family="logit").theta.shape == (4, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "poisson"}, "family must be one of"),
        ({"family": "probit"}, "needs two classes"),
        ({"family": "cloglog", "firth": True}, "only to the logit"),
        ({"family": "ordinal", "fit_intercept": False}, "thresholds"),
        ({"family": "ordinal", "start": np.zeros(6)}, "rising"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        jlr.fit(X, LABELS["ordinal"], **options)


@pytest.mark.parametrize("run", [lambda function: function, jax.jit], ids=["NumPy", "XLA"])
def test_the_links_far_into_both_tails(run, x64):
    def found(name, eta, y):
        at = FAMILIES[name], eta[None, None], np.full((1, len(eta)), float(y))
        return [np.asarray(own)[0, 0] for own in run(derivatives.loss_slope_and_curvature)(*at)]

    eta = np.array([-300.0, -35, -8, -4.1, -3.9, -1, 0, 0.5, 3, 6, 35])
    hazard = np.exp(-(eta**2) / 2 - special.log_ndtr(eta)) / (2 * np.pi) ** 0.5
    wanted = np.array([-special.log_ndtr(eta), -hazard, hazard * (eta + hazard)])
    np.testing.assert_allclose(found("probit", eta, 1), wanted, 1e-6)
    np.testing.assert_allclose(found("probit", -eta, 0), wanted * [[1], [-1], [1]], 1e-6)
    rate = np.exp(eta := eta[:-1])
    np.testing.assert_allclose(found("cloglog", eta, 0), [rate] * 3, 1e-12)
    slope = rate / np.expm1(rate)
    loss = np.where(eta < 0, -np.log(-np.expm1(-rate)), -np.log1p(-np.exp(-rate.clip(1))))
    curvature = np.where(eta < -20, rate / 2, slope * (slope + rate - 1))
    np.testing.assert_allclose(found("cloglog", eta, 1), [loss, -slope, curvature], 1e-9)
    assert not np.any(found("cloglog", np.array([1e9]), 1))
