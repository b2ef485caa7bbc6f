"""Fitting one model to an X that stays on its devices."""

from dataclasses import replace
from typing import Any

from jaxlogreg.engine.policy import on_device
from jaxlogreg.engine.resolve import screened
from jaxlogreg.engine.resolve_detached import solve_detached
from jaxlogreg.engine.threads import double_precision
from jaxlogreg.fitting import reporting
from jaxlogreg.fitting.detached import detached_model
from jaxlogreg.fitting.start import read_start
from jaxlogreg.inputs.penalty import with_penalty
from jaxlogreg.inputs.resident import copied_when_read, home_of, read_resident
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.model import Model
from jaxlogreg.solvers.status import Status


def fit_resident(
    X: Any, y: Any, settings: Settings, per_row: dict[str, Any], start: Any
) -> Model | None:
    """None where a lone device's rows seem separated: the host then settles that exactly."""
    is_sharded = len(X.sharding.device_set) > 1
    if is_sharded and settings.firth not in (True, False):
        raise ValueError("With sharded rows, firth must be True or False")
    if per_row["trials"] is not None and not X.is_fully_addressable:
        raise ValueError(
            "trials does not apply across processes. Give each row twice, as an event and as a "
            "non-event, with their counts as weights."
        )
    with on_device(home_of(X, settings.device)), double_precision():
        problem, data, weight_kind = read_resident(X, y, settings, per_row)
        problem = with_penalty(problem, settings)
        given = read_start(start, problem)
        result = solve_detached(problem, settings, lambda own: screened(own, settings, given))
        if not X.is_fully_addressable:
            return detached_model(problem, result, data, settings, weight_kind)
        data = copied_when_read(data)
        reporting.raise_for_bad_data(result.status, data)
        if is_sharded and data.trials is None:
            return replace(detached_model(problem, result, data, settings, weight_kind), data=data)
    if not is_sharded and (result.status == Status.SEPARATED).any():
        return None
    model = Model(result, data.labels.classes, data.labels.event, data.schema, settings, data)
    reporting.warn_about(model)
    return model
