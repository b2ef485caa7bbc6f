"""The probit: the event's probability is the normal distribution function Φ(eta)."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
lazy import jax
lazy from jax.scipy import special as traced_special
lazy from numpy.polynomial import chebyshev
lazy from scipy import special

from jaxlogreg.backend import Array, namespace
from jaxlogreg.families.binary import Binary, by_side

SQL_DEGREE = 22
"""Of the polynomial that gives Φ in SQL to 13 digits, in both tails."""


@functools.cache
def _traced_erfcx() -> Callable[[Array], Array]:
    """exp(x²)·erfc(x). JAX's own rule for its slope traces to hundreds of operations."""

    @jax.custom_jvp
    def _erfcx(x: Array) -> Array:
        return jax.jit(traced_special.erfcx)(x)

    _erfcx.defjvps(lambda change, value, x: change * (2 * x * value - 2 / np.pi**0.5))
    return _erfcx


@dataclass(frozen=True)
class Probit(Binary):
    kind: ClassVar[str] = "probit"
    steepness: ClassVar[float] = 40.0
    may_overflow: ClassVar[bool] = False
    latent_variance: ClassVar[float] = 1.0
    sure_margin: ClassVar[float] = 3.7
    has_numpy_loss: ClassVar[bool] = True

    @property
    def title(self) -> str:
        return "Probit regression"

    def loss(self, eta: Array, y: Array) -> Array:
        """−y·log Φ(eta) − (1 − y)·log Φ(−eta), from Φ(−|eta|) = exp(−x²)·erfcx(x)/2."""
        is_positive, sign = by_side(eta)
        x, unlikely = -sign * eta * 0.5**0.5, sign * (y - is_positive)
        xp = namespace(eta)
        erfcx = special.erfcx if xp is np else _traced_erfcx()
        log_tail = xp.log(erfcx(x) / 2) - x * x
        return -unlikely * log_tail - (1 - unlikely) * xp.log1p(-xp.exp(log_tail))

    def link(self, probability: Array) -> Array:
        on_host = isinstance(probability, np.ndarray)
        return (special if on_host else traced_special).ndtri(probability)

    def probabilities(self, eta: np.ndarray) -> np.ndarray:
        tail, is_positive = special.ndtr(-abs(eta)), eta > 0
        change = 1 - 2 * tail
        pair = [tail + change * ~is_positive, tail + change * is_positive]
        return np.stack(pair[:: 1 if self.event else -1], -1)

    def probability_sql(self, sql: Any, etas: list[str], index: int) -> str:
        """Databases lack Φ. In u = 8 / (4 + |z|) − 1, Φ(−|z|)·exp(z²/2)·(4 + |z|) is smooth."""

        def smooth(u: Array) -> Array:
            return special.erfcx((8 / (1 + u) - 4) * 0.5**0.5) * 4 / (1 + u)

        series = chebyshev.cheb2poly(chebyshev.chebinterpolate(smooth, SQL_DEGREE))
        tail = (
            f"exp(-z * z / 2) * {sql.polynomial('(8 / (4 + abs(z)) - 1)', series)} / (4 + abs(z))"
        )
        z = sql.clamp(etas[0] if index == self.event else f"(-{etas[0]})", 37)
        return sql.let("z", z, f"CASE WHEN z > 0 THEN 1 - {tail} ELSE {tail} END")
