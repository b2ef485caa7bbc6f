"""The loss of the model without columns. As in R, it keeps the offset and any intercept."""

import numpy as np

from jaxlogreg.inference.sums import FitSums, intercept_sums
from jaxlogreg.objective.objective import Objective
from jaxlogreg.objective.terms import join_blocks

MAX_PASSES = 200


def null_loss(objective: Objective, sums: FitSums) -> np.ndarray:
    """(M,). Only an offset calls for further passes, and those do not read X."""
    class_weights, has_intercept = sums.class_weights, objective.has_intercept
    total = class_weights.sum(-1, keepdims=True)
    shares = class_weights / total
    if not sums.n_offsets:
        predicted = np.where(has_intercept, shares, 1 / shares.shape[-1])
        return -np.where(class_weights > 0, class_weights * np.log(predicted), 0).sum(-1)
    start = objective.family.intercept_for(shares) - sums.offset / total
    start = np.broadcast_to(start, (len(sums.loss), objective.family.n_outputs))
    return _minimum(objective, np.where(has_intercept, start, 0))


def _minimum(objective: Objective, intercept: np.ndarray) -> np.ndarray:
    """Newton's method within a radius that grows after a gain and shrinks after a loss."""
    n_outputs, radius = objective.family.n_outputs, np.full(len(intercept), 4.0)

    def evaluate(point: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        loss, slope, pairs = objective.rows.sum(intercept_sums, objective.family, point)
        hessian = join_blocks(pairs[..., None, None], n_outputs)[:, :, 0, :, 0]
        # The damping covers the shift that softmax ignores, and tails without curvature.
        damping = np.nan_to_num(1e-12 * (pairs.max(-1) + abs(slope).max(-1))) + 1e-300
        hessian = np.nan_to_num(hessian) + damping[:, None, None] * np.eye(n_outputs)
        step = -np.linalg.solve(hessian, slope[..., None])[..., 0] * objective.has_intercept
        return loss, step, -(step * slope).sum(-1)

    loss, step, gain = evaluate(intercept)
    for _ in range(MAX_PASSES):
        if not (is_going := (gain > 1e-13 * loss) & (radius > 1e-9)).any():
            break
        longest = abs(step).max(-1)
        length = np.minimum(longest, radius)
        trial = intercept + step * np.where(is_going, length / longest, 0)[:, None]
        new_loss, new_step, new_gain = evaluate(trial)
        is_better = new_loss < loss
        intercept = np.where(is_better[:, None], trial, intercept)
        step = np.where(is_better[:, None], new_step, step)
        loss, gain = np.where(is_better, new_loss, loss), np.where(is_better, new_gain, gain)
        radius = np.where(is_better, 2 * radius, length / 4)
    return loss
