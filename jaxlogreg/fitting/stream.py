"""Fitting data that is larger than memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from jaxlogreg.engine import layout
from jaxlogreg.engine.batches import check_width, solve_problem
from jaxlogreg.engine.detached import DetachedProblem
from jaxlogreg.engine.policy import on_device
from jaxlogreg.engine.problem import Options, Problem
from jaxlogreg.engine.resolve import attempt, screened
from jaxlogreg.engine.resolve_detached import solve_detached
from jaxlogreg.engine.stream import Stream
from jaxlogreg.engine.threads import double_precision
from jaxlogreg.fitting.detached import detached_model
from jaxlogreg.fitting.start import read_start
from jaxlogreg.inputs.chunks import ChunkReader
from jaxlogreg.inputs.penalty import column_deviations, with_penalty
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.inputs.survey import Survey
from jaxlogreg.model import Model
from jaxlogreg.solvers import choice
from jaxlogreg.solvers.status import Status

HESSIAN_WORTH_PASSES = 60
"""Reading a pass takes so long that a Hessian of this cost is worth having in each one."""
START_RIDGE = 0.1
"""In standardised units: enough to keep a sample's fit finite, and too little to move it."""


def fit_stream(chunks: Callable[[], Iterable[Any]], *, start: Any = None, **options: Any) -> Model:
    """Fit rows that need not fit in memory, exactly and in a few passes.

    Each call of `chunks()` yields the same rows again, in pieces `(X, y[, weights, offset])` of any
    size and order. The options are those of `fit`, less `trials`, `firth` and the solvers that run
    only in one compiled loop: "bfgs" and optax optimisers.

    >>> def chunks():
    ...     yield [[0], [1], [1]], ["no", "no", "yes"]
    ...     yield [[0], [1]], ["yes", "yes"]
    >>> fit_stream(chunks).predict_proba([[1]]).round(3)
    array([[0.333, 0.667]])
    """
    settings = _streamable(options)
    reader = ChunkReader(chunks)
    with on_device(settings.device), double_precision():
        survey = Survey(reader, settings)
        sample = survey.sample.unpenalised(settings)

        def read() -> Iterator[Problem]:
            return (survey.dataset(chunk).unpenalised(settings) for chunk in reader.read())

        solving = replace(settings, solver=_solver(settings, sample, reader.n_rows))
        stream = Stream(
            read,
            reader.n_rows,
            reader.largest_chunk,
            survey.totals(sample),
            sample,
            layout.center_of(sample),
            fuses_hessian=solving.solver == "newton",
        )
        problem = with_penalty(DetachedProblem.like(sample, stream, survey.total_weight), settings)
        check_width(problem)
        given = read_start(start, problem)

        def start_for(problem: Problem) -> np.ndarray | None:
            if given is not None or settings.learning_rate is not None:
                return screened(problem, solving, given)
            return _fit_sample(problem, sample)

        result = solve_detached(problem, solving, start_for)
        if survey.is_complete and (result.status == Status.SEPARATED).any():
            # With every row at hand, the verdict can be exact.
            result = solve_problem(with_penalty(sample, settings), settings, given)
        return detached_model(problem, result, survey.sample, settings, survey.weight_kind)


def _streamable(options: dict[str, Any]) -> Settings:
    for name in sorted(options.keys() & {"weights", "offset"}):
        raise TypeError(f"In a stream, {name} comes with each chunk: yield (X, y, weights, offset)")
    if "trials" in options:
        raise TypeError(
            "trials cannot be streamed. Yield each row twice, as an event and as a non-event, "
            "with their counts as weights."
        )
    settings = Settings.from_keywords(options)
    if np.ndim(settings.alpha):
        raise TypeError("alpha must be one number")
    if settings.firth:
        raise ValueError("firth cannot be streamed. Use a penalty (alpha > 0), or use fit.")
    if choice.choose_rule(settings.solver, "exact", None, False).needs_program:
        raise ValueError(
            "'bfgs' and optax optimisers need all rows in memory. Use solver='auto' for a stream."
        )
    return settings


def _solver(settings: Settings, sample: Problem, n_rows: int) -> Any:
    """Newton's method needs the fewest passes."""
    shape = replace(sample.shape, n_rows=n_rows)
    is_affordable = (
        shape.n_parameters <= choice.MAX_DENSE_PARAMETERS
        and shape.metric_cost("exact") <= HESSIAN_WORTH_PASSES
    )
    return "newton" if settings.solver == "auto" and is_affordable else settings.solver


def _fit_sample(problem: Problem, sample: Problem) -> np.ndarray | None:
    """A start close to the optimum, even where the sample alone is separated or singular."""
    own = replace(sample, free=problem.free, lower=problem.lower, upper=problem.upper)
    if problem.may_diverge.any():
        ridge = START_RIDGE * problem.weights.sum() / problem.n_rows  # type: ignore[union-attr]
        own = replace(own, alpha=np.full_like(own.alpha, ridge), unit=column_deviations(sample))
    else:
        own = replace(own, l1_ratio=problem.l1_ratio, factor=problem.factor, unit=problem.unit)
    theta = attempt(own, Options(tol=1e-10), None).theta.reshape(problem.n_models, -1)
    return theta if np.isfinite(theta).all() else None
