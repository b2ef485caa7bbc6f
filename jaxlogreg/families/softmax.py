"""The multinomial model. `y` is each row's class index."""

from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxlogreg.backend import Array, namespace, pytree
from jaxlogreg.families.family import Family


def _below_largest(eta: np.ndarray) -> np.ndarray:
    # With the classes first in memory, NumPy reduces over them along whole columns.
    scores = np.array(eta, order="F")
    scores -= scores.max(-1, keepdims=True)
    return scores


@pytree
class Softmax(Family):
    kind: ClassVar[str] = "softmax"
    is_vector: ClassVar[bool] = True
    has_shift: ClassVar[bool] = True

    @property
    def title(self) -> str:
        return f"Multinomial logistic regression, {self.n_classes} classes"

    @property
    def n_outputs(self) -> int:
        return self.n_classes

    @staticmethod
    def loss(eta: Array, y: Array) -> Array:
        shifted = eta - jax.lax.stop_gradient(eta).max()
        is_own = y == jax.lax.iota(y.dtype, eta.shape[0])
        return jnp.log(jnp.exp(shifted).sum()) - (is_own * shifted).sum()

    @staticmethod
    def against_own(eta: Array, y: Array) -> Array:
        return eta - ((y == jax.lax.iota(y.dtype, eta.shape[0])) * eta).sum()

    @staticmethod
    def mean(eta: Array) -> Array:
        sizes = jnp.exp(eta - jax.lax.stop_gradient(eta).max())
        return sizes * (1 / sizes.sum())

    @classmethod
    def curvature_diagonal(cls, eta: Array, y: Array) -> Array:
        # Autodiff would build all K² entries to give these K.
        return cls.mean(eta) * (1 - cls.mean(eta))

    @classmethod
    def pearson_variance(cls, eta: Array) -> Array:
        return cls.mean(eta)

    def is_valid(self, y: Array) -> Array:
        return (y >= 0) & (y < self.n_classes) & (y == namespace(y).floor(y))

    def class_weights(self, y: Array, total: Callable[[Array], Array]) -> Array:
        is_own = y[:, None] == np.arange(self.n_classes, dtype=y.dtype)[:, None]
        return total(is_own).astype(y.dtype)

    def intercept_for(self, shares: Array) -> Array:
        return self.without_shift(namespace(shares).log(shares))

    def probabilities(self, eta: np.ndarray) -> np.ndarray:
        with np.errstate(under="ignore"):
            scores = _below_largest(eta)
            np.exp(scores, out=scores)
            return np.divide(scores, scores.sum(-1, keepdims=True), order="C")

    def log_probabilities(self, eta: np.ndarray) -> np.ndarray:
        with np.errstate(under="ignore"):
            scores = _below_largest(eta)
            return np.subtract(scores, np.log(np.exp(scores).sum(-1, keepdims=True)), order="C")
