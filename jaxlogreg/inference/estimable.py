"""What the data does not determine.

Directions (q, 1 + d) are changes of `[intercept, *coef]` that leave the fit as it is: those of
aliased columns move no row, and diverging ones move only rows that are already certain. Whatever
moves along one of them has no estimate, or no error.
"""

from typing import Any

import numpy as np

from jaxlogreg.degenerate.aliasing import clean_product, null_space
from jaxlogreg.families import Family
from jaxlogreg.inference.covariance import CHUNK_ELEMENTS, flattened
from jaxlogreg.objective.objective import Objective
from jaxlogreg.planning.result import Result

CANCELLED = 1e-6
"""A move this much smaller than its parts is none."""


def aliased_directions(objective: Objective, free: np.ndarray, aliased: np.ndarray) -> np.ndarray:
    """For each model its directions, or None."""
    found = np.full(len(aliased), None)
    grams: Any = objective.gram() if aliased.any() else None
    for index in np.flatnonzero(aliased.any(1)):
        gram, own, center = (a[index % len(a)] for a in (grams, free, objective.center))
        basis = null_space(gram, own)[1].T
        basis[:, 0] = clean_product(basis, np.append(1, -center))
        found[index] = basis
    return found


def diverging_directions(
    result: Result,
    family: Family,
    covariance: np.ndarray,
    information: np.ndarray,
    center: np.ndarray,
) -> np.ndarray:
    """Each held parameter, with the move of the others that keeps the overlapping rows in place."""
    found = np.full(len(result.held), None)
    for index in np.flatnonzero(result.held.any((1, 2)) & ~np.isnan(covariance[:, 0, 0, 0, 0])):
        held = np.flatnonzero(result.held[index])
        moves = -flattened(information)[index, held] @ flattened(covariance)[index]
        moves[np.arange(len(held)), held] = 1
        moves = moves.reshape(len(held), *result.held.shape[1:])
        moves[..., 0] -= moves[..., 1:] @ center[index]
        moves = family.reported(family.reported(moves) * (result.divergence[index] != 0))
        found[index] = moves.reshape(-1, moves.shape[-1])
    return found


def moves_along(directions: np.ndarray | None, X: Any, constant: Any) -> np.ndarray:
    """(n,): for each row `[constant, x]`. X may be sparse."""
    found = np.zeros(X.shape[0], bool)
    if directions is None or not len(directions):
        return found
    directions = directions[:, : 1 + X.shape[1]]
    step, constant = max(CHUNK_ELEMENTS // len(directions), 1), np.resize(constant, (len(found), 1))
    for rows in (slice(start, start + step) for start in range(0, len(found), step)):
        with np.errstate(invalid="ignore"):
            first = constant[rows] * directions[:, 0]
            moves = abs(X[rows] @ directions[:, 1:].T + first)
            size = abs(X[rows]) @ abs(directions[:, 1:].T) + abs(first)
        # One direction may hold a trace of another.
        found[rows] = (moves > CANCELLED * (size + CANCELLED * size.max(1, keepdims=True))).any(1)
    return found
