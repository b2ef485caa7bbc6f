"""Minimising a smooth cost by its plan: cheap curvature first, and dearer only where that fails.

A fit ends only on float64 sums over all rows, so no choice here changes the answer.
"""

import math
from typing import Any

import numpy as np

from jaxlogreg.cholesky import rounding_level
from jaxlogreg.objective.objective import NullModel, Objective
from jaxlogreg.planning.plan import Options, Plan, choose_patience
from jaxlogreg.planning.problem import Problem
from jaxlogreg.routes import compiled, direct, sketch
from jaxlogreg.routes.row_space import RowSpace
from jaxlogreg.solvers import history, stopping
from jaxlogreg.solvers.loop import Loop, Meter, Method, Outcome, Run, minimise
from jaxlogreg.solvers.metric import Metric, conditioning_of_columns
from jaxlogreg.solvers.rules import rule_for
from jaxlogreg.solvers.start import start_or_default, unless_overflowing
from jaxlogreg.solvers.status import Status
from jaxlogreg.solvers.stopping import Limits

SUSPECT_CONDITIONING = 1e-11
"""Without a penalty, a Hessian this poor calls for a search for dependent columns."""
FLOAT32_GAP = 3e-10
"""Below this relative gap, the rounding of float32 passes hides what is left."""
SKETCH_IDLE = 5
"""After this many steps without progress, that rounding has been met already."""
SKETCH_ITERATIONS = 30
"""A sketch that needs more without a penalty is likely to be separated."""


def tolerance(problem: Problem, options: Options) -> np.ndarray:
    """(M, 1)."""
    if options.tol is not None:
        return np.full((problem.n_models, 1), float(options.tol))
    return stopping.host_tolerance(
        problem.n_rows,
        None if problem.weights is None else problem.weights.sum(-1, keepdims=True),
        problem.penalty.may_diverge,
        is_multiclass=problem.family.n_classes > 2 or problem.events is not None,
        solver=options.solver
        if isinstance(options.solver, str) and not options.learning_rate
        else None,
    )


def method_for(problem: Problem, options: Options, plan: Plan) -> Method:
    solver = {"optax": options.solver, "proximal": "newton"}.get(plan.solver, plan.solver)
    return Method(
        rule_for(solver, plan.metric, options.learning_rate),
        plan.metric,
        problem.shape.head_size if plan.metric == "pooled" else 0,
        history.SLOTS if problem.n_models == 1 else history.BATCH_SLOTS,
        options.keep_iterates,
    )


def trusted_conditioning(problem: Problem, metric: str) -> float:
    """A float32 Hessian that is worse than this may have lost a direction."""
    size = problem.shape.n_parameters if metric == "exact" else problem.n_columns + 1
    return 4 * rounding_level(np.float32, size)


def optimise(
    problem: Problem,
    options: Options,
    plan: Plan,
    start: np.ndarray | None = None,
    *,
    check_rank: bool = True,
) -> Outcome:
    """Fit all of the problem's models together, from `start` (M, P) or (1, P).

    With `check_rank`, an unpenalised model whose columns may be dependent ends as ILL_CONDITIONED.
    """
    if plan.reduction == "rows" and start is None and (space := RowSpace.of(problem)):
        narrow = optimise(space.narrow, options, space.narrow.plan(options))
        start = space.widened(narrow.theta)
        if space.is_exact:
            return narrow._replace(theta=start)
    method, shape, may_diverge = (
        method_for(problem, options, plan),
        problem.shape,
        problem.penalty.may_diverge,
    )
    limits = Limits(
        tol=tolerance(problem, options),
        max_iter=method.rule.max_iter if options.max_iter is None else options.max_iter,
        # A new metric would restart an optimiser that takes its own steps.
        patience=choose_patience(plan.solver, shape, plan.metric)
        if method.rule.searches
        else math.inf,
        may_diverge=may_diverge & (problem.penalty.strikes > 0),
        min_conditioning=SUSPECT_CONDITIONING * check_rank * may_diverge,
        overweight=plan.stride,
        strikes=max(problem.penalty.strikes, 1),
        least_gap=problem.X.least_gap if problem.has_source else 0.0,
    )
    if plan.route == "compiled":
        start = np.full((problem.n_models, shape.n_parameters), np.nan if start is None else start)
        return compiled.run(compiled.whole_fit, problem, start, method, limits)
    objective, null = direct.objective_of(problem, has_grams=plan.metric != "diagonal")
    if problem.has_source and start is not None:
        if not check_rank:
            limits = limits._replace(known_conditioning=conditioning_of_columns(objective))
        elif plan.route == "stream":
            start = unless_overflowing(objective, null, start)
    if plan.float32:
        return _Sketched(problem, plan, objective, null, method).minimise(start, limits)
    return minimise(objective, null, start_or_default(null, method.rule, start), method, limits)


class _Sketched:
    """A solve whose start and curvature come from float32 copies, while those can be trusted."""

    def __init__(
        self, problem: Problem, plan: Plan, objective: Objective, null: NullModel, method: Method
    ) -> None:
        self._problem, self._plan, self._method = problem, plan, method
        self._objective, self._null = objective, null
        self._trusted = trusted_conditioning(problem, plan.metric)
        self._dtype: Any = np.float64 if plan.metric == "diagonal" else np.float32
        self._meter: Meter | None = None
        self._latest: Metric | None = None

    def minimise(self, start: np.ndarray | None, limits: Limits) -> Outcome:
        null, method = self._null, self._method
        if self._plan.stride > 1:
            start = self._start_on_sample(start, limits)
        loop = Loop(
            self._objective, null, start_or_default(null, method.rule, start), method, limits
        )
        if self._plan.float32 != "early passes":
            return loop.outcome(loop.finish(loop.first_run(), self._measure))
        rough = self._fit_in_float32(loop.start, limits)
        # An unpenalised fit that did not converge may be far along a separating direction.
        status = loop.each.array(rough.status)
        is_lost = (limits.may_diverge & (status != Status.CONVERGED)) | (status == Status.INVALID)
        if is_lost.any():
            self._latest = None
        return loop.outcome(loop.finish(loop.run_after(rough, ~is_lost), self._measure))

    def _measure(self, theta: np.ndarray, is_slow: bool) -> Metric:
        """The sketch's last metric, then float32 ones over all rows, then float64 ones."""
        metric, self._latest = self._latest, None
        if metric is not None and self._is_trusted(metric):
            return metric
        while True:
            if self._meter is None:
                rows = self._objective
                rows = rows if self._dtype == np.float64 else sketch.rounded(self._problem, rows)
                self._meter = self._method.meter(rows, self._dtype)
            metric = self._meter(theta, is_slow)
            if self._dtype == np.float64 or self._is_trusted(metric):
                return metric
            self._dtype, self._meter = np.float64, None

    def _is_trusted(self, metric: Metric) -> bool:
        null = self._null
        return bool(
            ((metric.conditioning >= self._trusted) | null.invalid | null.lacks_class).all()
        )

    def _fit_in_float32(self, start: np.ndarray, limits: Limits) -> Run:
        has_grams = self._plan.metric != "diagonal"
        rounded = sketch.rounded(self._problem, self._objective, has_grams)
        meter = self._method.meter(rounded, np.float32)

        def measure(theta: np.ndarray, is_slow: bool) -> Metric:
            metric = meter(theta, is_slow)
            if has_grams:
                self._meter, self._latest = meter, metric
            return metric

        # A closing step is credited with up to two digits, which need not be seen in float32.
        least = FLOAT32_GAP / (100 if self._method.ends_with_newton_step else 1)
        limits = self._rough(limits, np.maximum(limits.tol / 2, least))
        loop = Loop(rounded, self._null, start, self._method, limits)
        return loop.finish(loop.first_run(), measure)

    def _start_on_sample(self, start: np.ndarray | None, limits: Limits) -> np.ndarray | None:
        """Leaves the sample's metric for the first round."""
        problem, null, metric = self._problem, self._null, self._plan.metric
        sample = sketch.Sample(problem, self._objective, self._plan.stride)
        if start is None and not self._method.keep_iterates:
            method = Method(rule_for("auto", metric), metric, self._method.head_size, 2)
            # The sample's optimum is itself about this far from the true one.
            rough = self._rough(limits, max(1, problem.shape.n_parameters / 4) / problem.n_rows)
            rough = rough._replace(patience=choose_patience("auto", problem.shape, metric) + 3)

            def fitted(start: np.ndarray) -> np.ndarray:
                measure = method.meter(sample.objective, np.float32)
                found = minimise(sample.objective, null, start, method, rough, measure)
                return np.where(found.status == Status.CONVERGED, found.theta, null.theta)

            start = fitted(null.theta)
            if sample.focus(start):
                sample.focus(start := fitted(start))
            start = unless_overflowing(self._objective, null, start)
        theta = start_or_default(null, self._method.rule, start)
        self._latest = self._method.meter(sample.objective, np.float32)(theta, False)
        return start

    def _rough(self, limits: Limits, tol: Any) -> Limits:
        max_iter = (
            SKETCH_ITERATIONS if self._problem.job.may_diverge else self._method.rule.max_iter
        )
        return limits._replace(
            tol=tol,
            max_iter=min(max_iter, limits.max_iter) if self._plan.stride == 1 else max_iter,
            min_conditioning=self._trusted,
            certify=False,
            idle_at_stall=SKETCH_IDLE,
        )
