"""Data large enough for threads and a sampled Hessian, which must never affect the answer."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

import jaxlogreg as jlr
from tests.reference import SOLVERS, assert_at_optimum, loss_gradient, simulate

N_ROWS, N_COLUMNS = 100_003, 12
X, y = simulate(N_ROWS, N_COLUMNS)
ROW = np.arange(N_ROWS)


def with_column(values):
    return np.column_stack([X[:, 1:], values]), y


CASES = {
    "plain": lambda: (X, y),
    "fortran": lambda: (np.asfortranarray(X), y),
    "float32": lambda: (X.astype(np.float32), y),
    "sorted by label": lambda: (X[y.argsort()], np.sort(y)),
    "rare events": lambda: simulate(N_ROWS, N_COLUMNS, intercept=-8),
    "rare column": lambda: with_column(ROW % 9001 == 5000),
    "column in one stretch": lambda: with_column((ROW > 3000) & (ROW < 6000)),
    "rare difference": lambda: with_column(X[:, 1] + (ROW % 9001 == 5000)),
    "heavy tails": lambda: with_column(X[:, 0] / np.roll(X[:, 1], 1)),
    "nearly dependent": lambda: with_column(X[:, 1] + 1e-4 * X[:, 0]),
    "beyond float32": lambda: with_column(1e25 * X[:, 0]),
    "below float32": lambda: with_column(1e-25 * X[:, 0]),
    "nearly separable": lambda: (X, np.random.default_rng(1).random(N_ROWS) < expit(300 * X[:, 0])),
}


def test_the_data_is_large_enough():
    assert jlr.fit(X, y).plan.stride > 1


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("case", CASES)
def test_awkward_data(case, alpha):
    X, y = CASES[case]()
    model = jlr.fit(X, y, alpha=alpha)
    assert model.converged
    assert_at_optimum(model.theta, X, y, alpha=alpha)


@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver(solver):
    unscaled = X * np.geomspace(1e-3, 1e3, N_COLUMNS) + 5
    assert_at_optimum(jlr.fit(unscaled, y, solver=solver).theta, unscaled, y)


def test_heavy_weights_and_an_offset():
    options = {"weights": np.exp(4 * np.roll(X[:, 0], 1)), "offset": X[:, 1] + 30}
    assert_at_optimum(jlr.fit(X, y, **options).theta, X, y, **options)


def test_a_missing_value_outside_the_sample_is_found():
    with pytest.raises(ValueError, match="row 100002, column 11"):
        jlr.fit(*with_column(np.where(ROW == N_ROWS - 1, np.nan, X[:, 0])))


def test_aliasing_and_separation_are_found():
    assert jlr.fit(*with_column(X[:, 1] - X[:, 2])).aliased == ["x11"]
    with pytest.warns(jlr.SeparationWarning):
        model = jlr.fit(*with_column(X[:, 1] + (ROW % 9001 == 5000) * y))
    assert model.status == "separated"


@pytest.mark.parametrize("multiclass", ["softmax", "ovr"])
def test_float32_passes_leave_no_trace_on_shifted_columns(multiclass):
    X, y = simulate(9000, N_COLUMNS, n_classes=10)
    model = jlr.fit(X + 2000, y, alpha=1, multiclass=multiclass)
    theta, labels = (model.theta, y) if multiclass == "softmax" else (model.theta[1], y == 1)
    theta = np.concatenate(
        [theta[..., :1] + 2000 * theta[..., 1:].sum(-1, keepdims=True), theta[..., 1:]], -1
    )
    gradient = loss_gradient(theta, X, labels)[1]
    gradient[..., 1:] += theta[..., 1:]
    assert model.converged
    np.testing.assert_allclose(gradient, 0, atol=3e-3)  # its standard deviation is about 30


def random_sparse(n_rows, n_columns, per_row, seed=0):
    rng = np.random.default_rng(seed)
    rows = rng.zipf(1.3, n_rows * per_row) % n_rows  # some rows are very long, and many empty
    entries = (rng.random(len(rows)), (rows, rng.integers(n_columns - 1, size=len(rows))))
    return sparse.coo_array(entries, shape=(n_rows, n_columns)), rng.integers(3, size=n_rows)


def test_any_sparse_format_gives_the_dense_model():
    X, y = random_sparse(3000, 60, 5)
    expected = jlr.fit(X.toarray(), y > 0, alpha=1).theta
    order = X.row.argsort(kind="stable")
    pointers = np.searchsorted(X.row[order], np.arange(3001)).astype(np.int64)
    messy = sparse.csr_array((X.data[order], X.col[order].astype(np.int64), pointers), X.shape)
    before = messy.indices.copy()
    for form in (X, messy, sparse.csc_matrix(X), X.tolil()):
        model = jlr.fit(form, y > 0, alpha=1)
        np.testing.assert_allclose(model.theta, expected, atol=1e-5)
        np.testing.assert_allclose(model.predict_proba(form), model.predict_proba(X.toarray()))
    np.testing.assert_array_equal(messy.indices, before)


@pytest.mark.parametrize("multiclass", ["softmax", "ovr"])
def test_sparse_data_too_wide_for_a_hessian(multiclass):
    X, y = random_sparse(2000, 30_000, 20)
    model = jlr.fit(X, y, alpha=1, multiclass=multiclass)
    theta, labels = (model.theta, y) if multiclass == "softmax" else (model.theta[1], y == 1)
    cost, gradient = loss_gradient(theta, X.tocsr(), labels)
    gradient[..., 1:] += theta[..., 1:]
    assert (gradient**2).sum() / 2 <= 1e-8 * cost  # the penalty's curvature alone is 1


def test_a_lasso_with_a_sampled_hessian_meets_its_conditions():
    rare = (ROW % 9001 == 5000) * (10.0 * y - 4)
    X, _ = with_column(rare)
    model = jlr.fit(X, y, alpha=3, l1_ratio=1)
    slopes = loss_gradient(model.theta, X, y)[1]
    assert model.converged
    assert model.coef.all()
    np.testing.assert_allclose(slopes, np.append(0, -3 * np.sign(model.coef)), atol=0.05)


def test_an_intercept_alone_with_rare_events():
    events = np.arange(1_200_000) % 10_000 == 0
    assert jlr.fit(np.empty((len(events), 0)), events).intercept == pytest.approx(-np.log(9999))
