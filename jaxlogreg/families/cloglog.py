"""The complementary log-log: the event's probability is 1 − exp(−exp(eta))."""

from typing import ClassVar

import jax.numpy as jnp

from jaxlogreg.backend import Array, namespace, pytree
from jaxlogreg.families.binary import Binary

SERIES_BELOW, CERTAIN_ABOVE = -4.0, 7.0
"""Below the first, 1 − exp(−rate) cancels. Above the second, exp(−rate) underflows."""


@pytree
class Cloglog(Binary):
    kind: ClassVar[str] = "cloglog"
    latent_variance: ClassVar[float] = jnp.pi**2 / 6
    sure_margin: ClassVar[float] = 2.2

    @property
    def title(self) -> str:
        return "Complementary log-log regression"

    def loss(self, eta: Array, y: Array) -> Array:
        """−y·log(1 − exp(−rate)) + (1 − y)·rate, for rate = exp(eta)."""
        is_rare = eta < SERIES_BELOW
        # Each form gets a harmless value where it is not used, or its slopes would be NaN.
        rate = jnp.exp(jnp.where((eta > CERTAIN_ABOVE) & (y == 1), CERTAIN_ABOVE, eta))
        small = jnp.where(is_rare, rate, 0)
        square = small * small
        series = small / 2 - eta - square * (1 / 24 - square * (1 / 2880 - square / 181440))
        direct = -jnp.log1p(-jnp.exp(-jnp.where(is_rare, 1, rate)))
        return y * jnp.where(is_rare, series, direct) + (1 - y) * rate

    def link(self, probability: Array) -> Array:
        xp = namespace(probability)
        return xp.log(-xp.log1p(-probability))
