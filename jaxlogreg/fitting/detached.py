"""The model for a fit whose rows it cannot keep."""

from jaxlogreg.engine.problem import Problem
from jaxlogreg.engine.result import Result
from jaxlogreg.fitting import reporting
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
    model = Model(result, some.labels.classes, some.labels.event, some.schema, settings)
    reporting.warn_about(model)
    return model
