"""The penalty and the bounds that the settings ask for."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxlogreg.engine.drivers import objective_over_rows
from jaxlogreg.engine.problem import Problem
from jaxlogreg.engine.threads import double_precision
from jaxlogreg.inputs.arrays import as_numbers
from jaxlogreg.inputs.settings import FIRTH_STANDS_ALONE, Settings
from jaxlogreg.objective import terms


def with_penalty(problem: Problem, settings: Settings) -> Problem:
    n_columns = problem.n_columns
    if settings.firth:
        if problem.loss.n_outputs > 1 or problem.events is not None:
            raise ValueError("firth needs two classes; with more, use a penalty (alpha > 0)")
        if problem.alpha.any():
            raise ValueError(FIRTH_STANDS_ALONE)
        return replace(problem, firth=settings.firth if settings.firth == "separated" else True)
    factor = _per_column(settings.penalty_factor, "penalty_factor", n_columns)
    if factor is not None and not (np.isfinite(factor) & (factor >= 0)).all():
        raise ValueError("penalty_factor must be finite and not negative")
    lower = _per_column(settings.lower, "lower", n_columns)
    upper = _per_column(settings.upper, "upper", n_columns)
    if lower is not None or upper is not None:
        lower = np.full((1, n_columns), -np.inf) if lower is None else lower
        upper = np.full((1, n_columns), np.inf) if upper is None else upper
        if not (is_room := (lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all():
            raise ValueError(f"lower and upper leave no value for column {is_room.argmin()}")
    unit = column_deviations(problem) if settings.standardize else None
    if factor is None and lower is None and unit is None and not settings.l1_ratio:
        return problem
    return replace(
        problem,
        l1_ratio=float(settings.l1_ratio),
        factor=factor,
        unit=unit,
        lower=lower,
        upper=upper,
    )


def _per_column(values: Any, name: str, n_columns: int) -> np.ndarray | None:
    if values is None:
        return None
    values = as_numbers(values, name).astype(np.float64)
    if values.shape not in ((), (n_columns,)):
        raise ValueError(
            f"{name} must be a number or one for each of the {n_columns} columns, "
            f"not shape {values.shape}"
        )
    return np.broadcast_to(values, (1, n_columns))


def column_deviations(problem: Problem) -> np.ndarray:
    """Weighted standard deviations (M, d), over Σw as in glmnet. A constant column gets 1."""
    with double_precision():
        objective, _ = objective_over_rows(replace(problem, free=np.ones_like(problem.free)))
        total, sums, squares = objective.rows.sum(terms.moments, objective.center)
        variance = squares / total - (sums / total - objective.center) ** 2
        return np.where((squares > 0) & (variance > 0), np.sqrt(variance), 1.0)
