"""The probit: the event's probability is the normal distribution function Φ(eta)."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
from scipy import special

from jaxlogreg.backend import Array, pytree
from jaxlogreg.families.binary import Binary, by_side


@jax.custom_jvp
def _erfcx(x: Array) -> Array:
    """exp(x²)·erfc(x). JAX's own rule for its slope traces to hundreds of operations."""
    return jax.jit(jax.scipy.special.erfcx)(x)


_erfcx.defjvps(lambda change, value, x: change * (2 * x * value - 2 / np.pi**0.5))


@pytree
class Probit(Binary):
    kind: ClassVar[str] = "probit"
    steepness: ClassVar[float] = 40.0
    may_overflow: ClassVar[bool] = False
    latent_variance: ClassVar[float] = 1.0
    sure_margin: ClassVar[float] = 3.7

    @property
    def title(self) -> str:
        return "Probit regression"

    def loss(self, eta: Array, y: Array) -> Array:
        """−y·log Φ(eta) − (1 − y)·log Φ(−eta), from Φ(−|eta|) = exp(−x²)·erfcx(x)/2."""
        is_positive, sign = by_side(eta)
        x, unlikely = -sign * eta * 0.5**0.5, sign * (y - is_positive)
        log_tail = jnp.log(_erfcx(x) / 2) - x * x
        return -unlikely * log_tail - (1 - unlikely) * jnp.log1p(-jnp.exp(log_tail))

    def link(self, probability: Array) -> Array:
        on_host = isinstance(probability, np.ndarray)
        return (special if on_host else jax.scipy.special).ndtri(probability)
