"""Fitted values, scores and curvature row by row, as (M, n, K) and (M, n, K, K)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.families import Family, derivatives
from jaxlogreg.inputs import prediction
from jaxlogreg.objective import terms
from jaxlogreg.planning.problem import Problem
from jaxlogreg.rows.block import Block, own_labels


class _AllRows(NamedTuple):
    X: Any

    def times(self, theta: np.ndarray) -> np.ndarray:
        columns = theta.reshape(-1, theta.shape[2]).T
        return (prediction.times(self.X, columns[1:]) + columns[0]).T.reshape(*theta.shape[:2], -1)


@dataclass(frozen=True)
class RowFit:
    """All rows as one `block`, at `theta` (M, K, P)."""

    family: Family
    block: Block
    theta: np.ndarray

    @classmethod
    def of(cls, problem: Problem, theta: np.ndarray) -> RowFit:
        X: Any = _AllRows(problem.X)
        y = own_labels(problem.y, problem.events, np.float64)
        return cls(problem.family, Block(X, y, None, problem.offset), theta)

    @cached_property
    def eta(self) -> np.ndarray:
        return terms.linear_predictor(self.block, self.family, self.theta)

    @cached_property
    def scores(self) -> np.ndarray:
        """Minus the slopes."""
        with np.errstate(all="ignore"):
            return -derivatives.loss_and_slope(self.family, self.eta, self.block.y)[1].swapaxes(
                1, 2
            )

    @property
    def information(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            labels = self.family.information_labels(self.eta, self.block.y)
            flat = derivatives.curvature(self.family, self.eta, labels).swapaxes(1, 2)
        return flat.reshape(*flat.shape[:2], self.eta.shape[1], -1)

    @property
    def excess_loss(self) -> np.ndarray:
        """(M, n, 1): above that of a model that predicts each row's own share."""
        with np.errstate(all="ignore"):
            losses = derivatives.loss(self.family, self.eta, self.block.y).swapaxes(1, 2)
            return losses - self.family.saturated_loss(self.block.y)[..., None]

    def residuals_and_variances(self) -> tuple[np.ndarray, np.ndarray]:
        """For the event, or for each class."""
        family, y, offset = self.family, self.block.y, self.block.offset
        eta = self.block.X.times(family.linear(self.theta)) + (0 if offset is None else offset)
        own = eta.swapaxes(1, 2) if family.n_outputs > 1 else eta[:, 0]
        chances = family.fitted(self.theta).probabilities(own)
        if family.is_binary:
            (against, event), y = np.split(chances, 2, -1), y[..., None]
            return y * against - (1 - y) * event, event * against
        is_soft, classes = family.has_vector_labels, np.arange(family.n_classes)
        return (y.swapaxes(1, 2) if is_soft else y[..., None] == classes) - chances, chances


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
