"""Fitting one model to an X that stays on its devices."""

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
    """None where the host has to look at the rows of a lone device: for Firth and separation."""
    is_sharded = len(X.sharding.device_set) > 1
    if settings.firth:
        if is_sharded:
            raise ValueError("firth=True needs all rows in one place: pass np.asarray(X)")
        return None
    with on_device(home_of(X, settings.device)), double_precision():
        problem, data, weight_kind = read_resident(X, y, settings, per_row)
        problem = with_penalty(problem, settings)
        given = read_start(start, problem)
        result = solve_detached(problem, settings, lambda own: screened(own, settings, given))
        if X.is_fully_addressable:
            data = copied_when_read(data)
            reporting.raise_for_bad_data(result.status, data)
        if is_sharded:
            return detached_model(problem, result, data, settings, weight_kind)
    if (result.status == Status.SEPARATED).any():
        return None
    model = Model(result, data.labels.classes, data.labels.event, data.schema, settings, data)
    reporting.warn_about(model)
    return model
