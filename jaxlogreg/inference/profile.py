"""Inference by refitting: profile-likelihood intervals, and the deviance that terms explain."""

from dataclasses import dataclass, replace

import numpy as np

from jaxlogreg.backend import Array, dot
from jaxlogreg.degenerate.aliasing import dependent_columns
from jaxlogreg.engine.batches import solve_problem
from jaxlogreg.inference.distributions import ChiSquare, critical_value
from jaxlogreg.objective.objective import Objective, Point
from jaxlogreg.planning.hardware import ON_HOST
from jaxlogreg.planning.problem import Problem
from jaxlogreg.planning.result import Result
from jaxlogreg.routes.direct import objective_of
from jaxlogreg.rows.threads import Arithmetic
from jaxlogreg.solvers.loop import Method, minimise
from jaxlogreg.solvers.metric import Metric, exact_metric
from jaxlogreg.solvers.rules.lbfgs import LBFGS
from jaxlogreg.solvers.status import Status
from jaxlogreg.solvers.stopping import Limits

MAX_ROUNDS = 60
DEVIANCE_TOLERANCE = 1e-5
"""The last correction, which is Newton's, leaves about the square of this."""
GROUP_ENTRIES = 2**22


def profile_intervals(
    problem: Problem, result: Result, std_errors: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """The ends of each term's interval: (1 + d,), or (K − 1, 1 + d) against the first class.

    A separated term's interval is open on the side or sides to which it diverges. Terms that were
    not fitted, and ends that were not found, get NaN.
    """
    problem, n_outputs = _as_fitted(problem, result), problem.n_outputs
    width = 1 + problem.n_columns
    contrasts = problem.family.reported(np.eye(n_outputs * width)).T
    if problem.family.has_shift:
        contrasts = contrasts[width:] - np.tile(contrasts[:width], (n_outputs - 1, 1))
    divergence = result.divergence.ravel()[-len(contrasts) :]
    is_fitted = np.tile(problem.free[0], len(contrasts) // width) & np.isfinite(result.cost[0])
    is_fitted &= result.status[0] in (Status.CONVERGED, Status.SEPARATED)
    sides = np.array([[-1.0], [1.0]])
    is_open = np.isnan(divergence) | (divergence == sides)
    ends = np.where(is_fitted & is_open, sides * np.inf, np.nan)

    end, term = np.nonzero(is_fitted & ~is_open)
    critical = critical_value(level)
    most = max(GROUP_ENTRIES // (n_outputs * width) ** 2, 1)
    with Arithmetic():
        for group in np.array_split(np.arange(len(term)), -(-len(term) // most) or 1):
            if len(group):
                own, side = term[group], sides[end[group]]
                guess = critical * np.ravel(std_errors)[own, None]
                towards = side * contrasts[own], divergence[own] != 0
                found = _upper_ends(problem, result, *towards, guess, critical**2)
                ends[end[group], own] = (side * found)[:, 0]
    low, high = ends.reshape(2, *[n_outputs - 1] * problem.family.has_shift, width)
    return low, high


def term_tests(problem: Problem, result: Result, column_sets: list) -> list[ChiSquare]:
    """The test for dropping each set of columns. Those that were aliased with it then step in."""
    free = _without(problem.free, column_sets)
    if result.aliased.any():
        with Arithmetic():
            gram = objective_of(problem)[0].gram()[0]
            free &= ~np.array([dependent_columns(gram, own) for own in free])
    lost = np.maximum((problem.free & ~result.aliased).sum() - free.sum(1), 0)
    rise = np.zeros(len(free))
    rise[lost > 0] = _increase(_as_fitted(problem, result), result, free[lost > 0])
    return list(
        map(ChiSquare.of, rise.tolist(), (lost * problem.family.n_contrasts).tolist(), strict=True)
    )


def deviance_increase(problem: Problem, result: Result, column_sets: list) -> np.ndarray:
    """Twice the rise in the summed cost when each set of columns (0 is the intercept) is held at 0.

    For Firth's estimates the cost is penalised, with the full model's information throughout.
    """
    problem = _as_fitted(problem, result)
    return _increase(problem, result, _without(problem.free, column_sets))


def _without(free: np.ndarray, column_sets: list) -> np.ndarray:
    free = np.repeat(free, len(column_sets), axis=0)
    for own, columns in zip(free, column_sets, strict=True):
        own[np.asarray(columns, int)] = False
    return free


def _increase(problem: Problem, result: Result, free: np.ndarray) -> np.ndarray:
    increase = np.empty(len(free))
    with Arithmetic():
        full = summed_cost(problem, result)
        # Columns are centred only beside an intercept, so the two kinds cannot share a batch.
        for has_intercept in np.unique(free[:, 0]):
            members = free[:, 0] == has_intercept
            reduced = replace(problem.repeated(members.sum()), free=free[members])
            increase[members] = 2 * (summed_cost(reduced, solve_problem(reduced, ON_HOST)) - full)
    return increase.clip(0)


def _as_fitted(problem: Problem, result: Result) -> Problem:
    free = problem.free & ~result.aliased
    return replace(problem, free=free).with_penalty(modelled=free, firth=bool(result.is_firth[0]))


def summed_cost(problem: Problem, result: Result) -> np.ndarray:
    """(M,), with Firth's penalty where it applies. NaN for a fit that did not finish."""
    cost = result.cost * (problem.n_rows if problem.weights is None else problem.weights.sum())
    if problem.job.has_prior:
        objective, _ = objective_of(problem)
        mean = objective.evaluate(result.theta[:, 0]).cost
        cost = (mean * objective.total_weight - objective.prior.ceiling / 2)[:, 0]  # type: ignore[union-attr]
    return np.where(np.isin(result.status, (Status.CONVERGED, Status.SEPARATED)), cost, np.nan)


@dataclass(frozen=True)
class _Constrained(Objective):
    """The cost where contrast·theta = value, reached by sliding along `slide`.

    If `slide` is conjugate to the constraint, the free problem's Hessian suits this one too.
    """

    contrast: Array = None
    slide: Array = None
    value: Array = None

    def project(self, theta: Array) -> Array:
        return theta + self.slide * (self.value - dot(self.contrast, theta))

    def evaluate(self, theta: Array) -> Point:
        _, cost, gradient = super().evaluate(self.project(theta))
        # The constant lets a relative tolerance be met where separation takes the cost to zero.
        cost = cost + 1 / self.each.column(self.total_weight)
        return Point(theta, cost, gradient - self.contrast * dot(self.slide, gradient))


def _upper_ends(
    problem: Problem,
    result: Result,
    contrast: np.ndarray,
    diverges: np.ndarray,
    guess: np.ndarray,
    rise: float,
) -> np.ndarray:
    """For each contrast (M, P), the value above its estimate where the deviance is up by `rise`.

    This is Newton's method on each profile, kept inside a bracket.
    """
    objective, null = objective_of(problem.repeated(len(contrast)))
    weight, theta = objective.total_weight, result.theta.reshape(1, -1).repeat(len(contrast), 0)
    least, estimate = objective.evaluate(theta).cost, dot(contrast, theta)
    method, shared = Method(LBFGS(), "exact", history_slots=3), None
    if result.status[0] == Status.CONVERGED:  # the optimum's Hessian is close to every profile's
        shared = exact_metric(objective_of(problem)[0], theta[:1], np.float64)
    tol = 1e-11 / (1 + least * weight)
    limits = Limits(tol, max_iter=300, patience=12.0, may_diverge=np.False_, certify=np.False_)

    # Far along a separating direction the profile is flat, so those searches start afresh.
    diverges = diverges[:, None]
    theta = np.where(diverges, null.theta, theta)
    inside, outside = np.where(diverges, -np.inf, estimate), np.full_like(estimate, np.inf)
    value = np.where(diverges, dot(contrast, theta), estimate + np.nan_to_num(guess, posinf=0))
    ends, stride = np.full_like(estimate, np.nan), None
    for _ in range(MAX_ROUNDS):
        metric = shared or exact_metric(objective, theta, np.float64)
        slide = metric.unwhiten(metric.whiten(contrast))
        variance = dot(contrast, slide)
        slide = slide / variance
        # How far one round may go. It doubles, so any distance is covered soon.
        stride = 2 * (np.sqrt(variance / weight) if stride is None else stride)
        held = _Constrained(**vars(objective), contrast=contrast, slide=slide, value=value)

        def measure(theta: Array, is_slow: bool, first: Metric = metric) -> Metric:
            return exact_metric(objective, theta, np.float64) if is_slow else first

        outcome = minimise(held, null, held.project(theta), method, limits, measure)
        point = objective.evaluate(held.project(outcome.theta))
        excess = 2 * weight * (point.cost - least) - rise
        step = -excess / (2 * weight * dot(slide, point.gradient))

        is_solved = outcome.status == Status.CONVERGED
        is_found = is_solved & (abs(excess) <= DEVIANCE_TOLERANCE) & np.isnan(ends)
        ends = np.where(is_found, value + step, ends)
        if not np.isnan(ends).any():
            break
        theta = np.where(np.isfinite(point.cost), point.theta, theta)
        inside = np.where(excess < 0, value, inside)
        outside = np.where(is_solved & (excess > 0), value, outside)
        way = np.where(excess < 0, 1, -1)
        target = value + way * np.where(way * step > 0, np.minimum(abs(step), stride), stride)
        is_bracketed = (inside < target) & (target < outside)
        value = np.where(
            np.isnan(ends), np.where(is_bracketed, target, (inside + outside) / 2), value
        )
    return ends
