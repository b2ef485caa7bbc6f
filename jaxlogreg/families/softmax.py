"""The multinomial model. `y` is each row's class index."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
lazy import jax
lazy from jax import numpy as jnp

from jaxlogreg.backend import Array, namespace
from jaxlogreg.families.family import Family

SUM_TOLERANCE = 1e-3
"""How far a row's soft labels may be from a sum of 1, as rounded ones are."""


def _below_largest(eta: np.ndarray) -> np.ndarray:
    # With the classes first in memory, NumPy reduces over them along whole columns.
    scores = np.array(eta, order="F")
    scores -= scores.max(-1, keepdims=True)
    return scores


@dataclass(frozen=True)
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

    def marks(self, eta: Array, y: Array) -> Array:
        """The row's share in each class."""
        return y == jax.lax.iota(y.dtype, eta.shape[0])

    def loss(self, eta: Array, y: Array) -> Array:
        shifted = eta - jax.lax.stop_gradient(eta).max()
        return jnp.log(jnp.exp(shifted).sum()) - (self.marks(eta, y) * shifted).sum()

    def against_own(self, eta: Array, y: Array) -> Array:
        return eta - (self.marks(eta, y) * eta).sum()

    def mean(self, eta: Array) -> Array:
        sizes = jnp.exp(eta - jax.lax.stop_gradient(eta).max())
        return sizes * (1 / sizes.sum())

    def curvature_diagonal(self, eta: Array, y: Array) -> Array:
        # Autodiff would build all K² entries to give these K.
        return self.mean(eta) * (1 - self.mean(eta))

    def leeway(self, eta: Array, y: Array) -> Array:
        return self.mean(eta)

    def intercept_for(self, shares: Array) -> Array:
        return self.without_shift(namespace(shares).log(shares))

    def probability_sql(self, sql: Any, etas: list[str], index: int) -> str:
        others = [sql.exp(f"({own} - {etas[index]})") for own in etas[:index] + etas[index + 1 :]]
        return f"(1 / (1 + {sql.chain('+', others)}))"

    def probabilities(self, eta: np.ndarray) -> np.ndarray:
        with np.errstate(under="ignore"):
            scores = _below_largest(eta)
            np.exp(scores, out=scores)
            return np.divide(scores, scores.sum(-1, keepdims=True), order="C")

    def log_probabilities(self, eta: np.ndarray) -> np.ndarray:
        with np.errstate(under="ignore"):
            scores = _below_largest(eta)
            return np.subtract(scores, np.log(np.exp(scores).sum(-1, keepdims=True)), order="C")


@dataclass(frozen=True)
class SoftSoftmax(Softmax):
    """For labels (M, K, n) that hold each class's probability."""

    has_vector_labels: ClassVar[bool] = True

    def marks(self, eta: Array, y: Array) -> Array:
        return y

    def saturated_loss(self, y: Array) -> Array:
        xp = namespace(y)
        return -(y * xp.log(xp.where(y > 0, y, 1))).sum(1)

    def is_valid(self, y: Array) -> Array:
        return (y >= 0).all(1) & (abs(y.sum(1) - 1) <= SUM_TOLERANCE)

    def class_weights(self, y: Array, total: Callable[[Array], Array]) -> Array:
        return total(y)
