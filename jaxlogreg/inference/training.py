"""A model's training data, used only once the recomputed cost shows that it is still the same."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import gammaln

from jaxlogreg.inference.fitted import Fitted
from jaxlogreg.inference.statistics import Statistics, measure
from jaxlogreg.inputs.dataset import Dataset, read_arrays, read_formula
from jaxlogreg.objective import terms
from jaxlogreg.objective.objective import Objective
from jaxlogreg.planning.problem import Problem
from jaxlogreg.planning.result import Result
from jaxlogreg.routes.direct import objective_of
from jaxlogreg.rows.threads import Arithmetic
from jaxlogreg.solvers.status import Status
from jaxlogreg.tabular.frames import is_frame

_ROLES = ("weights", "offset", "trials")


class ChangedData(ValueError):
    def __init__(self) -> None:
        super().__init__(
            "The data is not what the model was fitted on: it gives another cost. If it was "
            "changed in place, fit again, or pass the original as data=."
        )


@dataclass(frozen=True)
class Training:
    """`frame` is the caller's own, from a formula or from `data=`.

    A row stands for `copies` observations, each of which has the weight `unit`.
    """

    dataset: Dataset
    problem: Problem
    objective: Objective
    copies: np.ndarray
    unit: np.ndarray
    frame: Any


def measure_problem(
    problem: Problem, result: Result, weight_kind: Any, weights: Any, trials: Any
) -> Statistics:
    """`weights` and `trials` are the two factors (M, n) of the problem's weights."""
    found = measure(problem, result, weight_kind)
    _check_cost(problem, result, found)
    if trials is None:
        return found
    # Each row is one observation, whose likelihood includes the binomial coefficient.
    weights = 1.0 if weights is None else weights
    successes = np.rint(problem.y * trials)
    orders = gammaln(1 + trials) - gammaln(1 + successes) - gammaln(1 + trials - successes)
    counted = np.where(found.is_sampling[:, None], weights > 0, weights) * (trials > 0)
    return replace(
        found,
        log_likelihood=found.log_likelihood + (weights * orders).sum(-1),
        n_obs=counted.sum(-1).astype(np.float64),
    )


def _check_cost(problem: Problem, result: Result, found: Statistics) -> None:
    theta = result.theta.reshape(len(result.theta), -1)
    penalty = (problem.ridge * theta**2 / 2 + problem.nonsmooth.lasso * abs(theta)).sum(-1)
    _require_same((found.loss + penalty) / found.total_weight, result.cost, result, found.center)


def _require_same(cost: np.ndarray, known: np.ndarray, result: Result, center: np.ndarray) -> None:
    # A linear predictor is rounded at the size of its parts, which is large for a year.
    parts = abs(result.theta[..., 0]) + abs(result.theta[..., 1:] * center[:, None]).sum(-1)
    slack = (1e-10 + 1e-15 * parts.max(-1)) * abs(known)
    # A separated fit's cost is a limit, which may be zero.
    slack += 1e-12 * (result.status == Status.SEPARATED)
    has_cost = (result.status != Status.INVALID) & (result.status != Status.ONE_CLASS)
    if (has_cost & np.isfinite(known) & ~(abs(cost - known) <= slack)).any():
        raise ChangedData


def measure_dataset(model: Fitted, dataset: Dataset) -> Statistics:
    weights, trials = (
        own if own is None else own[None] for own in (dataset.weights, dataset.trials)
    )
    problem, kind = dataset.problem(model.settings), dataset.weight_kind(model.settings)
    with Arithmetic():
        found = measure_problem(problem, model.result, kind, weights, trials)
    return replace(found, n_dropped=np.full(problem.n_models, dataset.n_dropped))


def training_data(model: Fitted, data: Any = None) -> Training:
    """The model's own rows, or else those in `data`, after one pass to check them."""
    if data is not None:
        dataset, frame = _read_again(model, data)
    elif model.data is not None:
        dataset, frame = model.data, model.data.frame
    else:
        raise ValueError(
            "This needs the training rows, which a saved, pickled or streamed model does not "
            "hold. Pass them as data=: the data frame for a formula, else (X, y)."
        )
    known, problem = model.fit_statistics, dataset.problem(model.settings)
    with Arithmetic():
        objective, _ = objective_of(problem.with_penalty(firth=False))
        loss = objective.sum(terms.loss_sum, model.result.theta)
        _require_same(loss[:, 0], known.loss, model.result, known.center)
    ones = np.ones(problem.n_rows)
    weights, trials = (ones if own is None else own for own in (dataset.weights, dataset.trials))
    if known.is_sampling.any():
        return Training(dataset, problem, objective, ones, weights * trials, frame)
    return Training(dataset, problem, objective, weights, trials, frame)


def _read_again(model: Fitted, data: Any) -> tuple[Dataset, Any]:
    """`data` is a frame, (X, y), or a dict of the data arguments that the fit was given."""
    schema, settings = model.schema, model.settings
    main = ("X", "y") if schema.formula is None else ("data",)
    if isinstance(data, tuple):
        data = dict(zip((*main, *_ROLES), data, strict=False))
    given = data if isinstance(data, Mapping) else {"data": data}
    if not set(main) <= given.keys() <= {*main, *_ROLES}:
        usual = "(X, y)" if schema.formula is None else "the data frame"
        raise TypeError(
            f"data must be {usual}, or a dict with {', '.join(main)} and any of {', '.join(_ROLES)}"
        )
    if schema.formula is None or schema.encoder is None:
        dataset = read_arrays(settings=settings, **given)
    else:
        expressions = [*(f.expression for f in schema.encoder.factors), *schema.encoder.offsets]
        context = {name: value for own in expressions for name, value in own.context.items()}
        columns = {role: given.get(role, schema.columns.get(role)) for role in _ROLES}
        dataset, _ = read_formula(schema.formula, given["data"], settings, columns, context)
    if dataset.X.shape[1] != schema.n_columns or len(dataset.labels.classes) != len(model.classes):
        raise ValueError("data does not have the columns and classes that the model was fitted on")
    return dataset, given[main[0]] if is_frame(given[main[0]]) else None
