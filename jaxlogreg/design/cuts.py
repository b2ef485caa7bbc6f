"""The design of an ordered outcome, in which a row meets the two cuts that enclose its class."""

from functools import cached_property
from typing import Any

from jaxlogreg.backend import Array, namespace
from jaxlogreg.design.matrix import product


class Cuts:
    """A row's two linear predictors are [1, x]·theta less the cut above, and less the cut below.

    The first cut is 0, and the others follow the coefficients in theta (M, 1, P). Values by row
    are (M, 2, n), and weights are (M, 3, n), one for each pair of predictors.
    """

    def __init__(self, X: Any, y: Array, n_classes: int) -> None:
        self._X, self._y, self._n_classes, self._xp = X, y, n_classes, namespace(y)

    def times(self, theta: Array, beyond: float = 0.0) -> Array:
        """The cuts that the two outer classes lack are put at ±`beyond`."""
        xp, end = self._xp, theta.shape[-1] - self._n_classes + 2
        eta = self._X.times(theta[..., :end])
        zero = xp.zeros_like(theta[..., :1])
        cuts = xp.concatenate([zero - beyond, zero, theta[..., end:], zero + beyond], -1)
        both = xp.concatenate([cuts[..., 1:], cuts[..., :-1]], 1).astype(eta.dtype)
        index = self._y.astype(int)
        if len(index) == 1:
            return eta - both.take(index[0], 2, mode="clip")
        return eta - xp.take_along_axis(both, index.clip(0, self._n_classes - 1)[:, None], 2)

    def transpose_times(self, values: Array) -> Array:
        above, below = self._by_class(values)
        shared = self._X.transpose_times(values[:, :1] + values[:, 1:])
        return self._xp.concatenate([shared, -(above[..., 1:-1] + below[..., 2:])], -1)

    def by_cut(self, values: Array) -> Array:
        """(M, cuts − 1, n): each row's part in the last entries of `transpose_times`."""
        return -(values[:, :1] * self._marks[:, 1:-1] + values[:, 1:] * self._marks[:, 2:])

    def gram(self, weights: Array) -> Array:
        xp, by_side = self._xp, weights[:, :2] + weights[:, 1:]
        shared = self._X.gram(by_side[:, :1] + by_side[:, 1:])[:, 0]
        if not (n_own := self._n_classes - 2):
            return shared[:, None]
        sums = self._X.transpose_times(self.by_cut(by_side))
        centred = sums[..., 1:] - sums[..., :1] * self._X.center[:, None]
        across = xp.concatenate([sums[..., :1], centred], -1)
        above, between, below = self._by_class(weights)
        beside = between[..., 1:-1] * xp.eye(n_own, k=1, dtype=bool)
        own = (above[..., 1:-1] + below[..., 2:]) * xp.eye(n_own, dtype=bool)
        own = own + beside + beside.swapaxes(1, 2)
        return xp.block([[shared, across.swapaxes(1, 2)], [across, own]])[:, None]

    def first_row_and_diagonal(self, weights: Array) -> tuple[Array, Array]:
        """Those of `gram`, the first for uncentred columns."""
        by_side, (above, _, below) = weights[:, :2] + weights[:, 1:], self._by_class(weights)
        shared = self._X.gram_diagonal(by_side[:, :1] + by_side[:, 1:])
        diagonal = self._xp.concatenate([shared, above[..., 1:-1] + below[..., 2:]], -1)
        return self.transpose_times(by_side), diagonal

    @cached_property
    def _marks(self) -> Array:
        """(M, classes, n)."""
        classes = self._xp.arange(self._n_classes, dtype=self._y.dtype)
        return (self._y[:, None] == classes[:, None]).astype(self._y.dtype)

    def _by_class(self, values: Array) -> Array:
        """(entries, M, 1, classes)."""
        return product(values, self._marks.swapaxes(1, 2)).swapaxes(0, 1)[:, :, None]
