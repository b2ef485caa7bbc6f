import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, special, stats

import jaxlogreg as jlr
from jaxlogreg.planning import partition
from tests.families.references import slopes
from tests.groups.references import conditional_losses, marginal_losses, simulate

FRAME = simulate(0, 40, (4, 12))
ENDINGS = {"strata": " + strata(g)", "absorb": " | g", "random_intercept": " + (1 | g)"}
each_kind = pytest.mark.parametrize("kind", list(ENDINGS))
NUMBERS = ["estimate", "std_error"]


def fit(kind, terms="x + z", frame=FRAME, **options):
    return jlr.fit_formula(f"y ~ {terms}{ENDINGS[kind]}", frame, **options)


def close(found, expected, rtol=1e-5, atol=1e-7):
    np.testing.assert_allclose(found, expected, rtol, atol)


def check_optimum(model, losses, theta):
    """The loss, a zero gradient, and both kinds of errors, against finite differences."""
    scores, count = slopes(losses, theta), len(model.table())
    bread = np.linalg.inv(slopes(lambda at: slopes(losses, at, 1e-4).sum(0), theta, 1e-3))
    close(model.log_likelihood, -losses(theta).sum(), 0, 2e-5)
    close(bread @ scores.sum(0) / np.diag(bread) ** 0.5, 0, atol=1e-3)
    close(model.table().std_error, np.diag(bread)[:count] ** 0.5, 1e-3)
    close(
        model.table("HC0").std_error,
        np.diag(bread @ scores.T @ scores @ bread)[:count] ** 0.5,
        1e-3,
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_conditional_likelihood_against_every_choice_of_events(seed):
    frame = simulate(seed, sizes=(1, 10))
    model = fit("strata", "x + z + offset(o)", frame)
    check_optimum(model, lambda coef: conditional_losses(frame, coef), model.coef)


@pytest.mark.parametrize(
    ("family", "n_groups", "sizes", "sd"),
    [("logit", 120, (2, 4), 7.0), ("logit", 6, (40, 80), 1.0), ("probit", 40, (1, 9), 2.0)],
)
def test_the_marginal_likelihood_against_a_fine_grid(family, n_groups, sizes, sd):
    frame = simulate(1, n_groups, sizes, sd)
    model = fit("random_intercept", frame=frame, family=family)
    log_cdf = special.log_ndtr if family == "probit" else special.log_expit
    theta = np.append(model.theta, model.group_sd)
    check_optimum(model, lambda at: marginal_losses(frame, at, log_cdf), theta)


@pytest.mark.parametrize("family", ["logit", "cloglog"])
def test_three_absorbed_variables_with_counts_and_weights_equal_their_dummies(family):
    frame = FRAME.assign(n=3, y=FRAME.y + (FRAME.o > 0), w=1 + FRAME.x**2)
    options = {"trials": "n", "weights": "w", "offset": "o", "family": family}
    absorbed = jlr.fit_formula("y ~ x + z | h + g + k", frame, **options)
    dummies = jlr.fit_formula("y ~ x + z + C(h) + C(g) + C(k)", frame, **options)
    close(absorbed.table()[NUMBERS], dummies.table()[NUMBERS][1:3])
    close(absorbed.table("HC1").std_error, dummies.table("HC1").std_error[1:3])
    close(absorbed.predict_proba(frame), dummies.predict_proba(frame))
    for name in ("aic", "bic", "deviance", "null_deviance"):
        close(getattr(absorbed, name), getattr(dummies, name))
    close(absorbed.group_effects["k"], np.append(0, dummies.coef[-2:]))


def test_levels_with_one_outcome_leave_in_a_chain():
    chain = pd.DataFrame({"g": 100 + np.arange(60) // 2, "h": 100 + np.arange(1, 61) // 2})
    frame = pd.concat([FRAME, chain.assign(y=np.arange(60) % 2, x=1.0, z=0.0)], ignore_index=True)
    whole, rest = (jlr.fit_formula("y ~ x + z | g + h", own) for own in (frame, FRAME))
    assert (whole.n_left_out, whole.n_obs) == (rest.n_left_out + 60, rest.n_obs)
    close(whole.theta, rest.theta)


@each_kind
def test_arrays_sparse_rows_other_frames_and_units_give_the_same_model(kind, monkeypatch):
    model, X = fit(kind), FRAME[["x", "z"]].to_numpy()
    labels = {kind: [FRAME.g] if kind == "absorb" else FRAME.g}
    others = [
        fit(kind, ".", pl.from_pandas(FRAME[["y", "x", "z"]].assign(g=FRAME.g.astype(str)))),
        fit(kind, frame=FRAME[::-1].assign(g=pd.to_datetime(FRAME.g, unit="D"))),
        fit(kind, solver="lbfgs"),
        fit(kind, start=model),
        jlr.fit(X, FRAME.y, **labels),
    ]
    close(others[-1].predict_proba(X, **labels), model.predict_proba(FRAME))
    monkeypatch.setattr("jaxlogreg.planning.problem.TINY", 0)
    monkeypatch.setattr("jaxlogreg.planning.problem.DENSE_SHARE", 0)
    monkeypatch.setattr(partition, "TILE_THREADS_FROM", 0)
    monkeypatch.setattr(partition, "span_rows", lambda *_: 50)
    others.append(jlr.fit(sparse.csr_array(X), FRAME.y, **labels))
    for other in others:
        close(other.table()[NUMBERS], model.table()[NUMBERS])
    moved = fit(kind, frame=FRAME.assign(x=FRAME.x * 1e6, z=FRAME.z + 1e6))
    close(moved.table()[NUMBERS][-2:], model.table()[NUMBERS][-2:] * np.c_[[1e-6, 1]], atol=0)


@each_kind
def test_tests_between_models_penalties_and_saved_files(kind, tmp_path):
    frame = FRAME.assign(g=FRAME.g.mask(FRAME.index == 3))
    model, smaller = fit(kind, frame=frame), fit(kind, "z", frame)
    assert model.n_dropped == 1
    gain = 2 * (model.log_likelihood - smaller.log_likelihood)
    close([model.drop_terms().statistic[0], jlr.lr_test(smaller, model).statistic], gain)
    with pytest.raises(ValueError, match="not nested"):
        jlr.lr_test(fit(kind, "o", frame), model)
    for l1_ratio in (0, 1):
        assert 0 < fit(kind, alpha=4.0, l1_ratio=l1_ratio).coef[0] < model.coef[0]
    model.save(path := tmp_path / "model")
    assert json.loads(zipfile.ZipFile(path).read("model.json"))["version"] == 3
    for copy in (jlr.load(path), pickle.loads(pickle.dumps(model))):
        assert str(copy.summary()) == str(model.summary())
        np.testing.assert_array_equal(copy.predict_proba(frame), model.predict_proba(frame))
        close(copy.table(cluster="g", data=frame).std_error, model.table(cluster="g").std_error)
    by_arrays = jlr.fit(FRAME[["x"]], FRAME.y, **{kind: FRAME.g})
    found = pickle.loads(pickle.dumps(by_arrays)).table(
        "HC0", data=(FRAME[["x"]], FRAME.y, FRAME.g)
    )
    close(found.std_error, by_arrays.table("HC0").std_error)


@each_kind
def test_aliased_and_separated_terms_are_named(kind):
    frame = FRAME.assign(both=FRAME.x - 2 * FRAME.z + (kind != "random_intercept") * FRAME.g**2)
    model = fit(kind, "x + z + both + sqrt(g)", frame)
    assert model.aliased == ["both", "sqrt(g)"][: 1 + (kind != "random_intercept")]
    if kind != "random_intercept":
        close(model.table()[NUMBERS][:2], fit(kind).table()[NUMBERS])
    frame = FRAME.assign(flag=FRAME.y * (FRAME.index % 9 == 0))
    with pytest.warns(jlr.SeparationWarning):
        model = fit(kind, "x + z + flag", frame)
    assert model.separated == ["flag"] and model.table().estimate.iloc[-1] == np.inf
    rest = fit(kind, frame=frame[frame.flag == 0])
    close(model.table()[NUMBERS][:-1], rest.table()[NUMBERS], 1e-4, 1e-5)
    with pytest.warns((jlr.SeparationWarning, jlr.ConvergenceWarning)):
        assert not fit(kind, frame=FRAME.assign(y=FRAME.x > 0)).converged


@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
@pytest.mark.parametrize("seed", range(4))
def test_rounding_in_the_effects_does_not_hide_separation(seed, solver):
    frame = simulate(seed, 30, (8, 20))
    flag = frame.y * (frame.index % 7 == 0) + seed % 2 * 3 * np.sin(frame.g)
    with pytest.warns(jlr.SeparationWarning):
        model = jlr.fit_formula("y ~ x + flag | g + h", frame.assign(flag=flag), solver=solver)
    assert not model.converged and model.n_iter < 100


@pytest.mark.parametrize(
    ("seed", "power", "options"),
    [(0, 3, {"solver": "lbfgs"}), (6, 3, {"solver": "lbfgs"}), (42, 0, {"start": [0, 0, 300]})],
)
def test_rounding_within_strata_does_not_hide_separation(seed, power, options):
    frame = simulate(seed, 10, (4, 8))
    size = np.random.default_rng(seed).exponential(size=len(frame)) ** power
    flag = frame.y * (frame.index % 5 == 0) * size + 3 * np.sin(frame.g)
    with pytest.warns(jlr.SeparationWarning):
        assert not fit("strata", "x + flag", frame.assign(flag=flag), **options).converged


@pytest.mark.parametrize("far", [1e6, 1e10])
def test_a_far_value_beside_absorbed_effects_is_no_separation(far):
    row = FRAME.index[(FRAME.y == 1) & (FRAME.groupby("g").y.transform("mean") == 0.5)][0]
    frame = FRAME.assign(x=FRAME.x.mask(FRAME.index == row, far * np.sign(fit("absorb").coef[0])))
    close(fit("absorb", frame=frame).coef, fit("absorb", frame=FRAME.drop(row)).coef, 1e-4)


def test_a_column_that_two_absorbed_variables_span_together_is_aliased():
    frame = FRAME.assign(age=np.sin(FRAME.g) + FRAME.h**2)
    model = jlr.fit_formula("y ~ x + age | g + h", frame)
    assert model.aliased == ["age"]
    close(model.coef[0], jlr.fit_formula("y ~ x | g + h", frame).coef)


def test_groups_that_each_have_one_outcome_have_no_finite_variance():
    with pytest.warns((jlr.SeparationWarning, jlr.ConvergenceWarning)):
        assert not fit("random_intercept", frame=FRAME.assign(y=FRAME.g % 2)).converged


def test_predictions_within_strata_and_their_effects():
    model = fit("strata")

    def chances(coef, shift=0.0):
        """With each row's own x moved, one row at a time."""
        sizes = np.exp(FRAME[["x", "z"]] @ coef)
        moved = sizes * np.exp(coef[0] * shift)
        return moved / (sizes.groupby(FRAME.g).transform("sum") - sizes + moved)

    def effect(coef):
        return (chances(coef, 1e-4) - chances(coef, -1e-4)).mean() / 2e-4

    close(model.predict_proba(FRAME)[:, 1], chances(model.coef))
    gradient, found = slopes(effect, model.coef, 1e-3), model.marginal_effects().iloc[0]
    close(found.estimate, effect(model.coef))
    close(found.std_error, (gradient @ model.covariance() @ gradient) ** 0.5, 1e-4)


def test_a_new_group_is_at_zero_but_a_new_absorbed_level_is_an_error():
    model, row = fit("random_intercept"), {"x": 1.0, "z": 0.0, "g": 999}
    close(model.decision_function(row), model.intercept + model.coef[0])
    close(
        model.decision_function(row | {"g": 7}) - model.decision_function(row),
        model.group_effects["g"][7],
    )
    test = jlr.lr_test(jlr.fit_formula("y ~ x + z", FRAME), model)
    close(test, model.group_test())
    close(test.p_value, stats.chi2.sf(test.statistic, 1) / 2)
    with pytest.raises(ValueError, match="unseen level 999"):
        fit("absorb").predict(row)


def test_a_day_is_one_group_however_it_is_held():
    days = pd.to_datetime(FRAME.g, unit="D")
    model = fit("random_intercept", frame=FRAME.assign(g=days))
    for same in (days.dt.date, days.dt.strftime("%Y-%m-%d")):
        close(
            model.predict_proba(FRAME.assign(g=same)), fit("random_intercept").predict_proba(FRAME)
        )


def test_a_row_that_lacks_a_value_leaves_its_stratum_to_the_others():
    model = fit("strata")
    chances = model.predict_proba(FRAME.assign(x=FRAME.x.mask(FRAME.index == 0)))
    close(chances, np.vstack([[np.nan] * 2, model.predict_proba(FRAME[1:])]))


def test_crossed_columns_make_one_variable():
    frame = FRAME.assign(pair=FRAME.h * 3 + FRAME.k)
    for crossed, joined in [("+ strata(h, k)", "+ strata(pair)"), ("| h:k", "| pair")]:
        one, other = (jlr.fit_formula(f"y ~ x {own}", frame) for own in (crossed, joined))
        close(one.predict_proba(frame), other.predict_proba(frame))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + (x | g)", {}, "random slopes"),
        ("y ~ x + (1 + x || g)", {}, "random slopes"),
        ("y ~ x + (1 | g) + (1 | h)", {}, "two random terms"),
        ("y ~ x + (1 | g/h)", {}, "two random terms"),
        ("y ~ x + strata(g) | h", {}, "cannot be combined"),
        ("y ~ x * strata(g)", {}, "can only be added"),
        ("y ~ x | g[x]", {}, "vary by group"),
        ("y ~ x | gg", {}, "no column 'gg'"),
        ("k ~ x + (1 | g)", {"family": "ordinal"}, "more than two classes"),
        ("y ~ x + strata(g)", {"family": "probit"}, "another link"),
        ("y ~ x + strata(g)", {"weights": "h"}, "weights or trials"),
        ("y ~ x + (1 | g)", {"weights": FRAME.x**2}, "count rows"),
        ("y ~ x | g", {"firth": True}, "firth"),
        ("y ~ x + strata(y)", {}, "No stratum has both"),
        ("y ~ x | y", {}, "No row is left"),
        ("y ~ x + (1 | o)", {}, "more than one observation"),
    ],
)
def test_what_is_not_built_says_so(formula, options, message):
    with pytest.raises(ValueError, match=message):
        jlr.fit_formula(formula, FRAME, **options)


@pytest.mark.parametrize("entry", [jlr.fit_path, jlr.fit_cv, jlr.bootstrap])
def test_only_single_fits_take_groups(entry):
    with pytest.raises(ValueError, match="takes no path"):
        entry("y ~ x | g", FRAME)


@each_kind
def test_saved_models_with_other_groups_are_not_tested_unseen(kind, tmp_path):
    frame = FRAME.assign(h=np.arange(len(FRAME)) % 7)
    fit(kind, "x", frame).save(tmp_path / "small")
    jlr.fit_formula(f"y ~ x + z{ENDINGS[kind].replace('g', 'h')}", frame).save(tmp_path / "large")
    with pytest.raises(ValueError, match=r"data=|same rows|more parameters"):
        jlr.lr_test(jlr.load(tmp_path / "small"), jlr.load(tmp_path / "large"))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda g: pd.to_datetime(g, unit="D").dt.date, lambda g: pd.to_datetime(g, unit="D")),
        (lambda g: (g / 10).astype(np.float32), lambda g: g / 10),
    ],
)
def test_a_group_is_found_in_another_type(first, second):
    ids = pd.Series(pd.factorize(FRAME.g)[0])
    model = fit("random_intercept", frame=FRAME.assign(g=first(ids)))
    wanted = fit("random_intercept").predict_proba(FRAME)
    close(model.predict_proba(FRAME.assign(g=second(ids))), wanted)


def test_an_absorbed_variable_is_never_changed_without_its_effect():
    frame = FRAME.assign(g=np.array(["a", "b", "c"])[np.arange(len(FRAME)) % 3])
    model, dummies = fit("absorb", "x + x:g", frame), jlr.fit_formula("y ~ x * g", frame)
    wanted = dummies.marginal_effects(variables="x", by="g")
    close(model.marginal_effects(by="g")[NUMBERS], wanted[NUMBERS], 1e-4)
    for options in ({"variables": "g"}, {"at": {"g": "b"}}):
        with pytest.raises(ValueError, match="is absorbed"):
            model.marginal_effects(**options)
    with pytest.raises(ValueError, match="is absorbed"):
        model.contrast({"g": "b"}, {"g": "a"}, at={"x": 1})
