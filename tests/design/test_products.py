"""Every storage format gives the sums that NumPy gives on the dense matrix."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from jaxlogreg.design.dense import Dense
from jaxlogreg.engine import layout
from jaxlogreg.engine.problem import Problem
from jaxlogreg.engine.threads import ThreadedRows, double_precision
from jaxlogreg.objective import terms
from jaxlogreg.objective.losses import Logistic
from tests.reference import with_ones

N_ROWS, N_COLUMNS = 4501, 40


def misaligned(X, order, by):
    buffer = np.empty(X.size + by + 64, X.dtype)
    start = -buffer.ctypes.data % 64 // X.itemsize + by
    view = buffer[start : start + X.size].reshape(X.shape, order=order)
    view[:] = X
    buffer[:start] = buffer[start + X.size :] = np.nan  # must never reach a sum
    return view


def uneven(X):
    lengths = np.random.default_rng(0).integers(0, 7, len(X)) ** 2
    return sparse.csr_array(X * (np.arange(N_COLUMNS) < lengths[:, None]))


FORMATS = {
    "row-major": lambda X: misaligned(X, "C", 3),
    "column-major": lambda X: misaligned(X, "F", 5),
    "float32": lambda X: misaligned(X.astype(np.float32), "C", 13),
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "sparse": lambda X: sparse.csr_array(X * (X > 1)),
    "uneven sparse": uneven,
    "sparse with full columns": lambda X: sparse.csr_array(
        np.where(np.arange(N_COLUMNS) % 20 == 7, X + 5, X * (X > 1.5))
    ),
}


def all_products(block, likelihood, theta, options):
    return (
        terms.loss_and_gradient(block, likelihood, theta)[1],
        terms.hessian_blocks(block, likelihood, theta, options),
        terms.hessian_diagonal(block, likelihood, theta, options)[1],
    )


def test_the_gram_matrix_of_wide_data(x64):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(20, 301)), rng.random(20)
    gram = Dense(X[None]).gram(weights[None, None], X[:1], np.float64)[0, 0]
    Z = with_ones(X - X[0])
    np.testing.assert_allclose(gram, (Z.T * weights) @ Z, atol=1e-12)


@pytest.mark.parametrize("name", FORMATS)
def test_sums_over_pieces(name):
    rng = np.random.default_rng(1)
    X = FORMATS[name](rng.normal(size=(N_ROWS, N_COLUMNS)))
    y, weights = rng.random((2, N_ROWS)) < 0.4, rng.random((1, N_ROWS))
    theta, center = rng.normal(size=(2, 1, 1 + N_COLUMNS)) / 9, rng.normal(size=(1, N_COLUMNS))
    free = np.ones((1, 1 + N_COLUMNS), bool)
    problem = Problem(X, y, Logistic(), np.zeros((2, 1)), free, weights)
    with double_precision():
        gradient, hessian, diagonal = ThreadedRows(layout.shared_pieces(problem)).sum(
            all_products, problem.likelihood, theta, terms.GramOptions(center, np.float64)
        )
    Z = with_ones(X)
    centered = Z - np.append(0, center)
    for model in range(2):
        p = expit(Z @ theta[model, 0])
        expected = (centered.T * (weights * p * (1 - p))) @ centered
        np.testing.assert_allclose(gradient[model], weights * (p - y[model]) @ Z, atol=1e-9)
        np.testing.assert_allclose(hessian[model, 0], expected, atol=1e-9)
        np.testing.assert_allclose(diagonal[model, 0], np.diag(expected)[1:], atol=1e-9)
