"""The derivatives of `cost`, derived by hand. The tests hold each one against autodiff.

No solver uses them: they are here to be read, taught from and compared with. Below, X has a
leading column of ones, h = σ(Xθ + offset), m = Σw, and the intercept is not penalised.
"""

from collections.abc import Callable
from numbers import Real
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from jaxlogreg.backend import EXACT, Array
from jaxlogreg.families.logit import sigmoid
from jaxlogreg.objective.cost import float_dtype, linear_predictor, one_program


def _with_ones(X: Array) -> Array:
    X = jnp.asarray(X)
    return jnp.hstack([jnp.ones((len(X), 1), X.dtype), X])


def _average(X: Array, by_row: Array, weights: Array | None, penalised: Array) -> Array:
    """(Xᵀ(w·by_row) + penalised, less its intercept) / m."""
    weights = jnp.ones(len(X), by_row.dtype) if weights is None else jnp.asarray(weights)
    summed = jnp.matmul(by_row.T * weights, _with_ones(X), precision=EXACT)
    return (summed + jnp.asarray(penalised).at[..., 0].set(0)) / weights.sum()


def _variance(theta: Array, X: Array, offset: Array | None) -> Array:
    """The diagonal of D: h·(1 − h)."""
    z = linear_predictor(theta, X, offset=offset)
    return sigmoid(z) * sigmoid(-z)


@one_program
def gradient(
    theta: Array,
    X: Array,
    y: Array,
    *,
    alpha: Array = 0.0,
    weights: Array | None = None,
    offset: Array | None = None,
) -> Array:
    """Xᵀ(h − y)/m, for y in [0, 1]."""
    h = sigmoid(linear_predictor(theta, X, offset=offset))
    return _average(X, h - jnp.asarray(y), weights, alpha * jnp.asarray(theta))


@one_program
def signed_gradient(
    theta: Array,
    X: Array,
    y: Array,
    *,
    alpha: Array = 0.0,
    weights: Array | None = None,
    offset: Array | None = None,
) -> Array:
    """−(1/m) Σ y·x / (1 + exp(y·θᵀx)), for y = ±1."""
    y = jnp.asarray(y)
    margin = y * linear_predictor(theta, X, offset=offset)
    return _average(X, -y / (1 + jnp.exp(margin)), weights, alpha * jnp.asarray(theta))


@one_program
def hessian(
    theta: Array,
    X: Array,
    y: Array | None = None,
    *,
    alpha: Array = 0.0,
    weights: Array | None = None,
    offset: Array | None = None,
) -> Array:
    """XᵀDX/m. It does not depend on `y`, which is accepted to match `jaxlogreg.hessian`."""
    DX = _variance(theta, X, offset)[:, None] * _with_ones(X)
    return _average(X, DX, weights, alpha * jnp.eye(len(theta), dtype=DX.dtype))


@one_program
def hessian_vector_product(
    theta: Array,
    X: Array,
    vector: Array,
    *,
    alpha: Array = 0.0,
    weights: Array | None = None,
    offset: Array | None = None,
) -> Array:
    """Xᵀ(D·(Xv))/m, without forming the Hessian."""
    curved = _variance(theta, X, offset) * linear_predictor(vector, X)
    return _average(X, curved, weights, alpha * jnp.asarray(vector))


@one_program
def softmax_gradient(
    theta: Array,
    X: Array,
    y: Array,
    *,
    alpha: Array = 0.0,
    weights: Array | None = None,
    offset: Array | None = None,
) -> Array:
    """(P − Y)ᵀX/m, where P holds the probabilities and Y marks each row's class."""
    P = jax.nn.softmax(linear_predictor(theta, X, offset=offset))
    Y = jax.nn.one_hot(y, len(theta), dtype=P.dtype)
    return _average(X, P - Y, weights, alpha * jnp.asarray(theta))


@one_program
def softmax_hessian_vector_product(
    theta: Array,
    X: Array,
    vector: Array,
    *,
    alpha: Array = 0.0,
    weights: Array | None = None,
    offset: Array | None = None,
) -> Array:
    """(P ∘ (U − Σₖ PₖUₖ))ᵀX/m, where U = XVᵀ."""
    P, U = jax.nn.softmax(linear_predictor(theta, X, offset=offset)), linear_predictor(vector, X)
    curved = P * (U - (P * U).sum(1, keepdims=True))
    return _average(X, curved, weights, alpha * jnp.asarray(vector))


@one_program
def bfgs_update(B: Array, s: Array, y: Array) -> Array:
    """B − BssᵀB/(sᵀBs) + yyᵀ/(yᵀs): the Hessian estimate after step s changed the gradient by y."""
    Bs = jnp.matmul(B, s, precision=EXACT)
    return B - jnp.outer(Bs, Bs) / jnp.sum(s * Bs) + jnp.outer(y, y) / jnp.sum(y * s)


@one_program
def bfgs_inverse_update(H: Array, s: Array, y: Array) -> Array:
    """(I − ρsyᵀ)H(I − ρysᵀ) + ρssᵀ with ρ = 1/(yᵀs): the same update, of H = B⁻¹."""
    rho = 1 / jnp.sum(y * s)
    V = jnp.eye(len(s), dtype=rho.dtype) - rho * jnp.outer(s, y)
    return jnp.linalg.multi_dot([V, H, V.T], precision=EXACT) + rho * jnp.outer(s, s)


class GradientCheck(NamedTuple):
    """True if the formula agrees. `error` is the largest difference over the largest entry."""

    ok: Array
    error: Array
    formula: Array
    autodiff: Array

    def __bool__(self) -> bool:
        return bool(self.ok)


def check_gradient(
    f: Callable[[Array], Array],
    grad_f: Callable[[Array], Array],
    theta: Array,
    *,
    rtol: float | None = None,
) -> GradientCheck:
    """Compare a formula for the gradient of `f` with autodiff's, at any pytree `theta`.

    Every entry must agree to `rtol`, by default the square root of the dtype's precision, unless
    the difference is mere rounding beside the largest entry. Choose a `theta` away from an
    optimum, where any formula gives zero.

    >>> bool(check_gradient(lambda t: jnp.sum(t**3), lambda t: 3 * t**2, jnp.array([1.0, 2.0])))
    True
    """
    if isinstance(theta, list | tuple) and all(isinstance(own, Real) for own in theta):
        theta = jnp.asarray(theta)
    theta = jax.tree.map(lambda own: jnp.asarray(own, float_dtype(jnp.asarray(own))), theta)
    autodiff, formula = jax.grad(f)(theta), grad_f(theta)
    formula = jnp.asarray(formula) if isinstance(theta, jax.Array) else formula
    found, wanted = (jax.tree.map(jnp.shape, own) for own in (formula, autodiff))
    if jax.tree.flatten(found) != jax.tree.flatten(wanted):
        raise ValueError(f"grad_f returns shape {found}, but theta has {wanted}")
    precision = max(
        (jnp.finfo(own.dtype) for own in jax.tree.leaves(theta)), key=lambda own: own.eps
    )
    by_formula, by_autodiff = (ravel_pytree(own)[0] for own in (formula, autodiff))
    difference, largest = abs(by_formula - by_autodiff), abs(by_autodiff).max()
    allowed = (precision.eps**0.5 if rtol is None else rtol) * abs(by_autodiff)
    ok = (difference <= allowed + 100 * precision.eps * largest).all()
    return GradientCheck(ok, difference.max() / (largest + precision.tiny), formula, autodiff)
