"""The value of a variable at which the probability passes a threshold."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from jaxlogreg.inference.fitted import Fitted, refuse_groups
from jaxlogreg.inference.training import training_data
from jaxlogreg.inference.variables import (
    TrainingVariables,
    offset_variables,
    variable_levels,
    variable_name,
)

GRID = 1025
REFINEMENTS = 6


def crossing(
    model: Fitted,
    predictor: Callable[[Any], np.ndarray],
    feature: str | int,
    threshold: float,
    at: Mapping[str, Any] | None,
    within: tuple[float, float] | None,
    data: Any,
) -> float:
    """`predictor` gives the linear predictor for new rows."""
    schema, levels = model.schema, variable_levels(model.schema)
    name = variable_name(schema, feature)
    refuse_groups(model, "crossing")
    if model.event_index is None:
        raise ValueError("crossing applies to two classes")
    if levels[name] is not None:
        raise ValueError(f"{name!r} is categorical, so it has no values between its levels")
    if not 0 < threshold < 1:
        raise ValueError(f"threshold must be between 0 and 1, not {threshold!r}")
    if within is not None and not -np.inf < within[0] < within[1] < np.inf:
        raise ValueError(f"within must be two finite numbers, the lower first, not {within!r}")

    variables = cache(lambda: TrainingVariables(schema, training_data(model, data)))

    def observed(variable: str) -> tuple[np.ndarray, np.ndarray]:
        weights = variables().training.weights * np.logical_not(variables().gaps(variable))
        return variables().values(variable)[weights > 0], weights[weights > 0]

    extra = offset_variables(schema)
    row = {k if k in extra else variable_name(schema, k): v for k, v in (at or {}).items()}
    for other in levels.keys() - row.keys() - {name}:
        row[other] = _typical(*observed(other), levels[other])
    ends = observed(name)[0] if within is None else np.asarray(within)
    low, high = ends.min(), ends.max()
    for refinement in range(REFINEMENTS):
        grid = np.linspace(float(low), float(high), GRID)
        rows = {own: np.full(GRID, value) for own, value in row.items()} | {name: grid}
        X = rows if schema.encoder is not None else np.column_stack([rows[own] for own in levels])
        is_above = model.family.class_indices(predictor(X), threshold) == model.event_index
        if not (changes := np.flatnonzero(is_above[1:] != is_above[:-1])).size:
            # Once a crossing is bracketed, only rounding can hide it.
            return float(low) if refinement else math.nan
        low, high = grid[changes[0] : changes[0] + 2]
    return float(high)


def _typical(values: np.ndarray, weights: np.ndarray, levels: tuple[Any, ...] | None) -> Any:
    """The mean of a number, and the commonest level of a category."""
    if levels is None:
        return np.average(values, weights=weights)
    totals = dict.fromkeys(levels, 0.0)
    for value, weight in zip(values.tolist(), weights.tolist(), strict=True):
        totals[value] = totals.get(value, 0) + weight
    return max(totals, key=totals.__getitem__)
