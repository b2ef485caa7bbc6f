"""The complementary log-log: the event's probability is 1 − exp(−exp(eta))."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from jaxlogreg.backend import Array, namespace
from jaxlogreg.families.binary import Binary

SERIES_BELOW, CERTAIN_ABOVE = -4.0, 7.0
"""Below the first, 1 − exp(−rate) cancels. Above the second, exp(−rate) underflows."""


@dataclass(frozen=True)
class Cloglog(Binary):
    kind: ClassVar[str] = "cloglog"
    latent_variance: ClassVar[float] = np.pi**2 / 6
    sure_margin: ClassVar[float] = 2.2
    has_numpy_loss: ClassVar[bool] = True

    @property
    def title(self) -> str:
        return "Complementary log-log regression"

    def loss(self, eta: Array, y: Array) -> Array:
        """−y·log(1 − exp(−rate)) + (1 − y)·rate, for rate = exp(eta)."""
        xp, is_rare = namespace(eta), eta < SERIES_BELOW
        # Each form gets a harmless value where it is not used, or its slopes would be NaN.
        rate = xp.exp(xp.where((eta > CERTAIN_ABOVE) & (y == 1), CERTAIN_ABOVE, eta))
        small = xp.where(is_rare, rate, 0)
        square = small * small
        series = small / 2 - eta - square * (1 / 24 - square * (1 / 2880 - square / 181440))
        direct = -xp.log1p(-xp.exp(-xp.where(is_rare, 1, rate)))
        return y * xp.where(is_rare, series, direct) + (1 - y) * rate

    def link(self, probability: Array) -> Array:
        xp = namespace(probability)
        return xp.log(-xp.log1p(-probability))

    def probability_sql(self, sql: Any, etas: list[str], index: int) -> str:
        rate = f"exp({sql.clamp(etas[0])})"
        # The first is 1 − exp(−rate), without its cancellation.
        return f"(2 / (1 + 1 / tanh({rate} / 2)))" if index == self.event else sql.exp(f"(-{rate})")
