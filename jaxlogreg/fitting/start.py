"""Reading the `start` option."""

from typing import Any

import numpy as np

from jaxlogreg.inputs.arrays import as_numbers
from jaxlogreg.planning.problem import Problem


def read_start(start: Any, problem: Problem, n_models: int | None = None) -> np.ndarray | None:
    """(M, P) or (1, P), from a theta for all models, one for each, or fitted models."""
    if start is None:
        return None
    theta = as_numbers(getattr(start, "theta", start), "start").astype(np.float64)
    n_outputs, width = problem.n_outputs, 1 + problem.n_columns
    one = (width,) if n_outputs == 1 else (n_outputs, width)
    if theta.shape not in (one, (n_models or problem.n_models, *one)):
        raise ValueError(f"start must have shape {one}, intercept first, not {theta.shape}")
    if n_models is None and not np.isfinite(theta).all():
        raise ValueError("start must be finite")
    return theta.reshape(-1, n_outputs * width)
