"""Under a user's loss, a level point may be no minimum, or the edge of a flat stretch."""

import numpy as np

from jaxlogreg.backend import Array
from jaxlogreg.families import Family, derivatives
from jaxlogreg.objective import terms
from jaxlogreg.planning.plan import MAX_DENSE_PARAMETERS
from jaxlogreg.planning.problem import Problem
from jaxlogreg.planning.result import Result
from jaxlogreg.routes.direct import objective_of
from jaxlogreg.rows.block import Block
from jaxlogreg.solvers.metric import with_diagonal
from jaxlogreg.solvers.status import Status

NUDGE = 1e-4
"""How far towards its own class a row is moved, to get past the place where its loss ends."""


def without_saddles(problem: Problem, result: Result) -> Result:
    """A model counts as stalled unless its cost curves up in every direction that it may take."""
    if problem.shape.n_parameters > MAX_DENSE_PARAMETERS:
        return result
    (lasso, lower, upper), theta = problem.nonsmooth, result.theta[:, 0]
    moves = problem.free & ~result.aliased & (lower < theta) & (theta < upper)
    moves &= (lasso == 0) | (theta != 0)
    hessian = with_diagonal(objective_of(problem)[0].sum(_hessian, theta), problem.ridge)
    for index in np.flatnonzero(result.status == Status.CONVERGED):
        own = hessian[index][np.ix_(moves[index], moves[index])]
        scale = (abs(own.diagonal()) + np.finfo(float).tiny) ** -0.5
        least = -1e-9 if problem.is_penalised.any() else 1e-14  # the lasso allows twin columns
        if np.linalg.eigvalsh(own * scale * scale[:, None]).min(initial=1) < least:
            result.status[index] = Status.STALLED
    return result


def _hessian(block: Block, family: Family, theta: Array) -> Array:
    eta = terms.linear_predictor(block, family, theta) + NUDGE * (2 * block.y[:, None] - 1)
    curvature = derivatives.curvature(family, eta, block.y)
    return block.X.gram(block.weighted(curvature))[:, 0]
