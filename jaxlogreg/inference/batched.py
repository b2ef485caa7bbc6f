"""The statistics and the table of a batch, measured group by group."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from jaxlogreg.engine.batches import Batch, map_groups
from jaxlogreg.inference.statistics import Statistics
from jaxlogreg.inference.training import measure_problem
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.members import Members
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.inputs.weights import weight_kind
from jaxlogreg.planning.hardware import ON_HOST
from jaxlogreg.planning.problem import Problem
from jaxlogreg.planning.result import Result


def measure_batch(
    data: Members | Dataset,
    positions: np.ndarray,
    result: Result,
    alpha: np.ndarray,
    settings: Settings,
    is_intact: bool,
) -> Statistics:
    """One entry for each entry of `result`, whose models are at `positions` among the `Members`.

    A `Dataset` is shared by all the alphas of a path.
    """
    n_fits = len(result.cost) // len(alpha)
    collected: dict[str, Any] = {}
    for fit in range(n_fits):
        batch = _batch(data, positions, alpha, settings, fit if n_fits > 1 else None)

        def work(problem: Problem, members: np.ndarray, fit: int = fit) -> Statistics:
            weights, trials = (
                _picked(own, positions[members], problem) for own in (data.weights, data.trials)
            )
            own = result[members * n_fits + fit]
            kind = None if weights is None else weight_kind(settings, weights)
            return measure_problem(problem, own, kind, weights, trials, is_intact)

        for members, found in map_groups(batch, work, ON_HOST):
            _collect(collected, len(result.cost), members * n_fits + fit, found)
    statistics = Statistics(**{f.name: collected.get(f.name) for f in fields(Statistics)})  # type: ignore[arg-type]
    n_dropped = data.n_dropped if isinstance(data, Dataset) else 0
    return replace(statistics, n_dropped=np.full(len(result.cost), n_dropped))


def _batch(
    data: Members | Dataset,
    positions: np.ndarray,
    alpha: np.ndarray,
    settings: Settings,
    event: Any,
) -> Batch:
    if isinstance(data, Members):
        whole = data.batch(settings, event)
        return Batch(whole.sizes[positions], lambda members: whole.problem(positions[members]))
    one = data.problem(replace(settings, alpha=0.0))
    one = one if event is None else one.models(slice(event, event + 1))
    return Batch.of(one.with_penalty(alpha=alpha[:, None]))


def _picked(values: Any, members: np.ndarray, problem: Problem) -> np.ndarray | None:
    """The members' own values, padded as the problem's rows are."""
    if isinstance(values, list):
        stack = np.zeros((len(members), problem.n_rows))
        for row, member in zip(stack, members, strict=True):
            row[: len(values[member])] = values[member]
        return stack
    if values is None or (isinstance(values, np.ndarray) and values.ndim == 1):
        return values if values is None else values[None]
    return values if len(values) == 1 else values[members]


def _collect(collected: dict[str, Any], count: int, index: np.ndarray, found: Statistics) -> None:
    """A matrix that only some groups have is NaN for the others."""
    for field in fields(found):
        if (values := getattr(found, field.name)) is None:
            continue
        if field.name not in collected:
            dtype = "U9" if values.dtype.kind == "U" else values.dtype
            blank = {"f": np.nan, "O": None}.get(values.dtype.kind, 0)
            collected[field.name] = np.full((count, *values.shape[1:]), blank, dtype)
        collected[field.name][index] = values
