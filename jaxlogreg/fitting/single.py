"""Fitting one model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jaxlogreg.engine.batches import solve_problem
from jaxlogreg.fitting import reporting
from jaxlogreg.fitting.advice import advised
from jaxlogreg.fitting.errors import ERROR_OPTIONS, Errors
from jaxlogreg.fitting.grouped import fit_grouped
from jaxlogreg.fitting.resident import fit_resident
from jaxlogreg.fitting.start import read_start
from jaxlogreg.inputs.arrays import from_dlpack
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.keywords import checking_keywords
from jaxlogreg.inputs.reading import read_arrays, read_formula, read_grouped, refuse_tracers
from jaxlogreg.inputs.resident import stays_on_device
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.results.model import Model


@checking_keywords
def fit(
    X: Any,
    y: Any,
    *,
    family: Any = None,
    solver: Any = "auto",
    alpha: float | None = None,
    l1_ratio: float = 0.0,
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    soft_labels: bool = False,
    strata: Any = None,
    absorb: Any = None,
    random_intercept: Any = None,
    event: Any = None,
    weight_kind: str | None = None,
    class_weight: Any = None,
    fit_intercept: bool = True,
    multiclass: str = "softmax",
    penalty_factor: Any = None,
    standardize: bool = False,
    lower: Any = None,
    upper: Any = None,
    firth: bool | str = False,
    missing: str | None = None,
    min_level_count: int | None = None,
    cov: str | None = None,
    cluster: Any = None,
    survey_strata: Any = None,
    start: Any = None,
    max_iter: int | None = None,
    tol: float | None = None,
    learning_rate: float | None = None,
    keep_iterates: bool = False,
    device: Any = None,
    compile: bool | None = None,
) -> Model:
    """Fit a logistic regression. Columns need no scaling, and nothing given is changed.

    Args:
        X: An array, a SciPy sparse matrix, or a pandas or Polars frame. An array on an
            accelerator, or with its rows sharded over a mesh, stays where it is.
        y: Any labels, or counts of successes with `trials`.
        family: "logit", the default, which is softmax beyond two classes; "probit", "cloglog",
            "ordinal", or a `Family`.
        solver: "auto", "gd", "newton", "cg", "newton-cg", "bfgs", "lbfgs" or an optax optimiser.
        alpha: The strength of the penalty, 1/C; by default 0.
        l1_ratio: The share of the penalty that is L1. It needs an `alpha`.
        weights: One for each row.
        offset: Added to the linear predictor; (n, K) beyond two classes.
        trials: The number of trials in each row.
        soft_labels: Whether `y` holds probabilities: the event's (n,), or each class's (n, K).
        strata: A label for each row, for the conditional logit.
        absorb: A list of such labels, whose fixed effects are absorbed.
        random_intercept: A label for each row. Each group gets a normal effect.
        event: Which of two labels is the event; by default the last.
        weight_kind: "frequency" or "sampling". Whole weights above 1 give no errors without it.
        class_weight: "balanced", or a weight by label.
        fit_intercept: Whether to add an intercept. It is never penalised.
        multiclass: "softmax" or "ovr", beyond two classes.
        penalty_factor: Multiplies each column's penalty; 0 leaves it free.
        standardize: Penalise coefficients in units of their columns' standard deviations.
        lower: A bound on all coefficients, or one for each.
        upper: Likewise.
        firth: Firth's bias reduction, which is always finite; "separated" means only if needed.
        missing: "indicate" keeps a frame's rows with gaps. A category gets a level for them, and
            a number its mean and a column that marks them.
        min_level_count: Levels with fewer rows are pooled into one, which also takes unseen ones.
        cov: With `cluster`, the errors that the model gives unasked, as in `Model.table`.
        cluster: A label for each row, or a list of two such variables.
        survey_strata: A label for each row: the strata within which a survey drew its clusters.
        start: A `theta` or an earlier `Model`.
        max_iter: By default it depends on the solver.
        tol: How far the cost may stay above its minimum, relative to it.
        learning_rate: With "gd", the textbook iteration on the raw columns.
        keep_iterates: Record `theta` at each iteration in `history`.
        device: A JAX device, "cpu", "gpu" or "gpu:1"; by default that of X. Data in memory goes
            to JAX's own only for a long job.
        compile: True for one compiled loop, which pays where a shape is fitted thousands of times;
            False for none. By default, whichever returns sooner. `Model.plan` tells.

    >>> import jaxlogreg as jlr
    >>> model = jlr.fit([[0], [0], [1], [1], [1]], ["no", "yes", "no", "yes", "yes"])
    >>> model.predict_proba([[1]]).round(3)
    array([[0.333, 0.667]])
    """
    refuse_tracers(X, y, weights, offset, trials, alpha, l1_ratio, penalty_factor, start)
    settings = Settings(
        family=family,
        soft_labels=soft_labels,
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
        missing=missing,
        min_level_count=min_level_count,
        device=device,
        compile=compile,
    )
    errors = Errors(cov, cluster, survey_strata)
    if not (strata is None and absorb is None and random_intercept is None):
        given = {"strata": strata, "absorb": absorb, "random_intercept": random_intercept}
        given = {kind: labels for kind, labels in given.items() if labels is not None}
        found = read_grouped(X, y, settings, given, weights=weights, offset=offset, trials=trials)
        return _fit_with_errors(*found, start, errors)
    if type(X) is not np.ndarray and stays_on_device(X := from_dlpack(X), settings) and X.ndim == 2:
        _require_one_alpha(settings)
        settings.refuse_handling()
        per_row = {"weights": weights, "offset": offset, "trials": trials}
        return errors.given_to(fit_resident(X, y, settings, per_row, start))
    data = read_arrays(X, y, settings, weights, offset, trials)
    return _fit_with_errors(advised(data, settings), settings, start, errors)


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
    errors = Errors(*(options.pop(name, None) for name in ERROR_OPTIONS))
    dataset, settings = read_formula(
        formula, data, Settings.from_keywords(options), columns, context
    )
    return _fit_with_errors(advised(dataset, settings), settings, start, errors)


def _fit_with_errors(data: Dataset, settings: Settings, start: Any, errors: Errors) -> Model:
    errors.check(data, settings)
    return errors.given_to(fit_dataset(data, settings, start))


def _require_one_alpha(settings: Settings) -> None:
    if np.ndim(settings.alpha):
        raise TypeError("alpha must be one number. For several, use fit_path or fit_many.")


def fit_dataset(data: Dataset, settings: Settings, start: Any = None) -> Model:
    _require_one_alpha(settings)
    if data.groups:
        return fit_grouped(data, settings, start)
    problem = data.problem(settings)
    result = solve_problem(problem, settings, read_start(start, problem))
    reporting.raise_for_bad_data(result.status, data)
    model = Model(result, data.labels.classes, data.labels.event, data.schema, settings, data)
    reporting.warn_about(model)
    # The caller may reuse an array that was too large to copy, and the errors would go with it.
    is_lent = bool(model._loan) and data.schema.encoder is None
    if is_lent and not problem.is_restrained.any():
        return replace(model, statistics=model.fit_statistics)
    return model
