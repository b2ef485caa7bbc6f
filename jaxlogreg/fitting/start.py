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
    family, n_outputs = problem.family, problem.n_outputs
    width = 1 + problem.n_stored + family.n_own
    one = (width,) if n_outputs == 1 else (n_outputs, width)
    if theta.shape not in (one, (n_models or problem.n_models, *one)):
        first = "thresholds" if family.is_ordered else "intercept"
        raise ValueError(f"start must have shape {one}, {first} first, not {theta.shape}")
    if n_models is None and not np.isfinite(theta).all():
        raise ValueError("start must be finite")
    if family.is_ordered and (np.diff(theta[..., : family.n_classes - 1]) <= 0).any():
        raise ValueError("start must have rising thresholds")
    theta = family.private(theta).reshape(-1, n_outputs * width)
    # A random intercept's standard deviation is no part of `theta`.
    return np.pad(theta, ((0, 0), (0, 1 + problem.n_columns - width)), constant_values=1)
