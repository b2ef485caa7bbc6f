"""The step of proximal Newton: minimising a quadratic plus an L1 penalty within bounds.

This is an active-set method. A face is the coefficients that may move, each within its sign and
its bounds, where the cost is a plain quadratic. Newton's step on a face either solves it, and then
the coefficients that pull hardest join; or is blocked, and then those that blocked it leave.
"""

import math
from typing import NamedTuple

from jaxlogreg.backend import Array, Each, dot, namespace
from jaxlogreg.cholesky import inverse_sqrt, solve_on
from jaxlogreg.design.matrix import product
from jaxlogreg.penalties.nonsmooth import Nonsmooth

JOINING_SHARE = 0.1
"""Coefficients join if they pull with this share of the strongest pull."""
NEGLIGIBLE = 1e-10
"""A coefficient whose own gain is this share of the target hides nothing, unless the Hessian is as
ill-conditioned. Of two equal columns, rounding alone would otherwise let the second in."""
LENGTHS = (0.0, 0.1, 0.3, 1.0)
"""A blocked step is tried up to the block, and cut off at the face's edges at these lengths."""


class _State(NamedTuple):
    """`slope` is that of the quadratic at `x`, and `gain` how far the cost has fallen."""

    x: Array
    slope: Array
    gain: Array
    face: Array
    is_solved: Array
    going: Array
    n_solves: Array


def solve_quadratic(
    each: Each, hessian: Array, gradient: Array, origin: Array, penalty: Nonsmooth, target: Array
) -> tuple[Array, Array]:
    """Minimise gᵀs + sᵀHs/2 + the penalty at origin + s. Also returns the gain.

    A gain up to `target` counts as none. A zero diagonal fixes a parameter.
    """
    xp, (lasso, lower, upper) = namespace(origin), penalty
    scale = inverse_sqrt(hessian.diagonal(0, 1, 2), True)
    noise, has_kink = each.sqrt(NEGLIGIBLE * target), lasso > 0
    lengths = xp.asarray(LENGTHS, origin.dtype)[:, None]

    def pulls(x: Array, slope: Array) -> tuple[Array, Array]:
        """The cost's steepest slope downhill for each coefficient, and whether it is on an edge."""
        up = (slope + xp.where(x < 0, -lasso, lasso)) * (x < upper)
        down = (slope + xp.where(x > 0, lasso, -lasso)) * (x > lower)
        return xp.minimum(up, 0) + xp.maximum(down, 0), (has_kink & (x == 0)) | (x <= lower) | (
            x >= upper
        )

    def joining(pull: Array, on_edge: Array) -> Array:
        strength = abs(pull) * scale * on_edge
        strength *= strength > noise * has_kink
        return strength > JOINING_SHARE * strength.max(-1, keepdims=True)

    def advance(old: _State) -> _State:
        x, (pull, on_edge) = old.x, pulls(old.x, old.slope)
        joins = joining(pull, on_edge)
        going = old.going & (
            each.column(joins.any(-1, keepdims=True))
            | (old.n_solves == 0)
            | each.logical_not(old.is_solved)
        )
        if not each.is_traced and not each.any(going):
            return old._replace(going=going)
        face = (scale > 0) & (~on_edge | each.where(old.is_solved, joins, old.face & (pull != 0)))
        # A coefficient on an edge may move only the way that it pulls.
        low = xp.where(
            on_edge & (pull < 0), x, xp.where(has_kink & (x > 0), xp.maximum(lower, 0), lower)
        )
        high = xp.where(
            on_edge & (pull > 0), x, xp.where(has_kink & (x < 0), xp.minimum(upper, 0), upper)
        )
        step = -solve_on(hessian, face, pull)
        room = xp.where(step == 0, math.inf, xp.where(step > 0, high - x, low - x) / step)
        first_block = room.min(-1, keepdims=True)
        is_solved = each.column(first_block >= 1)

        tried = xp.clip(first_block[:, None], lengths, 1)
        if not each.is_traced and not each.any(each.logical_not(is_solved)):
            tried = tried[:, :1]
        edge = xp.where(step > 0, high, low)[:, None]
        trials = xp.where(tried >= room[:, None], edge, x[:, None] + tried * step[:, None])
        moves = trials - x[:, None]
        slopes = old.slope[:, None] + product(moves, hessian)
        l1_change = dot(abs(trials) - abs(x[:, None]), lasso[:, None])
        changes = (dot(slopes + old.slope[:, None], moves) / 2 + l1_change)[..., 0]
        best = xp.arange(len(x)), changes.argmin(1)
        gain = old.gain - each.column(changes[best][:, None])
        # Rounding can make a solved face seem worth another try, for ever.
        is_spent = (
            is_solved & old.is_solved & (old.n_solves > 0) & (gain - old.gain <= noise * noise)
        )
        found = trials[best], slopes[best], gain, face & (room > tried[best]), is_solved
        # It can also give a singular Hessian negative curvature, along which the gain has no end.
        is_spent |= each.dot(gradient - found[1], found[0] - origin) > abs(gain) + target
        still = going & each.isfinite(gain) & each.logical_not(is_spent)
        return _State._make((*each.select(going, found, old[:5]), still, old.n_solves + 1))

    going = target < math.inf
    first = _State(origin, gradient, 0 * each.dot(origin, origin), origin > origin, going, going, 0)
    most = 50 + 4 * origin.shape[1]
    found = each.while_loop(
        lambda state: each.any(state.going) & (state.n_solves < most), advance, first
    )
    return found.x, each.maximum(found.gain, 0)
