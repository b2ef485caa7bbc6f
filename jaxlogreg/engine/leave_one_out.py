"""Approximate leave-one-out for an L2 penalty (Rad and Maleki, 2020).

From the fit to all rows, one Newton step estimates the fit without each of them. That step's
effect on the row's own prediction needs only the row's leverage.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
lazy from scipy import sparse

from jaxlogreg.families import derivatives
from jaxlogreg.planning.partition import BLOCK_ELEMENTS
from jaxlogreg.planning.plan import MAX_DENSE_PARAMETERS
from jaxlogreg.planning.problem import Problem
from jaxlogreg.rows.threads import in_threads


class LeaveOneOut:
    """`problem` has alpha 1. `removed` is the weight (n,) that leaving out each row takes away."""

    def __init__(self, problem: Problem, removed: np.ndarray) -> None:
        X, ridge = problem.X, problem.ridge[0, 1 : 1 + problem.n_columns]
        width = min(problem.n_columns, problem.n_rows + int((ridge == 0).sum()))
        if problem.n_outputs * (1 + width) > MAX_DENSE_PARAMETERS:
            raise ValueError(
                f"cv='alo' inverts a matrix over {problem.n_outputs * (1 + width):,} "
                f"parameters, and the limit is {MAX_DENSE_PARAMETERS:,}. Use folds."
            )
        self.family, self.has_intercept = problem.family, bool(problem.free[0, 0])
        self.center = 0.0
        if self.has_intercept and not problem.is_sparse:
            self.center = X.mean(0, dtype=np.float64)
        if width < problem.n_columns:
            (X, ridge), self.center = _row_space(X, self.center, ridge), 0.0
        self.X, self.ridge, self.removed = X, np.append(0, ridge), removed
        self.weights = np.ones(len(removed)) if problem.weights is None else problem.weights[0]

    def predictors(self, eta: np.ndarray, y: np.ndarray, alpha: float) -> np.ndarray:
        """One model's linear predictors (n, K), each as if its row had not been fitted."""
        n_outputs, at = eta.shape[1], (self.family, eta.T[None], y.astype(np.float64))
        slopes = derivatives.loss_and_slope(*at)[1][0].T
        curvature = derivatives.curvature(*at)[0].T.reshape(-1, n_outputs, n_outputs)
        inverse = self._inverse_hessian(curvature, alpha)

        def change(rows: slice, Z: Any) -> np.ndarray:
            spread = np.empty((Z.shape[0], n_outputs, n_outputs))
            for k, m in combinations_with_replacement(range(n_outputs), 2):
                spread[:, k, m] = spread[:, m, k] = (Z * (Z @ inverse[k, :, m])).sum(1)
            spread *= self.removed[rows, None, None]
            # A row that alone fixes a coefficient has leverage 1.
            if n_outputs == 1:
                return slopes[rows] * (spread / (1 + 1e-12 - curvature[rows] * spread))[:, 0]
            remaining = (1 + 1e-12) * np.eye(n_outputs) - curvature[rows] @ spread
            return (spread @ np.linalg.solve(remaining, slopes[rows, :, None]))[..., 0]

        return eta + np.concatenate(list(self._by_block(change)))

    def _inverse_hessian(self, curvature: np.ndarray, alpha: float) -> np.ndarray:
        n_outputs, width = curvature.shape[1], len(self.ridge)

        def part(rows: slice, Z: Any) -> np.ndarray:
            found = np.empty((n_outputs, width, n_outputs, width))
            for k, m in combinations_with_replacement(range(n_outputs), 2):
                weights = self.weights[rows] * curvature[rows, k, m]
                found[k, :, m] = found[m, :, k] = _dense(Z.T @ (Z * weights[:, None]))
            return found

        hessian = reduce(np.add, self._by_block(part))
        flat = hessian.reshape(n_outputs * width, -1)
        flat[np.diag_indices_from(flat)] += alpha * np.tile(self.ridge, n_outputs)
        by_column = np.where(flat.diagonal() > 0, flat.diagonal(), np.inf) ** -0.5
        scale = np.outer(by_column, by_column)
        # Softmax intercepts, and unpenalised dependent columns, make it singular.
        return (np.linalg.pinv(flat * scale, 1e-13, hermitian=True) * scale).reshape(hessian.shape)

    def _by_block(self, work: Callable[[slice, Any], np.ndarray]) -> Iterator[np.ndarray]:
        """`work(rows, Z)` in threads."""
        n_outputs, width = self.family.n_outputs, len(self.ridge)
        step = max(BLOCK_ELEMENTS // max(width, n_outputs**2), 2 * width)

        def run(first: int) -> np.ndarray:
            X, rows = self.X[first : first + step], slice(first, first + step)
            ones = np.full((X.shape[0], 1), float(self.has_intercept))
            if isinstance(X, np.ndarray):
                return work(rows, np.hstack([ones, X - self.center]))
            return work(rows, sparse.csr_array(sparse.hstack([ones, X])))

        firsts = range(0, len(self.weights), step)
        return (in_threads if len(firsts) > 1 else map)(run, firsts)


def _row_space(X: Any, center: Any, ridge: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """n columns, with a ridge of 1, that give the same predictions as all the penalised ones."""
    is_free = ridge == 0
    X = X - center if isinstance(X, np.ndarray) else sparse.csr_array(X)
    scaled = X * np.where(is_free, np.inf, ridge) ** -0.5
    values, vectors = np.linalg.eigh(_dense(scaled @ scaled.T))
    columns = np.hstack([vectors * np.sqrt(values.clip(0)), _dense(X[:, is_free])])
    return columns, np.append(np.ones(len(values)), ridge[is_free])


def _dense(matrix: Any) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
