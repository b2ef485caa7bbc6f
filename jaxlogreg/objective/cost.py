"""The model and its cost as pure functions, for use inside `jit`, `vmap` and `grad`.

`theta` is `[intercept, *coef]`. With `n_classes=` it has one such row for each class, and `y`
holds class indices, or (n, K) probabilities. An ordinal model's is `[*thresholds, *coef]`.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from jaxlogreg.backend import Array, default_rules
from jaxlogreg.design.traced import TracedDense
from jaxlogreg.families import Family, Logit, Softmax, SoftSoftmax, derivatives, named_family
from jaxlogreg.objective import terms
from jaxlogreg.rows.block import Block


def one_program[Function: Callable[..., Array]](function: Function) -> Function:
    """As `jit`, but it takes lists and frames. Run eagerly, each operation would be compiled."""

    @functools.partial(jax.jit, static_argnums=0, inline=True)
    def program(chosen: tuple[tuple[str, Any], ...], /, *arrays: Array, **named: Array) -> Array:
        return function(*arrays, **named, **dict(chosen))

    def as_array(own: Any) -> Array:
        return own if own is None or type(own) in (np.ndarray, float, int) else jnp.asarray(own)

    @functools.wraps(function)
    @default_rules()
    def called(*arrays: Array, **named: Any) -> Array:
        if "family" in named:
            named["family"] = named_family(named["family"])
        chosen = tuple((key, named.pop(key)) for key in ("family", "n_classes") if key in named)
        return program(chosen, *map(as_array, arrays), **{k: as_array(v) for k, v in named.items()})

    return cast(Function, called)


def family_of(choice: Any, n_classes: int | None, y: Array = 0) -> Family:
    family = named_family(choice)
    if jnp.ndim(y) == 2 and jnp.shape(y)[1] > 1:
        if type(family) is not Logit or n_classes not in (None, jnp.shape(y)[1]):
            raise ValueError("y of shape (n, K) is for softmax, with a column for each class")
        return SoftSoftmax(jnp.shape(y)[1])
    if n_classes is None and family.is_ordered:
        raise ValueError("family='ordinal' needs n_classes, since the values of y cannot be seen")
    if n_classes is None:
        return family
    return Softmax(n_classes) if type(family) is Logit else family.for_classes(n_classes)


def float_dtype(*arrays: Array) -> Any:
    """The caller's floating-point type, and at least float32."""
    return jnp.promote_types(jnp.result_type(*arrays, float), jnp.float32)


def as_block(X: Array, y: Array, weights: Array | None, offset: Array | None, dtype: Any) -> Block:
    """One model's data as a block. Shapes are checked here; values cannot be."""
    X, y = jnp.asarray(X, dtype), jnp.asarray(y, dtype)
    if X.ndim != 2 or len(X) == 0:
        raise ValueError(f"X must have two axes and at least one row, not shape {X.shape}")
    is_soft = y.ndim == 2 and y.shape[1] > 1
    first_of_y = y[:, 0] if is_soft else y
    weights = jnp.ones_like(first_of_y) if weights is None else jnp.asarray(weights, dtype)
    offset = None if offset is None else jnp.asarray(offset, dtype)
    first_of_offset = offset[:, 0] if offset is not None and offset.ndim == 2 else offset
    for name, values in {"y": first_of_y, "weights": weights, "offset": first_of_offset}.items():
        if values is not None and values.shape != (len(X),):
            raise ValueError(f"{name} has shape {values.shape}, but X has {len(X)} rows")
    if is_soft:  # A sum that is off by rounding is mended, and any other is left to be flagged.
        is_valid = SoftSoftmax(y.shape[1]).is_valid(y)[:, None]
        y = (y / jnp.where(is_valid, y.sum(1, keepdims=True), 1)).T
    by_output = None if offset is None else jnp.atleast_2d(offset.T)[None]
    matrix = TracedDense(X[None], jnp.zeros((1, X.shape[1]), dtype))
    return Block(matrix, y[None], weights[None], by_output)


def theta_shape(family: Family, n_columns: int) -> tuple[int, ...]:
    width = 1 + n_columns + family.n_own
    return (family.n_outputs, width) if family.has_shift else (width,)


def check_theta(theta: Array, n_columns: int, family: Family, name: str = "theta") -> None:
    if jnp.shape(theta) != (expected := theta_shape(family, n_columns)):
        first = "thresholds" if family.is_ordered else "intercept"
        raise ValueError(
            f"{name} must have shape {expected}, with the {first} first, not {jnp.shape(theta)}"
        )


def check_factor(penalty_factor: Array, n_columns: int) -> None:
    if jnp.shape(penalty_factor) not in ((), (n_columns,)):
        raise ValueError(
            f"penalty_factor must be a number or one for each of the {n_columns} columns, "
            f"not shape {jnp.shape(penalty_factor)}"
        )


@one_program
def linear_predictor(
    theta: Array, X: Array, *, offset: Array | None = None, family: Any = None
) -> Array:
    """intercept + X·coef + offset: (n,), or (n, K) where `theta` has a row for each class."""
    dtype = float_dtype(jnp.asarray(theta), jnp.asarray(X))
    theta = jnp.asarray(theta, dtype)
    if named_family(family).is_ordered:  # thresholds take the place of the intercept
        theta = theta[len(theta) - jnp.shape(X)[1] - 1 :].at[0].set(0)
    block = as_block(X, jnp.zeros(len(X)), None, offset, dtype)
    eta = terms.linear_predictor(block, Logit(), jnp.atleast_2d(theta)[None])[0]
    return eta[0] if theta.ndim == 1 else eta.T


@one_program
def probability(
    theta: Array, X: Array, *, offset: Array | None = None, family: Any = None
) -> Array:
    """Each row's probability of the event, or of every class."""
    theta = jnp.asarray(theta)
    if named_family(family).is_ordered:
        own = family_of(family, 1 + len(theta) - jnp.shape(X)[1])
        dtype = float_dtype(theta, jnp.asarray(X))
        block = as_block(X, jnp.zeros(len(X)), None, offset, dtype)
        block = block._replace(y=block.y + jnp.arange(own.n_classes, dtype=dtype)[:, None])
        eta = terms.linear_predictor(block, own, own.private(theta.astype(dtype))[None, None])
        return jnp.exp(-derivatives.loss(own, eta, block.y)[:, 0].T)
    eta = linear_predictor(theta, X, offset=offset)
    return jax.vmap(family_of(family, None if eta.ndim == 1 else eta.shape[1]).mean)(eta)


@one_program
def decide(
    theta: Array,
    X: Array,
    *,
    threshold: Array = 0.5,
    offset: Array | None = None,
    family: Any = None,
) -> Array:
    """1 where the event's probability is at least `threshold`, or the likeliest class."""
    chance = probability(theta, X, offset=offset, family=family)
    return (chance >= threshold).astype(int) if chance.ndim == 1 else chance.argmax(-1)


def _weighted_loss(
    theta: Array, X: Array, y: Array, weights: Array, offset: Array, family: Family
) -> tuple[Array, Array]:
    """Σ weight·loss and Σ weight. Invalid labels or weights make the value and its slope NaN."""
    dtype = float_dtype(theta, jnp.asarray(X))
    block = as_block(X, y, weights, offset, dtype)
    check_theta(theta, jnp.shape(X)[1], family)
    own = jnp.atleast_2d(family.private(theta.astype(dtype)))[None]
    loss = terms.loss_sum(block, family, own)[0, 0]
    n_invalid = terms.totals(block, family).n_invalid[0, 0]
    return loss * jnp.where(n_invalid > 0, jnp.nan, 1).astype(dtype), terms.row_weights(block).sum()


@one_program
def log_likelihood(
    theta: Array,
    X: Array,
    y: Array,
    *,
    weights: Array | None = None,
    offset: Array | None = None,
    n_classes: int | None = None,
    family: Any = None,
) -> Array:
    """Σ weight·log P(y | x)."""
    own = family_of(family, n_classes, jnp.asarray(y))
    return -_weighted_loss(jnp.asarray(theta), X, y, weights, offset, own)[0]


@one_program
def cost(
    theta: Array,
    X: Array,
    y: Array,
    *,
    alpha: Array = 0.0,
    l1_ratio: Array = 0.0,
    penalty_factor: Array = 1.0,
    weights: Array | None = None,
    offset: Array | None = None,
    n_classes: int | None = None,
    family: Any = None,
) -> Array:
    """(Σ weight·loss + alpha·Σ factor·(l1_ratio·|coef| + (1 − l1_ratio)/2·coef²)) / Σ weight."""
    theta, own = jnp.asarray(theta), family_of(family, n_classes, jnp.asarray(y))
    loss, total_weight = _weighted_loss(theta, X, y, weights, offset, own)
    check_factor(factor := jnp.asarray(penalty_factor), jnp.shape(X)[1])
    coef = theta[..., 1 + own.n_own :]
    # sign(c)·c has slope 0 at 0, where `abs` would pick a side.
    penalty = (factor * (l1_ratio * jnp.sign(coef) + (1 - l1_ratio) / 2 * coef) * coef).sum()
    return ((loss + alpha * penalty) / total_weight).astype(loss.dtype)


@one_program
def gradient(theta: Array, X: Array, y: Array, **options: Any) -> Array:
    """`jax.grad` of `cost`, which takes the same options."""
    theta = jnp.asarray(theta)
    return jax.grad(cost)(theta.astype(float_dtype(theta)), X, y, **options)


@one_program
def hessian(theta: Array, X: Array, y: Array, **options: Any) -> Array:
    """`jax.hessian` of `cost`, which takes the same options."""
    theta = jnp.asarray(theta)
    return jax.hessian(cost)(theta.astype(float_dtype(theta)), X, y, **options)
