"""Proportional odds: logit P(y ≤ k) = threshold k − x·coef. `y` is each row's class index.

Solvers see minus the first threshold as the intercept, so that columns can be centred, and each
other threshold's distance from it as a parameter of the family's own.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
lazy import jax
lazy from jax import numpy as jnp

from jaxlogreg.backend import Array, namespace
from jaxlogreg.families.family import Family
from jaxlogreg.families.logit import Logit, log_sigmoid, sigmoid
lazy from jaxlogreg.design.cuts import Cuts

BEYOND = 1e30
"""Stands for the missing threshold above the last class, and below the first."""


@dataclass(frozen=True)
class Ordinal(Family):
    """`thresholds` (..., classes − 1) are those of a fitted model, for predictions."""

    thresholds: Array = None

    kind: ClassVar[str] = "ordinal"
    is_ordered: ClassVar[bool] = True
    is_vector: ClassVar[bool] = True

    @property
    def title(self) -> str:
        return f"Ordinal logistic regression (proportional odds), {self.n_classes} classes"

    @property
    def n_own(self) -> int:
        return self.n_classes - 2

    def loss(self, eta: Array, y: Array) -> Array:
        """`eta` is the log-odds of lying above the row's class, and of lying in it or above.

        σ(b) − σ(a) = σ(−a)·σ(b)·(1 − exp(a − b)), in which no digits cancel.
        """
        is_reached = jax.lax.iota(eta.dtype, eta.shape[0])
        width = ((2 * is_reached - 1) * eta).sum()
        return Logit().loss(eta, is_reached).sum() - jnp.log1p(-jnp.exp(-width))

    def mean(self, eta: Array) -> Array:
        return sigmoid(eta)

    def design(self, X: Any, y: Array) -> Cuts:
        return Cuts(X, y, self.n_classes)

    def predictors(self, X: Any, y: Array, theta: Array) -> Array:
        return self.design(X, y).times(theta, BEYOND)

    def intercept_for(self, shares: Array) -> Array:
        return -self._thresholds_for(shares)[:, :1]

    def own_for(self, shares: Array) -> Array:
        thresholds = self._thresholds_for(shares)
        return thresholds[:, 1:] - thresholds[:, :1]

    def _thresholds_for(self, shares: Array) -> Array:
        above = shares[:, ::-1].cumsum(1)[:, -2::-1]
        return namespace(shares).log(shares.cumsum(1)[:, :-1] / above)

    def reported(self, theta: Array) -> Array:
        first, end = theta[..., :1], theta.shape[-1] - self.n_own
        parts = [-first, theta[..., 1:end], theta[..., end:] - first]
        return namespace(theta).concatenate(parts, -1)

    def order(self, width: int) -> np.ndarray:
        return np.r_[0, width - self.n_own : width, 1 : width - self.n_own]

    def linear(self, theta: Array) -> Array:
        coef = theta[..., 1 : theta.shape[-1] - self.n_own]
        xp = namespace(theta)
        return xp.concatenate([xp.zeros_like(theta[..., :1]), coef], -1)

    def fitted(self, theta: np.ndarray) -> Family:
        return replace(self, thresholds=self.public(theta)[..., : self.n_classes - 1])

    def log_probabilities(self, eta: np.ndarray) -> np.ndarray:
        above = eta[..., None] - self.thresholds
        logs = np.zeros((*above.shape[:-1], self.n_classes))
        logs[..., :-1] = log_sigmoid(-above)
        logs[..., 1:] += log_sigmoid(above)
        with np.errstate(all="ignore"):
            logs[..., 1:-1] += np.log(-np.expm1(-np.diff(self.thresholds)))
        return logs

    def probability_sql(self, sql: Any, etas: list[str], index: int) -> str:
        cuts = np.r_[-np.inf, self.thresholds, np.inf][index : index + 2]
        parts = [sql.number(-np.expm1(cuts[0] - cuts[1]))]
        parts += [sql.sigmoid(f"({etas[0]} - {sql.number(cuts[0])})")] * (index > 0)
        parts += [sql.sigmoid(f"({sql.number(cuts[1])} - {etas[0]})")] * (index < self.n_cuts)
        return sql.chain("*", parts)

    _ranks = log_probabilities
