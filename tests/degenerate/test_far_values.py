"""Data that can pass for converged, separated or dependent when it is not."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import jaxlogreg as jlr
from jaxlogreg.inputs import reservoir
from jaxlogreg.planning import plan, rounds
from tests.differential.judge import fault
from tests.differential.problems import Problem
from tests.reference import optimum

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
y = X[:, 0] + RNG.logistic(size=200) > 0


def with_far_event(value, X=X, y=y):
    """The first row is so far on its own side that it adds nothing to the fit of the others."""
    X, y = X.copy(), y.copy()
    X[0, 0], y[0] = value, True
    return X, y


def chunks(X, y):
    return lambda: zip(np.array_split(X, 3), np.array_split(y, 3), strict=True)


LASSO = {"alpha": 1.0, "l1_ratio": 1.0}
FITS = {
    "plain": jlr.fit,
    "ridge": lambda X, y: jlr.fit(X, y, alpha=1.0),
    "lasso": lambda X, y: jlr.fit(X, y, **LASSO),
    "bounds": lambda X, y: jlr.fit(X, y, lower=-5),
    "path": lambda X, y: jlr.fit_path(X, y, alphas=[10, 1, 0.1])[0],
    "batch": lambda X, y: jlr.fit_many(X, [y, y], **LASSO)[1],
    "stream": lambda X, y: jlr.fit_stream(chunks(X, y), **LASSO),
    "gradient steps": lambda X, y: jlr.fit(X, y, **LASSO),
}


@pytest.mark.parametrize("value", [999_999_999, 1e12])
@pytest.mark.parametrize("name", FITS)
def test_a_far_row_on_its_own_side_changes_nothing(name, value, monkeypatch):
    expected = FITS[name](X[1:], y[1:]).theta
    if name == "gradient steps":
        monkeypatch.setattr(rounds, "MAX_NEWTON_PARAMETERS", 1)
        monkeypatch.setattr(plan, "NARROW_PARAMETERS", 1)
    model = FITS[name](*with_far_event(value))
    assert model.converged
    np.testing.assert_allclose(model.theta, expected, atol=2e-4)


@pytest.mark.parametrize("n_far", [1, 5])
@pytest.mark.parametrize("name", ["plain", "bounds", "sparse", "stream", "batch"])
def test_rows_that_are_far_in_two_columns_do_not_alias_them(name, n_far):
    fit = {
        "sparse": lambda X, y: jlr.fit(sparse.csr_array(X), y),
        "stream": lambda X, y: jlr.fit_stream(chunks(X, y)),
        "batch": lambda X, y: jlr.fit_many(X, [y, y])[1],
    }.get(name, FITS.get(name))
    rows, labels = np.column_stack([X, X[:, 2]]), y.copy()
    rows[:n_far, :2], labels[:n_far] = 999_999_999, True
    model = fit(rows if name != "bounds" else rows[:, :3], labels)
    assert model.converged
    assert model.aliased == ([] if name == "bounds" else ["x3"])
    np.testing.assert_allclose(model.theta[:4], optimum(X[n_far:], y[n_far:]), atol=2e-4)


def large():
    rng = np.random.default_rng(4)
    X = rng.normal(size=(300_000, 4))
    X[:, 3] = np.arange(300_000) < 8
    return X, X[:, :3] @ [-1.3, -1.5, 0.02] + rng.logistic(size=300_000) > 0


def test_a_far_row_outside_the_sample():
    X, y = large()
    X[123_456, 2], y[123_456] = 1e9, False
    model = jlr.fit(X, y)
    problem = Problem(0, X, 1 * y, np.ones(len(y)), np.zeros(len(y)), "none", "fit", 0)
    assert (model.status, fault(problem, 0, model.theta, model.status)) == ("converged", None)
    assert model.table()["std_error"].notna().all()


def test_a_route_that_cannot_search_the_rows_claims_no_separation():
    found = jlr.solve(*map(jnp.asarray, with_far_event(1e6)))
    assert found.converged
    np.testing.assert_allclose(found.theta, optimum(X[1:], y[1:]), atol=1e-3)
    rows, labels = with_far_event(-1e12, *large())
    model = jlr.fit_stream(chunks(rows, labels))
    assert model.converged
    np.testing.assert_allclose(model.theta, optimum(rows[1:], labels[1:]), atol=1e-4)


@pytest.mark.parametrize(("far_class", "status"), [(0, "STALLED"), (None, "SEPARATED")])
def test_a_direction_lost_in_rounding_is_not_proof_of_separation(far_class, status):
    """The flagged rows lack class 0, but for one whose far value leaves it no curvature."""
    rows, labels = X.copy(), np.digitize(X[:, 1] - X[:, 0], [-0.5, 0.5]) * (np.arange(200) % 5 > 0)
    rows[:, 2], labels[:7] = np.arange(200) < 7, [1, 1, 2, 1, 2, 1, 2]
    if far_class is not None:
        rows[0, 0], labels[0] = 1000, far_class
    with jax.enable_x64(True):
        assert jlr.Status(jlr.solve(rows, labels, n_classes=3).status).name == status


@pytest.mark.parametrize("side", [{"lower": 0}, {"upper": 0}])
def test_classes_that_diverge_together_from_a_bound_do_not_converge(side, monkeypatch):
    monkeypatch.setattr(reservoir, "MOST_ROWS", 50)
    flag, labels = np.arange(200) < 8, np.arange(200) % 3
    labels[flag] = np.arange(8) % 2
    rows = flag[:, None] * (1.0 if "lower" in side else -1.0)
    with pytest.warns(jlr.SeparationWarning):
        assert jlr.fit_stream(chunks(rows, labels), **side).status == "separated"


@pytest.mark.parametrize("weights", [None, np.ones(200)])
@pytest.mark.parametrize("coded", [[0, 100], [0, 99], [0, 199]])
def test_two_codes_do_not_become_the_centre(coded, weights):
    rows, labels = X.copy(), y.copy()
    rows[coded, 0], labels[coded] = 99_999_999, True
    assert jlr.fit(rows, labels, weights=weights, firth=True).converged


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("case", ["softmax", "weights", "firth"])
def test_hard_problems_converge(case, seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(200, 3) if case == "softmax" else (60, 45))
    labels = np.digitize(
        rows[:, 0] + rng.logistic(size=len(rows)), [0, 1][: 1 + (case == "softmax")]
    )
    weights, offset = np.ones(len(rows)), np.zeros(len(rows))
    if case == "softmax":
        rows[0, 0], offset, options = 1e9, np.zeros((200, 3)), {}
    elif case == "weights":
        weights, options = np.exp(4 * rng.normal(size=60)), LASSO
    else:
        offset, options = rng.choice([-100.0, 100.0], 60), {"firth": True}
    model = jlr.fit(rows, labels, weights=weights, offset=offset, **options)
    penalty = {"softmax": "none", "weights": "lasso", "firth": "firth"}[case]
    problem = Problem(0, rows, labels, weights, offset, penalty, "fit", model.alpha)
    assert (model.status, fault(problem, model.alpha, model.theta, "converged")) == (
        "converged",
        None,
    )


SHARES = RNG.dirichlet(np.ones(4), 200)
WITH_TOTAL = np.column_stack([SHARES[:, :3], SHARES.sum(1)])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_total_that_is_one_but_for_rounding_is_aliased(form):
    assert np.ptp(WITH_TOTAL[:, 3]) > 0
    model = jlr.fit(form(WITH_TOTAL), y)
    assert (model.converged, model.aliased) == (True, ["x3"])
    np.testing.assert_allclose(model.theta[:4], optimum(SHARES[:, :3], y), rtol=1e-6)


def test_standardising_does_not_blow_up_rounding():
    model, without = (
        jlr.fit(own, y, alpha=1, standardize=True) for own in (WITH_TOTAL, SHARES[:, :3])
    )
    np.testing.assert_allclose(model.theta, np.append(without.theta, 0), atol=1e-6)


@pytest.mark.parametrize("scale", [1e-170, 1e-200, 1e170, 1e200])
def test_a_column_outside_the_range_of_scales_is_refused(scale):
    with pytest.raises(ValueError, match="squares"):
        jlr.fit(X * [1, scale, 1], y)


@pytest.mark.parametrize("code", [999999999, 1e12])
def test_a_code_too_far_to_tell_from_its_flag_does_not_pass_for_converged(code):
    flag = np.arange(len(y)) < 20
    with pytest.warns(jlr.ConvergenceWarning, match="replace codes"):
        assert jlr.fit(np.c_[np.where(flag, code, X[:, 0]), flag], y).status == "stalled"


def test_a_flag_for_the_rows_with_a_far_code_is_not_aliased():
    """The flag takes up whatever the code is, so zero in its place gives the same slope."""
    flag = np.arange(len(y)) < 20
    coded, plain = (jlr.fit(np.c_[np.where(flag, code, X[:, 0]), flag], y) for code in (1e7, 0))
    assert coded.converged
    np.testing.assert_allclose(coded.coef[0], plain.coef[0], 1e-4)


def test_a_long_stream_does_not_take_rows_in_opposite_tails_for_separation(monkeypatch):
    """The flag's two rows are an event and a non-event, so its coefficient is finite."""
    monkeypatch.setattr(reservoir, "MOST_ROWS", 50)
    rows, labels = np.c_[X[:, 0], np.arange(len(y)) < 2], np.array(y, float)
    rows[:2, 0], labels[:2] = (3000, -15), (1, 0)
    with pytest.warns(jlr.ConvergenceWarning):
        model = jlr.fit_stream(lambda: [(rows[:100], labels[:100]), (rows[100:], labels[100:])])
    assert model.status == "stalled"
    np.testing.assert_allclose(model.coef[0], optimum(X[2:, :1], y[2:])[1], 1e-4)
