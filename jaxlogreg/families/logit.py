"""Two classes. `y` is the share of events in each row."""

from collections.abc import Callable
from typing import ClassVar

import jax.numpy as jnp
import numpy as np

from jaxlogreg.backend import Array, Each, namespace, pytree, static
from jaxlogreg.families.family import Family


def _by_side(z: Array) -> tuple[Array, Array, Array]:
    """Whether z > 0, the opposite of its sign, and exp(−|z|).

    Unlike `abs` and `maximum`, this gives the right derivatives at 0, where fits start.
    """
    is_positive = (z > 0).astype(z.dtype)
    sign = 1 - 2 * is_positive
    return is_positive, sign, jnp.exp(sign * z)


def sigmoid(z: Array) -> Array:
    """1 / (1 + exp(−z)), with values and derivatives accurate in both tails."""
    is_positive, sign, tail = _by_side(jnp.asarray(z, jnp.result_type(z, float)))
    return is_positive + sign * tail / (1 + tail)


def log_sigmoid(eta: np.ndarray) -> np.ndarray:
    with np.errstate(under="ignore"):
        return np.minimum(eta, 0) - np.log1p(np.exp(-abs(eta)))


@pytree
class Logit(Family):
    """`event` is the index of the event among the two classes."""

    event: int = static(default=1)

    kind: ClassVar[str] = "binary"

    @staticmethod
    def loss(eta: Array, y: Array) -> Array:
        """−y·log σ(eta) − (1 − y)·log σ(−eta)."""
        is_positive, _, tail = _by_side(eta)
        return (is_positive - y) * eta + jnp.log1p(tail)

    @staticmethod
    def mean(eta: Array) -> Array:
        return sigmoid(eta)

    def saturated_loss(self, y: Array) -> Array:
        xp, is_share = namespace(y), (y > 0) & (y < 1)
        if xp is np and not is_share.any():
            return 0 * y
        return xp.where(is_share, -y * xp.log(y) - (1 - y) * xp.log1p(-y), 0)

    def is_valid(self, y: Array) -> Array:
        return (y >= 0) & (y <= 1)

    def class_weights(self, y: Array, total: Callable[[Array], Array]) -> Array:
        return namespace(y).concatenate([total(1 - y[:, None]), total(y[:, None])], 1)

    def intercept_for(self, shares: Array) -> Array:
        return namespace(shares).log(shares[:, 1:] / shares[:, :1])

    def opening_step(self, each: Each, intercept: Array, step: Array) -> Array:
        """The step to Fisher's discriminant, which is the optimum if each class is normal.

        It differs from Newton's by a factor 1 / (1 − R²) and a shift of the intercept, and on real
        data it saves one or two iterations.
        """
        xp, explained, first = namespace(step), each.dot(step, step), each.column(step[:, :1])
        stretch, root_odds = (
            1 / each.maximum(1 - explained, 0.3),
            each.column(xp.exp(intercept / 2)),
        )
        inverse = each.divide(1, root_odds)
        distance = each.minimum(
            explained * stretch, 100 / (root_odds + inverse) / (root_odds + inverse)
        )
        shift = distance * (root_odds - inverse) / 2
        # An offset leaves the intercept short of its best value, so the shift may lead uphill.
        applies = abs(first) * (abs(shift) + 5 * abs(first)) < explained / 2
        return each.where(applies, stretch * step + shift * (xp.arange(step.shape[1]) == 0), step)

    def probabilities(self, eta: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", under="ignore", divide="ignore"):
            odds_against, odds = np.empty((*eta.shape, 2)), np.exp(eta)
            odds_against[..., 1 - self.event] = odds
            np.reciprocal(odds, out=odds_against[..., self.event])
            odds_against += 1
            return np.reciprocal(odds_against, out=odds_against)

    def log_probabilities(self, eta: np.ndarray) -> np.ndarray:
        return log_sigmoid(np.stack([-eta, eta] if self.event else [eta, -eta], -1))

    def class_indices(self, eta: np.ndarray, threshold: float = 0.5) -> np.ndarray:
        if not 0 <= threshold <= 1:
            raise ValueError(f"threshold must be between 0 and 1, not {threshold!r}")
        is_event = (
            eta >= 0 if threshold == 0.5 else self.probabilities(eta)[..., self.event] >= threshold
        )
        return (is_event if self.event else ~is_event).view(np.int8)
