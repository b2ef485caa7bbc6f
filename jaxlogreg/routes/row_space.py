"""Ridge fits with far more columns than rows, in as many columns as there are rows.

The optimum's coefficients are a combination of the rows. So any L with LLᵀ = XXᵀ, put in the place
of X, has the same linear predictors and the same penalty at its own optimum.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from jaxlogreg.planning.problem import Problem
from jaxlogreg.routes.direct import center_of

PANEL_ELEMENTS = 2**18
NEGLIGIBLE = 1e-8
"""Rounding of this size, relative to the penalty, moves the cost by about its square."""


@dataclass(frozen=True)
class RowSpace:
    """`lower` is L for the columns of `problem`, less `center` and times `scale`.

    It `is_exact` unless the columns' scales are so uneven that XXᵀ has lost the small ones.
    """

    problem: Problem
    center: np.ndarray
    scale: np.ndarray
    lower: np.ndarray
    is_exact: bool

    @classmethod
    def of(cls, problem: Problem) -> RowSpace | None:
        """None where X is not finite."""
        center = center_of(problem)[0]
        scale = (
            problem.models(slice(1)).ridge[0, 1 : 1 + len(center)] / problem.penalty.alpha[0]
        ) ** -0.5
        products = sum(panel @ panel.T for _, panel in _panels(problem.X, center, scale))
        rounding = 4 * np.finfo(np.float64).eps * np.trace(products)
        if not 0 < rounding < np.inf:
            return None
        try:
            lower = np.linalg.cholesky(products + rounding * np.eye(problem.n_rows))
        except np.linalg.LinAlgError:
            return None
        curvature = 1 / 4 if problem.weights is None else problem.weights.max() / 4
        is_exact = rounding * curvature <= NEGLIGIBLE * problem.penalty.alpha.min()
        return cls(problem, center, scale, lower, bool(is_exact))

    @property
    def narrow(self) -> Problem:
        free = self.problem.free[:, : 1 + len(self.lower)]
        return replace(self.problem.with_penalty(factor=None, unit=None), X=self.lower, free=free)

    def widened(self, theta: np.ndarray) -> np.ndarray:
        """From the parameters (M, P) of `narrow` to those of the problem."""
        by_output = theta.reshape(-1, 1 + len(self.lower))
        by_row = np.linalg.solve(self.lower.T, by_output[:, 1:].T).T
        wide = np.empty((len(by_output), 1 + len(self.center)))
        for columns, panel in _panels(self.problem.X, self.center, self.scale):
            wide[:, 1:][:, columns] = by_row @ panel * self.scale[columns]
        wide[:, 0] = by_output[:, 0] - wide[:, 1:] @ self.center
        return wide.reshape(len(theta), -1)


def _panels(
    X: np.ndarray, center: np.ndarray, scale: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    width, is_scaled = max(PANEL_ELEMENTS // len(X), 256), (scale != 1).any()
    for first in range(0, X.shape[1], width):
        columns = slice(first, first + width)
        panel = X[:, columns] - center[columns]
        yield columns, panel * scale[columns] if is_scaled else panel
