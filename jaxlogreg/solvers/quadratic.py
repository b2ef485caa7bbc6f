"""The step of proximal Newton: minimising a quadratic plus an L1 penalty within bounds.

Coordinate descent finds which coefficients are zero or at a bound. Where correlated columns make
it crawl, one Cholesky solve on the others finishes the job. A crawl can look like convergence, so
a gain small enough to end the fit is confirmed by that solve, unless the sweeps all but stop.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxlogreg.backend import (
    Array,
    as_native_loop,
    contract,
    in_cpu_kernel,
    kernel,
    namespace,
    when,
)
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
    """`slope` leaves out what the ridge adds to it along the way."""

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
    constants = jnp.stack([inverse, ridge, origin, *penalty], 1)

    def slope_at(x: Array) -> Array:
        return gradient + contract("pq,q->p", hessian, x - origin) + ridge * (x - origin)

    def at(values: Array, j: Array) -> Array:
        return lax.dynamic_index_in_dim(values, j, keepdims=False, allow_negative_indices=False)

    def best_value(j: Array, x: Array, slope: Array) -> Array:
        step, own_ridge, start, *own = at(constants, j)
        pull = at(slope, j) + own_ridge * (at(x, j) - start)
        return Nonsmooth(*own).shrink(at(x, j) - step * pull, step)

    def next_mover(j: Array, x: Array, slope: Array) -> Array:
        """Most coefficients stay at zero, and passing them over costs no row of the Hessian."""
        return lax.while_loop(
            lambda j: (j < len(x)) & (best_value(j, x, slope) == at(x, j)), lambda j: j + 1, j
        )

    def update(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        j, x, slope = state
        new = best_value(j, x, slope)
        slope += lax.optimization_barrier(new - at(x, j)) * at(hessian, j)
        x = lax.dynamic_update_index_in_dim(x, new, j, 0, allow_negative_indices=False)
        return next_mover(j + 1, x, slope), x, slope

    def sweep(old: _Descent) -> _Descent:
        first = next_mover(jnp.int32(0), old.x, old.slope)
        _, x, slope = lax.while_loop(
            lambda state: state[0] < len(origin), update, (first, *old[:2])
        )
        progress = jnp.sum(diagonal * (x - old.x) ** 2)
        return _Descent(x, slope, progress, old.gain + progress / 2, old.count + 1)

    def change(x: Array, slope: Array) -> Array:
        smooth = (gradient + slope) / 2 * (x - origin)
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
        face = (hessian * scale * scale[:, None]).at[jnp.diag_indices(len(x))].set(unit)
        residual = scale * (slope_at(x) + penalty.lasso * jnp.sign(x))
        # LAPACK reads by column. Without the transpose, XLA would store the Hessian so too.
        lower = lax.linalg.cholesky(face.T, symmetrize_input=False)
        solved = jax.scipy.linalg.cho_solve((lower, True), residual)
        step = -scale * solved
        room = jnp.where(step == 0, 1, jnp.where(step > 0, high - x, low - x) / step)
        lengths = jnp.stack([0, jnp.minimum(room.min() * unit, 1), 1]).astype(x.dtype)
        trials = jnp.clip(x + lengths[:, None] * jnp.nan_to_num(step), low, high)
        is_blocked = (room.min() < 1) & (jnp.sum(residual * solved) > enough)
        best = jnp.nanargmin(jax.vmap(lambda x: change(x, slope_at(x)))(trials))
        # A short step's gain can drown in rounding, but it still removes what blocked it.
        return trials[jnp.where(is_blocked, jnp.maximum(best, 1), best)], ~is_blocked

    # About as many sweeps as one Cholesky solve costs.
    sweeps_per_round = 40 + len(origin) // 12

    def shrink_face(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        x, is_solved = solve_on_face(state[0])
        return x, is_solved, ~is_solved & (can_move(x).sum() < can_move(state[0]).sum())

    def run_round(state: tuple[Array, ...]) -> tuple[Array, ...]:
        x, _, n_rounds, _ = state
        # Sweeps would let a coefficient that blocked the step straight back in, so it goes again.
        x, is_solved, _ = lax.while_loop(
            lambda state: state[2], shrink_face, (x, False, n_rounds > 0)
        )

        def is_unfinished(state: _Descent) -> Array:
            # Quick sweeps will do for a step that is not the last.
            first = jnp.where(state.gain > ROUGH_GAIN * target, 1e-5 * state.gain, standstill)
            return state.progress > jnp.where(n_rounds == 0, first, enough)

        zero, slope = jnp.zeros((), x.dtype), when(n_rounds > 0, lambda: slope_at(x), gradient)
        found = as_native_loop(
            lambda: lax.while_loop(
                lambda state: is_unfinished(state) & (state.count < sweeps_per_round),
                sweep,
                _Descent(x, slope - ridge * (x - origin), zero + jnp.inf, zero, 0),
            )
        )
        # Of two equal columns, rounding alone can let the second in.
        has_entered = can_move(found.x) & ~can_move(x) & (diagonal * (found.x - x) ** 2 > noise)
        is_confirmed = (n_rounds == 0) | (is_solved & ~has_entered.any())
        return found.x, found.slope, n_rounds + 1, is_confirmed & ~is_unfinished(found)

    standstill, noise = STANDSTILL * target, 1e-8 * enough
    x, slope, _, _ = lax.while_loop(
        lambda state: ~state[3] & (state[2] < MAX_ROUNDS), run_round, (origin, gradient, 0, False)
    )
    return x, jnp.maximum(-change(x, slope + ridge * (x - origin)), 0)[None]


@kernel
def solve_quadratic(
    hessian: Array, ridge: Array, gradient: Array, origin: Array, penalty: Nonsmooth, target: Array
) -> tuple[Array, Array]:
    """Minimise gᵀs + sᵀ(H + ridge)s/2 + the penalty at origin + s. Also returns the gain.

    A gain up to `target` counts as none. A zero diagonal fixes a parameter.
    """
    penalty = jax.tree.map(lambda values: jnp.broadcast_to(values, origin.shape), penalty)
    arguments = (hessian, ridge, gradient, origin, penalty, target[:, 0])
    # Under vmap, each slice of the Hessian is a gather.
    if len(origin) > 1:
        if in_cpu_kernel():
            return lax.map(lambda own: _solve_one(*own), arguments)
        return jax.vmap(_solve_one)(*arguments)
    x, gain = _solve_one(*jax.tree.map(lambda values: values[0], arguments))
    return x[None], gain[None]
