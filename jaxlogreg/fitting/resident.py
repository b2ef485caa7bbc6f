"""Fitting one model to an X that stays on its devices."""

from dataclasses import replace
from typing import Any

from jaxlogreg.engine.batches import solve_problem
from jaxlogreg.fitting import reporting
from jaxlogreg.fitting.detached import detached_model
from jaxlogreg.fitting.start import read_start
from jaxlogreg.inputs.resident import copied_when_read, home_of, read_resident
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.planning.hardware import on_device
from jaxlogreg.results.model import Model
from jaxlogreg.rows.threads import Arithmetic


def fit_resident(X: Any, y: Any, settings: Settings, per_row: dict[str, Any], start: Any) -> Model:
    if per_row["trials"] is not None and not X.is_fully_addressable:
        raise ValueError(
            "trials does not apply across processes. Give each row twice, as an event and as a "
            "non-event, with their counts as weights."
        )
    with on_device(home_of(X, settings.device)), Arithmetic():
        problem, data, weight_kind = read_resident(X, y, settings, per_row)
        result = solve_problem(problem, settings, read_start(start, problem))
        if not X.is_fully_addressable:
            return detached_model(problem, result, data, settings, weight_kind)
        data = copied_when_read(data)
        reporting.raise_for_bad_data(result.status, data)
        if len(X.sharding.device_set) > 1 and data.trials is None:
            return replace(detached_model(problem, result, data, settings, weight_kind), data=data)
    model = Model(result, data.labels.classes, data.labels.event, data.schema, settings, data)
    reporting.warn_about(model)
    return model
