"""How far a step would move the rows, which shows what a small gap can hide.

Newton's step changes each row's probabilities by its curvature times its move. The changed ones
meet the conditions for an optimum exactly. So if they are all still probabilities, an optimum
exists, and the gap bounds the distance to it. On separated data some row's change is at least its
whole probability, however small the gap. So it is where one far row's curvature hides the rest.
"""

from typing import NamedTuple

import numpy as np
from jax import lax

from jaxlogreg.backend import Array, namespace
from jaxlogreg.families import Family, derivatives
from jaxlogreg.objective import terms
from jaxlogreg.rows.block import Block

POWER = 16
"""Sums are all that rows offer, so this power's norm stands in for a maximum over blocks."""
HARMLESS_DRIFT, HARMLESS_STRAIN = 2.5, 0.012
"""Where no linear predictor changes by more, bounds will do in place of the rows' own numbers."""


class Reach(NamedTuple):
    """The largest of each over the rows, leaving out those too far out to have any curvature.

    drift    the logarithm of the change in a row's curvature since the Hessian was measured
    move     the step's change of its linear predictor
    strain   the step's change of its probability under that Hessian, as a share of the probability
    setback  the step's change of its margin towards the wrong side, which separation never needs
    """

    drift: Array
    move: Array
    strain: Array
    setback: Array

    @classmethod
    def bounded_by(cls, family: Family, drift: Array, move: Array) -> tuple[Reach, Array]:
        """From the largest changes of any linear predictor; and where those are harmless."""
        drift, move = family.steepness * drift, family.steepness * move
        strain = move * namespace(drift).exp(drift)
        is_harmless = (drift <= HARMLESS_DRIFT) & (strain <= HARMLESS_STRAIN)
        return cls(drift**POWER, move**POWER, strain**POWER, 0 * move), is_harmless


def reach_powers(
    block: Block, family: Family, theta: Array, travelled: Array, step: Array
) -> Reach:
    """`travelled` is the change of `theta` since the Hessian was measured."""
    xp, design = namespace(theta), family.design(block.X, block.y)
    changes = [design.times(travelled), design.times(step)]

    def largest(values: Array, weights: Array | None) -> Array:
        if weights is not None:
            values = xp.where(weights[:, None] != 0, values, 0)
        return abs(values).max((1, 2))[:, None]

    def by_rows(eta: Array, y: Array, weights: Array | None, since: Array, move: Array) -> Reach:
        before, now = (derivatives.leeway(family, at, y) for at in (eta - since, eta))
        expected, by_now = (
            derivatives.curvature_times(family, at, y, move) for at in (eta - since, eta)
        )
        slope, later = (derivatives.loss_and_slope(family, at, y)[1] for at in (eta, eta + move))

        def share(change: Array) -> Array:
            return xp.where(change == 0, 0, change / now)

        drift = xp.where(before == now, 0, xp.log(before / now))
        # A row without curvature may still be moved so far that it gets some.
        strain = xp.maximum(abs(share(expected)), 4 * abs(later - slope))
        found = drift, share(by_now), strain, _setback(family, eta, y, move)
        return Reach(*(largest(own, weights) ** POWER for own in found))

    drift, move = xp.broadcast_arrays(*(largest(own, None) for own in changes))
    reach, is_harmless = Reach.bounded_by(family, drift, move)
    if xp is not np:
        return lax.cond(
            is_harmless.all(),
            lambda: reach,
            lambda: by_rows(
                terms.linear_predictor(block, family, theta), block.y, block.weights, *changes
            ),
        )
    if len(doubtful := (~is_harmless[:, 0]).nonzero()[0]):
        given = terms.linear_predictor(block, family, theta), block.y, block.weights, *changes
        found = by_rows(*(own if own is None or len(own) == 1 else own[doubtful] for own in given))
        for bound, own in zip(reach, found, strict=True):
            bound[doubtful] = own
    return reach


def _setback(family: Family, eta: Array, y: Array, move: Array) -> Array:
    # The slope's sign tells the wrong side, but far out it would underflow.
    xp, slope = namespace(eta), derivatives.loss_and_slope(family, eta.clip(-4, 4), y)[1]
    if family.has_shift:  # against the row's own class, the one with a negative slope
        move = move - xp.where(slope < 0, move, np.inf).min(1, keepdims=True)
        return xp.where(slope > 0, move, 0).clip(0)
    return (xp.sign(slope) * move).clip(0)
