"""Fitting one model at many penalties."""

from numbers import Integral
from typing import Any

import numpy as np

from jaxlogreg.engine.paths import SMALLEST_L1_RATIO, largest_alpha, solve_path
from jaxlogreg.fitting import reporting
from jaxlogreg.inputs.arrays import as_numbers, require_finite
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.problem import check_total_size
from jaxlogreg.inputs.reading import read_data
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.planning.hardware import on_device
from jaxlogreg.planning.problem import Problem
from jaxlogreg.results.models import Models

MAX_ALPHAS = 100_000


def fit_path(
    X: Any,
    y: Any,
    *,
    alphas: Any = 100,
    l1_ratio: float = 1.0,
    min_ratio: float | None = None,
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    **options: Any,
) -> Models:
    """One model for each alpha. `X` and `y` may also be a formula and a data frame.

    `alphas` is the values, or how many to spread geometrically from the smallest alpha that
    zeroes every coefficient down to `min_ratio` of it. As in glmnet, that is 0.0001 by default,
    and 0.01 with more columns than rows. A ridge path starts 1,000 times higher than the lasso's,
    and by default ends where that does. The other options are those of `fit`.
    """
    data, settings = read_data(X, y, path_settings(l1_ratio, options), weights, offset, trials)
    with on_device(settings.device):
        problem = data.problem(settings)
        values = choose_alphas(data, problem, settings, alphas, min_ratio)
        result = solve_path(problem, settings, values)
    reporting.raise_for_bad_data(result.status, data)
    classes = np.broadcast_to(data.labels.classes, (len(values), len(data.labels.classes)))
    models = Models(result, values, classes, data.labels.event, data.schema, settings, data)
    reporting.warn_about_batch(models.status_codes)
    return models


def path_settings(l1_ratio: float, options: dict[str, Any]) -> Settings:
    if "alpha" in options:
        raise TypeError("A path takes alphas=, not alpha=")
    if options.get("firth"):
        raise ValueError("firth is a penalty of its own, so it does not apply along a path")
    return Settings.from_keywords({**options, "alpha": 1.0, "l1_ratio": l1_ratio})


def choose_alphas(
    data: Dataset, problem: Problem, settings: Settings, alphas: Any, min_ratio: float | None
) -> np.ndarray:
    is_count = isinstance(alphas, Integral)
    count = alphas if is_count else len(alphas) if isinstance(alphas, range) else np.size(alphas)
    if count > MAX_ALPHAS:
        raise ValueError(f"{count:,} alphas are too many: the limit is {MAX_ALPHAS:,}")
    check_total_size(count, len(data.labels.classes), problem.n_stored, settings)
    if not is_count:
        values = np.atleast_1d(as_numbers(alphas, "alphas")).astype(np.float64)
        if values.ndim != 1 or not len(values) or not (np.isfinite(values) & (values >= 0)).all():
            raise ValueError("alphas must be a count, or values that are finite and not negative")
        return values
    if alphas < 1:
        raise ValueError(f"alphas must be at least 1, not {alphas}")
    if min_ratio is None:
        counts_rows = data.weights is not None and not (data.weights % 1).any()
        n_rows = data.weights.sum() if counts_rows else problem.n_rows  # type: ignore[union-attr]
        min_ratio = 0.01 if n_rows < problem.n_stored else 1e-4
        if not problem.penalty.l1_ratio:
            min_ratio *= SMALLEST_L1_RATIO
    elif not 0 < min_ratio < 1:
        raise ValueError(f"min_ratio must be between 0 and 1, not {min_ratio!r}")
    largest = largest_alpha(problem)
    if not 0 < largest < np.inf:
        require_finite(data.X, "X", data.schema.encoder and data.schema.feature_names)
        raise ValueError("No penalised column bears on y, so there is no path. Pass alphas=.")
    return largest * np.geomspace(1, min_ratio, int(alphas))
