"""The step of proximal Newton: minimising a quadratic plus an L1 penalty within bounds.

Coordinate descent finds which coefficients are zero or at a bound. Where correlated columns make
it crawl, one Cholesky solve on the others finishes the job. A crawl can look like convergence, so
a gain small enough to end the fit is always confirmed by that solve.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxlogreg.backend import Array, contract, kernel, namespace
from jaxlogreg.solvers.metric import rounding_level

MAX_ROUNDS = 50
SWEEP_MARGIN = 1e-3
"""Coordinate descent goes on until a sweep gains this share of what is asked of the whole step."""
ROUGH_GAIN = 100
"""A step that gains this many times what is asked is far from the last, and needs no confirming."""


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
    hessian: Array, gradient: Array, origin: Array, start: Array, penalty: Nonsmooth, target: Array
) -> Array:
    enough = SWEEP_MARGIN * target
    diagonal = jnp.diagonal(hessian)
    inverse = jnp.where(diagonal > 0, 1 / diagonal, 0)
    n_used = jnp.max(jnp.where(diagonal > 0, jnp.arange(1, len(origin) + 1), 0))
    constants = jnp.stack([inverse, *penalty], 1)

    def slope_at(x: Array) -> Array:
        return gradient + contract("pq,q->p", hessian, x - origin)

    def update(j: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        x, slope = state
        step, *own = lax.dynamic_index_in_dim(constants, j, keepdims=False)
        old = lax.dynamic_index_in_dim(x, j, keepdims=False)
        aim = old - step * lax.dynamic_index_in_dim(slope, j, keepdims=False)
        new = Nonsmooth(*own).shrink(aim, step)
        row = lax.dynamic_index_in_dim(hessian, j, keepdims=False)
        return lax.dynamic_update_index_in_dim(x, new, j, 0), slope + (new - old) * row

    def sweep(old: _Descent) -> _Descent:
        x, slope = lax.fori_loop(jnp.uint32(0), n_used.astype(jnp.uint32), update, old[:2])
        return _Descent(x, slope, jnp.sum(diagonal * (x - old.x) ** 2), old.count + 1)

    def change(x: Array) -> Array:
        smooth = (gradient + slope_at(x)) / 2 * (x - origin)
        return jnp.sum(smooth + penalty.lasso * (abs(x) - abs(origin)))

    keeps_sign = penalty.lasso > 0

    def can_move(x: Array) -> Array:
        return (penalty.lower < x) & (x < penalty.upper) & ~(keeps_sign & (x == 0))

    def solve_on_face(x: Array) -> tuple[Array, Array]:
        """Newton's step for the coefficients that are free to move, as far as they stay so.

        Also says whether that leaves nothing to gain among them.
        """
        low = jnp.where(keeps_sign & (x > 0), jnp.maximum(penalty.lower, 0), penalty.lower)
        high = jnp.where(keeps_sign & (x < 0), jnp.minimum(penalty.upper, 0), penalty.upper)
        scale = jnp.where(can_move(x), jnp.sqrt(inverse), 0)
        unit = 1 + 4 * rounding_level(x.dtype, len(x))
        face = jnp.where(jnp.eye(len(x), dtype=bool), unit, hessian * scale * scale[:, None])
        residual = scale * (slope_at(x) + penalty.lasso * jnp.sign(x))
        solved = jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(face), True), residual)
        step = -scale * solved
        room = jnp.where(step == 0, 1, jnp.where(step > 0, high - x, low - x) / step)
        lengths = jnp.stack([0, jnp.minimum(room.min() * unit, 1), 1]).astype(x.dtype)
        trials = jnp.clip(x + lengths[:, None] * jnp.nan_to_num(step), low, high)
        is_blocked = (room.min() < 1) & (jnp.sum(residual * solved) > enough)
        best = jnp.nanargmin(jax.vmap(change)(trials))
        # A short step's gain can drown in rounding, but it still removes what blocked it.
        return trials[jnp.where(is_blocked, jnp.maximum(best, 1), best)], ~is_blocked

    # About as many sweeps as one Cholesky solve costs.
    sweeps_per_round = 12 + len(origin) // 32

    def shrink_face(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        x, is_solved = solve_on_face(state[0])
        return x, is_solved, ~is_solved & (can_move(x).sum() < can_move(state[0]).sum())

    def run_round(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        x, n_rounds, _ = state
        # Sweeps would let a coefficient that blocked the step straight back in, so it goes again.
        x, is_solved, _ = lax.while_loop(
            lambda state: state[2], shrink_face, (x, False, n_rounds > 0)
        )
        found = lax.while_loop(
            lambda state: (state.progress > enough) & (state.count < sweeps_per_round),
            sweep,
            _Descent(x, slope_at(x), jnp.full((), jnp.inf, x.dtype), 0),
        )
        # Of two equal columns, rounding alone can let the second in.
        has_entered = can_move(found.x) & ~can_move(x) & (diagonal * (found.x - x) ** 2 > noise)
        is_confirmed = is_solved & ~has_entered.any()
        # Quick sweeps will do for a step that is not the last.
        is_rough = (n_rounds == 0) & (-change(found.x) > ROUGH_GAIN * target)
        is_done = ~(found.progress > enough) & (is_confirmed | is_rough | ~(enough < jnp.inf))
        return found.x, n_rounds + 1, is_done

    noise = 1e-8 * enough
    return lax.while_loop(
        lambda state: ~state[2] & (state[1] < MAX_ROUNDS), run_round, (start, 0, False)
    )[0]


@kernel
def solve_quadratic(
    hessian: Array, gradient: Array, origin: Array, start: Array, penalty: Nonsmooth, target: Array
) -> tuple[Array, Array]:
    """Minimise gᵀs + sᵀHs/2 + the penalty at origin + s, from `start`. Also returns the gain.

    A gain up to `target` counts as none. A zero diagonal fixes a parameter.
    """
    penalty = jax.tree.map(lambda values: jnp.broadcast_to(values, origin.shape), penalty)
    arguments = (hessian, gradient, origin, start, penalty, target[:, 0])
    if len(origin) == 1:  # under vmap, `cond` would run both of its branches
        x = _solve_one(*jax.tree.map(lambda values: values[0], arguments))[None]
    else:
        x = jax.vmap(_solve_one)(*arguments)
    curved = contract("mpq,mq->mp", hessian, x - origin)
    change = (gradient + curved / 2) * (x - origin) + penalty.lasso * (abs(x) - abs(origin))
    return x, jnp.maximum(-change.sum(-1, keepdims=True), 0)
