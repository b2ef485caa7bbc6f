"""Proximal Newton, for costs with an L1 penalty or bounds.

Each step minimises the penalty plus a quadratic model of the rest, which gives exact zeros. The
model's gain plays the part of the gap in the shared stopping rule. Like `loop`, this runs as one
program on traced inputs, and from the host on others.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.backend import Array, Each, dot, namespace
from jaxlogreg.cholesky import inverse_root
from jaxlogreg.objective import terms
from jaxlogreg.objective.objective import NullModel, Objective, Point
from jaxlogreg.objective.reach import Reach
from jaxlogreg.penalties.nonsmooth import Nonsmooth
from jaxlogreg.solvers import history
from jaxlogreg.solvers.loop import Method, Outcome
from jaxlogreg.solvers.metric import (
    ExactMetric,
    for_raw,
    joined_hessian,
    whole_hessian,
    with_diagonal,
)
from jaxlogreg.solvers.probe import unless_hidden
from jaxlogreg.solvers.quadratic import solve_quadratic
from jaxlogreg.solvers.start import start_or_default
from jaxlogreg.solvers.status import Status
from jaxlogreg.solvers.stopping import Evidence, Judge, Limits, Tally

MAX_ITER = 200
MAX_HALVINGS = 40
LEAST_DAMPING = 1e-7
TRACE = 1e-60
"""This much damping keeps a parameter movable where its curvature has underflowed."""


class Curvature(NamedTuple):
    """The loss's Hessian at `theta`, for columns centred at `center` (M, K, 1 + d); and its age.

    `conditioning` is as in `Metric`, but is measured only where the Hessian is rough.
    """

    theta: Array
    hessian: Array
    center: Array
    conditioning: Array
    age: Array


class _Run(NamedTuple):
    """Where steps overshoot, `damping` times the largest diagonal so far joins the Hessian."""

    point: Point
    curvature: Curvature
    proposal: Array
    gap: Array
    is_stale: Array
    damping: Array
    stiffness: Array
    tally: Tally
    status: Array
    record: Array


def curvature_at(objective: Objective, dtype: Any, theta: Array) -> Curvature:
    """Centring at each output's weighted mean uncouples its intercept from its coefficients."""
    xp, family, free = namespace(theta), objective.family, objective.free
    blocks = objective.sum(terms.hessian_blocks, theta).astype(theta.dtype, copy=False)
    hessian = joined_hessian(blocks, family)
    first_rows = xp.einsum("mkkp->mkp", hessian[:, :, 0])
    is_moved = objective.has_intercept[:, None] & (first_rows[..., :1] > 0)
    is_moved = is_moved & (xp.arange(blocks.shape[-1]) > 0)
    shift = xp.where(is_moved, first_rows / first_rows[..., :1], 0)
    hessian = hessian - shift[..., None, None] * hessian[:, :, :1]
    hessian -= shift[:, None, None] * hessian[..., :1]
    share = free[:, None] * (free / objective.total_weight)[:, :, None]
    center = (
        shift
        + xp.concatenate([xp.zeros((len(objective.center), 1), theta.dtype), objective.center], 1)[
            :, None
        ]
    )
    conditioning = xp.ones_like(objective.total_weight)
    if dtype != theta.dtype:
        whole = whole_hessian(blocks, family, objective.ridge)
        conditioning = xp.nan_to_num(inverse_root(whole, free, dtype)[1])
    flat = hessian.reshape(len(theta), *share.shape[1:])
    return Curvature(theta, flat * share, center, conditioning, objective.each.integers(0))


def centered_gradient(objective: Objective, gradient: Array, center: Array) -> Array:
    """With respect to (intercept + center·coef, coef). `center` is 0 in the intercept's place."""
    slopes = objective.by_output(gradient)
    return (slopes - center * slopes[..., :1]).reshape(gradient.shape) * objective.free


def uncentered(objective: Objective, origin: Array, moved: Array, center: Array) -> Array:
    """The theta that a move from `origin`, made in centred coordinates, arrives at."""
    correction = dot(center, objective.by_output(moved - origin))
    is_intercept = namespace(moved).arange(center.shape[-1]) == 0
    return moved - (correction * is_intercept).reshape(moved.shape)


def minimise_proximal(
    objective: Objective,
    null: NullModel,
    penalty: Nonsmooth,
    start: Array,
    method: Method,
    limits: Limits,
    measure: Callable[[Array], Curvature] | None = None,
) -> Outcome:
    """`start` is NaN where there is none. `measure` may read other rows than the objective."""
    xp, each, judge = namespace(null.theta), objective.each, Judge(objective.each, limits, null)
    measure = measure or (lambda theta: curvature_at(objective, theta.dtype, theta))
    penalty, limits = penalty._replace(lasso=penalty.lasso / objective.total_weight), judge.limits
    ridge, zero = objective.ridge / objective.total_weight * objective.free, judge.filled(0)

    # With no curvature at all, a coefficient could not follow its L1 penalty back towards zero.
    least = (float(np.finfo(ridge.dtype).eps) * penalty.lasso) ** 2 * objective.free

    def with_l1(point: Point) -> Point:
        return point._replace(cost=point.cost + each.dot(penalty.lasso, abs(point.theta)))

    def look_ahead(
        curvature: Curvature, theta: Array, proposal: Array, trace: Array
    ) -> tuple[Reach, Array]:
        """The steps' progress stands in for the drift.

        Only bare parameters can be lost, as one is whose curvature is below the `trace` of damping.
        """
        reach = objective.reach(curvature.theta, theta, proposal - theta)
        bare = objective.free & (ridge + penalty.lasso == 0)
        if objective.family.has_shift:
            # Against a class that a bound holds, the step can lose what the first would still show.
            is_held = objective.by_output((proposal <= penalty.lower) | (proposal >= penalty.upper))
            is_other = xp.arange(is_held.shape[1])[:, None] != is_held.argmax(1)[:, None]
            bare = bare & is_other.reshape(theta.shape)
        conditioning = each.when(
            each.any(limits.may_diverge),
            lambda: inverse_root(curvature.hessian, bare, theta.dtype, trace)[1],
            curvature.conditioning,
        )
        return reach._replace(drift=zero), each.column(conditioning)

    def iterate(run: _Run) -> _Run:
        running, (old, curvature) = run.status == Status.RUNNING, run[:2]
        stepped = running & each.isfinite(run.gap)
        pending = stepped | (running & (old.cost == math.inf))
        point, length = _backtrack(each, objective, penalty, old, run.proposal, run.gap, pending)
        whole = with_l1(point)
        curvature = each.when(
            run.is_stale | (curvature.age < 0) | each.any(stepped & (length < 1)),
            lambda: measure(point.theta),
            curvature._replace(age=curvature.age + each.any(stepped)),
        )
        target, conditioning = (
            judge.target_gap(run.tally, whole.cost),
            each.column(curvature.conditioning),
        )
        stiffness = xp.maximum(run.stiffness, curvature.hessian.diagonal(0, 1, 2))
        eased = each.where(run.damping > LEAST_DAMPING, run.damping / 10, 0)
        damping = each.where(length < 0.1, each.maximum(30 * run.damping, LEAST_DAMPING), eased)
        moved, gap = solve_quadratic(
            each,
            with_diagonal(curvature.hessian, ridge + least + (damping + TRACE) * stiffness),
            centered_gradient(objective, point.gradient, curvature.center),
            point.theta,
            penalty,
            each.where(running & (conditioning >= limits.min_conditioning), target, math.inf),
        )
        unshifted = uncentered(objective, point.theta, moved, curvature.center)
        # Where curvature vanishes, rounding drives a shift of all outputs until no digit is left.
        proposal = each.when(
            objective.family.has_shift & each.any(limits.may_diverge),
            lambda: penalty.canonical(objective.family, unshifted, ridge),
            unshifted,
        )

        tally = judge.count_step(run.tally, stepped, whole.cost, gap)
        # Old curvature vouches for a small gap only while its steps do as it predicts.
        is_on_course = (curvature.age == 0) | (stepped & (gap <= run.gap / 4)) | (gap == 0)
        target *= each.where(stepped, judge.credit_for_last_step(gap, run.gap), 1)
        gap_is_small = (gap <= target) & is_on_course & (damping == 0)
        is_flat = judge.nearly_flat(whole.cost, gap) & (damping == 0)
        reach, seen_conditioning = each.when(
            each.any(running & (gap_is_small | is_flat)),
            lambda: look_ahead(curvature, point.theta, proposal, TRACE * stiffness),
            (judge.unseen(), conditioning),
        )
        seen = Evidence(gap_is_small, is_flat, whole.cost, gap, reach, seen_conditioning)
        status, tally = judge.verdict(tally, seen, can_stall=True)
        # A new Hessian pays once the steps that it would save cost more than it does.
        rate = each.log(each.maximum(each.divide(run.gap, gap), 1))
        steps_left = each.divide(each.log(each.divide(gap, target)), rate)
        is_slow = (steps_left * curvature.age > limits.patience) | each.logical_not(is_on_course)
        is_strained = gap_is_small & (status == Status.RUNNING)
        return _Run(
            point,
            curvature,
            each.where(running, proposal, run.proposal),
            each.where(running, gap, run.gap),
            each.any(running & ((stepped & is_slow) | is_strained | limits.may_diverge))
            | (limits.patience < 1),
            each.where(gap <= target, 0, damping),
            stiffness,
            tally,
            each.where(running, status, run.status),
            history.record_point(each, run.record, tally.n_iter, whole),
        )

    theta = xp.clip(start_or_default(null, method.rule, start), penalty.lower, penalty.upper)
    nothing, hessian = 0 * theta, xp.zeros((*theta.shape, theta.shape[1]), theta.dtype)
    one = xp.ones_like(theta[:, :1])
    run = _Run(
        Point(theta, judge.filled(math.inf), nothing),
        Curvature(theta, hessian, objective.by_output(nothing), one, each.integers(-1)),
        theta,
        judge.filled(math.inf),
        False,
        zero,
        0 * ridge,
        judge.new_tally(),
        judge.first_status(),
        method.empty_record(theta),
    )
    run = each.while_loop(lambda run: each.any(run.status == Status.RUNNING), iterate, run)
    point, status = with_l1(run.point), run.status
    if method.probes:
        face = objective.free & ((run.proposal != 0) | (penalty.lasso == 0))
        status = unless_hidden(status, objective, _metric_on(face, objective, run.curvature))
    closer = Point(run.proposal, point.cost - run.gap, point.gradient)
    point = each.select(run.status == Status.CONVERGED, closer, point)
    return Outcome.of(each, point, run.tally.n_iter, status, run.record)


def _metric_on(face: Array, objective: Objective, curvature: Curvature) -> ExactMetric:
    """For the parameters on the `face`, with the others held."""
    if objective.family.has_shift:  # a column that is on it for all outputs does without the first
        is_on = objective.by_output(face)
        is_first = np.arange(is_on.shape[1])[:, None] == 0
        face = (is_on & ~(is_first & is_on.all(1, keepdims=True))).reshape(face.shape)
    hessian = with_diagonal(curvature.hessian, objective.ridge / objective.total_weight)
    root, conditioning = inverse_root(hessian, face, hessian.dtype)
    by_output = root.reshape(*root.shape[:2], *curvature.center.shape[1:])
    raw = for_raw(by_output, curvature.center[:, None, :, 1:]).reshape(root.shape)
    return ExactMetric(curvature.theta, conditioning, raw, is_rounded=False)


def _backtrack(
    each: Each,
    objective: Objective,
    penalty: Nonsmooth,
    origin: Point,
    proposal: Array,
    gain: Array,
    pending: Array,
) -> tuple[Point, Array]:
    """Halve the step until the cost falls. Also returns its length."""
    rounding = 64 * float(np.finfo(proposal.dtype).eps) * origin.cost

    def shorter(length: Array) -> Array:
        """The cost cannot fall below zero, which bounds the step where curvature has vanished."""
        cost = origin.cost + each.dot(penalty.lasso, abs(origin.theta))
        return each.minimum(length / 2, each.ratio(cost, gain, otherwise=1))

    def try_length(state: tuple[Point, Array, Array, Array]) -> tuple[Point, Array, Array, Array]:
        point, length, pending, n_trials = state
        partway = origin.theta + length * (proposal - origin.theta)
        trial = objective.evaluate(each.where(length == 1, proposal, partway))
        l1_change = each.dot(penalty.lasso, abs(trial.theta) - abs(origin.theta))
        # The trapezoid rule measures the change even where it drowns in the cost's rounding.
        by_slopes = each.dot(trial.gradient + origin.gradient, trial.theta - origin.theta) / 2
        change = trial.cost - origin.cost
        change = each.where(abs(change) <= 1e4 * rounding, by_slopes, change) + l1_change
        is_good = (change <= rounding - 1e-4 * length * gain) | (origin.cost == math.inf)
        point, still = each.select(pending & is_good, trial, point), pending ^ (pending & is_good)
        length = each.when(
            each.any(still), lambda: each.where(still, shorter(length), length), length
        )
        return point, length, still, n_trials + 1

    whole = each.column(namespace(proposal).ones_like(proposal[:, :1]))
    point, length, _, _ = each.while_loop(
        lambda state: each.any(state[2]) & (state[3] < MAX_HALVINGS),
        try_length,
        (origin, whole, pending, 0),
    )
    return point, length
