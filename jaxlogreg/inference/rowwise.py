"""Fitted values, scores and curvature row by row, as (M, n, K) and (M, n, K, K)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jaxlogreg.families import Family, derivatives
from jaxlogreg.inputs import prediction
from jaxlogreg.planning.problem import Problem
from jaxlogreg.rows.block import own_labels


@dataclass(frozen=True)
class RowFit:
    """`eta` (M, K, n) and `y` (M, n) are as in a block."""

    family: Family
    eta: np.ndarray
    y: np.ndarray

    @classmethod
    def of(cls, problem: Problem, theta: np.ndarray) -> "RowFit":
        columns = theta.reshape(-1, theta.shape[2]).T
        eta = (prediction.times(problem.X, columns[1:]) + columns[0]).T.reshape(
            *theta.shape[:2], -1
        )
        eta = eta if problem.offset is None else eta + problem.offset
        return cls(problem.family, eta, own_labels(problem.y, problem.events, np.float64))

    def _by_row(self, function: Any, part: int | None = None) -> np.ndarray:
        with np.errstate(all="ignore"):
            found = function(self.family, self.eta, self.y)
        return (found if part is None else found[part]).swapaxes(1, 2)

    @cached_property
    def residual(self) -> np.ndarray:
        return -self._by_row(derivatives.loss_and_slope, 1)

    @property
    def curvature(self) -> np.ndarray:
        flat, size = self._by_row(derivatives.curvature), self.eta.shape[1]
        return flat.reshape(*flat.shape[:2], size, size)

    @property
    def variance(self) -> np.ndarray:
        return self._by_row(derivatives.pearson_variance)

    @property
    def excess_loss(self) -> np.ndarray:
        """(M, n, 1): above that of a model that predicts each row's own share."""
        return self._by_row(derivatives.loss) - self.family.saturated_loss(self.y)[..., None]


def discounted(residual: np.ndarray, hat: np.ndarray, power: float) -> np.ndarray:
    """(I − hat)^−power · residual, for a power of ½ or 1. NaN where a row has leverage 1."""
    with np.errstate(all="ignore"):
        if hat.shape[-1] == 1:
            return residual / np.where(hat[..., 0] < 1 - 1e-10, 1 - hat[..., 0], np.nan) ** power
        left = np.eye(hat.shape[-1]) - hat
        is_regular = np.linalg.det(left) > 1e-10
        left[~is_regular] = np.eye(hat.shape[-1])
        inverted = np.linalg.inv(left)
        if power != 1:
            # Denman and Beavers' square root, since the matrices are not symmetric.
            root, inverted = left, np.broadcast_to(np.eye(hat.shape[-1]), left.shape)
            while abs(root @ inverted - np.eye(hat.shape[-1])).max() > 1e-10:
                root, inverted = (
                    (root + np.linalg.inv(inverted)) / 2,
                    (inverted + np.linalg.inv(root)) / 2,
                )
        return np.where(is_regular[..., None], (inverted @ residual[..., None])[..., 0], np.nan)
