"""The model for a fit whose rows it cannot keep."""

from jaxlogreg.fitting import reporting
from jaxlogreg.inference.statistics import measure
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.planning.problem import Problem
from jaxlogreg.planning.result import Result
from jaxlogreg.results.model import Model
from jaxlogreg.solvers.status import Status


def detached_model(
    problem: Problem, result: Result, some: Dataset, settings: Settings, weight_kind: str | None
) -> Model:
    """`some` of the rows supply the classes and the schema. Call it under `Arithmetic`."""
    if (result.status == Status.INVALID).any():
        raise ValueError(f"X holds NaN, infinity, or {reporting.OUT_OF_RANGE}")
    reporting.raise_for_bad_data(result.status, some)
    statistics = measure(problem, result, weight_kind)
    labels = some.labels
    model = Model(
        result, labels.classes, labels.event, some.schema, settings, statistics=statistics
    )
    reporting.warn_about(model)
    return model
