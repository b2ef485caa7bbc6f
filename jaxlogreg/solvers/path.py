"""Proximal Newton along a run of penalties, each solve starting where the last one ended."""

from dataclasses import replace
from functools import partial
from typing import Any

from jax import lax

from jaxlogreg.backend import Array, is_traced, namespace
from jaxlogreg.objective.objective import NullModel, Objective, Point
from jaxlogreg.penalties.nonsmooth import Nonsmooth
from jaxlogreg.solvers.loop import Method, Outcome
from jaxlogreg.solvers.proximal import Warm, cold_start, curvature_at, minimise_proximal
from jaxlogreg.solvers.start import start_or_default
from jaxlogreg.solvers.stopping import Limits


def follow_path(
    objective: Objective,
    null: NullModel,
    penalty: Nonsmooth,
    start: Array,
    multiples: Array,
    n_steps: Array,
    method: Method,
    limits: Limits,
    sketch: tuple[Objective, Any] | None = None,
) -> Outcome:
    """Solve with both penalties times each of the first `n_steps` of `multiples`.

    The outcome has a leading axis as long as `multiples`. Curvature comes from any `sketch`: an
    objective over other rows, and the precision of its Gram matrices.
    """
    xp, each = namespace(null.theta), objective.each
    start = xp.clip(start_or_default(null, method.rule, start), penalty.lower, penalty.upper)

    def advance(state: tuple[Array, Warm, Outcome]) -> tuple[Array, Warm, Outcome]:
        index, warm, outcomes = state
        multiple, (theta, cost, gradient) = multiples[index], warm.point
        ridge = multiple * objective.ridge
        # The point carries over without a pass: only the ridge's part of it has changed.
        pull = (multiple - multiples[each.maximum(index - 1, 0)]) * objective.ridge * theta
        pull /= objective.total_weight
        outcome, warm = minimise_proximal(
            replace(objective, ridge=ridge),
            null,
            penalty._replace(lasso=multiple * penalty.lasso),
            warm._replace(point=Point(theta, cost + each.dot(pull, theta) / 2, gradient + pull)),
            method,
            limits,
            sketch and partial(curvature_at, replace(sketch[0], ridge=ridge), sketch[1]),
        )
        return index + 1, warm, Outcome(*map(partial(_stored, index), outcomes, outcome))

    count = xp.zeros(null.cost.shape, xp.int32)
    blank = null.theta, null.cost, count, count, method.empty_record(null.theta)
    outcomes = Outcome(*(xp.zeros((len(multiples), *own.shape), own.dtype) for own in blank))
    state = (each.integers(0), cold_start(objective, start), outcomes)
    return each.while_loop(lambda state: state[0] < n_steps, advance, state)[2]


def _stored(index: Array, stack: Array, entry: Array) -> Array:
    if is_traced(stack):
        return lax.dynamic_update_index_in_dim(stack, entry, index, 0)
    stack[index] = entry
    return stack
