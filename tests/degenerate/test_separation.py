import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linprog

import jaxlogreg as jlr
from jaxlogreg.degenerate.cone import Cone
from jaxlogreg.inference.table import found_estimates
from tests.reference import SOLVERS, loss_gradient, optimum, simulate, with_ones

X, y = simulate()
FLAG = np.arange(200) < 5
FLAGGED, EVENTS = np.column_stack([X[:, :2], FLAG]), y | FLAG


def separated_fit(*args, **options):
    with pytest.warns(jlr.SeparationWarning):
        model = jlr.fit(*args, **options)
    assert model.status == "separated"
    assert np.isfinite(model.theta).all()
    return model


def signs_by_linear_program(X, y, n_classes=2):
    """Each parameter's range over the directions that narrow no margin, against class 0."""
    marks = np.eye(n_classes)[:, 1:]
    margins = np.array(
        [
            np.kron(marks[own] - marks[other], z)
            for z, own in zip(with_ones(X), y, strict=True)
            for other in range(n_classes)
            if other != own
        ]
    )

    def gains(aim):
        return -linprog(-aim, -margins, np.zeros(len(margins)), bounds=(-1, 1)).fun > 1e-7

    if not gains(margins.sum(0)):
        return np.zeros(margins.shape[1])
    up, down = (
        np.array([gains(way * unit) for unit in np.eye(margins.shape[1])]) for way in (1, -1)
    )
    return np.where(up & down, np.nan, 1.0 * up - down)


def near_the_boundary(seed, n_rows, n_classes):
    """Even seeds have few distinct values, whose ties make quasi-complete separation common."""
    rng = np.random.default_rng(seed)
    while True:
        X = rng.normal(size=(n_rows, 3)) if seed % 2 else 1.0 * rng.integers(0, 3, (n_rows, 3))
        eta = (X - X.mean(0)) @ rng.normal(size=(3, n_classes)) * 1.5
        y = (eta + rng.gumbel(size=eta.shape)).argmax(1)
        if len(set(y)) == n_classes and np.linalg.matrix_rank(with_ones(X)) == 4:
            return X, y


@pytest.mark.parametrize(("n_problems", "n_rows", "n_classes"), [(500, 14, 2), (40, 20, 3)])
def test_verdicts_and_signs_equal_a_linear_program(n_problems, n_rows, n_classes):
    Xs, Ys = zip(
        *(near_the_boundary(seed, n_rows, n_classes) for seed in range(n_problems)), strict=True
    )
    with pytest.warns(jlr.SeparationWarning):
        models = jlr.fit_many(np.array(Xs), np.array(Ys))
    expected = np.array(
        [signs_by_linear_program(*data, n_classes) for data in zip(Xs, Ys, strict=True)]
    )
    is_separated = (expected != 0).any(1)
    assert 0.25 < is_separated.mean() < 0.75
    np.testing.assert_array_equal(models.status, np.where(is_separated, "separated", "converged"))
    found = models.result.divergence[:, 1 - n_classes :].reshape(n_problems, -1)
    np.testing.assert_array_equal(found, expected)
    for index in np.flatnonzero(is_separated):
        loss, gradient = loss_gradient(models[index].theta, Xs[index], Ys[index])
        assert abs(gradient).max() < 1e-7
        assert models.cost[index] == pytest.approx(loss / n_rows, abs=1e-10)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_flag_on_events_alone_diverges_and_the_rest_ignores_its_rows(solver):
    model = separated_fit(FLAGGED, EVENTS, solver=solver)
    assert model.separated == ["x2"]
    assert model.result.divergence.tolist() == [[[0, 0, 0, 1]]]
    assert model.result.held.tolist() == [[[False, False, False, True]]]
    np.testing.assert_allclose(model.theta[:3], optimum(X[5:, :2], y[5:]), rtol=1e-9)
    assert (model.predict_proba(FLAGGED[:5])[:, 1] == 1).all()


def test_complete_separation_leaves_the_intercept_without_a_sign():
    x = np.array([-3, -2, -1, 1, 2, 3.0])
    model = separated_fit(x[:, None], x > 0)
    np.testing.assert_array_equal(
        found_estimates(model.result, model.family)[0, 0], [np.nan, np.inf]
    )
    assert model.cost == 0
    assert (model.predict(x[:, None]) == (x > 0)).all()


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-6, 0), (1e6, 0), (1, 2000)])
def test_a_combination_separates_whatever_the_units(scale, shift):
    hidden = np.column_stack([X[:, :2], (X[:, 1] + FLAG) * scale + shift])
    model = separated_fit(hidden, EVENTS)
    assert model.result.divergence.tolist() == [[[-1 * bool(shift), 0, -1, 1]]]
    assert model.coef[0] == pytest.approx(optimum(X[5:, :2], y[5:])[1], rel=1e-8)


@pytest.mark.parametrize("overlap", [1e-3, 1e-6, 1e-9])
def test_a_steep_fit_is_not_separated(overlap):
    x = np.array([-3, -2, -1, overlap, -overlap, 1, 2, 3])[:, None]
    labels = np.arange(8) >= 4
    model = jlr.fit(x, labels)
    assert model.converged
    assert model.coef[0] == pytest.approx(optimum(x, labels)[1], rel=1e-3)


def test_a_complement_is_aliased_and_the_flag_still_diverges():
    model = separated_fit(np.column_stack([X[:, 0], FLAG, ~FLAG]), EVENTS)
    assert (model.aliased, model.separated) == (["x2"], ["x1"])
    np.testing.assert_allclose(model.theta[:2], optimum(X[5:, :1], y[5:]), rtol=1e-9)


def test_counts_weights_and_offsets():
    rng = np.random.default_rng(1)
    trials, offset = rng.integers(1, 4, 200), rng.normal(size=200)
    trials[0] = 2
    successes = np.where(FLAG, trials, rng.binomial(trials, 0.4))
    expected = optimum(X[5:, :2], (successes / trials)[5:], weights=trials[5:], offset=offset[5:])
    model = separated_fit(FLAGGED, successes, trials=trials, offset=offset)
    np.testing.assert_allclose(model.theta[:3], expected, rtol=1e-9)
    successes[0] = 1
    assert jlr.fit(FLAGGED, successes, trials=trials, offset=offset).converged
    separated_fit(
        FLAGGED, successes, trials=trials, offset=offset, weights=1 * (np.arange(200) > 0)
    )


def test_without_an_intercept():
    model = separated_fit(FLAGGED, EVENTS, fit_intercept=False)
    assert (model.separated, model.intercept) == (["x2"], 0)
    assert abs(loss_gradient(model.theta, FLAGGED, EVENTS)[1][1:]).max() < 1e-9


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_only_an_unpenalised_column_can_diverge(l1_ratio):
    options = {"alpha": 2.0, "l1_ratio": l1_ratio}
    model = separated_fit(FLAGGED, EVENTS, penalty_factor=[1, 1, 0], **options)
    assert model.separated == ["x2"]
    rest = jlr.fit(FLAGGED[5:], y[5:], **options)
    np.testing.assert_allclose(model.theta[:3], rest.theta[:3], atol=1e-6)
    assert jlr.fit(FLAGGED, EVENTS, penalty_factor=[0, 0, 1], **options).converged


def test_a_bound_stops_divergence_only_on_its_own_side():
    assert jlr.fit(FLAGGED, EVENTS, upper=3.0).coef[2] == 3
    model = separated_fit(FLAGGED, EVENTS, lower=[-np.inf, -np.inf, 100])
    assert model.separated == ["x2"]
    assert model.coef[2] >= 100
    np.testing.assert_allclose(model.theta[:3], optimum(X[5:, :2], y[5:]), rtol=1e-7)


def test_a_class_that_a_flag_never_meets():
    labels = simulate(n_classes=3)[1]
    labels[:5] = [0, 1, 0, 1, 1]
    softmax = separated_fit(FLAGGED, labels)
    assert softmax.result.divergence.tolist() == [[[0] * 4, [0] * 4, [0, 0, 0, -1]]]
    assert abs(loss_gradient(softmax.theta, FLAGGED, labels)[1]).max() < 1e-8
    np.testing.assert_allclose(softmax.theta.sum(0), 0, atol=1e-9)
    each = separated_fit(FLAGGED, labels, multiclass="ovr")
    assert each.result.divergence[:, 0].tolist() == softmax.result.divergence[0].tolist()


def test_an_iteration_limit_is_kept_unless_the_data_is_separated():
    with pytest.warns(jlr.ConvergenceWarning):
        early = jlr.fit(X, y, max_iter=1)
    assert (early.status, early.n_iter) == ("max_iter", 1)
    assert abs(early.theta - optimum(X, y)).max() > 1e-4
    assert separated_fit(FLAGGED, EVENTS, max_iter=1).separated == ["x2"]


def test_sparse_levels_and_the_reference_level():
    rng = np.random.default_rng(2)
    level, labels = rng.integers(0, 40, 6000), rng.integers(0, 2, 6000)
    labels[level == 0], labels[level == 7], labels[level == 9] = 1, 0, 1
    dummies = sparse.csr_array(np.eye(40)[level][:, 1:])
    model = separated_fit(dummies, labels)
    expected = np.where(np.arange(40) == 9, np.nan, np.where(np.arange(40), -1, 1))
    np.testing.assert_array_equal(model.result.divergence[0, 0], expected)
    shares = np.bincount(level, labels) / np.bincount(level)
    np.testing.assert_allclose(model.predict_proba(dummies)[:, 1], shares[level], atol=1e-10)


def test_more_separated_members_compile_nothing(compilations):
    def fit(seed):
        Xs, Ys = zip(*(near_the_boundary(seed + each, 14, 2) for each in range(40)), strict=True)
        with warnings.catch_warnings(action="ignore", category=jlr.SeparationWarning):
            return jlr.fit_many(np.array(Xs), np.array(Ys))

    fit(0)
    compilations.clear()
    assert (fit(40).status == "separated").sum() > 10
    assert compilations == []


def test_adult_names_its_aliased_and_separated_terms_and_agrees_with_r(public_data):
    path = public_data / "bench" / "adult-train.csv.gz"
    data = pd.read_csv(path, header=None, skipinitialspace=True).add_prefix("v")
    model = separated_fit(data.drop(columns="v14"), data.v14)
    fixture = json.loads((Path(__file__).parents[1] / "r" / "separation.json").read_text())["adult"]
    estimate, error = (np.array(fixture[name], float) for name in ("estimate", "std_error"))
    np.testing.assert_array_equal(model.result.aliased[0], np.isnan(estimate))
    # R stops somewhere on the way to infinity, where its standard errors are in the hundreds.
    is_finite, divergence = error < 100, model.result.divergence[0, 0]
    np.testing.assert_array_equal(divergence, np.where(error >= 100, np.sign(estimate), 0))
    assert (abs(model.theta - estimate) < 1e-6 * error)[is_finite].all()
    assert 2 * len(data) * model.cost == pytest.approx(fixture["deviance"][0], rel=1e-9)


@pytest.mark.parametrize("added", [0, 1])
def test_a_start_far_along_the_direction_does_not_hide_it(added):
    hidden = np.column_stack([X[:, :2], added * X[:, 1] + FLAG])
    first = separated_fit(hidden, EVENTS)
    assert separated_fit(hidden, EVENTS, start=first).separated == first.separated
    far = [0, 0, -800 * added, 800]
    assert separated_fit(hidden, EVENTS, start=far, max_iter=99).separated == first.separated
    assert separated_fit(hidden, EVENTS, offset=45 * FLAG).separated == first.separated


def test_rows_that_a_direction_barely_moves_are_separated_too():
    uneven = FLAGGED.copy()
    uneven[:5, 2] = [1, 1e-2, 1e-4, 1e-7, 1e-12]
    model = separated_fit(uneven, EVENTS)
    np.testing.assert_allclose(model.theta[:3], optimum(X[5:, :2], y[5:]), rtol=1e-9)


def test_classes_that_overlap_do_not_hide_one_that_is_separated():
    """A plane cuts off the third class, so all its margins can grow."""
    for seed in range(40):
        rng = np.random.default_rng(seed)
        Z = with_ones(rng.normal(size=(45, 7)))
        Z[:, 2] = Z[:, 1] + 10.0 ** -(seed % 5) * Z[:, 2]
        y = np.where(Z[:, 1] > 0.5, 2, rng.integers(2, size=45))
        rows, others = np.nonzero(y[:, None] != np.arange(3))
        signs = (np.eye(3)[y[rows]] - np.eye(3)[others])[:, 1:]
        margins = (signs[:, :, None] * Z[rows, None]).reshape(len(rows), -1)
        is_strict, _ = Cone(margins).interior(np.zeros(16))
        assert is_strict[signs[:, 1] != 0].all()


def test_rows_of_little_weight_are_pushed_until_they_are_suspects(monkeypatch):
    sizes, search = [], Cone.interior
    monkeypatch.setattr(
        Cone, "interior", lambda cone, guess: sizes.append(len(cone.rows)) or search(cone, guess)
    )
    rng = np.random.default_rng(0)
    x, flag = rng.normal(size=300), np.arange(300) < 2
    y = (x + rng.logistic(size=300) > 0) | flag
    model = separated_fit(np.c_[x, flag], y, weights=np.where(flag, 1e-6, 1), lower=[0, -np.inf])
    assert model.status == "separated" and max(sizes) == 2
