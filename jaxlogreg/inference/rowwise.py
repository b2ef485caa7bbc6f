"""Fitted values, scores and curvature row by row, as (M, n, K) and (M, n, K, K)."""

from dataclasses import dataclass

import numpy as np

from jaxlogreg import prediction
from jaxlogreg.engine.problem import Problem


@dataclass(frozen=True)
class RowFit:
    """`rest` is 1 − `fitted`, without the rounding of that subtraction."""

    eta: np.ndarray
    observed: np.ndarray
    fitted: np.ndarray
    rest: np.ndarray

    @classmethod
    def of(cls, problem: Problem, theta: np.ndarray) -> "RowFit":
        n_models, n_outputs, width = theta.shape
        columns = theta.reshape(-1, width).T
        eta = prediction.times(problem.X, columns[1:]) + columns[0]
        eta = eta.reshape(-1, n_models, n_outputs).swapaxes(0, 1)
        if problem.offset is not None:
            eta = eta + problem.offset.swapaxes(1, 2)
        if n_outputs > 1:
            fitted = prediction.probabilities(eta, None, "softmax")
            marks = problem.y[..., None] == np.arange(n_outputs)
            return cls(eta, 1.0 * marks, fitted, 1 - fitted)
        both = prediction.probabilities(eta, 1, "")
        observed = problem.y if problem.events is None else problem.y == problem.events
        return cls(eta, 1.0 * observed[..., None], both[..., 1], both[..., 0])

    @property
    def residual(self) -> np.ndarray:
        return self.observed * self.rest - (1 - self.observed) * self.fitted

    @property
    def curvature(self) -> np.ndarray:
        fitted, rest = self.fitted, self.rest
        own = np.eye(fitted.shape[-1], dtype=bool)
        return fitted[..., None] * np.where(own, rest[..., None], -fitted[..., None, :])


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
