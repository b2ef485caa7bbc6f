"""Proximal Newton along a run of penalties, each solve starting where the last one ended."""

from dataclasses import replace

import jax
from jax import lax

from jaxlogreg.backend import Array, dot, is_traced, namespace, while_loop
from jaxlogreg.objective.objective import NullModel, Objective, Point
from jaxlogreg.solvers import history
from jaxlogreg.solvers.loop import Method, Outcome
from jaxlogreg.solvers.proximal import Warm, cold_start, minimise_proximal
from jaxlogreg.solvers.quadratic import Nonsmooth
from jaxlogreg.solvers.stopping import Limits, first_status


def follow_path(
    objective: Objective,
    null: NullModel,
    penalty: Nonsmooth,
    start: Array,
    multiples: Array,
    n_steps: Array,
    method: Method,
    limits: Limits,
) -> Outcome:
    """Solve with both penalties times each of the first `n_steps` of `multiples`.

    The outcome has a leading axis as long as `multiples`.
    """
    xp = namespace(null)
    start = xp.clip(xp.where(xp.isnan(start), null.theta, start), penalty.lower, penalty.upper)
    record = history.empty_record(null.theta, method.history_slots, method.keep_iterates)
    blank = Outcome(null.theta, null.cost, 0 * first_status(null), first_status(null), record)

    def advance(state: tuple[Array, Warm, Outcome]) -> tuple[Array, Warm, Outcome]:
        index, warm, outcomes = state
        multiple = multiples[index]
        theta, cost, gradient = warm.point
        # The point carries over without a pass: only the ridge's part of it has changed.
        pull = (multiple - multiples[xp.maximum(index - 1, 0)]) * objective.ridge * theta
        pull /= objective.total_weight
        outcome, warm = minimise_proximal(
            replace(objective, ridge=multiple * objective.ridge),
            null,
            penalty._replace(lasso=multiple * penalty.lasso),
            warm._replace(point=Point(theta, cost + dot(pull, theta) / 2, gradient + pull)),
            method,
            limits,
        )
        return index + 1, warm, jax.tree.map(lambda a, b: _stored(a, index, b), outcomes, outcome)

    outcomes = jax.tree.map(lambda a: xp.zeros((len(multiples), *a.shape), a.dtype), blank)
    state = (xp.int32(0), cold_start(objective, start), outcomes)
    return while_loop(lambda state: state[0] < n_steps, advance, state)[2]


def _stored(stack: Array, index: Array, entry: Array) -> Array:
    if is_traced(stack):
        return lax.dynamic_update_index_in_dim(stack, entry, index, 0)
    stack[index] = entry
    return stack
