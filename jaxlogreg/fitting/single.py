"""Fitting one model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxlogreg.engine.batches import solve_problem
from jaxlogreg.engine.problem import Problem
from jaxlogreg.fitting import reporting
from jaxlogreg.inputs.arrays import as_numbers
from jaxlogreg.inputs.dataset import Dataset, read_arrays, read_formula
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.model import Model


def fit(
    X: Any,
    y: Any,
    *,
    solver: Any = "auto",
    alpha: float = 0.0,
    l1_ratio: float = 0.0,
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    event: Any = None,
    weight_kind: str | None = None,
    class_weight: Any = None,
    fit_intercept: bool = True,
    multiclass: str = "softmax",
    penalty_factor: Any = None,
    standardize: bool = False,
    lower: Any = None,
    upper: Any = None,
    firth: bool = False,
    start: Any = None,
    max_iter: int | None = None,
    tol: float | None = None,
    learning_rate: float | None = None,
    keep_iterates: bool = False,
) -> Model:
    """Fit a logistic regression. Columns need no scaling, and nothing given is changed.

    Args:
        X: An array, a SciPy sparse matrix, or a pandas or Polars frame.
        y: Any labels, or counts of successes with `trials`.
        solver: "auto", "gd", "newton", "cg", "newton-cg", "bfgs", "lbfgs" or an optax optimiser.
        alpha: The strength of the penalty, 1/C.
        l1_ratio: The share of the penalty that is L1.
        weights: One for each row. Whole numbers count rows.
        offset: Added to the linear predictor; (n, K) beyond two classes.
        trials: The number of trials in each row.
        event: Which of two labels is the event; by default the last.
        weight_kind: "frequency" or "sampling"; by default "frequency" for whole numbers.
        class_weight: "balanced", or a weight by label.
        fit_intercept: Whether to add an intercept. It is never penalised.
        multiclass: "softmax" or "ovr", beyond two classes.
        penalty_factor: Multiplies each column's penalty; 0 leaves it free.
        standardize: Penalise coefficients in units of their columns' standard deviations.
        lower: A bound on all coefficients, or one for each.
        upper: Likewise.
        firth: Firth's bias reduction, which is finite on separated data.
        start: A `theta` or an earlier `Model`.
        max_iter: By default it depends on the solver.
        tol: How far the cost may stay above its minimum, relative to it.
        learning_rate: With "gd", the textbook iteration on the raw columns.
        keep_iterates: Record `theta` at each iteration in `history`.

    >>> model = fit([[0], [0], [1], [1], [1]], ["no", "yes", "no", "yes", "yes"])
    >>> model.predict_proba([[1]]).round(3)
    array([[0.333, 0.667]])
    """
    settings = Settings(
        solver=solver,
        max_iter=max_iter,
        tol=tol,
        learning_rate=learning_rate,
        keep_iterates=keep_iterates,
        alpha=alpha,
        l1_ratio=l1_ratio,
        fit_intercept=fit_intercept,
        multiclass=multiclass,
        event=event,
        weight_kind=weight_kind,
        class_weight=class_weight,
        penalty_factor=penalty_factor,
        standardize=standardize,
        lower=lower,
        upper=upper,
        firth=firth,
    )
    return fit_dataset(read_arrays(X, y, settings, weights, offset, trials), settings, start)


def fit_formula(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    start: Any = None,
    context: Mapping[str, Any] | None = None,
    **options: Any,
) -> Model:
    """Fit an R-style formula to a data frame, leaving out rows with missing values.

    `weights`, `offset` and `trials` may name columns. `context` holds constants and functions
    that the formula uses. The other options are those of `fit`.
    """
    columns = {"weights": weights, "offset": offset, "trials": trials}
    dataset, settings = read_formula(
        formula, data, Settings.from_keywords(options), columns, context
    )
    return fit_dataset(dataset, settings, start)


def fit_dataset(data: Dataset, settings: Settings, start: Any = None) -> Model:
    if np.ndim(settings.alpha):
        raise TypeError("alpha must be one number. For several, use fit_path or fit_many.")
    problem = data.problem(settings)
    result = solve_problem(problem, settings, read_start(start, problem))
    reporting.raise_for_bad_data(result.status, data)
    model = Model(result, data.labels.classes, data.labels.event, data.schema, settings, data)
    reporting.warn_about(model)
    return model


def read_start(start: Any, problem: Problem, n_models: int | None = None) -> np.ndarray | None:
    """(M, P) or (1, P), from a theta for all models, one for each, or fitted models."""
    if start is None:
        return None
    theta = as_numbers(getattr(start, "theta", start), "start").astype(np.float64)
    n_outputs, width = problem.loss.n_outputs, 1 + problem.n_columns
    one = (width,) if n_outputs == 1 else (n_outputs, width)
    if theta.shape not in (one, (n_models or problem.n_models, *one)):
        raise ValueError(f"start must have shape {one}, intercept first, not {theta.shape}")
    if n_models is None and not np.isfinite(theta).all():
        raise ValueError("start must be finite")
    return theta.reshape(-1, n_outputs * width)
