"""L1 penalties and bounds: solving on the columns that matter, and checking all the others.

A path goes in rounds. A round takes a window of neighbouring penalties, predicts their columns and
coefficients from the penalties before, and solves them together. Its last step reads every column
in float64, and a model is done once that shows no pull outside and a small gap inside.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from jaxlogreg.objective import terms
from jaxlogreg.planning import rounds
from jaxlogreg.planning.plan import Options, Plan
from jaxlogreg.planning.problem import Problem
from jaxlogreg.routes import narrow
from jaxlogreg.routes.all_columns import AllColumns
from jaxlogreg.routes.columns import Columns
from jaxlogreg.routes.smooth import method_for, optimise, tolerance
from jaxlogreg.routes.window import Checked, Window, n_leading
from jaxlogreg.solvers import history
from jaxlogreg.solvers.front import Front
from jaxlogreg.solvers.loop import Method, Outcome
from jaxlogreg.solvers.start import unless_overflowing
from jaxlogreg.solvers.status import Status
from jaxlogreg.solvers.stopping import path_tolerance

MAX_ROUNDS = 1000
MOST_SETBACKS = 4
"""After this many rounds that lacked no column and still failed, proximal Newton takes over."""
COST_SLACK = 1e-4
"""The cost falls along a path. A point this far above the last optimum's has gone astray."""
UNRESISTED = 1e100
"""A pull above this meets no L1 penalty, so no larger alpha would hold its column back."""


def optimise_nonsmooth(
    problem: Problem, options: Options, plan: Plan, start: np.ndarray | None
) -> Outcome:
    """Narrow models are fitted together; wide ones each on a working set of their own."""
    method, once = method_for(problem, options, plan), np.ones(1)
    start = np.full(
        (problem.n_models, problem.shape.n_parameters), np.nan if start is None else start
    )
    if plan.reduction is None:
        return _canonical(problem, narrow.optimise(problem, options, method, start))
    outcomes = [
        next(_Path(problem.single(index), options, method, 1).follow(once, start[index]))
        for index in range(problem.n_models)
    ]
    return Outcome(*map(np.concatenate, zip(*outcomes, strict=True)))


def follow_alphas(problem: Problem, options: Options, alphas: np.ndarray) -> Iterator[Outcome]:
    """One model at each of the falling, positive `alphas`, a few of them at a time."""
    problem = problem.with_alpha(1)
    options = replace(options, tol=options.tol or path_tolerance(problem.n_rows))
    method = replace(
        method_for(problem, options, problem.plan(options)), history_slots=history.BATCH_SLOTS
    )
    path = _Path(problem, options, method, min(len(alphas), rounds.WIDEST_WINDOW))
    return path.follow(alphas, np.full(problem.shape.n_parameters, np.nan))


class _Path:
    """One model, whose penalty is multiplied by one number after another.

    `earlier` is the work on the first open model so far, which counts among its iterations.
    """

    def __init__(self, problem: Problem, options: Options, method: Method, widest: int) -> None:
        self.problem, self.options, self.method = problem, options, method
        plan = problem.plan(options)
        self.every = AllColumns(problem, plan, widest)
        self.pace = rounds.Pace(problem.shape, plan, has_ridge=problem.penalty.l1_ratio < 1)
        self.earlier: Outcome | None = None
        self.columns: Columns | None = None
        self.may_detour, self.keeps_columns, self.n_setbacks = plan.reduction is not None, False, 0

    def follow(self, multiples: np.ndarray, start: np.ndarray) -> Iterator[Outcome]:
        every, null, ceiling = self.every, self.every.null, np.inf
        theta = np.where(np.isnan(start), null.theta, start).clip(*every.penalty[1:])
        if self.problem.has_source:
            theta = unless_overflowing(every.objective, null, theta).clip(*every.penalty[1:])
        slopes = every.sum(terms.loss_and_gradient, theta)[1]
        if null.invalid or null.lacks_class or not np.isfinite(slopes).all():
            is_one_class = null.lacks_class and not null.invalid
            yield self._failed(Status.ONE_CLASS if is_one_class else Status.INVALID, len(multiples))
            return
        front = Front(multiples[:1], theta, every.pulls(slopes), 0)
        while len(multiples):
            wants_newton = self.n_setbacks >= MOST_SETBACKS or self._needs_newton
            ahead = multiples[:1] if wants_newton or self.n_setbacks > 1 else multiples
            ahead, self.columns = self._next_round(front, ahead, wants_newton)
            window = Window(self.columns, front, ahead, self.pace, self.method)
            if ahead[0] > multiples[0]:
                (outcome, pulls, _), n_done = window.roughly(), 1
            else:
                is_exact = self.columns.how.metric == "exact"
                (outcome, pulls, _), n_done = self._solve(window, is_exact, wants_newton)
                if n_done:
                    yield _canonical(self.problem, outcome.part(slice(n_done)))
                multiples = multiples[n_done:]
            costs = outcome.cost[:, 0]
            if n_sound := n_leading(np.isfinite(costs) & (costs <= ceiling)):
                new = ahead[:n_sound], outcome.theta[:n_sound], pulls[:n_sound]
                front = front.followed_by(Front(*new, min(n_done, n_sound)))
            if n_sound < max(n_done, 1):
                front, self.may_detour = front.restarted(multiples[:1]), False
            elif n_done:
                ceiling = costs[n_done - 1] * (1 + COST_SLACK)

    def _solve(self, window: Window, is_exact: bool, wants_newton: bool) -> tuple[Checked, int]:
        """Also returns how many of the first models have their last word."""
        options, earlier, is_newton = self.options, self.earlier, is_exact and wants_newton
        n_left = MAX_ROUNDS if options.max_iter is None else options.max_iter
        n_left = max(n_left - (0 if earlier is None else earlier.n_iter.item()), 0)
        if is_newton:
            is_limited = options.max_iter is not None
            checked = window.by_newton(replace(options, max_iter=n_left) if is_limited else options)
        else:
            checked = window.by_descent(self._tolerance, n_left)
        outcome, status = checked.outcome, checked.outcome.status[:, 0]
        status[checked.are_short & (status == Status.CONVERGED)] = Status.RUNNING
        if not is_newton and n_left <= 1:
            status[status == Status.RUNNING] = Status.MAX_ITER
        if not is_newton and self._may_be_separated:  # which gradient steps cannot tell
            status[status != Status.RUNNING] = Status.SEPARATED
        n_done = n_leading(status != Status.RUNNING)
        if not n_done and not is_newton:  # like a step of Newton's, the round had one Hessian
            outcome.n_iter[0], outcome.record[0, 1:] = 1, np.nan
        if earlier is not None:
            first = outcome.part(slice(1)).after(earlier)
            outcome.n_iter[:1], outcome.record[:1] = first.n_iter, first.record
        self.earlier = None if n_done else outcome.part(slice(1))
        # Gradient steps that have failed on many columns leave the few that Newton can take.
        self.keeps_columns = not n_done and (checked.are_short[0] or is_exact)
        self.n_setbacks = 0 if n_done else self.n_setbacks + (not checked.are_short[0])
        return checked, n_done

    def _next_round(
        self, front: Front, ahead: np.ndarray, wants_newton: bool
    ) -> tuple[np.ndarray, Columns]:
        """Some of the multiples `ahead`, or a waypoint before them; and the columns for those."""
        pace, old, entries = self.pace, self.columns, front.entries(self.pace.doubt)
        latest = self.every.objective.by_output(front.theta[max(front.n_done - 1, 0) :])
        is_needed = latest.any((0, 1))[1:]
        is_needed[self.problem.n_stored :] = True
        if wants_newton:  # a column that diverges may show no pull
            is_needed |= self.problem.bare[1:]
        room = pace.room(int(is_needed.sum()))
        if old is not None and self.keeps_columns:
            is_needed[old.index] = True  # never dropping a column rules out cycles
        entries[is_needed], most = np.inf, int(is_needed.sum()) + room
        crowded_from = np.partition(entries, -most - 1)[-most - 1] if most < len(entries) else 0
        may_detour = self.may_detour and self.earlier is None and not wants_newton
        may_detour = may_detour and crowded_from < UNRESISTED
        waypoint = may_detour and pace.waypoint(ahead[0], crowded_from, front.last_done)
        ahead = np.array([waypoint]) if waypoint else pace.window(ahead, crowded_from)
        is_wanted = entries > ahead[-1]
        n_wanted = int(is_wanted.sum())
        how = pace.plan_round(min(n_wanted, most), len(ahead), wants_newton)
        if old is not None and how.continues(old.how) and is_wanted[old.index].sum() == n_wanted:
            return ahead, old
        index, pace.debt = np.arange(len(entries)), np.inf
        if how.n_columns < len(entries):
            index = np.sort(np.argpartition(-entries, how.n_columns)[: how.n_columns])
        return ahead, Columns(self.every, index, how)

    @cached_property
    def _tolerance(self) -> float:
        return tolerance(self.problem, self.options).item()

    @cached_property
    def _needs_newton(self) -> bool:
        """Whether the user asks for Newton's own steps, or the coefficients may diverge."""
        is_asked = self.options.is_watched or self.options.solver == "newton"
        return is_asked or not self.problem.penalty.alpha.all() or self._may_be_separated

    @cached_property
    def _may_be_separated(self) -> bool:
        """Only the unpenalised columns can cause that, and they do so at every penalty."""
        penalty = self.problem.penalty
        if not (penalty.may_diverge.any() and penalty.strikes and penalty.alpha.all()):
            return False
        bare = self.problem.without_penalised_columns()[0].with_alpha(0)
        bare, options = bare.with_penalty(lower=None, upper=None), self.options.unsteered()
        return bool((optimise(bare, options, bare.plan(options)).status != Status.CONVERGED).any())

    def _failed(self, status: Status, count: int) -> Outcome:
        theta = np.full((count, self.problem.shape.n_parameters), np.nan)
        zero = np.zeros((count, 1), int)
        return Outcome(theta, theta[:, :1], zero, zero + status, self.method.empty_record(theta))


def _canonical(problem: Problem, outcome: Outcome) -> Outcome:
    if not problem.family.has_shift:
        return outcome
    theta = problem.nonsmooth.canonical(problem.family, outcome.theta, problem.ridge)
    return outcome._replace(theta=theta)
