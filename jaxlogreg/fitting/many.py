"""Fitting many models in one call."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxlogreg.engine.batches import solve_batch
from jaxlogreg.fitting import reporting
from jaxlogreg.fitting.start import read_start
from jaxlogreg.inputs.member_reading import read_members
from jaxlogreg.inputs.members import Members
from jaxlogreg.inputs.problem import check_total_size
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.planning.result import Result
from jaxlogreg.results.mixed import MixedModels
from jaxlogreg.results.models import Models
from jaxlogreg.tabular.frames import column_names, is_frame


def fit_many(
    X: Any,
    Y: Any,
    *,
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    start: Any = None,
    model_axis: int | None = None,
    **options: Any,
) -> Models | MixedModels:
    """Fit k models at once. The model index comes first, and the options are those of `fit`.

    `X` is (n, d) and shared, (k, n, d), or a list of matrices with different row counts. `Y`,
    `weights`, `offset` and `trials` are (n,), (k, n) or such a list; a data frame `Y` holds one
    model in each column. `alpha` is a number or (k,). `model_axis=1` reads (n, k) arrays.

    JAX arrays that are sharded by model are fitted where they lie, each device its own models.
    A model whose data is bad is flagged in `status`, and one warning sums up all such trouble.
    Models that differ in their levels or their number of classes come back as `MixedModels`.

    >>> X = [[0], [0], [1], [1], [1]]
    >>> np.exp(fit_many(X, [[0, 1, 0, 1, 1], [0, 1, 0, 0, 1]]).coef).round(3)
    array([[2. ],
           [0.5]])
    """
    settings = Settings.from_keywords(options)
    lists_frames = isinstance(X, list | tuple) and len(X) > 0 and is_frame(X[0])
    if not (lists_frames or is_frame(X)):
        settings.refuse_handling()
    if lists_frames and settings.missing:
        raise ValueError(
            "With missing='indicate' a batch shares the values that fill gaps, so it takes one "
            "frame. Join the frames and use fit_groups."
        )
    per_row = {"weights": weights, "offset": offset, "trials": trials}
    members = read_members(X, Y, settings, per_row, model_axis)
    names = column_names(Y) if is_frame(Y) else None
    return fit_kinds(members, settings, start, names)


def fit_kinds(
    members: Members, settings: Settings, start: Any, names: list[Any] | None
) -> Models | MixedModels:
    if members.schemas is None and members.labels.kinds is None:
        return fit_members(members, settings, start, names)
    if start is not None:
        raise ValueError("start needs models that agree in their terms and number of classes")
    parts = [(places, _fit(own, settings)) for places, own in members.kinds()]
    models = MixedModels(parts, names)
    reporting.warn_about_batch(models.status_codes)
    return models


def fit_members(
    members: Members,
    settings: Settings,
    start: Any = None,
    names: list[Any] | None = None,
    *,
    is_trusted: bool = False,
) -> Models:
    models = replace(_fit(members, settings, start, is_trusted), names=names)
    reporting.warn_about_batch(models.status_codes)
    return models


def _fit(
    members: Members, settings: Settings, start: Any = None, is_trusted: bool = False
) -> Models:
    n_models, n_classes = len(members), members.labels.classes.shape[1]
    if settings.is_ordered:
        members = replace(members, labels=replace(members.labels, event=None))
    check_total_size(n_models, n_classes, members.schema.n_columns, settings)
    if members.homes and len(members.homes) > 1:  # each device fits its own models
        settings = replace(settings, compile=True)
    batch = members.batch(settings)
    theta = read_start(start, batch.problem(np.array([0])), n_models)
    if members.family(settings).n_fits > 1:
        starts = None if theta is None else theta.reshape(len(theta), n_classes, -1)
        result = Result.interleave(
            [
                solve_batch(
                    members.batch(settings, event),
                    settings,
                    None if starts is None else starts[:, event],
                )
                for event in range(n_classes)
            ]
        )
    else:
        result = solve_batch(batch, settings, theta, is_trusted=is_trusted)
    classes = np.broadcast_to(members.labels.classes, (n_models, n_classes))
    event = members.labels.event
    return Models(result, members.alpha, classes, event, members.schema, settings, members)
