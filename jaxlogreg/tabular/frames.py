"""A whole data frame as X, and one of its columns as an array.

narwhals is imported only once a frame is at hand, so that arrays never pay for it.
"""

import sys
from contextlib import suppress
from typing import Any

import numpy as np
lazy import narwhals as nw
lazy import pandas as pd

from jaxlogreg.tabular.levels import Categorical, OrderedLevels
lazy from jaxlogreg.tabular.columns import Table, read_series
lazy from jaxlogreg.tabular.encoder import Encoder
lazy from jaxlogreg.tabular.expressions import Expression
lazy from jaxlogreg.tabular.gaps import PLAIN, Excerpt, Handling
lazy from jaxlogreg.tabular.learning import learn_encoder


def is_frame(obj: Any) -> bool:
    """Whether `obj` is a pandas, Polars or Arrow table."""
    if not hasattr(type(obj), "columns"):
        return False
    return isinstance(nw.from_native(obj, pass_through=True), nw.DataFrame | nw.LazyFrame)


def column_names(frame: Any) -> list[Any]:
    """The names of a frame's columns. An Arrow table's `columns` are its values."""
    if hasattr(type(frame), "collect_schema"):  # A lazy Polars frame warns about `columns`.
        return list(frame.collect_schema())
    return list(frame.column_names if hasattr(type(frame), "column_names") else frame.columns)


def collected(data: Any) -> Any:
    """A lazy frame with its rows computed; anything else as it is."""
    return data.collect() if hasattr(type(data), "collect") and is_frame(data) else data


def encode_frame(
    frame: Any, *, intercept: bool = True, handling: Handling | None = None
) -> tuple[Encoder, Any]:
    """Every column as a term. A large X with categories is a CSR array, any other dense."""
    table, handling = Table(frame), handling or PLAIN
    names = tuple(table.names)
    if names and not table.n_rows:
        raise ValueError("The data has no rows.")
    if not handling.fills and (X := table.finite_floats(names)) is not None:
        return Encoder.of_numbers(names), X
    excerpt = Excerpt.of(table, names)
    for name, gap in () if handling.fills else excerpt.gaps.items():
        raise ValueError(
            f"Column {name!r} has a missing value in row {gap.argmax()} (counted from 0). "
            "Pass missing='indicate' to keep such rows, or use fit_formula, which leaves them out."
        )
    expressions = [Expression.of_column(name) for name in names]
    terms = [(i,) for i in range(len(names))]
    encoder, values = learn_encoder(
        expressions, terms, excerpt, intercept=intercept, handling=handling
    )
    return encoder, encoder.encode(excerpt, values)


def column_values(values: Any) -> tuple[np.ndarray, tuple[Any, ...] | None]:
    """A column in any form as an array (missing: NaN or None), and a categorical's level order."""
    if is_frame(values) and len(names := column_names(values)) == 1:
        values = collected(values)[names[0]]
    if type(values).__name__ in ("Categorical", "CategoricalIndex"):
        values = pd.Series(values)
    if hasattr(values, "to_numpy"):
        series = nw.from_native(values, pass_through=True, allow_series=True)
        if isinstance(series, nw.Series):
            # Dates and UUIDs are no features, but they serve as labels and clusters.
            with suppress(TypeError):
                column = read_series(series, str(series.name))
                return column.labels(), level_order(column.values)
    array = np.asarray(values)
    if array.dtype.kind == "U" and not isinstance(values, np.ndarray):
        array = np.array(values, dtype=object)  # NumPy would turn NaN among texts into "nan".
    missing: Any = np.ma.getmask(values) if np.ma.isMaskedArray(values) else False
    if array.dtype.kind in "mM":
        missing = missing | np.isnat(array)
    elif array.dtype == object and "pandas" in sys.modules:  # Only pandas makes NA and NaT.
        missing = missing | pd.isna(array)
    if np.any(missing):
        is_number = array.dtype.kind in "biuf"
        array = np.where(missing, np.nan if is_number else None, array)  # type: ignore[arg-type]
    return array, None


def level_order(values: np.ndarray | Categorical) -> tuple[Any, ...] | None:
    if not (isinstance(values, Categorical) and values.declared):
        return None
    return (OrderedLevels if values.ordered else tuple)(values.used_levels())
