"""The covariance of `theta`, kept for centred columns so that one like a year loses nothing."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jaxlogreg.cholesky import SPLIT_FROM, inverse_on_host
from jaxlogreg.families import Family

CHUNK_ELEMENTS = 2**20
MOST_INFLATION = 1e8
"""A Cholesky inverse with a larger diagonal may owe it to the raise that made it definite."""


@dataclass(frozen=True)
class Covariance:
    """`matrix` is (M, K, 1 + d, K, 1 + d), for the model written in [1, X − center].

    `center` is (M, d). A parameter that was held has zeros, and so has softmax's first class.
    """

    matrix: np.ndarray
    center: np.ndarray

    @property
    def flat(self) -> np.ndarray:
        """(M, P, P)."""
        return flattened(self.matrix)

    def uncentred(self, family: Family, reference: int = 0) -> np.ndarray:
        """As reported, for the user's own columns; for softmax against the class `reference`."""
        matrix = self.matrix.copy()
        matrix[..., 0] -= np.einsum("mkplq,mq->mkpl", matrix[..., 1:], self.center)
        matrix[:, :, 0] -= np.einsum("mkplq,mp->mklq", matrix[:, :, 1:], self.center)
        if reference:
            matrix -= matrix[:, [reference]]
            matrix -= matrix[:, :, :, [reference]]
        return family.reported(family.reported(matrix).swapaxes(2, 4)).swapaxes(2, 4)

    def std_errors(self, family: Family, reference: int = 0) -> np.ndarray:
        """(M, K, 1 + d)."""
        with np.errstate(invalid="ignore"):
            return np.sqrt(np.einsum("mkpkp->mkp", self.uncentred(family, reference)))

    def centred(self, gradients: np.ndarray) -> np.ndarray:
        """Gradients by theta (M, Q, K, 1 + d), as those (M, Q, P) that go with `flat`."""
        centred = gradients.copy()
        centred[..., 1:] -= gradients[..., :1] * self.center[:, None, None]
        return centred.reshape(*centred.shape[:2], -1)

    def of_gradients(self, gradients: np.ndarray) -> np.ndarray:
        """The delta method: variances (M, Q) of quantities with gradients (M, Q, K, 1 + d)."""
        centred = self.centred(gradients)
        variances = np.einsum("mqp,mqp->mq", centred @ self.flat, centred)
        if not (variances < 0).any():
            return variances
        # Clusters in two ways can give a variance that is negative by more than rounding.
        size = np.einsum("mqp,mpp->mq", centred**2, abs(self.flat))
        return np.where(variances < -1e-9 * size, np.nan, np.maximum(variances, 0))

    def of_predictors(self, X: np.ndarray) -> np.ndarray:
        """The covariance of each row's linear predictors: (M, n, K, K). X may be sparse."""
        n_models, n_outputs, width = self.matrix.shape[:3]
        found = np.empty((n_models, X.shape[0], n_outputs, n_outputs))
        step = max(CHUNK_ELEMENTS // (n_outputs**2 * width), 16)
        for own, matrix, center in zip(found, self.matrix, self.center, strict=True):
            by_column = matrix.swapaxes(0, 1).reshape(width, -1)
            constant = by_column[0] - center @ by_column[1:]
            for start in range(0, X.shape[0], step):
                rows = X[start : start + step]
                half = (rows @ by_column[1:] + constant).reshape(-1, n_outputs**2, width)
                centred = (rows if isinstance(rows, np.ndarray) else rows.toarray()) - center
                whole = half[..., 0] + np.einsum("nkq,nq->nk", half[..., 1:], centred)
                own[start : start + step] = whole.reshape(-1, n_outputs, n_outputs)
        return found

    def of_rows(self, family: Family, X: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """As `of_predictors`, for those that the family's loss takes, given the labels (n,)."""
        width = 1 + X.shape[1]
        center, flat = self.center[:, : width - 1], self.flat[0]
        spread = Covariance(self.matrix[:, :, :width, :, :width], center).of_predictors(X)
        if not family.is_ordered:
            return lambda y: spread
        across = np.pad(flat[:width, width:], ((0, 0), (2, 1)))
        across = across[0] - center[0] @ across[1:] + X @ across[1:]
        among = np.pad(flat[width:, width:], (2, 1))

        def at_cuts(y: np.ndarray) -> np.ndarray:
            cuts = np.add.outer(y.astype(np.intp), [1, 0])
            own = np.take_along_axis(across, cuts, 1)
            return spread - own[:, None] - own[:, :, None] + among[cuts[:, None], cuts[:, :, None]]

        return at_cuts

    def around(self, meat: np.ndarray) -> Covariance:
        """The sandwich with this covariance as its bread. `meat` has the same centre."""
        product = self.flat @ flattened(meat) @ self.flat
        return Covariance(product.reshape(self.matrix.shape), self.center)

    def times(self, factor: np.ndarray | float) -> Covariance:
        """`factor` is a number, or one for each model."""
        return Covariance(self.matrix * np.reshape(factor, (-1, 1, 1, 1, 1)), self.center)


def flattened(matrix: np.ndarray) -> np.ndarray:
    return matrix.reshape(len(matrix), matrix.shape[1] * matrix.shape[2], -1)


def recentred(products: np.ndarray, move: np.ndarray) -> np.ndarray:
    """Sums of products of [1, X − center], for a centre that lies `move` (M, d) further on."""
    products = products.copy()
    products[..., 1:] -= products[..., :1] * move[:, None, None, None]
    products[:, :, 1:] -= products[:, :, :1] * move[:, None, :, None, None]
    return products


def inverse(information: np.ndarray, varies: np.ndarray) -> np.ndarray:
    """Invert over the parameters that `varies` (M, K, 1 + d) marks. NaN where it is singular."""
    flat, varies = flattened(information), varies.reshape(len(varies), -1)
    scale = np.where(varies, np.einsum("mpp->mp", flat) ** -0.5, 0)
    scale = scale[:, None] * scale[:, :, None]
    correlation = np.where(scale == 0, np.eye(varies.shape[1]), flat * scale)
    if varies.shape[1] >= SPLIT_FROM:
        inverted = np.stack([inverse_on_host(own) for own in correlation])
        if (inverted.diagonal(0, 1, 2) < MOST_INFLATION).all():
            return (inverted * scale).reshape(information.shape)
    try:
        inverted = np.linalg.inv(correlation)
    except np.linalg.LinAlgError:
        is_singular = ~(np.linalg.slogdet(correlation).sign > 0)
        correlation[is_singular], scale[is_singular] = np.eye(varies.shape[1]), np.nan
        inverted = np.linalg.inv(correlation)
    return ((inverted + inverted.swapaxes(1, 2)) / 2 * scale).reshape(information.shape)
