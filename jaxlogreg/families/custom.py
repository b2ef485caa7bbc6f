"""A user's own loss for two classes."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from jaxlogreg.backend import Array, pytree, static
from jaxlogreg.families import derivatives
from jaxlogreg.families.binary import Binary
from jaxlogreg.families.family import Family
from jaxlogreg.families.frozen import Frozen
from jaxlogreg.families.logit import Logit, sigmoid

PROBES = np.sinh(np.linspace(-4, 4, 4001))
"""The values of eta, out to ±27, at which a loss is examined."""


@pytree
class Custom(Binary):
    """Its errors are sandwich errors, since nothing says that the loss is a likelihood's."""

    own_loss: Any = static(default=None)
    own_mean: Any = static(default=sigmoid)
    has_convex_loss: bool = static(default=True)

    kind: ClassVar[str] = "custom"
    is_likelihood: ClassVar[bool] = False

    @classmethod
    def of(cls, loss: Callable[..., Array], mean: Any) -> Custom:
        if not callable(loss) or not (mean is None or callable(mean)):
            raise TypeError("from_loss takes functions: loss(eta, y) and perhaps mean(eta)")
        own_mean = sigmoid if mean is None else Frozen(mean, 1)
        return _examined(cls(own_loss=Frozen(loss, 2), own_mean=own_mean))

    @property
    def title(self) -> str:
        return f"Regression with the loss {self.own_loss.name}"

    @property
    def is_convex(self) -> bool:
        return self.has_convex_loss

    @property
    def row_model(self) -> Family:
        return Custom(own_loss=self.own_loss, own_mean=self.own_mean)

    def loss(self, eta: Array, y: Array) -> Array:
        return self.own_loss(eta, y)

    def mean(self, eta: Array) -> Array:
        return self.own_mean(eta)

    def link(self, probability: Array) -> Array:
        """Only a start."""
        return Logit().link(probability)

    def information_labels(self, eta: Array, y: Array) -> Array:
        return y

    def saturated_loss(self, y: Array) -> Array:
        return 0 * y

    def probability_sql(self, sql: Any, etas: list[str], index: int) -> str:
        if self.own_mean is not sigmoid:
            return super().probability_sql(sql, etas, index)
        return Logit(event=self.event).probability_sql(sql, etas, index)

    def log_probabilities(self, eta: np.ndarray) -> np.ndarray:
        if self.own_mean is sigmoid:
            return Logit(event=self.event).log_probabilities(eta)
        with np.errstate(all="ignore"):
            mean = derivatives.mean(self, eta.reshape(1, 1, -1), np.zeros((1, 1)))
            logs = [np.log1p(-mean), np.log(mean)][:: 1 if self.event else -1]
        return np.stack(logs, -1).reshape(*eta.shape, 2)


@functools.lru_cache(64)
def _examined(family: Custom) -> Custom:
    at = family, np.tile(PROBES, (2, 1, 1)), np.arange(2.0)[:, None].repeat(len(PROBES), 1)
    with np.errstate(all="ignore"):
        losses, curvature = derivatives.loss(*at)[:, 0], derivatives.curvature(*at)[:, 0]
    is_bad = (losses < -1e-9) | (~np.isfinite(losses + curvature) & (abs(PROBES) < 2))
    if is_bad.any():
        y, place = np.argwhere(is_bad)[0]
        raise ValueError(
            f"loss({PROBES[place]:.3g}, {y}) is {losses[y, place]:.3g}, with curvature "
            f"{curvature[y, place]:.3g}. Both must be finite, and the loss never negative: "
            "add a constant if need be."
        )
    scale = np.nan_to_num(abs(curvature[:, abs(PROBES) < 2])).max()
    is_convex = not (curvature[:, abs(PROBES) < 12] < -1e-6 * scale).any()
    return Custom(own_loss=family.own_loss, own_mean=family.own_mean, has_convex_loss=is_convex)
