"""Every storage format gives the sums that NumPy gives on the dense matrix."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from jaxlogreg.families import Logit
from jaxlogreg.objective import terms
from jaxlogreg.penalties.penalty import Penalty
from jaxlogreg.planning import partition
from jaxlogreg.planning.problem import Problem
from jaxlogreg.routes import compiled, direct
from jaxlogreg.rows.programs import CompiledRows
from jaxlogreg.rows.threads import Arithmetic
from tests.reference import with_ones

N_ROWS, N_COLUMNS = 4501, 60


def uneven(X):
    lengths = np.random.default_rng(0).integers(0, 8, len(X)) ** 2
    return sparse.csr_array(X * (np.arange(N_COLUMNS) < lengths[:, None]))


def with_full_columns(X, threshold):
    return sparse.csr_array(np.where(np.arange(N_COLUMNS) == 7, X + 5, X * (threshold < X)))


FORMATS = {
    "row-major": lambda X: X,
    "column-major": np.asfortranarray,
    "narrow": lambda X: X[:, :5],
    "float32": lambda X: X.astype(np.float32),
    "integers": lambda X: (10 * X).astype(np.int8),
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "uneven sparse": uneven,
    "sparse with a full column": lambda X: with_full_columns(X, 1.5),
    "very sparse with a full column": lambda X: with_full_columns(X, 3),
}
ROWS = {
    "direct": (lambda problem, center: direct.rows_of([problem], center), 1e-12),
    "float32": (lambda problem, center: direct.rows_of([problem], center, np.float32), 1e-5),
    "compiled": (lambda problem, center: CompiledRows(compiled.piece_of(problem, center)), 1e-12),
}


def all_products(block, family, theta):
    return (
        terms.loss_and_gradient(block, family, theta)[1],
        terms.hessian_blocks(block, family, theta),
        terms.hessian_diagonal(block, family, theta)[1],
    )


@pytest.mark.parametrize("kind", ROWS)
@pytest.mark.parametrize("name", FORMATS)
def test_sums_over_blocks(name, kind, monkeypatch):
    monkeypatch.setattr(partition, "BLOCK_PREDICTORS", 2000)
    monkeypatch.setattr(partition, "THREADS_FROM", 0)
    rng, (rows_of, precision) = np.random.default_rng(1), ROWS[kind]
    X = FORMATS[name](rng.normal(size=(N_ROWS, N_COLUMNS)))
    width = 1 + X.shape[1]
    y, weights = rng.random((2, N_ROWS)) < 0.4, rng.random((1, N_ROWS))
    theta, center = rng.normal(size=(2, 1, width)) / 20, rng.normal(size=(1, width - 1))
    problem = Problem(X, y, Logit(), Penalty(np.zeros((2, 1))), np.ones((1, width), bool), weights)
    with Arithmetic():
        gradient, hessian, diagonal = rows_of(problem, center).sum(all_products, Logit(), theta)
    Z = with_ones(X)
    centered = Z - np.append(0, center)
    for model in range(2):
        p = expit(Z @ theta[model, 0])
        expected = (centered.T * (weights * p * (1 - p))) @ centered
        atol = precision * expected.max()
        np.testing.assert_allclose(gradient[model], weights * (p - y[model]) @ Z, atol=atol)
        np.testing.assert_allclose(hessian[model, 0], expected, atol=atol)
        np.testing.assert_allclose(diagonal[model, 0], np.diag(expected), atol=atol)
