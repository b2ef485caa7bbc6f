"""The step of proximal Newton: minimising a quadratic plus an L1 penalty within bounds.

Coordinate descent finds which coefficients are zero or at a bound. Where correlated columns make
it crawl, one Cholesky solve on the others finishes the job.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxlogreg.backend import EXACT, Array, kernel, namespace
from jaxlogreg.solvers.metric import rounding_level

MAX_ROUNDS = 50


class Nonsmooth(NamedTuple):
    """The L1 strength and the bounds on each parameter, all (M, P) or (1, P)."""

    lasso: Array
    lower: Array
    upper: Array

    def shrink(self, target: Array, step: Array) -> Array:
        """The proximal map: the best point for the penalty plus (x − target)² / (2·step)."""
        xp = namespace(target)
        threshold = step * self.lasso
        return xp.clip(target - xp.clip(target, -threshold, threshold), self.lower, self.upper)


class _Descent(NamedTuple):
    x: Array
    slope: Array
    progress: Array
    count: Array


def _solve_one(
    hessian: Array, gradient: Array, origin: Array, start: Array, penalty: Nonsmooth, enough: Array
) -> Array:
    diagonal = jnp.diagonal(hessian)
    inverse = jnp.where(diagonal > 0, 1 / diagonal, 0)
    n_used = jnp.max(jnp.where(diagonal > 0, jnp.arange(1, len(origin) + 1), 0))
    constants = jnp.stack([inverse, *penalty], 1)

    def slope_at(x: Array) -> Array:
        return gradient + jnp.matmul(hessian, x - origin, precision=EXACT)

    def update(j: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        x, slope = state
        step, *own = lax.dynamic_index_in_dim(constants, j, keepdims=False)
        old = lax.dynamic_index_in_dim(x, j, keepdims=False)
        target = old - step * lax.dynamic_index_in_dim(slope, j, keepdims=False)
        new = Nonsmooth(*own).shrink(target, step)
        row = lax.dynamic_index_in_dim(hessian, j, keepdims=False)
        return lax.dynamic_update_index_in_dim(x, new, j, 0), slope + (new - old) * row

    def sweep(old: _Descent) -> _Descent:
        x, slope = lax.fori_loop(jnp.uint32(0), n_used.astype(jnp.uint32), update, old[:2])
        return _Descent(x, slope, jnp.sum(diagonal * (x - old.x) ** 2), old.count + 1)

    def value(x: Array) -> Array:
        return jnp.sum((gradient + slope_at(x)) / 2 * (x - origin) + penalty.lasso * abs(x))

    def solve_on_face(x: Array) -> Array:
        """Newton's step for the coefficients that are free to move, as far as they stay so."""
        keeps_sign = penalty.lasso > 0
        low = jnp.where(keeps_sign & (x > 0), jnp.maximum(penalty.lower, 0), penalty.lower)
        high = jnp.where(keeps_sign & (x < 0), jnp.minimum(penalty.upper, 0), penalty.upper)
        scale = jnp.where((low < x) & (x < high) & ~(keeps_sign & (x == 0)), jnp.sqrt(inverse), 0)
        unit = 1 + 4 * rounding_level(x.dtype, len(x))
        face = jnp.where(jnp.eye(len(x), dtype=bool), unit, hessian * scale * scale[:, None])
        residual = scale * (slope_at(x) + penalty.lasso * jnp.sign(x))
        step = -scale * jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(face), True), residual)
        room = jnp.where(step == 0, 1, jnp.where(step > 0, high - x, low - x) / step)
        lengths = jnp.stack([0, jnp.minimum(room.min() * unit, 1), 1]).astype(x.dtype)
        trials = jnp.clip(x + lengths[:, None] * jnp.nan_to_num(step), low, high)
        return trials[jnp.nanargmin(jax.vmap(value)(trials))]

    # About as many sweeps as one Cholesky solve costs.
    sweeps_per_round = 12 + len(origin) // 32

    def run_round(old: _Descent) -> _Descent:
        x = lax.cond(old.count > 0, solve_on_face, lambda x: x, old.x)
        last = old.count + sweeps_per_round
        return lax.while_loop(
            lambda state: (state.progress > enough) & (state.count < last),
            sweep,
            _Descent(x, slope_at(x), unknown, old.count),
        )

    unknown = jnp.full((), jnp.inf, origin.dtype)
    found = lax.while_loop(
        lambda state: (state.progress > enough) & (state.count < MAX_ROUNDS * sweeps_per_round),
        run_round,
        _Descent(start, gradient, unknown, 0),
    )
    return found.x


@kernel
def solve_quadratic(
    hessian: Array, gradient: Array, origin: Array, start: Array, penalty: Nonsmooth, enough: Array
) -> tuple[Array, Array]:
    """Minimise gᵀs + sᵀHs/2 + the penalty at origin + s, from `start`. Also returns the gain.

    It stops once a sweep gains less than about `enough`. A zero diagonal fixes a parameter.
    """
    penalty = jax.tree.map(lambda values: jnp.broadcast_to(values, origin.shape), penalty)
    arguments = (hessian, gradient, origin, start, penalty, enough[:, 0])
    if len(origin) == 1:  # under vmap, `cond` would run both of its branches
        x = _solve_one(*jax.tree.map(lambda values: values[0], arguments))[None]
    else:
        x = jax.vmap(_solve_one)(*arguments)
    curved = jnp.einsum("mpq,mq->mp", hessian, x - origin, precision=EXACT)
    change = (gradient + curved / 2) * (x - origin) + penalty.lasso * (abs(x) - abs(origin))
    return x, jnp.maximum(-change.sum(-1, keepdims=True), 0)
