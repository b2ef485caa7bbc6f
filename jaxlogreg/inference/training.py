"""A model's training data, used only once its witnesses show that it is the same: see `custody`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import gammaln

from jaxlogreg.inference.fitted import Fitted
from jaxlogreg.inference.statistics import Statistics, fitted_loss, measure
from jaxlogreg.inputs.alignment import require_aligned
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.grouping import used_rows
from jaxlogreg.inputs.reading import (
    assemble,
    eager,
    missing_groups,
    pandas_index,
    read_arrays,
    read_grouped,
)
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.objective import terms
from jaxlogreg.planning.problem import Problem, dense_if_cheap
from jaxlogreg.planning.result import Result
from jaxlogreg.routes.direct import objective_of
from jaxlogreg.rows.threads import Arithmetic
from jaxlogreg.solvers.status import Status
from jaxlogreg.tabular.frames import is_frame
lazy from jaxlogreg.tabular.columns import Table
lazy from jaxlogreg.tabular.encoder import sum_offsets
lazy from jaxlogreg.tabular.formulas import encode_formula
lazy from jaxlogreg.tabular.gaps import Excerpt
lazy from jaxlogreg.tabular.terms import split_sides

_ROLES = ("weights", "offset", "trials")


class ChangedData(ValueError):
    def __init__(self) -> None:
        super().__init__(
            "The data is not what the model was fitted on. A large X is not copied: if it was "
            "changed in place, fit again, or pass the original as data=."
        )


@dataclass(frozen=True)
class Training:
    """A row stands for `copies` observations, each of which has the weight `unit`."""

    dataset: Dataset
    problem: Problem
    copies: np.ndarray
    unit: np.ndarray
    part_of: tuple[Training, np.ndarray] | None = None

    def within(self, rows: np.ndarray) -> Training:
        """Some rows of a problem without groups. Of the dataset, only X is cut to them."""
        whole = self.problem
        per_row = {name: getattr(whole, name) for name in ("y", "weights", "offset")}
        cut = {name: own[..., rows] for name, own in per_row.items() if own is not None}
        problem = replace(whole, X=whole.X[rows], **cut)
        dataset = replace(self.dataset, X=problem.X)
        return Training(dataset, problem, self.copies[rows], self.unit[rows], (self, rows))

    @property
    def weights(self) -> np.ndarray:
        """With none on the rows that absorbed effects leave out."""
        return self.copies * self.unit * (not self.problem.is_grouped or self.problem.X.is_used)

    @cached_property
    def variables(self) -> dict[str, np.ndarray]:
        """The formula's columns for the fitted rows. A large frame may lie on a caller's array."""
        if self.part_of is not None:
            whole, some = self.part_of
            return {name: own[some] for name, own in whole.variables.items()}
        data, encoder = self.dataset, self.dataset.schema.encoder
        if data.frame is None or encoder is None:
            raise ValueError("The model holds a variable only transformed: pass the frame as data=")
        table, rows = Table(data.frame), slice(None) if data.kept is None else data.kept
        names = [*encoder.variables, *encoder.offset_variables]
        values = {name: table[name].labels()[rows] for name in names}
        if (abs(data.schema.matrix(values)[0] - data.X) > 1e-9 * abs(data.X).max()).sum():
            raise ChangedData
        return values


def measure_problem(
    problem: Problem, result: Result, kind: Any, weights: Any, trials: Any, is_intact: bool
) -> Statistics:
    """`weights` and `trials` are the two factors (M, n) of the problem's weights."""
    found = measure(problem, result, kind, not is_intact)
    loss, cost = fitted_loss(problem, result, found.total_weight), result.cost * found.total_weight
    is_checked = is_intact and not problem.is_grouped  # which is measured as it is fitted
    if is_checked and (is_lost := _differs(found.loss - loss + cost, cost, result, found)).any():
        found = measure(problem, result, kind, is_lost)
    if trials is None:
        return found
    # Each row is one observation, whose likelihood includes the binomial coefficient.
    weights, y = 1.0 if weights is None else weights, problem.y
    if problem.is_grouped:
        weights, y = weights * problem.X.is_used, problem.X.plain.y
    successes = np.rint(y * trials)
    orders = gammaln(1 + trials) - gammaln(1 + successes) - gammaln(1 + trials - successes)
    counted = np.where(found.weight_kind[:, None] == "frequency", weights, weights > 0)
    counted = counted * (trials > 0)
    return replace(
        found,
        log_likelihood=found.log_likelihood + (weights * orders).sum(-1),
        n_obs=counted.sum(-1).astype(np.float64),
    )


def _differs(
    cost: np.ndarray, known: np.ndarray, result: Result, found: Statistics, share: float = 1e-10
) -> np.ndarray:
    """(M,), for sums over the rows that should agree to this `share`."""
    center = np.nan_to_num(found.center, posinf=0, neginf=0)
    # A linear predictor is rounded at the size of its parts, which is large for a year.
    parts = abs(result.theta[..., 0]) + abs(result.theta[..., 1:] * center[:, None]).sum(-1)
    slack = (share + 1e-15 * parts.max(-1)) * abs(known)
    # A separated fit's cost is a limit, which may be zero.
    slack += 1e-12 * found.total_weight * (result.status == Status.SEPARATED)
    has_cost = (result.status != Status.INVALID) & (result.status != Status.ONE_CLASS)
    return has_cost & np.isfinite(known) & ~(abs(cost - known) <= slack)


def is_intact(model: Any) -> bool:
    return model._loan is None or model._loan.is_intact()


def measure_dataset(
    result: Result,
    settings: Settings,
    dataset: Dataset,
    is_intact: bool = True,
    kind: Any = None,
    problem: Problem | None = None,
) -> Statistics:
    """A model that has statistics passes their `kind` of weights, which then stands."""
    weights, trials = (
        own if own is None else own[None] for own in (dataset.weights, dataset.trials)
    )
    kind = dataset.weight_kind(settings) if kind is None else kind
    with Arithmetic():
        problem = problem or dataset.problem(settings)
        found = measure_problem(problem, result, kind, weights, trials, is_intact)
    return replace(found, n_dropped=np.full(problem.n_models, dataset.n_dropped))


def training_data(model: Fitted, data: Any = None) -> Training:
    """The model's own rows, or else those in `data`, after one pass to check them."""
    if data is not None:
        dataset = _read_again(model, data)
    elif not is_intact(model):
        raise ChangedData
    elif model.data is not None:
        dataset = model.data
    else:
        raise ValueError(
            "This needs the training rows, which a saved, pickled or streamed model does not "
            "hold. Pass them as data=: the data frame for a formula, else (X, y)."
        )
    with Arithmetic():
        known, problem = model.fit_statistics, dataset.problem(model.settings)
        objective, _ = objective_of(problem.with_penalty(firth=False))
        loss = objective.sum(terms.loss_sum, model.result.theta)[:, 0]
        fitted = fitted_loss(problem, model.result, known.total_weight)
        fitted = np.where(np.isnan(known.loss), fitted, known.loss)
        # Groups' effects are found anew, and so only to the tolerance of that search.
        if _differs(loss, fitted, model.result, known, 1e-8 if dataset.groups else 1e-10).any():
            raise ChangedData
    ones = np.ones(problem.n_rows)
    weights, trials = (ones if own is None else own for own in (dataset.weights, dataset.trials))
    if known.is_sampling.any():
        return Training(dataset, problem, ones, weights * trials)
    return Training(dataset, problem, weights, trials)


def _read_again(model: Fitted, data: Any) -> Dataset:
    """`data` is a frame, (X, y), or a dict of the data arguments that the fit was given."""
    schema, settings = model.schema, model.settings
    main: tuple[str, ...] = ("X", "y") if schema.formula is None else ("data",)
    grouping = schema.grouping
    main += (grouping.kind,) if grouping and schema.formula is None else ()
    if isinstance(data, tuple):
        data = dict(zip((*main, *_ROLES), data, strict=False))
    given = data if isinstance(data, Mapping) else {"data": data}
    if not set(main) <= given.keys() <= {*main, *_ROLES}:
        usual = f"({', '.join(main)})" if schema.formula is None else "the data frame"
        raise TypeError(
            f"data must be {usual}, or a dict with {', '.join(main)} and any of {', '.join(_ROLES)}"
        )
    if schema.formula is None or schema.encoder is None:
        if grouping is None:
            dataset = read_arrays(settings=settings, **given)
        else:
            rest = {name: own for name, own in given.items() if name != grouping.kind}
            labels = {grouping.kind: given[grouping.kind]}
            dataset = read_grouped(settings=settings, given=labels, **rest)[0]
            dataset = replace(dataset, schema=schema)
        dataset = replace(dataset, frame=eager(given["X"]) if is_frame(given["X"]) else None)
    else:
        columns = {role: given.get(role, schema.columns.get(role)) for role in _ROLES}
        dataset = _encoded_again(model, eager(given["data"]), columns)
    if dataset.X.shape[1] != schema.n_columns or len(dataset.labels.classes) != len(model.classes):
        raise ValueError("data does not have the columns and classes that the model was fitted on")
    return dataset


def _encoded_again(model: Fitted, frame: Any, columns: dict[str, Any]) -> Dataset:
    """The terms are the encoder's, since a saved formula may not read as it did."""
    schema, encoder, table = model.schema, model.schema.encoder, Table(frame)
    assert encoder is not None and schema.formula is not None
    require_aligned(data=frame, **columns)
    expressions = [*(factor.expression for factor in encoder.factors), *encoder.offsets]
    names = [*encoder.variables, *encoder.offset_variables]
    is_dropped = table.missing([*encoder.required, *encoder.offset_variables])
    groups = schema.grouping.read(frame) if schema.grouping else []
    response = encode_formula(
        f"{split_sides(schema.formula)[0]} ~ 1",
        frame,
        columns=columns | {"terms": np.where(is_dropped, np.nan, 0)} | missing_groups(groups),
        context={name: value for own in expressions for name, value in own.context.items()},
    )
    kept, per_row = response.kept, {role: response.columns[role] for role in _ROLES}
    excerpt = Excerpt.of(table, names, kept)
    X = dense_if_cheap(encoder.encode(excerpt))
    if encoder.offsets:
        offset, given = sum_offsets(encoder.offsets, excerpt.data, kept), per_row["offset"]
        per_row["offset"] = offset if given is None else offset + given
    dataset = assemble(X, response.y, response.level_order, schema, model.settings, **per_row)
    rows = {"kept": kept, "n_dropped": response.n_dropped, "index": pandas_index(frame)}
    return replace(dataset, frame=frame, groups=tuple(used_rows(g, kept) for g in groups), **rows)
