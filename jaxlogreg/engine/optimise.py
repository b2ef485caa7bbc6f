"""Choosing how to reach the optimum: cheap curvature first, and dearer only where that fails.

A fit ends only on float64 gradients over all rows, so no choice here changes the answer.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxlogreg.backend import select
from jaxlogreg.engine import policy, row_space
from jaxlogreg.engine.detached import DetachedProblem
from jaxlogreg.engine.drivers import CompiledDriver, Driver, HostDriver
from jaxlogreg.engine.problem import Options, Problem
from jaxlogreg.engine.row_space import RowSpace
from jaxlogreg.engine.threads import in_worker
from jaxlogreg.engine.widths import FEW_ROWS, SMALL_ELEMENTS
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

SOON_SUSPECT_ROWS = 500_000
"""Up to here, the first sign of separation finds its rows far enough out for the exact search."""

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
    is_small = work * max(shape.n_sharing / 4, 1) <= SMALL_ELEMENTS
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
    check_rank: bool = True,
    check_separation: bool = True,
    is_searched: bool = False,
) -> Outcome:
    """Fit all of the problem's models together. Call it under `double_precision`.

    `start` is (M, P) or (1, P). With `check_rank`, an unpenalised model whose columns may be
    dependent ends as ILL_CONDITIONED. Without `check_separation`, none ends as SEPARATED.
    If such a model `is_searched` exactly afterwards, it ends so at the first sign.
    """
    if start is None and row_space.pays(problem, options) and (space := RowSpace.of(problem)):
        narrow = optimise(space.narrow, options)
        start = space.widened(narrow.theta)
        if space.is_exact:
            return narrow._replace(theta=start)
    method, shape = choose_method(problem, options), problem.shape
    driver = choose_driver(problem, method)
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
    if is_searched and shape.n_rows <= SOON_SUSPECT_ROWS:
        limits = limits._replace(strikes=1)
    if start is None:
        theta = np.full((problem.n_models, shape.n_parameters), np.nan)
        if driver.has_sample and method.rule.searches:
            theta = _fit_sample(driver, theta, method, limits, shape)
            if isinstance(driver, HostDriver) and driver.focus_sample(theta):
                theta = _fit_sample(driver, theta, method, limits, shape)
                driver.focus_sample(theta)
    else:
        theta = np.broadcast_to(start, (problem.n_models, shape.n_parameters))

    outcome, attempts = None, _attempts(problem, method, driver)
    while True:
        attempt = attempts.pop(0)
        latest = driver.run(theta, *attempt.applied(method, limits, shape), attempt.rows)
        outcome = latest if outcome is None else _continued(outcome, latest)
        if not attempts or (outcome.status == Status.CONVERGED).all():
            return outcome
        # Overflow in a float32 Gram matrix looks like NaN in the data.
        is_singular = outcome.status == Status.ILL_CONDITIONED
        is_singular |= attempt.in_float32 & (outcome.status == Status.INVALID)
        is_cut_short = (outcome.status == Status.MAX_ITER) & (latest.n_iter < limits.max_iter)
        if not (is_singular | is_cut_short | (outcome.status == Status.STALLED)).any():
            return outcome
        if not is_singular.any():  # precision was not what it lacked
            attempts = attempts[-1:]
        theta = latest.theta
        limits = limits._replace(max_iter=limits.max_iter - int(latest.n_iter.max()))


class _Attempt(NamedTuple):
    """`rows` is as in `HostDriver.run`, and the rest as in `Method`."""

    rows: str = "all"
    in_float32: bool = False
    starts_roughly: bool = False

    def applied(self, method: Method, limits: Limits, shape: choice.Shape) -> tuple[Method, Limits]:
        if self.in_float32:
            method = replace(method, starts_roughly=self.starts_roughly)
            method, limits = in_float32(method, limits, shape)
        if self.rows == "mixed" and method.rule.searches:
            limits = _with_sampled_curvature(limits)
        return method, limits


def _attempts(problem: Problem, method: Method, driver: Driver) -> list[_Attempt]:
    """From the cheapest to the surest. Each goes on from where the one before it ended."""
    shape, rule, on_host = problem.shape, method.rule, isinstance(driver, HostDriver)
    tries_float32 = (
        method.metric_kind != "diagonal"
        and not shape.is_sparse
        and shape.n_rows * problem.n_models * max(shape.n_parameters / 64, 1) ** 2 > FEW_ROWS
        and rule.searches
        and not isinstance(rule, Newton)
        # Each new attempt would cost a stream a pass, and reading takes longer than any product.
        and not (on_host and isinstance(problem, DetachedProblem))
    )
    rows = "mixed" if driver.has_sample else "all"
    # Where products with many vectors outweigh reading X, float32 halves a pass.
    is_heavy = on_host and shape.n_sharing * shape.n_outputs >= 8
    rough = [_Attempt(rows, in_float32=True, starts_roughly=is_heavy)] * tries_float32
    return [*rough, *[_Attempt(rows)] * driver.has_sample, _Attempt()]


def in_float32(method: Method, limits: Limits, shape: choice.Shape) -> tuple[Method, Limits]:
    """With a Hessian in float32, which ends a fit as ILL_CONDITIONED if it cannot be trusted."""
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
        tol=np.full_like(limits.tol, max(1, shape.n_parameters / 4) / shape.n_rows),
        max_iter=60,
        # The fit to all rows begins with a new Hessian anyway.
        patience=choice.choose_patience(rule, shape, method.metric_kind) + 3,
        certify=False,
    )
    method = replace(method, rule=rule, keep_iterates=False)
    outcome = driver.run(start, *in_float32(method, rough, shape), "sample")
    if (outcome.status == Status.ILL_CONDITIONED).any():
        outcome = driver.run(outcome.theta, method, rough, "sample")
    return np.where(outcome.status == Status.CONVERGED, outcome.theta, np.nan)


def _continued(earlier: Outcome, later: Outcome) -> Outcome:
    """One outcome for two attempts. Models that the first one settled keep its result."""
    record = history.join_records(earlier.record, later.record, earlier.n_iter)
    later = later._replace(n_iter=earlier.n_iter + later.n_iter)
    is_settled = earlier.status == Status.CONVERGED
    return Outcome(*select(is_settled, earlier[:-1], later[:-1]), record)
