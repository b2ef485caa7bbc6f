"""Losses as functions of the linear predictor.

A `Loss` describes one model: `eta` is (K, n), `y` is (n,), and the result has one value per row.
"""

import functools
from abc import ABC, abstractmethod

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.polynomial import chebyshev

from jaxlogreg.backend import Array, namespace, pytree, static


@jax.custom_jvp
def _both_sigmoids(z: Array) -> tuple[Array, Array]:
    """σ(z) and σ(−z), from one exponential and one division."""
    tail = jnp.exp(-jnp.abs(z))
    larger = lax.reciprocal(1 + tail)
    return jnp.where(z > 0, 1, tail) * larger, jnp.where(z > 0, tail, 1) * larger


# σ(z)·(1 − σ(z)), autodiff's usual form, rounds to zero for large z.
@_both_sigmoids.defjvp
def _both_sigmoids_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    event, other = _both_sigmoids(*primals)
    change = tangents[0] * (event * other)
    return (event, other), (change, -change)


def sigmoid(z: Array) -> Array:
    """1 / (1 + exp(−z)), with values and derivatives accurate in both tails."""
    return _both_sigmoids(jnp.asarray(z, jnp.result_type(z, float)))[0]


_NODES = chebyshev.chebpts1(20)
_LOG1P_OVER_T: list[Array] = chebyshev.cheb2poly(
    chebyshev.chebfit(_NODES, np.log1p((_NODES + 1) / 2) / ((_NODES + 1) / 2), 19)
).tolist()
"""log(1 + t) / t on [0, 1], to 15 digits, by powers of u = 2t − 1."""


def _log1p(t: Array) -> Array:
    """For t in [0, 1]. A polynomial vectorises, unlike XLA's float64 logarithm."""
    if t.dtype != np.float64:
        return jnp.log1p(t)
    u = 2 * t - 1
    square = u * u
    # Two short chains of multiplications run side by side.
    even, odd = (
        functools.reduce(lambda total, own: lax.add(lax.mul(square, total), own), powers)
        for powers in (_LOG1P_OVER_T[-2::-2], _LOG1P_OVER_T[::-2])
    )
    return t * (even + u * odd)


@jax.custom_jvp
def log_loss(z: Array, y: Array) -> Array:
    """−y·log σ(z) − (1 − y)·log σ(−z)."""
    return jnp.where(z > 0, 1 - y, -y) * z + _log1p(jnp.exp(-jnp.abs(z)))


def _log_loss_by_z(dz: Array, _: Array, z: Array, y: Array) -> Array:
    event, other = _both_sigmoids(z)
    return dz * ((1 - y) * event - y * other)


# Autodiff of the form above is wrong at z = 0, where fits start.
log_loss.defjvps(_log_loss_by_z, lambda dy, _, z, y: -z * dy)


class Loss(ABC):
    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """K, the number of linear predictors."""

    @abstractmethod
    def value(self, eta: Array, y: Array) -> Array: ...

    @abstractmethod
    def is_valid(self, y: Array) -> Array: ...

    @abstractmethod
    def class_shares(self, y: Array) -> Array:
        """How much of each row belongs to each class: (classes, n)."""

    @abstractmethod
    def intercept_for(self, shares: Array) -> Array:
        """The linear predictor (M, K) that predicts the class shares (M, classes)."""

    def slope(self, eta: Array, y: Array) -> Array:
        return jax.grad(lambda eta: self.value(eta, y).sum())(eta)

    def curvature_times(self, eta: Array, y: Array, change: Array) -> Array:
        return jax.jvp(lambda eta: self.slope(eta, y), (eta,), (change,))[1]

    def curvature(self, eta: Array, y: Array) -> Array:
        """Second derivatives for the pairs of outputs in `np.triu_indices`: (pairs, n)."""
        units = jnp.eye(self.n_outputs, dtype=eta.dtype)[:, :, None] * jnp.ones_like(eta)
        full = jax.vmap(lambda unit: self.curvature_times(eta, y, unit))(units)
        return full[np.triu_indices(self.n_outputs)]

    @abstractmethod
    def curvature_diagonal(self, eta: Array, y: Array) -> Array:
        """Each output's own second derivative: (K, n)."""


@pytree
class Logistic(Loss):
    """Two classes: y is the share of events in each row."""

    @property
    def n_outputs(self) -> int:
        return 1

    def value(self, eta: Array, y: Array) -> Array:
        return log_loss(eta[0], y)

    def is_valid(self, y: Array) -> Array:
        return (y >= 0) & (y <= 1)

    def class_shares(self, y: Array) -> Array:
        return jnp.stack([1 - y, y])

    def intercept_for(self, shares: Array) -> Array:
        return namespace(shares).log(shares[:, 1:] / shares[:, :1])

    def curvature(self, eta: Array, y: Array) -> Array:
        return self.curvature_times(eta, y, jnp.ones_like(eta))

    def curvature_diagonal(self, eta: Array, y: Array) -> Array:
        return self.curvature(eta, y)


@pytree
class Softmax(Loss):
    """The multinomial model: y is each row's class index."""

    n_classes: int = static()

    @property
    def n_outputs(self) -> int:
        return self.n_classes

    def value(self, eta: Array, y: Array) -> Array:
        shifted = eta - jax.lax.stop_gradient(eta.max(0))
        return jnp.log(jnp.exp(shifted).sum(0)) - (self.class_shares(y) * shifted).sum(0)

    def is_valid(self, y: Array) -> Array:
        return (y >= 0) & (y < self.n_classes) & (y == jnp.floor(y))

    def class_shares(self, y: Array) -> Array:
        return (y == jnp.arange(self.n_classes)[:, None]).astype(y.dtype)

    def intercept_for(self, shares: Array) -> Array:
        logs = namespace(shares).log(shares)
        return logs - logs.mean(-1, keepdims=True)

    def curvature_diagonal(self, eta: Array, y: Array) -> Array:
        # Autodiff would build all K² entries to give these K.
        probability = jax.nn.softmax(eta, axis=0)
        return probability * (1 - probability)


def loss_for(n_classes: int | None) -> Loss:
    return Logistic() if n_classes is None else Softmax(n_classes)
