"""How far a step would move the rows, which shows what a small gap can hide.

Newton's step changes each row's probabilities by its curvature times its move. The changed ones
meet the conditions for an optimum exactly. So if they are all still probabilities, an optimum
exists, and the gap bounds the distance to it. On separated data some row's change is at least its
whole probability, however small the gap. So it is where one far row's curvature hides the rest.
"""

from typing import NamedTuple

import numpy as np

from jaxlogreg.backend import Array, namespace
from jaxlogreg.families import Family, derivatives
from jaxlogreg.objective import terms
from jaxlogreg.rows.block import Block

POWER = 16
"""Sums are all that rows offer, so this power's norm stands in for a maximum over blocks."""
HARMLESS_DRIFT, HARMLESS_MOVE = 2.5, 1e-3
"""Where no linear predictor changes by more, bounds will do in place of the rows' own numbers."""


class Reach(NamedTuple):
    """The largest of each over the rows, leaving out those too far out to have any curvature.

    drift    the logarithm of the change in a row's curvature since the Hessian was measured
    move     the step's change of its linear predictor
    strain   the step's change of its probability under that Hessian, as a share of the probability
    """

    drift: Array
    move: Array
    strain: Array

    @classmethod
    def bounded_by(cls, drift: np.ndarray, move: np.ndarray) -> "Reach | None":
        """From the largest changes of any linear predictor, if those are harmless."""
        if not (drift.max() <= HARMLESS_DRIFT and move.max() <= HARMLESS_MOVE):
            return None
        return cls(drift**POWER, move**POWER, (move * np.exp(drift)) ** POWER)


def reach_powers(
    block: Block, family: Family, theta: Array, travelled: Array, step: Array
) -> Reach:
    """`travelled` is the change of `theta` since the Hessian was measured."""
    xp, changes = namespace(theta), [block.X.times(travelled), block.X.times(step)]

    def largest(values: Array) -> Array:
        if block.weights is not None:
            values = xp.where(block.weights[:, None] != 0, values, 0)
        return abs(values).max((1, 2))[:, None]

    if xp is np and (bounds := Reach.bounded_by(*map(largest, changes))):
        return bounds
    eta = terms.linear_predictor(block, theta)
    before, now, expected, by_now, actual = derivatives.step_effects(family, eta, block.y, *changes)

    def share(change: Array) -> Array:
        return xp.where(change == 0, 0, change / now)

    drift = xp.where(before == now, 0, xp.log(before / now))
    # A row without curvature may still be moved so far that it gets some.
    strain = xp.maximum(abs(share(expected)), 4 * abs(actual))
    return Reach(*(largest(own) ** POWER for own in (drift, share(by_now), strain)))
