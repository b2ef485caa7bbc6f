"""The model and its cost as pure functions, for use inside `jit`, `vmap` and `grad`.

`theta` is `[intercept, *coef]`. With `n_classes=` it has one such row for each class, and `y`
holds class indices.
"""

from typing import Any

import jax
import jax.numpy as jnp

from jaxlogreg.backend import Array, default_rules
from jaxlogreg.design.traced import TracedDense
from jaxlogreg.families import Family, Logit, Softmax
from jaxlogreg.objective import terms
from jaxlogreg.rows.block import Block


def family_of(n_classes: int | None) -> Family:
    return Logit() if n_classes is None else Softmax(n_classes)


def float_dtype(*arrays: Array) -> Any:
    """The caller's floating-point type, and at least float32."""
    return jnp.promote_types(jnp.result_type(*arrays, float), jnp.float32)


def as_block(X: Array, y: Array, weights: Array | None, offset: Array | None, dtype: Any) -> Block:
    """One model's data as a block. Shapes are checked here; values cannot be."""
    X, y = jnp.asarray(X, dtype), jnp.asarray(y, dtype)
    if X.ndim != 2 or len(X) == 0:
        raise ValueError(f"X must have two axes and at least one row, not shape {X.shape}")
    weights = jnp.ones_like(y) if weights is None else jnp.asarray(weights, dtype)
    offset = None if offset is None else jnp.asarray(offset, dtype)
    first_of_offset = offset[:, 0] if offset is not None and offset.ndim == 2 else offset
    for name, values in {"y": y, "weights": weights, "offset": first_of_offset}.items():
        if values is not None and values.shape != (len(X),):
            raise ValueError(f"{name} has shape {values.shape}, but X has {len(X)} rows")
    by_output = None if offset is None else jnp.atleast_2d(offset.T)[None]
    matrix = TracedDense(X[None], jnp.zeros((1, X.shape[1]), dtype))
    return Block(matrix, y[None], weights[None], by_output)


def check_theta(theta: Array, n_columns: int, n_classes: int | None, name: str = "theta") -> None:
    expected = (n_columns + 1,) if n_classes is None else (n_classes, n_columns + 1)
    if jnp.shape(theta) != expected:
        raise ValueError(
            f"{name} must have shape {expected}, with the intercept first, not {jnp.shape(theta)}"
        )


@default_rules()
def linear_predictor(theta: Array, X: Array, *, offset: Array | None = None) -> Array:
    """intercept + X·coef + offset: (n,), or (n, K) where `theta` has a row for each class."""
    dtype = float_dtype(jnp.asarray(theta), jnp.asarray(X))
    theta = jnp.asarray(theta, dtype)
    block = as_block(X, jnp.zeros(len(X)), None, offset, dtype)
    eta = terms.linear_predictor(block, jnp.atleast_2d(theta)[None])[0]
    return eta[0] if theta.ndim == 1 else eta.T


@default_rules()
def probability(theta: Array, X: Array, *, offset: Array | None = None) -> Array:
    """Each row's probability of the event, or of every class."""
    eta = linear_predictor(theta, X, offset=offset)
    return jax.vmap(family_of(None if eta.ndim == 1 else eta.shape[1]).mean)(eta)


@default_rules()
def decide(theta: Array, X: Array, *, threshold: Array = 0.5, offset: Array | None = None) -> Array:
    """1 where the event's probability is at least `threshold`, or the likeliest class."""
    chance = probability(theta, X, offset=offset)
    return (chance >= threshold).astype(int) if chance.ndim == 1 else chance.argmax(-1)


def _weighted_loss(
    theta: Array, X: Array, y: Array, weights: Array, offset: Array, n_classes: int | None
) -> tuple[Array, Array]:
    """Σ weight·loss and Σ weight. Invalid labels or weights make the value and its slope NaN."""
    dtype = float_dtype(theta, jnp.asarray(X))
    block = as_block(X, y, weights, offset, dtype)
    check_theta(theta, jnp.shape(X)[1], n_classes)
    family = family_of(n_classes)
    loss = terms.loss_sum(block, family, jnp.atleast_2d(theta.astype(dtype))[None])[0, 0]
    n_invalid = terms.totals(block, family).n_invalid[0, 0]
    return loss * jnp.where(n_invalid > 0, jnp.nan, 1).astype(dtype), terms.row_weights(block).sum()


@default_rules()
def log_likelihood(
    theta: Array,
    X: Array,
    y: Array,
    *,
    weights: Array | None = None,
    offset: Array | None = None,
    n_classes: int | None = None,
) -> Array:
    """Σ weight·log P(y | x)."""
    return -_weighted_loss(jnp.asarray(theta), X, y, weights, offset, n_classes)[0]


@default_rules()
def cost(
    theta: Array,
    X: Array,
    y: Array,
    *,
    alpha: Array = 0.0,
    l1_ratio: Array = 0.0,
    weights: Array | None = None,
    offset: Array | None = None,
    n_classes: int | None = None,
) -> Array:
    """(Σ weight·loss + alpha·(l1_ratio·‖coef‖₁ + (1 − l1_ratio)/2·‖coef‖²)) / Σ weight."""
    theta = jnp.asarray(theta)
    loss, total_weight = _weighted_loss(theta, X, y, weights, offset, n_classes)
    coef = theta[..., 1:]
    # sign(c)·c has slope 0 at 0, where `abs` would pick a side.
    penalty = l1_ratio * (jnp.sign(coef) * coef).sum() + (1 - l1_ratio) / 2 * (coef**2).sum()
    return ((loss + alpha * penalty) / total_weight).astype(loss.dtype)


def gradient(theta: Array, X: Array, y: Array, **options: Any) -> Array:
    """`jax.grad` of `cost`, which takes the same options."""
    theta = jnp.asarray(theta)
    return jax.grad(cost)(theta.astype(float_dtype(theta)), X, y, **options)


def hessian(theta: Array, X: Array, y: Array, **options: Any) -> Array:
    """`jax.hessian` of `cost`, which takes the same options."""
    theta = jnp.asarray(theta)
    return jax.hessian(cost)(theta.astype(float_dtype(theta)), X, y, **options)
