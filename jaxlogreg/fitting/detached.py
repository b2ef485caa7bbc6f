"""The model for a fit whose rows it cannot keep."""

from jaxlogreg.engine.drivers import objective_over_rows
from jaxlogreg.engine.problem import Problem
from jaxlogreg.engine.result import Result
from jaxlogreg.fitting import reporting
from jaxlogreg.inference.statistics import measure
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.model import Model
from jaxlogreg.solvers.status import Status


def detached_model(
    problem: Problem, result: Result, some: Dataset, settings: Settings, weight_kind: str | None
) -> Model:
    """`some` of the rows supply the classes and the schema. Call it under `double_precision`."""
    if (result.status == Status.INVALID).any():
        raise ValueError("X holds NaN, infinity, or values so large that their squares overflow")
    reporting.raise_for_bad_data(result.status, some)
    is_penalised = (problem.ridge + problem.lasso).any(-1) | (problem.lower is not None)
    objective, _ = objective_over_rows(problem)
    statistics = measure(objective, result, is_penalised=is_penalised, weight_kind=weight_kind)
    labels = some.labels
    model = Model(
        result, labels.classes, labels.event, some.schema, settings, statistics=statistics
    )
    reporting.warn_about(model)
    return model
