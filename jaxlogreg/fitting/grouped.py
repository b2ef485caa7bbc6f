"""Fitting one model with strata, absorbed effects or a random intercept."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxlogreg.engine.batches import solve_together
from jaxlogreg.fitting import reporting
from jaxlogreg.fitting.start import read_start
from jaxlogreg.inference.training import measure_dataset
from jaxlogreg.inputs.arrays import require_finite
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.planning.hardware import HOST, on_device
from jaxlogreg.planning.plan import check_size
from jaxlogreg.planning.problem import Problem
from jaxlogreg.results.model import Model
from jaxlogreg.rows.threads import Arithmetic
from jaxlogreg.solvers.status import Status

LEAST_SD = 1e-4
"""A random intercept that ends below this was on its way to 0."""


def fit_grouped(data: Dataset, settings: Settings, start: Any) -> Model:
    grouping = data.schema.grouping
    assert grouping is not None
    if data.schema.encoder is None:  # rows that the groups leave out are never read
        require_finite(data.X, "X")
    with on_device(HOST), Arithmetic():
        check_size(data.unstandardized(settings).job._replace(place="groups"), True)
        problem = data.problem(settings)
        source, theta, facts = problem.X, read_start(start, problem), {}
        if grouping.is_random:
            facts["pooled_loss"], pooled = _pooled(problem, data)
            theta = pooled if theta is None else theta
        result = solve_together(problem, settings, theta)
        reporting.raise_for_bad_data(result.status, data)
        theta = result.theta[0, 0]
        if grouping.is_random:
            theta[-1] = abs(theta[-1]) * (abs(theta[-1]) >= LEAST_SD)
        statistics = measure_dataset(result, settings, data, problem=problem)
        effects = tuple(source.near(theta).effects())
    facts |= source.counts() | {"n_levels": [len(own.levels) for own in data.groups]}
    levels = tuple(own.levels for own in data.groups[: len(effects)])
    schema = replace(
        data.schema, grouping=replace(grouping, levels=levels, effects=effects, facts=facts)
    )
    labels, data = data.labels, replace(data, schema=schema)
    model = Model(result, labels.classes, labels.event, schema, settings, data, None, statistics)
    reporting.warn_about(model)
    return model


def _pooled(problem: Problem, data: Dataset) -> tuple[float, np.ndarray | None]:
    """The loss without the random intercept, and a start from that fit."""
    source = problem.X
    found = solve_together(source.plain, Settings(compile=False), None)
    reporting.raise_for_bad_data(found.status, data)
    is_found = found.status[0] == Status.CONVERGED
    start = source.start_from(found.theta[0, 0])[None] if is_found else None
    return float(found.cost[0] * np.sum(problem.weights)), start  # type: ignore[arg-type]
