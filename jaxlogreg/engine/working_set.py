"""L1 penalties and bounds: solving on the columns that matter, and checking all the others.

Working sets are padded to a few capacities, so a growing one seldom compiles.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import jax
import numpy as np

from jaxlogreg.engine.detached import DetachedProblem
from jaxlogreg.engine.drivers import CompiledDriver, Driver, HostDriver
from jaxlogreg.engine.optimise import (
    BATCH_HISTORY_SLOTS,
    in_float32,
    is_compiled,
    optimise,
    tolerance,
)
from jaxlogreg.engine.problem import Options, Problem
from jaxlogreg.engine.widths import FEW_ROWS
from jaxlogreg.objective.objective import NullModel, Objective
from jaxlogreg.solvers import history, proximal, spectral
from jaxlogreg.solvers.loop import Method, Outcome
from jaxlogreg.solvers.quadratic import Nonsmooth
from jaxlogreg.solvers.rules.newton import Newton
from jaxlogreg.solvers.status import Status
from jaxlogreg.solvers.stopping import Limits

FIRST_CAPACITY = 95
MAX_NEWTON_PARAMETERS = 2048
SPARE_COLUMNS = 48
ROUGH_ITERATIONS = 25
RUN_LENGTH = 16
"""This many penalties are solved on one working set, and then checked in one pass over X."""
PATH_TOLERANCE = 1e-8
"""Before each model's closing step, which removes most of what is left."""


def optimise_nonsmooth(problem: Problem, options: Options, start: np.ndarray | None) -> Outcome:
    """Narrow models are fitted together; wide ones each on a working set of their own."""
    slots = history.SLOTS if problem.n_models == 1 else BATCH_HISTORY_SLOTS
    method = Method(Newton(), "exact", np.float64, slots, options.keep_iterates)
    size = (problem.n_models, problem.shape.n_parameters)
    start = np.broadcast_to(np.nan if start is None else start, size)
    if problem.shape.n_parameters <= 1 + FIRST_CAPACITY:
        outcome = _solve_run(problem, options, method, start, np.ones(1), 1)
        return _canonical(problem, jax.tree.map(lambda values: values[0], outcome))
    outcomes = [
        next(_Path(problem.single(index), options, method, 1).follow(np.ones(1), start[index]))
        for index in range(problem.n_models)
    ]
    return jax.tree.map(lambda *parts: np.concatenate(parts), *outcomes)


def follow_alphas(problem: Problem, options: Options, alphas: np.ndarray) -> Iterator[Outcome]:
    """One model at each of the descending, positive `alphas`, a few of them at a time."""
    method = Method(Newton(), "exact", np.float64, BATCH_HISTORY_SLOTS, options.keep_iterates)
    options = replace(options, tol=options.tol or PATH_TOLERANCE)
    path = _Path(replace(problem, alpha=np.ones((1, 1))), options, method, RUN_LENGTH)
    return path.follow(alphas, np.full(problem.shape.n_parameters, np.nan))


def nonsmooth_part(problem: Problem) -> Nonsmooth:
    def by_parameter(bound: np.ndarray | None, none: float) -> np.ndarray:
        values = np.full((1, problem.loss.n_outputs, 1 + problem.n_columns), none)
        if bound is not None:
            values[..., 1:] = bound[:, None]
        return values.reshape(1, -1)

    lower, upper = by_parameter(problem.lower, -np.inf), by_parameter(problem.upper, np.inf)
    return Nonsmooth(problem.lasso, lower, upper)


def _has_cheap_hessian(problem: Problem) -> bool:
    """Whether it takes no longer than the rest of a step, so that each step may have its own."""
    return problem.n_rows * problem.shape.n_parameters**2 <= 2**20


def _limits(problem: Problem, options: Options, max_iter: int) -> Limits:
    return Limits(
        tol=tolerance(problem, options),
        max_iter=max_iter if options.max_iter is None else options.max_iter,
        patience=0.0 if _has_cheap_hessian(problem) else problem.shape.metric_cost("exact"),
        may_diverge=problem.may_diverge,
    )


def _solve_run(
    problem: Problem,
    options: Options,
    method: Method,
    start: np.ndarray,
    multiples: np.ndarray,
    n_steps: int,
) -> Outcome:
    limits = _limits(problem, options, proximal.MAX_ITER)
    run = nonsmooth_part(problem), start, multiples, n_steps

    def driver(sampled: bool) -> Driver:
        if is_compiled(problem):
            return CompiledDriver(problem)
        return HostDriver.over_threads(problem, sampled=sampled)

    is_dense = not problem.is_sparse and not isinstance(problem, DetachedProblem)
    if is_dense and problem.n_rows > FEW_ROWS and not problem.may_diverge.any():
        few = limits._replace(max_iter=min(limits.max_iter, ROUGH_ITERATIONS))
        outcome = driver(sampled=True).follow(*run, *in_float32(method, few, problem.shape))
        if (outcome.status[:n_steps] == Status.CONVERGED).all():
            return outcome
    return driver(sampled=False).follow(*run, method, limits)


class _Path:
    """One model, whose penalty is multiplied by one number after another."""

    def __init__(self, problem: Problem, options: Options, method: Method, run_length: int) -> None:
        self.problem, self.options, self.method = problem, options, method
        self.run_length = run_length
        self.penalty = nonsmooth_part(problem)
        self.by_output = (problem.loss.n_outputs, 1 + problem.n_columns)

    @cached_property
    def _whole(self) -> tuple[Objective, NullModel]:
        """The loss alone over all columns, and the fit of its intercept."""
        objective, null = HostDriver.over_threads(self.problem).objective()
        return replace(objective, ridge=0 * objective.ridge), null

    def follow(self, multiples: np.ndarray, start: np.ndarray) -> Iterator[Outcome]:
        n_outputs, n_columns = self.by_output[0], self.problem.n_columns
        theta, urgency, earlier, n_spare = start[None], np.zeros(n_columns), None, SPARE_COLUMNS
        if n_columns > FIRST_CAPACITY or n_outputs * n_columns > MAX_NEWTON_PARAMETERS:
            theta = np.where(np.isnan(theta), self._whole[1].theta, theta)
            theta = theta.clip(self.penalty.lower, self.penalty.upper)
            urgency = self._urgency(theta, multiples[:1])[0]
        columns = np.arange(0)
        while len(multiples):
            is_needed = (theta.reshape(self.by_output)[:, 1:] != 0).any(0)
            if earlier is not None:
                is_needed[columns] = True  # never dropping a column rules out cycles
            columns = _choose_columns(
                is_needed, urgency, n_spare, MAX_NEWTON_PARAMETERS // n_outputs
            )
            if n_outputs * len(columns) > MAX_NEWTON_PARAMETERS:
                yield from self._follow_widely(multiples, theta, earlier)
                return
            # With nothing left to check, a run on the host can keep its Hessian to the end.
            is_last = len(columns) == n_columns and not is_compiled(self.problem)
            run = multiples if is_last else multiples[: self.run_length]
            outcome = self._solve_on(columns, theta, run)
            if earlier is not None:
                _add_earlier_work(outcome, earlier)
            n_good = len(run)
            if len(columns) < n_columns:
                urgencies = self._urgency(outcome.theta, run)
                outside = np.delete(urgencies, columns, axis=1).max(1)
                is_invalid = np.isnan(outside) & np.isfinite(outcome.cost[:, 0])
                outcome.status[is_invalid] = Status.INVALID
                is_wrong = (outside > 1) & (outcome.status[:, 0] == Status.CONVERGED)
                n_good = int(is_wrong.argmax()) if is_wrong.any() else len(run)
                urgency = urgencies[min(n_good, len(run) - 1) :].max(0)
            if n_good:
                yield _canonical(self.problem, _part(outcome, slice(n_good)))
            earlier = None if n_good else _part(outcome, slice(1))
            n_spare = SPARE_COLUMNS if n_good else 2 * n_spare
            theta, multiples = outcome.theta[[min(n_good, len(run) - 1)]], multiples[n_good:]

    def _urgency(self, theta: np.ndarray, multiples: np.ndarray) -> np.ndarray:
        """For each solution and column, the pull away from zero over what the penalty resists."""
        objective, _ = self._whole
        padded = np.pad(theta, ((0, self.run_length - len(theta)), (0, 0)))
        gradient = objective.evaluate(padded).gradient[: len(theta)]
        gradient = gradient.reshape(len(theta), *self.by_output)
        center = objective.center[:, None] * objective.free[:, None, :1]
        pull = gradient[..., 1:] - center * gradient[..., :1]
        if self.problem.lower is not None and self.problem.upper is not None:
            pull *= np.where(pull > 0, self.problem.lower < 0, self.problem.upper > 0)
        lasso = self.penalty.lasso.reshape(self.by_output)[0, 1:] / objective.total_weight
        return abs(pull).max(1) / np.maximum(lasso * multiples[:, None] * (1 + 1e-9), 1e-200)

    def _solve_on(self, columns: np.ndarray, theta: np.ndarray, run: np.ndarray) -> Outcome:
        capacity = min(_capacity(len(columns)), self.problem.n_columns)
        narrow = self.problem.columns(columns, capacity)
        places = np.append(0, 1 + columns)
        start = np.zeros((self.by_output[0], 1 + capacity))
        start[:, : len(places)] = theta.reshape(self.by_output)[:, places]
        multiples = np.pad(run, (0, max(self.run_length - len(run), 0)))
        outcome = _solve_run(
            narrow, self.options, self.method, start.reshape(1, -1), multiples, len(run)
        )
        outcome = jax.tree.map(lambda values: np.array(values[: len(run), 0]), outcome)

        def widened(narrow_theta: np.ndarray) -> np.ndarray:
            leading = narrow_theta.shape[:-1]
            wide = np.zeros((*leading, *self.by_output))
            wide[..., places] = narrow_theta.reshape(*leading, *start.shape)[..., : len(places)]
            return wide.reshape(*leading, -1)

        record = outcome.record
        if self.method.keep_iterates:
            record = np.concatenate([record[..., :3], widened(record[..., 3:])], -1)
        return outcome._replace(theta=widened(outcome.theta), record=record)

    def _follow_widely(
        self, multiples: np.ndarray, theta: np.ndarray, earlier: Outcome | None
    ) -> Iterator[Outcome]:
        limits = _limits(self.problem, self.options, spectral.MAX_ITER)
        # Gradient steps cannot tell separation, but only the unpenalised columns can cause it.
        is_suspect = False
        if self.problem.may_diverge.any() and self.problem.alpha.all():
            bare = self.problem.without_penalised_columns()[0]
            is_suspect = (optimise(bare, Options()).status != Status.CONVERGED).any()
        for multiple in multiples:
            objective = replace(self._whole[0], ridge=multiple * self.problem.ridge)
            penalty = self.penalty._replace(lasso=multiple * self.penalty.lasso)
            outcome = spectral.minimise_spectral(
                objective, self._whole[1], penalty, theta, self.method, limits
            )
            if is_suspect and np.isfinite(outcome.cost).all():
                outcome.status[:] = Status.SEPARATED
            if earlier is not None:
                _add_earlier_work(outcome, earlier)
            theta, earlier = outcome.theta, None
            yield _canonical(self.problem, outcome)


def _capacity(n_columns: int) -> int:
    capacity = FIRST_CAPACITY
    while capacity < n_columns:
        capacity = 2 * capacity + 1
    return capacity


def _choose_columns(
    is_needed: np.ndarray, urgency: np.ndarray, n_spare: int, most: int
) -> np.ndarray:
    n_needed = int(is_needed.sum())
    size = n_needed + max(n_spare, n_needed // 2)
    # Padding costs as much as real columns do, unless it makes the Hessian too large.
    size = max(size, min(_capacity(size), most))
    if 1.5 * size >= len(urgency) and len(urgency) <= max(most, size):
        return np.arange(len(urgency))
    return np.sort(np.argpartition(np.where(is_needed, -np.inf, -urgency), size)[:size])


def _part(outcome: Outcome, index: slice) -> Outcome:
    return Outcome(*(values[index] for values in outcome))


def _add_earlier_work(outcome: Outcome, earlier: Outcome) -> None:
    """Count the iterations on a working set that was too small towards the first model."""
    outcome.record[:1] = history.join_records(earlier.record, outcome.record[:1], earlier.n_iter)
    outcome.n_iter[:1] += earlier.n_iter


def _canonical(problem: Problem, outcome: Outcome) -> Outcome:
    if problem.loss.n_outputs == 1:
        return outcome
    theta = outcome.theta.reshape(len(outcome.theta), problem.loss.n_outputs, -1)
    penalty = nonsmooth_part(problem)
    is_unbounded = (np.isinf(penalty.lower) & np.isinf(penalty.upper))[:, : theta.shape[2]]
    return outcome._replace(
        theta=proximal.canonical(theta, penalty.lasso, problem.ridge, is_unbounded)
    )
