"""A matrix that models share, but for its last column."""

from typing import Any

import numpy as np
from jax import lax

from jaxlogreg.backend import Array, namespace, pytree


@pytree
class Overlay:
    """`base` lacks the last column, whose values for each model are `last` (M, n)."""

    base: Any
    last: Array
    center: Array

    def window(self, start: Array, size: int, dtype: Any) -> Overlay:
        last = lax.dynamic_slice_in_dim(self.last, start, size, 1).astype(dtype)
        return Overlay(self.base.window(start, size, dtype), last, self.center)

    def times(self, theta: Array) -> Array:
        eta = self.base.times(theta[..., :-1])
        if isinstance(theta, np.ndarray) and not theta[..., -1].any():
            return eta
        total = theta[..., -1:].astype(eta.dtype) * self.last[:, None]
        total += eta
        return total

    def transpose_times(self, values: Array) -> Array:
        return _joined(self.base.transpose_times(values), _dot(values, self.last))

    def gram_diagonal(self, weights: Array) -> Array:
        return _joined(self.base.gram_diagonal(weights), _dot(weights, self._centred() ** 2))

    def gram(self, weights: Array) -> Array:
        xp, centred = namespace(weights), self._centred()
        weighted = weights * centred[:, None]
        sums = self.base.transpose_times(weighted)
        across = _joined(sums[..., :1], sums[..., 1:] - sums[..., :1] * self.base.center[:, None])
        top = _joined(self.base.gram(weights), across[..., None])
        return xp.concatenate([top, _joined(across, _dot(weighted, centred))[..., None, :]], -2)

    def _centred(self) -> Array:
        return self.last - self.center[:, -1:].astype(self.last.dtype)


def _dot(values: Array, column: Array) -> Array:
    return namespace(values).vecdot(values, column[:, None])[..., None]


def _joined(left: Array, right: Array) -> Array:
    xp = namespace(right)
    return xp.concatenate([xp.broadcast_to(left, (len(right), *left.shape[1:])), right], -1)
