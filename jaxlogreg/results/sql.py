"""A model as one SQL expression."""

from typing import Any

import numpy as np

from jaxlogreg.inputs.grouping import Grouping
from jaxlogreg.inputs.prediction import check_unseen
from jaxlogreg.tabular.encoder import Encoder
from jaxlogreg.tabular.levels import suggest
from jaxlogreg.tabular.sql.dialects import DIALECTS, Dialect
from jaxlogreg.tabular.sql.predictor import ZERO, Predictor


def to_sql(model: Any, dialect: str, event: Any, offset: str | None, unseen: str) -> str:
    if not isinstance(dialect, str) or dialect not in DIALECTS:
        raise ValueError(f"dialect must be one of {', '.join(map(repr, DIALECTS))}: {dialect!r}")
    check_unseen(unseen)
    sql, schema, index = DIALECTS[dialect], model.schema, _class_index(model, event)
    encoder = schema.encoder or Encoder.of_numbers(schema.feature_names)
    predictor = Predictor(sql, encoder, unseen)
    shared = [*predictor.offsets(), *_offset(model, predictor, offset)]
    shared += _effects(sql, schema.grouping, predictor) if schema.grouping else []
    etas = [
        sql.chain("+", [sql.as_float(sql.number(own[0])), *predictor.terms(own[1:]), *shared])
        for own in np.atleast_2d(model._linear)
    ]
    probability = model.family.probability_sql(sql, etas, index)
    if not predictor.conditions:
        return probability
    return f"CASE WHEN {sql.chain('AND', list(predictor.conditions))} THEN {probability} END"


def _class_index(model: Any, event: Any) -> int:
    classes = model.classes.tolist()
    if event is None and model.event_index is None:
        raise ValueError(f"Say whose probability it is to be, as in event={classes[-1]!r}")
    if event is not None and event not in classes:
        raise ValueError(f"The model has no class {event!r}. {suggest(event, classes)}")
    return model.event_index if event is None else classes.index(event)


def _offset(model: Any, predictor: Predictor, name: str | None) -> list[str]:
    if (name := model.schema.columns.get("offset") if name is None else name) is None:
        if not model.schema.has_offset:
            return []
    elif not isinstance(name, str):
        raise TypeError(f"offset must be a column's name, not {type(name).__name__}")
    if model.family.n_predictors > 1:
        raise ValueError("An offset with a value for each class cannot be written as SQL")
    if name is None:
        raise ValueError("The model was fitted with an offset: name its column as offset=")
    return [predictor.column(name).text]


def _effects(sql: Dialect, grouping: Grouping, predictor: Predictor) -> list[str]:
    if grouping.kind == "strata":
        raise ValueError(
            "With strata a row's probability depends on the other rows, so no expression gives it"
        )
    found, otherwise = [], ZERO if grouping.is_random else sql.number(np.nan)
    columns = grouping.columns or [(name,) for name in grouping.names]
    for (name, *others), levels, effects in zip(
        columns, grouping.levels, grouping.effects, strict=True
    ):
        if others:
            raise ValueError(
                "Groups that cross several columns cannot be written as SQL. Join them in one."
            )
        branches = list(map(sql.number, effects))
        found.append(predictor.switch(predictor.column(name, levels), levels, branches, otherwise))
    return found
