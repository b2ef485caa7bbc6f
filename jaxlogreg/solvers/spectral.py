"""Proximal gradient steps of Barzilai and Borwein's length.

This takes over from proximal Newton where too many coefficients are nonzero for a dense Hessian.
It is driven from the host, one model at a time.
"""

import numpy as np

from jaxlogreg.objective.objective import NullModel, Objective, Point
from jaxlogreg.penalties.nonsmooth import Nonsmooth
from jaxlogreg.solvers import history
from jaxlogreg.solvers.loop import Method, Outcome
from jaxlogreg.solvers.metric import diagonal_metric
from jaxlogreg.solvers.proximal import centered_gradient, uncentered
from jaxlogreg.solvers.status import Status
from jaxlogreg.solvers.stopping import MAX_STRAIN, Judge, Limits

MAX_ITER = 20_000
MEMORY = 10
"""A step may raise the cost, as long as it stays below the highest of this many before it."""


def minimise_spectral(
    objective: Objective,
    null: NullModel,
    penalty: Nonsmooth,
    start: np.ndarray,
    method: Method,
    limits: Limits,
) -> Outcome:
    each, judge = objective.each, Judge(objective.each, limits, null)
    penalty = penalty._replace(lasso=penalty.lasso / objective.total_weight)

    def evaluate(theta: np.ndarray) -> Point:
        point = objective.evaluate(theta)
        return point._replace(cost=point.cost + each.dot(penalty.lasso, abs(theta)))

    point = evaluate(start)
    record = method.empty_record(start)
    if (refusal := judge.first_status()) != Status.RUNNING:
        return Outcome.of(each, point, 0, refusal, record)
    costs, length, longest = [point.cost], 1.0, 1.0
    status, n_iter, next_metric = Status.MAX_ITER, 0, 0
    while True:
        record = history.record_point(each, record, n_iter, point)
        if n_iter == next_metric:
            metric = diagonal_metric(objective, point.theta)
            scale = metric.scale.reshape(start.shape) ** 2
            center = np.pad(metric.center, ((0, 0), (0, 0), (1, 0)))
            weight = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
            next_metric = 2 * n_iter + 10
        slope = centered_gradient(objective, point.gradient, center)
        # The longest step so far reflects the flattest direction, where the gap hides.
        far = penalty.shrink(point.theta - longest * scale * slope, longest * scale)
        gap = (weight * (far - point.theta) ** 2).sum() / longest
        if not np.isfinite(gap + point.cost):
            status = Status.STALLED if n_iter else Status.INVALID
        elif 10 * gap <= limits.tol * point.cost:
            step = uncentered(objective, point.theta, far, center) - point.theta
            if objective.reach(metric.theta, point.theta, step).strain <= MAX_STRAIN:
                status = Status.CONVERGED
            next_metric, longest = n_iter + 1, 1.0
        if status != Status.MAX_ITER or n_iter >= limits.max_iter:
            return Outcome.of(each, point, n_iter, status, record)

        while True:
            moved = penalty.shrink(point.theta - length * scale * slope, length * scale)
            size = (weight * (moved - point.theta) ** 2).sum()
            trial = evaluate(uncentered(objective, point.theta, moved, center))
            curvature = ((trial.gradient - point.gradient) * (trial.theta - point.theta)).sum()
            is_lower = trial.cost <= max(costs[-MEMORY:]) - 1e-4 * size / length
            if is_lower or curvature <= size / length or length < 1e-12:
                break
            length /= 4
        length = min(size / curvature, 1e6) if curvature > 0 else length
        point, longest, n_iter = trial, max(longest, length), n_iter + 1
        costs.append(point.cost)
