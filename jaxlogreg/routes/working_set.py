"""L1 penalties and bounds: solving on the columns that matter, and checking all the others."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import jax
import numpy as np

from jaxlogreg.objective import terms
from jaxlogreg.objective.objective import NullModel, Objective
from jaxlogreg.planning import plan as planner
from jaxlogreg.planning.plan import Options, Plan
from jaxlogreg.planning.problem import Problem
from jaxlogreg.routes import compiled, direct, sketch
from jaxlogreg.routes.smooth import method_for, optimise, tolerance, trusted_conditioning
from jaxlogreg.solvers import history, proximal, spectral
from jaxlogreg.solvers.loop import Method, Outcome
from jaxlogreg.solvers.path import follow_path
from jaxlogreg.solvers.status import Status
from jaxlogreg.solvers.stopping import Limits

SKETCH_ITERATIONS = 25
"""If a solve needs more on a sketch's Hessians, the sketch is at fault."""
PATH_TOLERANCE = 1e-8
"""Before each model's closing step, which removes most of what is left."""


def optimise_nonsmooth(
    problem: Problem, options: Options, plan: Plan, start: np.ndarray | None
) -> Outcome:
    """Narrow models are fitted together; wide ones each on a working set of their own."""
    method, once = method_for(problem, options, plan), np.ones(1)
    start = np.full(
        (problem.n_models, problem.shape.n_parameters), np.nan if start is None else start
    )
    if plan.reduction is None:
        return _canonical(problem, _part(_solve_run(problem, options, method, start, once, 1), 0))
    outcomes = [
        next(_Path(problem.single(index), options, method, 1).follow(once, start[index]))
        for index in range(problem.n_models)
    ]
    return jax.tree.map(lambda *parts: np.concatenate(parts), *outcomes)


def follow_alphas(problem: Problem, options: Options, alphas: np.ndarray) -> Iterator[Outcome]:
    """One model at each of the descending, positive `alphas`, a few of them at a time."""
    problem, options = problem.with_alpha(1), replace(options, tol=options.tol or PATH_TOLERANCE)
    method = method_for(problem, options, problem.plan(options))
    path = _Path(
        problem, options, replace(method, history_slots=history.BATCH_SLOTS), planner.PATH_RUN
    )
    return path.follow(alphas, np.full(problem.shape.n_parameters, np.nan))


def _limits(problem: Problem, options: Options, max_iter: int) -> Limits:
    return Limits(
        tol=tolerance(problem, options),
        max_iter=max_iter if options.max_iter is None else options.max_iter,
        patience=planner.choose_patience("proximal", problem.shape, "exact"),
        may_diverge=problem.penalty.may_diverge & (problem.penalty.strikes > 0),
        known_conditioning=1.0,  # whatever makes it poor deserves a closer look
        strikes=max(problem.penalty.strikes, 1),
    )


def _solve_run(
    problem: Problem,
    options: Options,
    method: Method,
    start: np.ndarray,
    multiples: np.ndarray,
    n_steps: int,
) -> Outcome:
    """On all of the problem's columns."""
    plan = problem.plan(options, may_reduce=False)
    limits = _limits(problem, options, proximal.MAX_ITER)
    run = problem.nonsmooth, start, multiples, n_steps, method
    if plan.route == "compiled":
        return compiled.run(compiled.whole_path, problem, *run, limits)
    objective, null = direct.objective_of(problem)
    if plan.float32:
        rows = (
            sketch.rounded(problem, objective)
            if plan.stride == 1
            else sketch.Sample(problem, objective, plan.stride).objective
        )
        few = limits._replace(
            max_iter=min(limits.max_iter, SKETCH_ITERATIONS),
            overweight=plan.stride,
            min_conditioning=trusted_conditioning(problem, "exact"),
        )
        outcome = follow_path(objective, null, *run, few, (rows, np.float32))
        if (outcome.status[:n_steps] == Status.CONVERGED).all():
            return outcome
    return follow_path(objective, null, *run, limits)


class _Path:
    """One model, whose penalty is multiplied by one number after another."""

    def __init__(self, problem: Problem, options: Options, method: Method, run_length: int) -> None:
        self.problem, self.options, self.method = problem, options, method
        self.run_length = run_length
        self.penalty = problem.nonsmooth
        self.plan = problem.plan(options)
        self.by_output = (problem.n_outputs, 1 + problem.n_columns)

    @cached_property
    def _whole(self) -> tuple[Objective, NullModel]:
        """Over all columns."""
        return direct.objective_of(self.problem, has_grams=False)

    def follow(self, multiples: np.ndarray, start: np.ndarray) -> Iterator[Outcome]:
        n_outputs, n_columns = self.by_output[0], self.problem.n_columns
        theta, urgency, earlier, n_spare = (
            start[None],
            np.zeros(n_columns),
            None,
            planner.SPARE_COLUMNS,
        )
        if self.plan.reduction:
            theta = np.where(np.isnan(theta), self._whole[1].theta, theta)
            theta = theta.clip(self.penalty.lower, self.penalty.upper)
            urgency = self._urgency(theta, multiples[:1])[0]
        columns = np.arange(0)
        while len(multiples):
            is_needed = (theta.reshape(self.by_output)[:, 1:] != 0).any(0)
            if earlier is not None:
                is_needed[columns] = True  # never dropping a column rules out cycles
            size = planner.working_set_size(
                int(is_needed.sum()), n_spare, self.problem.shape, self.plan
            )
            columns = _most_urgent(is_needed, urgency, size)
            if n_outputs * size > planner.MAX_NEWTON_PARAMETERS:
                yield from self._follow_widely(multiples, theta, earlier)
                return
            # With nothing left to check, a run on the host can keep its Hessian to the end.
            is_last = len(columns) == n_columns and self.plan.route != "compiled"
            run = multiples if is_last else multiples[: self.run_length]
            options = _remaining(self.options, earlier)
            run = run if options is self.options else run[:1]  # the others have spent nothing
            outcome = self._solve_on(columns, theta, run, options)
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
            n_spare = planner.SPARE_COLUMNS if n_good else 2 * n_spare
            theta, multiples = outcome.theta[[min(n_good, len(run) - 1)]], multiples[n_good:]

    def _urgency(self, theta: np.ndarray, multiples: np.ndarray) -> np.ndarray:
        """For each solution and column, the pull away from zero over what the penalty resists."""
        objective, _ = self._whole
        gradient = objective.sum(terms.loss_and_gradient, theta)[1] * objective.by_output(
            objective.free
        )
        pull = gradient[..., 1:] - objective.center[:, None] * gradient[..., :1]
        if self.problem.penalty.lower is not None:
            lower, upper = self.problem.penalty.bounds(self.problem.n_columns)
            pull *= np.where(pull > 0, lower < 0, upper > 0)
        lasso = self.penalty.lasso.reshape(self.by_output)[0, 1:]
        return abs(pull).max(1) / np.maximum(lasso * multiples[:, None] * (1 + 1e-9), 1e-200)

    def _solve_on(
        self, columns: np.ndarray, theta: np.ndarray, run: np.ndarray, options: Options
    ) -> Outcome:
        narrow, places = self.problem.columns(columns), np.append(0, 1 + columns)
        start = theta.reshape(self.by_output)[:, places]
        multiples = np.pad(run, (0, max(self.run_length - len(run), 0)))
        outcome = _solve_run(
            narrow, options, self.method, start.reshape(1, -1), multiples, len(run)
        )
        outcome = jax.tree.map(lambda values: np.array(values[: len(run), 0]), outcome)

        def widened(narrow_theta: np.ndarray) -> np.ndarray:
            leading = narrow_theta.shape[:-1]
            wide = np.zeros((*leading, *self.by_output))
            wide[..., places] = narrow_theta.reshape(*leading, *start.shape)
            return wide.reshape(*leading, -1)

        record = outcome.record
        if self.method.keep_iterates:
            record = np.concatenate([record[..., :3], widened(record[..., 3:])], -1)
        return outcome._replace(theta=widened(outcome.theta), record=record)

    def _follow_widely(
        self, multiples: np.ndarray, theta: np.ndarray, earlier: Outcome | None
    ) -> Iterator[Outcome]:
        # Gradient steps cannot tell separation, but only the unpenalised columns can cause it.
        is_suspect = False
        limits = _limits(self.problem, self.options, spectral.MAX_ITER)
        if np.any(limits.may_diverge) and self.problem.penalty.alpha.all():
            bare = self.problem.without_penalised_columns()[0].with_alpha(0)
            bare = bare.with_penalty(lower=None, upper=None)
            options = self.options.unsteered()
            is_suspect = (
                optimise(bare, options, bare.plan(options)).status != Status.CONVERGED
            ).any()
        for multiple in multiples:
            objective = replace(self._whole[0], ridge=multiple * self.problem.ridge)
            penalty = self.penalty._replace(lasso=multiple * self.penalty.lasso)
            limits = _limits(self.problem, _remaining(self.options, earlier), spectral.MAX_ITER)
            outcome = spectral.minimise_spectral(
                objective, self._whole[1], penalty, theta, self.method, limits
            )
            if is_suspect and np.isfinite(outcome.cost).all():
                outcome.status[:] = Status.SEPARATED
            if earlier is not None:
                _add_earlier_work(outcome, earlier)
            theta, earlier = outcome.theta, None
            yield _canonical(self.problem, outcome)


def _most_urgent(is_needed: np.ndarray, urgency: np.ndarray, size: int) -> np.ndarray:
    if size >= len(urgency):
        return np.arange(len(urgency))
    return np.sort(np.argpartition(np.where(is_needed, -np.inf, -urgency), size)[:size])


def _part(outcome: Outcome, index: slice | int) -> Outcome:
    return Outcome(*(values[index] for values in outcome))


def _remaining(options: Options, earlier: Outcome | None) -> Options:
    if earlier is None or options.max_iter is None:
        return options
    return replace(options, max_iter=max(options.max_iter - int(earlier.n_iter[0, 0]), 0))


def _add_earlier_work(outcome: Outcome, earlier: Outcome) -> None:
    """Count the iterations on a working set that was too small towards the first model."""
    _, _, outcome.n_iter[:1], _, outcome.record[:1] = _part(outcome, slice(1)).after(earlier)


def _canonical(problem: Problem, outcome: Outcome) -> Outcome:
    theta = problem.nonsmooth.canonical(problem.family, outcome.theta, problem.ridge)
    return outcome._replace(theta=theta)
