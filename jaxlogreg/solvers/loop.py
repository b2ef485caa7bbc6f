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
from jaxlogreg.solvers.rule import Rule, View
from jaxlogreg.solvers.status import Status
from jaxlogreg.solvers.stopping import Evidence, Judge, Limits, Tally

FAR_AWAY = 100
"""The first Hessian serves one step if its relative gap times this exceeds its cost in passes."""

Meter = Callable[[Array, Array], Metric]
"""Measures a metric at a theta, given whether a rough one has proved too slow."""


@pytree
class Method:
    """An update rule, the kind of its metric, and what to record."""

    rule: Rule
    metric: str = static()
    head_size: int = static(default=0)
    history_slots: int = static(default=history.SLOTS)
    keep_iterates: bool = static(default=False)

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
    def of(cls, each: Each, point: Point, n_iter: Array, status: Array, record: Array) -> "Outcome":
        """With arrays for the columns, and NaN for the models that cannot be fitted."""
        failed = (status == Status.INVALID) | (status == Status.ONE_CLASS)
        theta, cost = (each.where(failed, math.nan * own, own) for own in point[:2])
        return cls(theta, each.array(cost), each.array(n_iter), each.array(status), record)

    def after(self, earlier: "Outcome") -> "Outcome":
        """On the host, with the iterations of an `earlier` solve counted in."""
        record = history.join_records(earlier.record, self.record, earlier.n_iter)
        return self._replace(n_iter=earlier.n_iter + self.n_iter, record=record)


class _Run(NamedTuple):
    point: Point
    tally: Tally
    record: Array
    status: Array
    newton_step: Array
    gap: Array
    optimism: Array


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


def minimise(
    objective: Objective,
    null: NullModel,
    start: Array,
    method: Method,
    limits: Limits,
    measure: Meter | None = None,
) -> Outcome:
    """`measure` may read other rows than the objective: that changes the speed, not the answer."""
    measure = measure or method.meter(objective, start.dtype)
    loop = _Loop(objective, null, start, method, limits)
    each, judge, unknown = loop.each, loop.judge, loop.judge.filled(math.inf)
    run = _Run(
        point=Point(start, unknown, loop.zero),
        tally=judge.new_tally(),
        record=method.empty_record(start),
        status=judge.first_status(),
        newton_step=loop.zero,
        gap=unknown,
        optimism=judge.filled(1),
    )
    run = each.while_loop(
        lambda run: each.any(run.status == Status.RUNNING),
        lambda run: loop.run_round(measure(run.point.theta, each.any(run.tally.n_iter)), run),
        run,
    )
    point = run.point
    if method.ends_with_newton_step:
        closer = Point(point.theta + run.newton_step, point.cost - run.gap, point.gradient)
        point = each.select(run.status == Status.CONVERGED, closer, point)
    return Outcome.of(each, point, run.tally.n_iter, run.status, run.record)


class _Loop:
    def __init__(
        self, objective: Objective, null: NullModel, start: Array, method: Method, limits: Limits
    ) -> None:
        self.objective, self.method, self.rule = objective, method, method.rule
        self.each, self.zero = objective.each, namespace(start).zeros_like(start)
        self.judge = Judge(self.each, limits, null)
        self.intercept = start[:, :1]
        is_at_null = (start == null.theta).all(-1, keepdims=True) & objective.has_intercept
        self.starts_at_null = self.each.column(is_at_null)

    def run_round(self, metric: Metric, run: _Run) -> _Run:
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
        )
        state = each.while_loop(
            lambda state: each.any(state.active), lambda state: self._iterate(metric, state), state
        )

        point, gap, newton_step = state.point, state.gap, -metric.unwhiten(state.gradient)
        gap_is_small, is_flat = gap <= state.target, judge.nearly_flat(point.cost, gap)
        reach = each.when(
            each.any(going & (gap_is_small | is_flat)) & limits.certify,
            lambda: self._look_ahead(metric, state, newton_step),
            judge.unseen(),
        )
        seen = Evidence(gap_is_small, is_flat, point.cost, gap, reach, conditioning)
        status, tally = judge.verdict(state.tally, seen, can_stall=self.rule.searches)
        return _Run(
            point,
            tally,
            state.record,
            each.where(running, status, run.status),
            each.where(running, newton_step, run.newton_step),
            each.where(running, gap, run.gap),
            # If an approximate metric's small gap did not stand up, ask more of it.
            each.where(gap_is_small & (self.method.metric != "exact"), 100, 1) * run.optimism,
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
            target *= judge.credit_for_last_step(gap, old.gap)
        target = each.where(old.active, target, old.target)

        ended = (gap <= target) | (length == 0) | judge.has_vanished(point.cost)
        if rule.searches:
            ended |= tally.idle >= limits.idle_at_stall
        # Only an exact metric can vouch for a point before a step has tested it.
        ended &= stepped | (is_new & self.method.ends_with_newton_step)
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
            *(direction, memory, first_gap, rate, optimism, target),
        )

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
