"""Proximal Newton, for costs with an L1 penalty or bounds.

Each step minimises the penalty plus a quadratic model of the rest, which gives exact zeros. The
model's gain plays the part of the gap in the shared stopping rule. Like `loop`, this runs as one
program on traced inputs, and from the host on others.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxlogreg.backend import Array, dot, kernel, namespace, select, when, while_loop
from jaxlogreg.objective import terms
from jaxlogreg.objective.objective import NullModel, Objective, Point
from jaxlogreg.solvers import history, stopping
from jaxlogreg.solvers.loop import Method, Outcome
from jaxlogreg.solvers.metric import factor_blocks, join_blocks
from jaxlogreg.solvers.quadratic import Nonsmooth, solve_quadratic
from jaxlogreg.solvers.status import Status
from jaxlogreg.solvers.stopping import Limits, Tally, first_status

MAX_ITER = 200
MAX_HALVINGS = 40


class Curvature(NamedTuple):
    """The Hessian (M, P, P) for columns centred at `center` (M, K, 1 + d), and its age in steps.

    `conditioning` is as in `Metric`, but is measured only where the Hessian is rough.
    """

    hessian: Array
    center: Array
    conditioning: Array
    age: Array


class Warm(NamedTuple):
    """What one solve hands to the next along a path: an evaluated point, and curvature."""

    point: Point
    curvature: Curvature


class _Run(NamedTuple):
    warm: Warm
    proposal: Array
    gap: Array
    is_stale: Array
    tally: Tally
    status: Array
    record: Array


def cold_start(objective: Objective, theta: Array) -> Warm:
    xp = namespace(objective.total_weight)
    theta = xp.asarray(theta)
    point = Point(theta, xp.full_like(theta[:, :1], np.inf), xp.zeros_like(theta))
    hessian = xp.zeros((*theta.shape, theta.shape[1]), theta.dtype)
    return Warm(
        point,
        Curvature(hessian, objective.by_output(0 * theta), xp.ones_like(point.cost), xp.int32(-1)),
    )


def _centered_hessian(blocks: Array, bare: Objective, dtype: Any) -> tuple[Array, Array, Array]:
    """Centring at each output's weighted mean uncouples its intercept from its coefficients."""
    hessian = join_blocks(blocks, bare.n_outputs)
    first_rows = jnp.einsum("mkkp->mkp", hessian[:, :, 0])
    shift = jnp.nan_to_num(first_rows / first_rows[..., :1]).at[..., 0].set(0)
    shift *= bare.free[:, None, :1]
    hessian -= shift[..., None, None] * hessian[:, :, :1]
    hessian -= shift[:, None, None] * hessian[..., :1]
    free = jnp.tile(bare.free, bare.n_outputs)
    hessian = hessian.reshape(len(blocks), free.shape[1], -1) * free[:, None] * free[:, :, None]
    center = shift + jnp.pad(bare.center, ((0, 0), (1, 0)))[:, None]
    conditioning = jnp.ones_like(blocks[:, :1, 0, 0])
    if dtype != blocks.dtype:
        conditioning = jnp.nan_to_num(factor_blocks(blocks, bare, dtype)[2])
    return hessian / bare.total_weight[:, :, None], center, conditioning


_finish_curvature = kernel(_centered_hessian, (2,))


def _curvature_at(objective: Objective, theta: Array, dtype: Any) -> Curvature:
    options = terms.GramOptions(objective.center, dtype)
    blocks = objective.curvature_rows.sum(
        terms.hessian_blocks, objective.likelihood, objective.by_output(theta), options
    )
    hessian, center, conditioning = _finish_curvature(blocks, objective.without_rows(), dtype)
    xp = namespace(hessian)
    return Curvature(hessian, xp.asarray(center), xp.asarray(conditioning), xp.int32(0))


def centered_gradient(objective: Objective, gradient: Array, center: Array) -> Array:
    """With respect to (intercept + center·coef, coef). `center` is 0 in the intercept's place."""
    slopes = objective.by_output(gradient)
    return ((slopes - center * slopes[..., :1]) * objective.free[:, None]).reshape(gradient.shape)


def uncentered(objective: Objective, origin: Array, moved: Array, center: Array) -> Array:
    """The theta that a move from `origin`, made in centred coordinates, arrives at."""
    xp = namespace(moved)
    correction = dot(center, objective.by_output(moved - origin))
    return moved - (correction * (xp.arange(center.shape[-1]) == 0)).reshape(moved.shape)


def minimise_proximal(
    objective: Objective,
    null: NullModel,
    penalty: Nonsmooth,
    warm: Warm,
    method: Method,
    limits: Limits,
) -> tuple[Outcome, Warm]:
    """`warm.point` lies within the bounds, and its cost and gradient are those of `objective`."""
    xp = namespace(null)
    penalty = penalty._replace(lasso=penalty.lasso / objective.total_weight)
    ridge = objective.ridge / objective.total_weight * xp.tile(objective.free, objective.n_outputs)

    def full_cost(point: Point) -> Array:
        return point.cost + dot(penalty.lasso, abs(point.theta))

    def iterate(run: _Run) -> _Run:
        running = run.status == Status.RUNNING
        old, curvature = run.warm
        stepped = running & xp.isfinite(run.gap)
        pending = stepped | (running & xp.isposinf(old.cost))
        point, is_whole = _backtrack(objective, penalty, old, run.proposal, run.gap, pending)
        cost = full_cost(point)
        curvature = when(
            run.is_stale | (curvature.age < 0) | (stepped & ~is_whole).any(),
            lambda: _curvature_at(objective, point.theta, method.gram_dtype),
            curvature._replace(age=curvature.age + stepped.any()),
        )
        target = stopping.target_gap(limits, run.tally, cost)
        is_usable = curvature.conditioning >= limits.min_conditioning
        moved, gap = solve_quadratic(
            curvature.hessian,
            ridge,
            centered_gradient(objective, point.gradient, curvature.center),
            point.theta,
            penalty,
            xp.where(running & is_usable, target, np.inf),
        )
        gap = xp.asarray(gap)
        proposal = uncentered(objective, point.theta, xp.asarray(moved), curvature.center)

        tally = stopping.count_step(run.tally, stepped, 1, cost, gap)
        # Old curvature vouches for a small gap only while its steps do as it predicts.
        is_on_course = (curvature.age == 0) | (stepped & (gap <= run.gap / 4)) | (gap == 0)
        credit = xp.where(stepped, stopping.credit_for_last_step(limits, gap, run.gap), 1)
        gap_is_small = (gap <= target * credit) & is_on_course
        is_flat = stopping.nearly_flat(limits, cost, gap, null.cost)
        reach = when(
            (running & limits.may_diverge & (gap_is_small | is_flat)).any(),
            lambda: objective.reach(proposal - point.theta)[0],
            xp.zeros_like(gap),
        )
        status, tally = stopping.verdict(
            limits,
            tally,
            gap_is_small=gap_is_small,
            is_flat=is_flat,
            drift=xp.zeros_like(gap),
            reach=reach,
            conditioning=xp.ones_like(gap),
            can_stall=True,
        )
        status = stopping.unless_broken(status, tally, cost + gap)
        status = xp.where(is_usable, status, Status.ILL_CONDITIONED)
        # A new Hessian pays once the steps that it would save cost more than it does.
        steps_left = xp.log(gap / target / credit) / xp.log(xp.maximum(run.gap / gap, 1))
        is_slow = stepped & ((steps_left * curvature.age > limits.patience) | ~is_on_course)
        return _Run(
            Warm(point, curvature),
            xp.where(running, proposal, run.proposal),
            xp.where(running, gap, run.gap),
            (running & (is_slow | limits.may_diverge)).any() | (limits.patience < 1),
            tally,
            xp.where(running, status, run.status).astype(xp.int32),
            history.record_point(run.record, tally.n_iter, point._replace(cost=cost)),
        )

    run = while_loop(
        lambda run: (run.status == Status.RUNNING).any(),
        iterate,
        _Run(
            warm,
            warm.point.theta,
            xp.full_like(null.cost, np.inf),
            xp.asarray(False),
            stopping.new_tally(null.cost),
            first_status(null),
            history.empty_record(null.theta, method.history_slots, method.keep_iterates),
        ),
    )
    point, converged = run.warm.point, run.status == Status.CONVERGED
    theta = xp.where(converged, run.proposal, point.theta)
    cost = full_cost(point) - xp.where(converged, run.gap, 0)
    return Outcome.of(theta, cost, run.tally.n_iter, run.status, run.record), run.warm


def canonical(theta: Array, lasso: Array, ridge: Array, may_shift: Array = True) -> Array:
    """Of softmax optima (M, K, 1 + d) that differ by a shift of all classes, glmnet's, flat."""
    xp, width = namespace(theta), theta.shape[-1]
    if theta.shape[1] > 1:
        shift = xp.where(lasso[:, :width] > 0, xp.median(theta, axis=1), theta.mean(1))
        theta = theta - xp.where((ridge[:, :width] == 0) & may_shift, shift, 0)[:, None]
    return theta.reshape(len(theta), -1)


def _backtrack(
    objective: Objective,
    penalty: Nonsmooth,
    origin: Point,
    proposal: Array,
    gain: Array,
    pending: Array,
) -> tuple[Point, Array]:
    """Halve the step until the cost falls. Also says whether the whole step was taken."""
    xp = namespace(pending)
    rounding = 64 * float(xp.finfo(gain.dtype).eps) * origin.cost

    def try_length(state: tuple[Point, Array, Array, Array]) -> tuple[Point, Array, Array, Array]:
        point, length, pending, n_trials = state
        partway = origin.theta + length * (proposal - origin.theta)
        trial = objective.evaluate(xp.where(length == 1, proposal, partway))
        l1_change = dot(penalty.lasso, abs(trial.theta) - abs(origin.theta))
        # The trapezoid rule measures the change even where it drowns in the cost's rounding.
        by_slopes = dot(trial.gradient + origin.gradient, trial.theta - origin.theta) / 2
        change = trial.cost - origin.cost
        change = xp.where(abs(change) <= 1e4 * rounding, by_slopes, change) + l1_change
        is_good = (change <= rounding - 1e-4 * length * gain) | xp.isposinf(origin.cost)
        still = pending & ~is_good
        point = select(pending & is_good, trial, point)
        return point, xp.where(still, length / 2, length), still, n_trials + 1

    point, length, _, _ = while_loop(
        lambda state: state[2].any() & (state[3] < MAX_HALVINGS),
        try_length,
        (origin, xp.ones_like(gain), pending, 0),
    )
    return point, length == 1
