"""The loop that drives every update rule, for a batch of models.

It goes in rounds. A round measures the curvature, lets the rule iterate under that metric, and
asks the stopping rule for a verdict. Newton's method is the case of one step to a round.

The same code is one compiled program when its inputs are traced, and is driven by the host when
they are not. Each costly operation has a single call site, which keeps compilation short.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from jaxlogreg.backend import Array, Each, namespace, pytree, static
from jaxlogreg.objective.objective import NullModel, Objective, Point
from jaxlogreg.objective.reach import Reach
from jaxlogreg.solvers import history, stopping
from jaxlogreg.solvers.line_search import line_search
from jaxlogreg.solvers.metric import Metric, diagonal_metric, exact_metric
from jaxlogreg.solvers.pooled import basis_of, pooled_metric
from jaxlogreg.solvers.probe import unless_hidden
from jaxlogreg.solvers.rule import Rule, View
from jaxlogreg.solvers.status import Status
from jaxlogreg.solvers.stopping import Evidence, Judge, Limits, Tally

FAR_AWAY = 100
"""The first Hessian serves one step if its relative gap times this exceeds its cost in passes."""
LAST_TO_WAIT = 6
"""Iterations. After these, a model that is not ready may be far from it."""

Meter = Callable[[Array, Array], Metric]
"""Measures a metric at a theta, given whether a rough one has proved too slow."""


@pytree
class Method:
    """An update rule, the kind of its metric, and what to record.

    It `probes` a singular Hessian where no search for dependent columns would follow.
    """

    rule: Rule
    metric: str = static()
    head_size: int = static(default=0)
    history_slots: int = static(default=history.SLOTS)
    keep_iterates: bool = static(default=False)
    probes: bool = static(default=False)

    @property
    def ends_with_newton_step(self) -> bool:
        return self.rule.ends_with_newton_step and self.metric == "exact"

    def meter(self, objective: Objective, dtype: Any) -> Meter:
        """`dtype` is the precision of the objective's Gram matrices."""
        if self.metric == "pooled":
            basis, size = basis_of(objective, dtype), self.head_size
            return lambda theta, slow: pooled_metric(objective, theta, basis, size, dtype, slow)
        if self.metric == "exact":
            return lambda theta, _: exact_metric(objective, theta, dtype, steers=True)
        return lambda theta, _: diagonal_metric(objective, theta)

    def empty_record(self, theta: Array) -> Array:
        return history.empty_record(theta, self.history_slots, self.keep_iterates)


class Outcome(NamedTuple):
    theta: Array
    cost: Array
    n_iter: Array
    status: Array
    record: Array

    @classmethod
    def of(cls, each: Each, point: Point, n_iter: Array, status: Array, record: Array) -> Outcome:
        """With arrays for the columns, and NaN for the models that cannot be fitted."""
        failed = (status == Status.INVALID) | (status == Status.ONE_CLASS)
        theta, cost = (each.where(failed, math.nan * own, own) for own in point[:2])
        return cls(theta, each.array(cost), each.array(n_iter), each.array(status), record)

    def part(self, models: slice) -> Outcome:
        return Outcome(*(values[models] for values in self))

    def after(self, earlier: Outcome) -> Outcome:
        """On the host, with the iterations of an `earlier` solve counted in."""
        record = history.join_records(earlier.record, self.record, earlier.n_iter)
        return self._replace(n_iter=earlier.n_iter + self.n_iter, record=record)


class Run(NamedTuple):
    """A model `must_step` if a closer look has not borne out its small gap."""

    point: Point
    tally: Tally
    record: Array
    status: Array
    newton_step: Array
    gap: Array
    optimism: Array
    must_step: Array


class _Round(NamedTuple):
    """`gradient` is whitened, as is `direction` unless the rule works on the raw columns."""

    point: Point
    tally: Tally
    record: Array
    active: Array
    n_steps: Array
    gradient: Array
    gap: Array
    direction: Array
    memory: Any
    first_gap: Array
    rate: Array
    optimism: Array
    target: Array
    may_rest: Array


def minimise(
    objective: Objective,
    null: NullModel,
    start: Array,
    method: Method,
    limits: Limits,
    measure: Meter | None = None,
) -> Outcome:
    """`measure` may read other rows than the objective: that changes the speed, not the answer."""
    loop = Loop(objective, null, start, method, limits)
    return loop.outcome(loop.finish(loop.first_run(), measure))


class Loop:
    def __init__(
        self, objective: Objective, null: NullModel, start: Array, method: Method, limits: Limits
    ) -> None:
        self.objective, self.method, self.rule = objective, method, method.rule
        self.each, self.zero = objective.each, namespace(start).zeros_like(start)
        self.judge = Judge(self.each, limits, null)
        self.start, self.intercept = start, start[:, :1]
        is_at_null = (start == null.theta).all(-1, keepdims=True) & objective.has_intercept
        self.starts_at_null = self.each.column(is_at_null)

    def first_run(self) -> Run:
        judge, unknown = self.judge, self.judge.filled(math.inf)
        return Run(
            point=Point(self.start, unknown, self.zero),
            tally=judge.new_tally(),
            record=self.method.empty_record(self.start),
            status=judge.first_status(),
            newton_step=self.zero,
            gap=unknown,
            optimism=judge.filled(1),
            must_step=unknown < 0,
        )

    def run_after(self, rough: Run, is_kept: Array) -> Run:
        """On the host, to go on from a solve on rounded rows with the models that `is_kept`."""
        each, first = self.each, self.first_run()
        kept, has_converged = each.column(is_kept), rough.status == Status.CONVERGED
        theta = each.where(kept, self._closed(rough).theta, self.start)
        return first._replace(
            point=first.point._replace(theta=theta),
            tally=first.tally._replace(n_iter=each.where(kept, rough.tally.n_iter, 0)),
            record=namespace(theta).where(is_kept[:, :, None], rough.record, first.record),
            gap=each.where(kept & has_converged, rough.gap, first.gap),
        )

    def finish(self, run: Run, measure: Meter | None) -> Run:
        each, meter = self.each, measure or self.method.meter(self.objective, self.start.dtype)
        return each.while_loop(
            lambda run: each.any(run.status == Status.RUNNING),
            lambda run: self._run_round(meter(run.point.theta, each.any(run.tally.n_iter)), run),
            run,
        )

    def outcome(self, run: Run) -> Outcome:
        return Outcome.of(self.each, self._closed(run), run.tally.n_iter, run.status, run.record)

    def _closed(self, run: Run) -> Point:
        point = run.point
        if not self.method.ends_with_newton_step:
            return point
        closer = Point(point.theta + run.newton_step, point.cost - run.gap, point.gradient)
        return self.each.select(run.status == Status.CONVERGED, closer, point)

    def _run_round(self, metric: Metric, run: Run) -> Run:
        each, judge, limits = self.each, self.judge, self.judge.limits
        running, conditioning = run.status == Status.RUNNING, each.column(metric.conditioning)
        going = running & each.logical_not(conditioning < limits.min_conditioning)
        state = _Round(
            *run[:3],
            active=going,
            n_steps=-1,
            gradient=self.zero,
            gap=judge.filled(0),
            direction=self.zero,
            memory=self.rule.init(each, self.zero),
            first_gap=run.gap,
            rate=judge.filled(0),
            optimism=run.optimism,
            target=run.gap,
            may_rest=each.logical_not(run.must_step),
        )
        state = each.while_loop(
            lambda state: each.any(state.active), lambda state: self._iterate(metric, state), state
        )

        point, gap, newton_step = state.point, state.gap, -metric.unwhiten(state.gradient)
        gap_is_small, is_flat = gap <= state.target, judge.nearly_flat(point.cost, gap)
        is_ready = going & (gap_is_small | is_flat)
        # Early on, those that are ready wait for the others, so that one look serves all.
        is_early = each.any(going ^ is_ready) & (each.max(state.tally.n_iter) <= LAST_TO_WAIT)
        is_early &= each.logical_not(each.any(state.tally.n_iter >= limits.max_iter))
        reach = each.when(
            each.any(is_ready) & each.logical_not(is_early) & limits.certify,
            lambda: self._look_ahead(metric, state, newton_step),
            judge.unseen(),
        )
        seen = Evidence(gap_is_small, is_flat, point.cost, gap, reach, conditioning)
        status, tally = judge.verdict(state.tally, seen, can_stall=self.rule.searches)
        waits = is_ready & is_early
        status = each.where(waits, run.status, status)
        if self.method.probes:
            status = unless_hidden(status, self.objective, metric)
        is_refused = gap_is_small & each.logical_not(waits)
        return Run(
            point,
            tally,
            state.record,
            each.where(running, status, run.status),
            each.where(running, newton_step, run.newton_step),
            each.where(running, gap, run.gap),
            # If an approximate metric's small gap did not stand up, ask more of it.
            each.where(is_refused & (self.method.metric != "exact"), 100, 1) * run.optimism,
            is_refused,
        )

    def _look_ahead(self, metric: Metric, state: _Round, newton_step: Array) -> Reach:
        each, objective, point = self.each, self.objective, state.point
        if self.method.metric == "exact":
            reach = objective.reach(metric.theta, point.theta, newton_step)
            # A gap far below its target leaves room for older curvature.
            spare = each.minimum(
                each.log(each.maximum(each.divide(state.target, state.gap), 1)), 10
            )
            return reach._replace(drift=reach.drift - spare)
        diagonal = diagonal_metric(objective, point.theta)
        whitened = diagonal.whiten(point.gradient)
        allowed = stopping.DIAGONAL_SLACK * self.judge.target_gap(state.tally, point.cost)
        drift = each.where(each.dot(whitened, whitened) / 2 <= allowed, 0 * state.gap, math.inf)
        return objective.reach(point.theta, point.theta, -diagonal.unwhiten(whitened))._replace(
            drift=drift
        )

    def _iterate(self, metric: Metric, old: _Round) -> _Round:
        """Take the step that is waiting, and choose the next. A round begins with none waiting."""
        each, judge, rule, limits = self.each, self.judge, self.rule, self.judge.limits
        n_steps = old.n_steps + 1
        stepped, is_new = old.active & (n_steps > 0), old.active & (old.point.cost == math.inf)
        direction = metric.unwhiten(old.direction) if rule.whitened else old.direction
        point, length = line_search(
            each, self.objective, rule, old.point, direction, stepped | is_new
        )

        gradient = metric.whiten(point.gradient)
        gap = each.dot(gradient, gradient) / 2
        step = each.where(stepped, length * old.direction, self.zero)
        change = each.where(stepped, gradient - old.gradient, self.zero)
        tally, optimism = judge.count_step(old.tally, stepped, point.cost, gap), old.optimism
        if rule.searches:
            # A step that gained more than the whole estimated gap shows how far off the metric is.
            gained = -each.dot(gradient + old.gradient, step)
            optimism = each.maximum(optimism, each.ratio(gained, 2 * old.gap, otherwise=1))
        target = judge.target_gap(tally, point.cost) / optimism
        if self.method.ends_with_newton_step:
            target *= judge.credit_for_last_step(gap, self._gap_before(metric, old, is_new))
        target = each.where(old.active, target, old.target)

        ended = (gap <= target) | (length == 0) | judge.has_vanished(point.cost)
        if rule.searches:
            ended |= tally.idle >= limits.idle_at_stall
        # Only an exact metric can vouch for a point before a step has tested it.
        may_rest = is_new | (old.may_rest & (gap <= target))
        ended &= stepped | (may_rest & self.method.ends_with_newton_step)
        active = old.active & each.logical_not(ended) & (tally.n_iter < limits.max_iter)
        active &= each.isfinite(gap)

        first_gap, rate = (
            each.where(n_steps == 0, gap, old.first_gap),
            each.log(each.divide(old.gap, gap)),
        )
        rate = each.where(n_steps > 1, (2 * old.rate + rate) / 3, rate)
        steps_left = each.divide(each.log(each.divide(gap, target)), each.maximum(rate, 0))
        is_slow = self._wants_new_metric(
            tally, n_steps, steps_left, each.divide(first_gap, point.cost)
        )
        active &= each.logical_not(each.any(active & stepped & is_slow))

        direction, memory = old.direction, old.memory
        if each.is_traced or each.any(active):
            view = View(each, self.objective, metric, point, gradient, step, change, active, target)
            direction, memory = self._direction(view, memory, tally)
        record = history.record_point(each, old.record, tally.n_iter, point)
        return _Round(
            *(point, tally, record, active, n_steps, gradient, gap),
            *(direction, memory, first_gap, rate, optimism, target, old.may_rest),
        )

    def _gap_before(self, metric: Metric, old: _Round, is_new: Array) -> Array:
        """That before the last step, which shows what the next will gain. Infinite for Newton's."""
        each = self.each
        if metric.is_true and self.objective.prior is None:
            return each.where(old.n_steps < 0, math.inf, old.gap)
        return each.where(is_new & each.isfinite(old.first_gap), old.first_gap, old.gap)

    def _direction(self, view: View, memory: Any, tally: Tally) -> tuple[Array, Any]:
        each, (direction, memory) = self.each, self.rule.direction(view, memory)
        is_first = self.starts_at_null & (tally.n_iter == 0)
        if self.rule.takes_opening_step and (each.is_traced or each.any(is_first)):
            opening = self.objective.family.opening_step(each, self.intercept, direction)
            direction = each.where(is_first, opening, direction)
        return direction, memory

    def _wants_new_metric(
        self, tally: Tally, n_steps: Array, steps_left: Array, distance: Array
    ) -> Array:
        """Whether, at their recent rate, the steps that are left cost more than a metric does.

        `distance` is the relative gap at which this metric was measured.
        """
        patience = self.judge.limits.patience
        if self.method.metric != "exact":
            # Near the optimum, a new approximate metric would be no better than this one.
            patience = patience * self.each.where(distance < 1e-3, 16, 1)
        is_slow = (steps_left >= patience) & (n_steps > patience / 2)
        if self.rule.takes_opening_step:
            # That step lands close to the optimum, where a Hessian is worth more than the first.
            is_slow |= self.starts_at_null & (tally.n_iter == 1) & (distance * FAR_AWAY > patience)
        return is_slow
