"""The logit: the event's probability is the logistic function σ(eta)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
lazy from jax import numpy as jnp

from jaxlogreg.backend import Array, Each, namespace
from jaxlogreg.families.binary import Binary, by_side
from jaxlogreg.families.family import Family


def sigmoid(z: Array) -> Array:
    """1 / (1 + exp(−z)), with values and derivatives accurate in both tails."""
    z = jnp.asarray(z, jnp.result_type(z, float))
    is_positive, sign = by_side(z)
    tail = jnp.exp(sign * z)
    return is_positive + sign * tail / (1 + tail)


def log_sigmoid(eta: np.ndarray) -> np.ndarray:
    with np.errstate(under="ignore"):
        return np.minimum(eta, 0) - np.log1p(np.exp(-abs(eta)))


@dataclass(frozen=True)
class Logit(Binary):
    kind: ClassVar[str] = "binary"
    has_odds: ClassVar[bool] = True
    steepness: ClassVar[float] = Family.steepness
    may_overflow: ClassVar[bool] = False
    latent_variance: ClassVar[float] = Family.latent_variance

    def loss(self, eta: Array, y: Array) -> Array:
        """−y·log σ(eta) − (1 − y)·log σ(−eta)."""
        is_positive, sign = by_side(eta)
        return (is_positive - y) * eta + jnp.log1p(jnp.exp(sign * eta))

    def mean(self, eta: Array) -> Array:
        return sigmoid(eta)

    def link(self, probability: Array) -> Array:
        return namespace(probability).log(probability / (1 - probability))

    def leeway(self, eta: Array, y: Array) -> Array:
        return sigmoid(eta) * sigmoid(-eta)

    def information_labels(self, eta: Array, y: Array) -> Array:
        return y

    def intercept_for(self, shares: Array) -> Array:
        # A share near 1 would lose the other's digits.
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
        likelier = log_sigmoid(abs(eta))
        pair = [likelier - np.maximum(eta, 0), likelier + np.minimum(eta, 0)]
        return np.stack(pair[:: 1 if self.event else -1], -1)

    def probability_sql(self, sql: Any, etas: list[str], index: int) -> str:
        return sql.sigmoid(etas[0] if index == self.event else f"(-{etas[0]})")

    def _reaches(self, eta: np.ndarray, threshold: float) -> np.ndarray:
        return eta >= 0 if threshold == 0.5 else super()._reaches(eta, threshold)
