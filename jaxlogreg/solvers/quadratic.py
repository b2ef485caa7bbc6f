"""The step of proximal Newton: minimising a quadratic plus an L1 penalty within bounds.

Coordinate descent finds which coefficients are zero or at a bound. Where correlated columns make
it crawl, one Cholesky solve on the others finishes the job. A crawl can look like convergence, so
a gain small enough to end the fit is confirmed by that solve, unless the sweeps all but stop.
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
STANDSTILL = 1e-8
"""A sweep that gains only this share hides nothing, unless the Hessian is as ill-conditioned."""
ROUGH_GAIN = 30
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
    gain: Array
    count: Array


def _solve_one(
    hessian: Array, ridge: Array, gradient: Array, origin: Array, penalty: Nonsmooth, target: Array
) -> tuple[Array, Array]:
    enough = SWEEP_MARGIN * target
    diagonal = jnp.diagonal(hessian) + ridge
    inverse = jnp.where(diagonal > 0, 1 / diagonal, 0)
    constants = jnp.stack([inverse, ridge, *penalty], 1)
    places = jnp.arange(len(origin), dtype=jnp.int32)

    def slope_at(x: Array) -> Array:
        return gradient + contract("pq,q->p", hessian, x - origin) + ridge * (x - origin)

    def at(values: Array, j: Array) -> Array:
        return lax.dynamic_index_in_dim(values, j, keepdims=False, allow_negative_indices=False)

    def next_moves(x: Array, slope: Array) -> Array:
        return penalty.shrink(x - inverse * slope, inverse) - x

    def sweep(is_swept: Array, order: Array, old: _Descent) -> _Descent:
        def update(index: Array, state: Array) -> Array:
            j = at(order, index)
            step, own_ridge, *own = at(constants, j)
            x, slope = at(state[0], j), at(state[1], j)
            new = Nonsmooth(*own).shrink(x - step * slope, step)
            row = at(hessian, j) + own_ridge * (places == j)
            return jnp.stack([jnp.where(places == j, new, state[0]), state[1] + (new - x) * row])

        x, slope = lax.fori_loop(0, is_swept.sum(), update, jnp.stack(old[:2]))
        progress = jnp.sum(diagonal * jnp.where(is_swept, x - old.x, next_moves(x, slope)) ** 2)
        return _Descent(x, slope, progress, old.gain + progress / 2, old.count + 1)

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
    sweeps_per_round = 16 + len(origin) // 24

    def shrink_face(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        x, is_solved = solve_on_face(state[0])
        return x, is_solved, ~is_solved & (can_move(x).sum() < can_move(state[0]).sum())

    def run_round(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        x, n_rounds, _ = state
        # Sweeps would let a coefficient that blocked the step straight back in, so it goes again.
        x, is_solved, _ = lax.while_loop(
            lambda state: state[2], shrink_face, (x, False, n_rounds > 0)
        )

        def is_unfinished(state: _Descent) -> Array:
            # Quick sweeps will do for a step that is not the last.
            first = jnp.where(state.gain > ROUGH_GAIN * target, 1e-5 * state.gain, standstill)
            return state.progress > jnp.where(n_rounds == 0, first, enough)

        # Coefficients that are far from leaving zero are only watched.
        zero, slope = jnp.zeros((), x.dtype), slope_at(x)
        is_swept = (diagonal > 0) & ((x != 0) | (abs(slope) >= 0.9 * penalty.lasso))
        order = jnp.sort(jnp.where(is_swept, places, len(places)))
        found = lax.while_loop(
            lambda state: is_unfinished(state) & (state.count < sweeps_per_round),
            lambda state: sweep(is_swept, order, state),
            _Descent(x, slope, zero + jnp.inf, zero, 0),
        )
        # Of two equal columns, rounding alone can let the second in.
        has_entered = can_move(found.x) & ~can_move(x) & (diagonal * (found.x - x) ** 2 > noise)
        is_confirmed = (n_rounds == 0) | (is_solved & ~has_entered.any())
        return found.x, n_rounds + 1, is_confirmed & ~is_unfinished(found)

    standstill, noise = STANDSTILL * target, 1e-8 * enough
    x, _, _ = lax.while_loop(
        lambda state: ~state[2] & (state[1] < MAX_ROUNDS), run_round, (origin, 0, False)
    )
    return x, jnp.maximum(-change(x), 0)[None]


@kernel
def solve_quadratic(
    hessian: Array, ridge: Array, gradient: Array, origin: Array, penalty: Nonsmooth, target: Array
) -> tuple[Array, Array]:
    """Minimise gᵀs + sᵀ(H + ridge)s/2 + the penalty at origin + s. Also returns the gain.

    A gain up to `target` counts as none. A zero diagonal fixes a parameter.
    """
    penalty = jax.tree.map(lambda values: jnp.broadcast_to(values, origin.shape), penalty)
    arguments = (hessian, ridge, gradient, origin, penalty, target[:, 0])
    if len(origin) > 1:
        return jax.vmap(_solve_one)(*arguments)
    # Under vmap, each slice of the Hessian would be a gather.
    x, gain = _solve_one(*jax.tree.map(lambda values: values[0], arguments))
    return x[None], gain[None]
