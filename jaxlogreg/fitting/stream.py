"""Fitting data that is larger than memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from jaxlogreg.engine.batches import solve_problem
from jaxlogreg.fitting.detached import detached_model
from jaxlogreg.fitting.start import read_start
from jaxlogreg.inputs.chunks import ChunkReader
from jaxlogreg.inputs.problem import standardized
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.inputs.survey import Survey
from jaxlogreg.planning.hardware import on_device
from jaxlogreg.planning.problem import Problem
from jaxlogreg.results.model import Model
from jaxlogreg.routes.direct import center_of
from jaxlogreg.routes.stream import Stream
from jaxlogreg.rows.threads import Arithmetic


def fit_stream(chunks: Callable[[], Iterable[Any]], *, start: Any = None, **options: Any) -> Model:
    """Fit rows that need not fit in memory, exactly and in a few passes.

    Each call of `chunks()` yields the same rows again, in pieces `(X, y[, weights, offset])` of any
    size and order. The options are those of `fit`, less `trials`, `firth` and optax optimisers.

    >>> def chunks():
    ...     yield [[0], [1], [1]], ["no", "no", "yes"]
    ...     yield [[0], [1]], ["yes", "yes"]
    >>> fit_stream(chunks).predict_proba([[1]]).round(3)
    array([[0.333, 0.667]])
    """
    settings = _streamable(options)
    reader = ChunkReader(chunks, settings)
    with on_device(settings.device), Arithmetic():
        survey = Survey(reader, settings)
        sample = survey.sample.unstandardized(settings)

        def read() -> Iterator[Problem]:
            return (survey.dataset(chunk).unstandardized(settings) for chunk in reader.read())

        totals, center = survey.totals(sample), center_of(sample)
        stream = Stream(read, reader.n_rows, totals, sample, survey.is_complete, center)
        problem = sample.with_source(stream, survey.total_weight)
        if problem.job.is_smooth and problem.plan(settings).solver == "newton":
            problem = replace(problem, X=replace(stream, fuses_hessian=True))
        problem = standardized(problem, settings)
        result = solve_problem(problem, settings, read_start(start, problem))
        model = detached_model(problem, result, survey.sample, settings, survey.weight_kind)
    return replace(model, _kept_means=survey.sample.column_means())


def _streamable(options: dict[str, Any]) -> Settings:
    for name in sorted(options.keys() & {"weights", "offset"}):
        raise TypeError(f"In a stream, {name} comes with each chunk: yield (X, y, weights, offset)")
    if "trials" in options:
        raise TypeError(
            "trials cannot be streamed. Yield each row twice, as an event and as a non-event, "
            "with their counts as weights."
        )
    settings = Settings.from_keywords(options)
    settings.refuse_soft_labels("fit_stream")
    if np.ndim(settings.alpha):
        raise TypeError("alpha must be one number")
    if settings.firth:
        raise ValueError("firth cannot be streamed. Use a penalty (alpha > 0), or use fit.")
    if not isinstance(settings.solver, str):
        raise ValueError(
            "An optax optimiser needs all rows in memory. Use solver='auto' for a stream."
        )
    return settings
