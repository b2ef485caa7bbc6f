"""From checked arrays and settings to a `Problem`, for every entry point."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxlogreg.families import Family
from jaxlogreg.inputs.arrays import as_numbers
from jaxlogreg.inputs.settings import FIRTH_STANDS_ALONE, Settings
from jaxlogreg.penalties.penalty import Penalty
from jaxlogreg.planning.problem import Problem
from jaxlogreg.routes.direct import column_deviations

MAX_COEFFICIENTS = 10**9
"""In a path or a batch. These alone take 8 GB."""


def check_total_size(n_models: int, n_classes: int, n_columns: int, settings: Settings) -> None:
    family = settings.family_for(n_classes)
    each = family.n_predictors * (1 + n_columns) + family.n_own
    # A model's record of its iterations takes about as much room as 100 coefficients.
    if n_models > (most := MAX_COEFFICIENTS // max(each, 100)):
        raise ValueError(
            f"{n_models:,} models of {each:,} coefficients would take too much memory: the limit "
            f"is {most:,} such models. Fit fewer at a time."
        )


def build_problem(
    X: Any,
    y: np.ndarray,
    family: Family,
    settings: Settings,
    alpha: np.ndarray,
    per_row: tuple[np.ndarray | None, np.ndarray | None, np.ndarray | None],
    events: np.ndarray | None,
) -> Problem:
    """`per_row` is the weights, the offset and the trials, each with the model axis first.

    `standardized` completes it once the rows are all there.
    """
    weights, offset, trials = per_row
    if trials is not None:
        weights = trials if weights is None else weights * trials
    free = np.ones((1, 1 + X.shape[-1]), bool)
    free[0, 0] = settings.fit_intercept
    penalty = _penalty(settings, family, alpha, X.shape[-1])
    if trials is not None and (family.needs_sandwich or family.is_ordered):
        raise ValueError(
            "trials does not go with an ordinal model, soft labels or a loss of your own"
        )
    problem = Problem(X, y, family.each_fit, penalty, free, weights, offset, events)
    return problem.with_family(family) if family.n_own else problem


def standardized(problem: Problem, settings: Settings) -> Problem:
    if not settings.standardize or settings.firth:
        return problem
    return problem.with_penalty(unit=column_deviations(problem))


def _penalty(settings: Settings, family: Family, alpha: np.ndarray, n_columns: int) -> Penalty:
    if settings.firth:
        if family.n_classes > 2:
            raise ValueError("firth needs two classes; with more, use a penalty (alpha > 0)")
        if alpha.any():
            raise ValueError(FIRTH_STANDS_ALONE)
        return Penalty(alpha, firth=settings.firth if settings.firth == "separated" else True)
    factor = _per_column(settings.penalty_factor, "penalty_factor", n_columns)
    if factor is not None and not (np.isfinite(factor) & (factor >= 0)).all():
        raise ValueError("penalty_factor must be finite and not negative")
    penalty = Penalty(alpha, float(settings.l1_ratio), factor)
    if settings.lower is None and settings.upper is None:
        return penalty
    lower = _per_column(-np.inf if settings.lower is None else settings.lower, "lower", n_columns)
    upper = _per_column(np.inf if settings.upper is None else settings.upper, "upper", n_columns)
    if not (is_room := (lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all():
        raise ValueError(f"lower and upper leave no value for column {is_room.argmin()}")
    return replace(penalty, lower=lower, upper=upper)


def _per_column(values: Any, name: str, n_columns: int) -> Any:
    if values is None:
        return None
    values = as_numbers(values, name).astype(np.float64)
    if values.shape not in ((), (n_columns,)):
        raise ValueError(
            f"{name} must be a number or one for each of the {n_columns} columns, "
            f"not shape {values.shape}"
        )
    return np.broadcast_to(values, (1, n_columns))
