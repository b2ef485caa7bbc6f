"""The loop that drives every update rule, for a batch of models.

It goes in rounds. A round measures the curvature, lets the rule iterate under that metric, and
asks the stopping rule for a verdict. Newton's method is the case of one step to a round.

The same code is one compiled program when its inputs are traced, and is driven by the host when
they are not. Each costly operation has a single call site, which keeps compilation short.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.backend import Array, dot, namespace, pytree, static, when, while_loop
from jaxlogreg.objective.objective import NullModel, Objective, Point
from jaxlogreg.solvers import history, stopping
from jaxlogreg.solvers.line_search import line_search
from jaxlogreg.solvers.metric import Metric, metric_at
from jaxlogreg.solvers.pooled import basis_of, pooled_metric_at
from jaxlogreg.solvers.rule import Rule, View, ratio
from jaxlogreg.solvers.start import opening_step
from jaxlogreg.solvers.status import Status
from jaxlogreg.solvers.stopping import Limits, Tally

FAR_AWAY = 100
"""The first Hessian serves one step if its relative gap times this exceeds its cost in passes."""
ROUGH_GAP = 1e-9
"""Above this relative gap, the rounding of float32 is far smaller than the next step."""


@pytree
class Method:
    """An update rule, the kind and precision of its metric, and what to record.

    With `starts_roughly`, which needs the host, passes far from the optimum are in float32.
    """

    rule: Rule
    metric_kind: str = static()
    gram_dtype: Any = static()
    history_slots: int = static(default=history.SLOTS)
    keep_iterates: bool = static(default=False)
    head_size: int = static(default=0)
    starts_roughly: bool = static(default=False)

    @property
    def ends_with_newton_step(self) -> bool:
        return self.rule.ends_with_newton_step and self.metric_kind == "exact"

    def meter(self, objective: Objective) -> Callable[[Array, Array], Metric]:
        """What measures a metric at a theta, given whether a rough one has proved too slow."""
        kind, dtype = self.metric_kind, self.gram_dtype
        if kind != "pooled":
            return lambda theta, _: metric_at(objective, theta, kind, dtype)
        basis = basis_of(objective, dtype)
        return lambda theta, is_slow: pooled_metric_at(
            objective, theta, basis, self.head_size, dtype, is_slow
        )


class Outcome(NamedTuple):
    theta: Array
    cost: Array
    n_iter: Array
    status: Array
    record: Array

    @classmethod
    def of(
        cls, theta: Array, cost: Array, n_iter: Array, status: Array, record: Array
    ) -> "Outcome":
        """With NaN for the models that cannot be fitted."""
        xp = namespace(status)
        failed = (status == Status.INVALID) | (status == Status.ONE_CLASS)
        theta, cost = xp.where(failed, np.nan, theta), xp.where(failed, np.nan, cost)
        return cls(theta, cost, n_iter, status, record)


class _Run(NamedTuple):
    point: Point
    tally: Tally
    record: Array
    status: Array
    newton_step: Array
    gap: Array
    optimism: Array


class _Round(NamedTuple):
    """`gradient` is whitened, as is `direction` unless the rule works on the raw columns.

    Only a point that `is_exact`, which means from a float64 pass, can end a fit.
    """

    point: Point
    tally: Tally
    record: Array
    active: Array
    n_steps: Array
    gradient: Array
    direction: Array
    memory: Any
    first_gap: Array
    rate: Array
    optimism: Array
    target: Array
    is_exact: Array


def minimise(
    objective: Objective, null: NullModel, start: Array, method: Method, limits: Limits
) -> Outcome:
    xp = namespace(null)
    start = xp.asarray(start)
    unknown = xp.full_like(null.cost, np.inf)
    run = _Run(
        point=Point(start, unknown, xp.zeros_like(start)),
        tally=stopping.new_tally(null.cost),
        record=history.empty_record(null.theta, method.history_slots, method.keep_iterates),
        status=stopping.first_status(null),
        newton_step=xp.zeros_like(start),
        gap=unknown,
        optimism=xp.ones_like(unknown),
    )
    measure = method.meter(objective)
    run = while_loop(
        lambda run: (run.status == Status.RUNNING).any(),
        lambda run: _run_round(
            objective, null, measure(run.point.theta, run.tally.n_iter.any()), method, limits, run
        ),
        run,
    )
    theta, cost, _ = run.point
    if method.ends_with_newton_step:
        converged = run.status == Status.CONVERGED
        theta = xp.where(converged, theta + run.newton_step, theta)
        cost = xp.where(converged, cost - run.gap, cost)
    return Outcome.of(theta, cost, run.tally.n_iter, run.status, run.record)


def _run_round(
    objective: Objective, null: NullModel, metric: Metric, method: Method, limits: Limits, run: _Run
) -> _Run:
    xp = namespace(run.status)
    running = run.status == Status.RUNNING
    conditioning = xp.asarray(metric.conditioning)
    unusable = conditioning < limits.min_conditioning
    zero = xp.zeros_like(run.newton_step)
    state = _Round(
        point=run.point,
        tally=run.tally,
        record=run.record,
        active=running & ~unusable,
        n_steps=-1,
        gradient=zero,
        direction=zero,
        memory=method.rule.init(zero),
        first_gap=run.gap,
        rate=xp.zeros_like(run.gap),
        optimism=run.optimism,
        target=run.gap,
        is_exact=not method.starts_roughly,
    )
    state = while_loop(
        lambda state: state.active.any(),
        lambda state: _iterate(objective, null, metric, method, limits, state),
        state,
    )

    point, gap = state.point, dot(state.gradient, state.gradient) / 2
    newton_step = -metric.unwhiten(state.gradient)
    gap_is_small = (gap <= state.target) & state.is_exact
    is_flat = stopping.nearly_flat(limits, point.cost, gap, null.cost)

    def look_ahead() -> tuple[Array, Array]:
        if method.metric_kind == "exact":
            drift, reach = objective.reach(point.theta - run.point.theta, newton_step)
            # Under a penalty, a gap far below its target leaves room for older curvature.
            spare = xp.where(limits.may_diverge, 0, xp.log(state.target / gap).clip(0, 10))
            return drift - spare, reach
        diagonal = metric_at(objective, point.theta, "diagonal", point.theta.dtype)
        whitened = diagonal.whiten(point.gradient)
        allowed = stopping.DIAGONAL_SLACK * stopping.target_gap(limits, state.tally, point.cost)
        drift = xp.where(dot(whitened, whitened) / 2 <= allowed, 0 * gap, np.inf)
        return drift, objective.reach(diagonal.unwhiten(whitened))[0]

    drift, reach = when(
        (running & ~unusable & (gap_is_small | is_flat)).any() & limits.certify,
        look_ahead,
        (xp.full_like(gap, np.inf), xp.zeros_like(gap)),
    )
    status, tally = stopping.verdict(
        limits,
        state.tally,
        gap_is_small=gap_is_small,
        is_flat=is_flat,
        drift=drift,
        reach=reach,
        conditioning=conditioning,
        can_stall=method.rule.searches,
    )
    status = stopping.unless_broken(status, tally, point.cost + gap)
    status = xp.where(unusable, Status.ILL_CONDITIONED, status)
    return _Run(
        point,
        tally,
        state.record,
        xp.where(running, status, run.status).astype(xp.int32),
        xp.where(running, newton_step, run.newton_step),
        xp.where(running, gap, run.gap),
        # If an approximate metric's small gap did not stand up, ask more of it.
        xp.where(gap_is_small & (method.metric_kind != "exact"), 100, 1) * run.optimism,
    )


def _iterate(
    objective: Objective,
    null: NullModel,
    metric: Metric,
    method: Method,
    limits: Limits,
    old: _Round,
) -> _Round:
    """Take the step that is waiting, and choose the next. A round begins with no step waiting."""
    xp, rule = namespace(old.active), method.rule
    n_steps = old.n_steps + 1
    stepped = old.active & (n_steps > 0)
    is_new, old_gap = old.active & xp.isposinf(old.point.cost), dot(old.gradient, old.gradient) / 2
    is_far = stepped & (old_gap > ROUGH_GAP * old.point.cost)
    is_rough = method.starts_roughly and bool((is_far | is_new).any())
    if is_rough:  # the models that are close wait, since their steps would drown in rounding
        stepped = is_far
    pending = stepped | is_new
    direction = metric.unwhiten(old.direction) if rule.whitened else old.direction
    direction = xp.where(stepped, direction, 0)
    point, length = line_search(objective, rule, old.point, direction, pending, is_rough)

    gradient = metric.whiten(point.gradient)
    gap = dot(gradient, gradient) / 2
    step = xp.where(stepped, length * old.direction, 0)
    tally = stopping.count_step(old.tally, stepped, rule.iterations(old.memory), point.cost, gap)
    optimism = old.optimism
    if rule.searches:
        # A step that gained more than the whole estimated gap shows how far off the metric is.
        gained = -dot(gradient + old.gradient, step)
        optimism = xp.maximum(optimism, ratio(gained, 2 * old_gap, otherwise=1))

    target = stopping.target_gap(limits, tally, point.cost) / optimism
    if method.ends_with_newton_step:
        target *= stopping.credit_for_last_step(limits, gap, old_gap)
    is_exact = (
        xp.where(pending & (length > 0), not is_rough, old.is_exact)
        if method.starts_roughly
        else True
    )
    target = xp.where(old.active, target, old.target)
    first_gap = xp.where(n_steps == 0, gap, old.first_gap)
    ended = (
        ((gap <= target) & is_exact)
        | (length == 0)
        | stopping.has_vanished(limits, point.cost, null.cost)
    )
    if rule.searches:
        ended |= tally.idle >= stopping.IDLE_AT_STALL
    active = old.active & ~(stepped & ended) & (tally.n_iter < limits.max_iter) & xp.isfinite(gap)
    rate = xp.where(n_steps > 1, (2 * old.rate + xp.log(old_gap / gap)) / 3, xp.log(old_gap / gap))
    distance, steps_left = first_gap / point.cost, xp.log(gap / target) / xp.maximum(rate, 0)
    is_slow = _wants_new_metric(method, limits.patience, n_steps, steps_left, distance)
    opens_with_discriminant = rule.opens_with_discriminant and objective.n_outputs == 1
    if opens_with_discriminant:
        # That step lands close to the optimum, where a Hessian is worth more than the first.
        is_slow |= (tally.n_iter == 1) & (distance * FAR_AWAY > limits.patience)
    active &= ~(active & stepped & is_slow).any()

    change = xp.where(stepped, gradient - old.gradient, 0)
    budget = limits.max_iter - tally.n_iter
    view = View(objective, metric, point, gradient, step, change, active, target, budget)
    direction, memory = rule.direction(view, old.memory)
    if opens_with_discriminant:
        is_at_null = (tally.n_iter == 0) & (point.theta == null.theta).all(-1, keepdims=True)
        direction = opening_step(objective, null, direction, is_at_null)
    record = history.record_point(old.record, tally.n_iter, point)
    return _Round(
        point,
        tally,
        record,
        active,
        n_steps,
        gradient,
        direction,
        memory,
        first_gap,
        rate,
        optimism,
        target,
        is_exact,
    )


def _wants_new_metric(
    method: Method, patience: Array, n_steps: Array, steps_left: Array, distance: Array
) -> Array:
    """Whether, at their recent rate, the steps that are left would cost more than a metric does.

    `distance` is the relative gap at which this metric was measured.
    """
    if method.metric_kind != "exact":
        # Near the optimum, a new approximate metric would be no better than this one.
        patience *= namespace(distance).where(distance < 1e-3, 16, 1)
    return (steps_left >= patience) & (n_steps > patience / 2)
