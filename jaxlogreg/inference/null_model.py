"""The loss of the model without columns. As in R, it keeps the offset and any intercept."""

from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.backend import Array, namespace
from jaxlogreg.families import Family
from jaxlogreg.inference.sums import FitSums
from jaxlogreg.objective import terms
from jaxlogreg.rows.block import Block

MAX_PASSES = 200


def null_loss(family: Family, rows: Any, sums: FitSums, has_intercept: np.ndarray) -> np.ndarray:
    """(M,). Where that calls for further passes, they do not read X."""
    class_weights = sums.class_weights
    total = class_weights.sum(-1, keepdims=True)
    shares = class_weights / total
    if not sums.n_offsets and family.is_likelihood:
        logs = np.log(shares)
        if not has_intercept.all():
            zero = np.zeros((1, family.n_outputs)[: 1 + family.is_vector])
            logs = np.where(has_intercept, logs, family.log_probabilities(zero))
        return -np.where(class_weights > 0, class_weights * logs, 0).sum(-1)
    intercept = np.where(has_intercept, family.intercept_for(shares) - sums.offset / total, 0)
    start = [
        np.broadcast_to(a, (len(sums.loss), a.shape[1]))
        for a in (intercept, family.own_for(shares))
    ]
    return _minimum(family, rows, np.hstack(start), has_intercept)


class _Constant(NamedTuple):
    """A matrix with no columns, for the rows of `ones` (n,)."""

    ones: Array

    @property
    def center(self) -> Array:
        return self.ones[None, :0]

    def times(self, theta: Array) -> Array:
        return theta * self.ones

    def transpose_times(self, values: Array) -> Array:
        return values.sum(-1, keepdims=True)

    def gram(self, weights: Array) -> Array:
        return weights.sum(-1)[..., None, None]


def _newton_sums(block: Block, family: Family, theta: Array) -> tuple[Array, ...]:
    ones = namespace(block.y).ones(block.y.shape[-1], theta.dtype)
    at = block._replace(X=_Constant(ones)), family, theta  # type: ignore[arg-type]
    return *terms.loss_and_gradient(*at), terms.hessian_blocks(*at)


def _minimum(family: Family, rows: Any, theta: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Newton's method within a radius that grows after a gain and shrinks after a loss."""
    (n_models, size), radius = theta.shape, np.full(len(theta), 4.0)

    def evaluate(point: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        by_output = point.reshape(n_models, family.n_outputs, -1)
        loss, slope, blocks = rows.sum(_newton_sums, family, by_output)
        hessian = terms.join_blocks(blocks, family.n_outputs).reshape(n_models, size, size)
        slope = slope.reshape(point.shape)
        # The damping covers the shift that softmax ignores, and tails without curvature.
        damping = np.nan_to_num(1e-12 * (hessian.max((1, 2)) + abs(slope).max(-1))) + 1e-300
        hessian = np.nan_to_num(hessian) + damping[:, None, None] * np.eye(size)
        step = -np.linalg.solve(hessian, slope[..., None])[..., 0] * moves
        return loss[:, 0], step, -(step * slope).sum(-1)

    loss, step, gain = evaluate(theta)
    for _ in range(MAX_PASSES):
        if not (is_going := (gain > 1e-13 * loss) & (radius > 1e-9)).any():
            break
        longest = abs(step).max(-1)
        length = np.minimum(longest, radius)
        trial = theta + step * np.where(is_going, length / longest, 0)[:, None]
        new_loss, new_step, new_gain = evaluate(trial)
        is_better = new_loss < loss
        theta = np.where(is_better[:, None], trial, theta)
        step = np.where(is_better[:, None], new_step, step)
        loss, gain = np.where(is_better, new_loss, loss), np.where(is_better, new_gain, gain)
        radius = np.where(is_better, 2 * radius, length / 4)
    return loss
