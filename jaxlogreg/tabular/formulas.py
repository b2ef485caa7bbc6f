"""An R-style formula and a data frame as X, y and the other per-row values of a fit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import pandas as pd

from jaxlogreg.tabular.columns import Column, Table, Values
from jaxlogreg.tabular.encoder import Encoder, columns_of, present_rows, sum_offsets
from jaxlogreg.tabular.expressions import Expression
from jaxlogreg.tabular.frames import column_values, level_order
from jaxlogreg.tabular.gaps import PLAIN, Excerpt, Handling
from jaxlogreg.tabular.learning import learn_encoder
from jaxlogreg.tabular.levels import Categorical
from jaxlogreg.tabular.syntax import called_name, parse
from jaxlogreg.tabular.terms import expand_terms, split_arguments, split_sides


@dataclass(frozen=True)
class FormulaData:
    encoder: Encoder
    X: Any
    y: np.ndarray
    level_order: tuple[Any, ...] | None
    intercept: bool
    kept: np.ndarray | None  # The indices of the rows used; None if all are.
    n_dropped: int
    columns: dict[str, np.ndarray | None]
    target: str


def encode_formula(
    formula: str,
    data: Any,
    *,
    columns: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
    reserved: Iterable[str] = (),
    has_constant: bool = False,
    handling: Handling = PLAIN,
) -> FormulaData:
    """Learn and encode a formula on the rows of `data` that have every value it needs.

    `columns` holds further per-row values, each a column's name, an array or None. They come back
    cut to the rows used, with offset() terms added to "offset" and cbind()'s total as "trials".
    `context` holds constants and functions that the formula may name. A `.` does not stand for the
    `reserved` columns. If the model `has_constant` of its own, categories are coded as beside one.
    """
    target, right = split_sides(formula)
    if isinstance(data, Mapping):
        data = pd.DataFrame(data)
    table, columns = Table(data), columns or {}

    def read(source: str) -> Expression:
        expression = Expression.parse(source, table.names, context or {})
        table.require(expression.columns)
        return expression

    responses = [read(source) for source in _response_sources(target, table, columns)]
    taken = {*columns_of(responses), *(v for v in columns.values() if isinstance(v, str))}
    taken.update(reserved)
    model = expand_terms(right, read, [name for name in table.names if name not in taken])
    for expression in model.expressions:
        if expression.source == responses[0].source:
            raise ValueError(f"The response {expression.source!r} is also among the terms.")

    used = columns_of([*responses, *model.expressions, *model.offsets])
    needed = columns_of([*responses, *model.offsets]) if handling.fills else used
    extras = {k: _extra_column(k, v, table) for k, v in columns.items() if v is not None}
    missing = table.missing(needed)
    for extra in extras.values():
        missing |= extra.missing
    if missing.all():
        empty = [name for name in needed if table.n_rows and table[name].missing.all()]
        cause = f": column {empty[0]!r} is empty" if empty else ""
        is_curable = table.n_rows and not (empty or handling.fills)
        hint = " missing='indicate' keeps rows with gaps in their terms." if is_curable else ""
        raise ValueError(f"No row has every value that the formula needs{cause}.{hint}")
    kept = present_rows(missing)
    excerpt = Excerpt.of(table, used, kept)
    values = excerpt.data

    per_row: dict[str, Any] = dict.fromkeys(columns)
    for key, extra in extras.items():
        per_row[key] = _labels(extra.values if kept is None else extra.values[kept])
    response, *failures = (r.evaluate(values, kept, learn=True) for r in responses)
    y = _labels(response)
    if y.ndim != 1:
        raise ValueError(f"The response {target!r} must be one column.")
    if failures:
        counts = [_numbers(_labels(part), repr(target)) for part in (response, *failures)]
        if min(part.min() for part in counts) < 0:
            raise ValueError(f"{target!r} holds a negative count.")
        per_row["trials"] = counts[0] + counts[1]
    if model.offsets:
        offset = sum_offsets(model.offsets, values, kept, learn=True)
        given = per_row.get("offset")
        per_row["offset"] = offset if given is None else offset + _numbers(given, "offset")

    encoder, factors = learn_encoder(
        model.expressions,
        model.terms,
        excerpt,
        intercept=model.intercept or has_constant,
        offsets=model.offsets,
        code_booleans=True,
        handling=handling,
    )
    return FormulaData(
        encoder=encoder,
        X=encoder.encode(excerpt, factors),
        y=y,
        level_order=level_order(response),
        intercept=model.intercept,
        kept=kept,
        n_dropped=table.n_rows - len(y),
        columns=per_row,
        target=target if failures else responses[0].source,
    )


def _response_sources(target: str, table: Table, columns: Mapping[str, Any]) -> list[str]:
    if target in table.names:
        return [f"`{target}`"]
    if called_name(parse(target)) != "cbind":
        return [target]
    if len(sources := split_arguments(target)) != 2:
        raise ValueError(f"{target!r} must have the form cbind(successes, failures).")
    if columns.get("trials") is not None:
        raise ValueError(f"{target!r} already gives the trials: leave out trials=.")
    return sources


def _extra_column(key: str, given: Any, table: Table) -> Column:
    if isinstance(given, str):
        return table[given]
    values, _ = column_values(given)
    if values.shape != (table.n_rows,):
        raise ValueError(
            f"{key} must be a column's name or hold one value for each of the "
            f"{table.n_rows:,} rows, but has shape {values.shape}."
        )
    if values.dtype != object:  # Spares those who use Polars the import of pandas.
        return Column(values, values != values)
    return Column(values, pd.isna(values))


def _labels(values: Values) -> np.ndarray:
    return values.labels() if isinstance(values, Categorical) else values


def _numbers(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype.kind not in "biuf" or values.ndim != 1:
        raise ValueError(f"{name} must hold numbers.")
    return values.astype(np.float64, copy=False)
