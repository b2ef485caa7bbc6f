"""Firth's penalty, for a family with one output: minus half the information's log-determinant."""

from dataclasses import replace

import numpy as np

from jaxlogreg.backend import Array, dot, namespace, pytree
from jaxlogreg.cholesky import inverse_root
from jaxlogreg.families import Family, derivatives
from jaxlogreg.objective import terms
from jaxlogreg.objective.objective import Objective
from jaxlogreg.rows.block import Block, Rows

PANEL = 64
"""Leverages are summed over this many directions at a time, which bounds their memory."""


@pytree
class Firth:
    """`modelled` (M, 1 + d) marks the parameters in the information, be they fitted or held.

    The penalty is measured from a `ceiling` (M, 1) on the log-determinant, which keeps the cost
    positive, as the solvers assume.
    """

    modelled: Array
    ceiling: Array = None

    def prepared(self, rows: Rows, per_model: Array) -> Firth:
        """By Hadamard's inequality and p(1 − p) ≤ ¼."""
        xp, squares = namespace(per_model), rows.sum(terms.moments)[1]
        logs = xp.log(xp.where(self.modelled, squares / 4, 1))
        return replace(self, ceiling=logs.sum(-1, keepdims=True) * per_model)

    def loss_and_gradient(self, objective: Objective, theta: Array) -> tuple[Array, Array]:
        """In two passes."""
        xp, rows, family = namespace(theta), objective.rows, objective.family
        information = rows.sum(terms.hessian_blocks, family, theta)[:, 0]
        root, conditioning = inverse_root(information, self.modelled, theta.dtype)
        penalty = xp.log(xp.where(self.modelled, root.diagonal(0, 1, 2), 1)).sum(-1, keepdims=True)
        penalty = xp.where(conditioning > 0, penalty, np.nan)
        first = root[..., :1] - dot(root[..., 1:], objective.center[:, None])
        loss, slope = rows.sum(_adjusted, family, theta, xp.concatenate([first, root[..., 1:]], -1))
        return loss + penalty + self.ceiling / 2, slope


def _adjusted(block: Block, family: Family, theta: Array, root: Array) -> tuple[Array, Array]:
    """The plain loss, and the gradient with the penalty: d log det = Σ variance·d curvature.

    `root` is R such that RᵀR is the inverse information for the raw columns.
    """
    eta = terms.linear_predictor(block, family, theta)
    losses, slopes, skews = derivatives.loss_slope_and_skew(family, eta, block.y)
    panels = (block.X.times(root[:, at : at + PANEL]) for at in range(0, root.shape[1], PANEL))
    variance = sum((panel * panel).sum(1, keepdims=True) for panel in panels)
    return block.total(losses), block.X.transpose_times(
        block.weighted(slopes - variance * skews / 2)
    )
