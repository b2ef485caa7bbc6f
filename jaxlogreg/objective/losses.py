"""Losses as functions of the linear predictor.

A `Loss` describes one model: `eta` is (K, n), `y` is (n,), and the result has one value per row.
"""

from abc import ABC, abstractmethod

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxlogreg.backend import Array, namespace, pytree, static


@jax.custom_jvp
def _sigmoid(z: Array) -> Array:
    tail = jnp.exp(-jnp.abs(z))
    return jnp.where(z > 0, 1, tail) * lax.reciprocal(1 + tail)  # σ(−z) shares the division


# σ(z)·(1 − σ(z)), autodiff's usual form, rounds to zero for large z.
_sigmoid.defjvps(lambda dz, value, z: dz * (value * _sigmoid(-z)))


def sigmoid(z: Array) -> Array:
    """1 / (1 + exp(−z)), with values and derivatives accurate in both tails."""
    return _sigmoid(jnp.asarray(z, jnp.result_type(z, float)))


def _log1p(t: Array) -> Array:
    """For t in [0, 1], as 2·atanh(t / (2 + t)): the series vectorises, unlike XLA's float64 log."""
    if t.dtype != np.float64:
        return jnp.log1p(t)
    ratio = t / (2 + t)
    square = ratio * ratio
    series: Array = 2 / 33
    for odd in range(31, 0, -2):
        series = lax.add(lax.mul(square, series), 2 / odd)
    return ratio * series


@jax.custom_jvp
def log_loss(z: Array, y: Array) -> Array:
    """−y·log σ(z) − (1 − y)·log σ(−z)."""
    return jnp.where(z > 0, 1 - y, -y) * z + _log1p(jnp.exp(-jnp.abs(z)))


# Autodiff of the form above is wrong at z = 0, where fits start.
log_loss.defjvps(
    lambda dz, _, z, y: dz * ((1 - y) * _sigmoid(z) - y * _sigmoid(-z)),
    lambda dy, _, z, y: -z * dy,
)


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
