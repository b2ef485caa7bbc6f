"""Choosing how to reach the optimum: cheap curvature first, and dearer only where that fails.

A fit ends only on float64 gradients over all rows, so no choice here changes the answer.
"""

from dataclasses import replace

import numpy as np

from jaxlogreg.backend import select
from jaxlogreg.engine import layout, policy
from jaxlogreg.engine.detached import DetachedProblem
from jaxlogreg.engine.drivers import CompiledDriver, Driver, HostDriver
from jaxlogreg.engine.problem import Options, Problem
from jaxlogreg.engine.threads import in_worker
from jaxlogreg.solvers import choice, history
from jaxlogreg.solvers.loop import Method, Outcome
from jaxlogreg.solvers.metric import rounding_level
from jaxlogreg.solvers.rules.newton import Newton
from jaxlogreg.solvers.status import Status
from jaxlogreg.solvers.stopping import Limits, default_tolerance

SUSPECT_CONDITIONING = 1e-11
"""Without a penalty, a Hessian this poor calls for a search for dependent columns."""

SIX_DIGIT_ROWS = 50_000
"""Up to here, an unpenalised fit goes on until even small coefficients have six digits."""

FEW_ROWS = 1000
BATCH_HISTORY_SLOTS = 24


def tolerance(problem: Problem, options: Options) -> np.ndarray:
    """(M, 1)."""
    if options.tol is not None:
        return np.full(problem.alpha.shape, float(options.tol))
    counts = np.full(problem.alpha.shape, float(problem.n_rows))
    if problem.weights is not None:
        counts = np.fmax(counts, problem.weights.sum(-1, keepdims=True))
    tol = default_tolerance(np.float64, counts)
    if isinstance(options.solver, str) and not options.learning_rate:
        wants_digits = problem.may_diverge & (problem.n_rows <= SIX_DIGIT_ROWS)
        # Most solvers end without a Newton step, and on small data going further is cheap.
        wants_digits |= options.solver != "auto" and problem.n_rows <= FEW_ROWS
        return np.where(wants_digits, np.minimum(tol, 1e-16), tol)
    return tol


def choose_method(problem: Problem, options: Options) -> Method:
    kind = choice.choose_metric(options.solver, problem.shape, bool(problem.may_diverge.any()))
    rule = choice.choose_rule(options.solver, kind, options.learning_rate, options.keep_iterates)
    slots = history.SLOTS if problem.n_models == 1 else BATCH_HISTORY_SLOTS
    return Method(
        rule,
        kind,
        np.float64,
        slots,
        options.keep_iterates,
        problem.shape.head_size if kind == "pooled" else 0,
    )


def is_compiled(problem: Problem) -> bool:
    """Whether driving the passes from the host would cost more than threads would gain."""
    if isinstance(problem, DetachedProblem):
        return problem.X.compiled_rows(problem) is not None
    shape = problem.shape
    work = shape.n_rows * (shape.row_entries * (4 if shape.is_sparse else 1) + 1) * shape.n_outputs
    if problem.firth is True:  # each of its passes also takes a Gram matrix and the leverages
        work *= 4
    is_small = work * max(shape.n_sharing / 4, 1) <= layout.SMALL_ELEMENTS
    is_whole = is_small or problem.is_stacked or problem.last_column is not None
    return is_whole or in_worker() or policy.current().is_accelerator


def choose_driver(problem: Problem, method: Method) -> Driver:
    if is_compiled(problem) or method.rule.needs_program:
        return CompiledDriver(problem)
    sampled = method.metric_kind != "diagonal" and not isinstance(method.rule, Newton)
    return HostDriver.over_threads(problem, sampled=sampled)


def optimise(
    problem: Problem,
    options: Options,
    start: np.ndarray | None = None,
    *,
    driver: Driver | None = None,
    check_rank: bool = True,
    check_separation: bool = True,
) -> Outcome:
    """Fit all of the problem's models together. Call it under `double_precision`.

    `start` is (M, P) or (1, P). With `check_rank`, an unpenalised model whose columns may be
    dependent ends as ILL_CONDITIONED. Without `check_separation`, none ends as SEPARATED.
    """
    method, shape = choose_method(problem, options), problem.shape
    driver = driver or choose_driver(problem, method)
    may_diverge = problem.may_diverge
    tol = tolerance(problem, options)
    is_multiclass = shape.n_outputs > 1 or problem.events is not None
    if options.tol is None and is_multiclass and method.metric_kind != "exact":
        tol = tol / 20  # the gap is only estimated, and probabilities should have five decimals
    limits = Limits(
        tol=tol,
        max_iter=method.rule.max_iter if options.max_iter is None else options.max_iter,
        patience=choice.choose_patience(method.rule, shape, method.metric_kind),
        may_diverge=may_diverge & check_separation,
        min_conditioning=SUSPECT_CONDITIONING * (may_diverge & check_rank),
    )
    if start is None:
        theta = np.full((problem.n_models, shape.n_parameters), np.nan)
        if driver.has_sample and method.rule.searches:
            theta = _fit_sample(driver, theta, method, limits, shape)
    else:
        theta = np.broadcast_to(start, (problem.n_models, shape.n_parameters))

    is_worth_float32 = (
        method.metric_kind != "diagonal" and shape.n_rows > 4096 and not shape.is_sparse
    )
    # Each new attempt would cost a stream a pass, and reading takes longer than any product.
    is_worth_float32 = is_worth_float32 and (
        not isinstance(problem, DetachedProblem) or isinstance(driver, CompiledDriver)
    )
    # Where products with many vectors outweigh reading X, float32 halves a pass.
    is_heavy = isinstance(driver, HostDriver) and shape.n_sharing * shape.n_outputs >= 8
    use_float32 = is_worth_float32 and method.rule.searches and not isinstance(method.rule, Newton)
    rows = "mixed" if driver.has_sample else "all"
    outcome = None
    while True:
        attempt, bounds = method, limits
        if use_float32:
            attempt, bounds = _in_float32(replace(method, starts_roughly=is_heavy), limits, shape)
        if rows == "mixed" and method.rule.searches:
            bounds = _with_sampled_curvature(bounds)
        latest = driver.run(theta, attempt, bounds, rows)
        outcome = latest if outcome is None else _continued(outcome, latest)
        # Overflow in a float32 Gram matrix looks like NaN in the data.
        is_singular = latest.status == Status.ILL_CONDITIONED
        is_singular |= use_float32 & (latest.status == Status.INVALID)
        is_unsettled = (latest.status == Status.MAX_ITER) & (latest.n_iter < limits.max_iter)
        is_unsettled |= is_singular | (latest.status == Status.STALLED)
        if not is_unsettled.any() or (rows == "all" and not use_float32):
            return outcome
        if not (use_float32 and is_singular.any()):
            rows = "all"
        use_float32 = False
        theta = latest.theta
        limits = limits._replace(max_iter=limits.max_iter - int(latest.n_iter.max()))


def _in_float32(method: Method, limits: Limits, shape: choice.Shape) -> tuple[Method, Limits]:
    size = shape.n_parameters if method.metric_kind == "exact" else shape.n_columns + 1
    trusted = np.maximum(limits.min_conditioning, 4 * rounding_level(np.float32, size))
    return replace(method, gram_dtype=np.float32), limits._replace(min_conditioning=trusted)


def _with_sampled_curvature(limits: Limits) -> Limits:
    """A sample's Hessian is cheap to renew. If that does not help soon, the sample is at fault."""
    return limits._replace(
        patience=4 + limits.patience / 4, max_iter=min(limits.max_iter, 12 + int(limits.patience))
    )


def _fit_sample(
    driver: Driver, start: np.ndarray, method: Method, limits: Limits, shape: choice.Shape
) -> np.ndarray:
    """A start near the optimum, or NaN where the sample has no optimum of its own."""
    rule = choice.choose_rule("auto", method.metric_kind, None, False)
    rough = limits._replace(
        tol=np.full_like(limits.tol, max(0.5, shape.n_parameters / 20) / shape.n_rows),
        max_iter=60,
        # The fit to all rows begins with a new Hessian anyway.
        patience=choice.choose_patience(rule, shape, method.metric_kind) + 3,
        certify=False,
    )
    method = replace(method, rule=rule, keep_iterates=False)
    outcome = driver.run(start, *_in_float32(method, rough, shape), "sample")
    if (outcome.status == Status.ILL_CONDITIONED).any():
        outcome = driver.run(outcome.theta, method, rough, "sample")
    return np.where(outcome.status == Status.CONVERGED, outcome.theta, np.nan)


def _continued(earlier: Outcome, later: Outcome) -> Outcome:
    """One outcome for two attempts. Models that the first one settled keep its result."""
    record = history.join_records(earlier.record, later.record, earlier.n_iter)
    later = later._replace(n_iter=earlier.n_iter + later.n_iter)
    is_settled = earlier.status == Status.CONVERGED
    return Outcome(*select(is_settled, earlier[:-1], later[:-1]), record)
