"""Reading the columns of any data frame as NumPy arrays or integer codes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
lazy import narwhals as nw

from jaxlogreg.tabular.levels import LARGEST_EXACT, Categorical, plain_level, suggest

Values = np.ndarray | Categorical


@dataclass(frozen=True)
class Column:
    """`values` holds a placeholder wherever `missing` is true."""

    values: Values
    missing: np.ndarray

    def labels(self) -> np.ndarray:
        """The values as one array, with NaN or None where they are missing."""
        if isinstance(self.values, Categorical):
            return self.values.labels()
        if not self.missing.any():
            return self.values
        are_ids = self.values.dtype.kind in "iu" and abs(self.values).max() > LARGEST_EXACT
        blank: Any = None if are_ids else np.nan
        return np.where(self.missing, blank, self.values)


class Table:
    """A data frame whose columns are found by name and converted at most once."""

    def __init__(self, frame: Any) -> None:
        wrapped = nw.from_native(frame, pass_through=True)
        if isinstance(wrapped, nw.LazyFrame):
            wrapped = wrapped.collect()
        if not isinstance(wrapped, nw.DataFrame):
            raise TypeError(
                "Columns are matched by name, so the data must be a pandas, Polars or Arrow "
                f"data frame, not {type(frame).__name__}."
            )
        self._frame = wrapped
        self.n_rows = len(wrapped)
        # pandas also allows numbers as names.
        self.names = {str(name): name for name in wrapped.columns}
        if len(self.names) < len(wrapped.columns):
            raise ValueError("Two columns have the same name when written as text.")
        self._columns: dict[str, Column] = {}

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.names:
                raise ValueError(
                    f"The data has no column {name!r}. {suggest(name, list(self.names))}"
                )

    def __getitem__(self, name: str) -> Column:
        if name not in self._columns:
            self.require([name])
            self._columns[name] = read_series(self._frame.get_column(self.names[name]), name)
        return self._columns[name]

    def missing(self, names: Iterable[str]) -> np.ndarray:
        """Which rows lack a value in any of these columns."""
        missing = np.zeros(self.n_rows, dtype=bool)
        for name in names:
            missing |= self[name].missing
        return missing

    def values(self, names: Iterable[str], rows: np.ndarray | None) -> dict[str, Values]:
        return {n: self[n].values if rows is None else self[n].values[rows] for n in names}

    def finite_floats(self, names: Sequence[str]) -> np.ndarray | None:
        """These columns as one matrix, a view if possible; None unless all are finite floats."""
        self.require(names)
        schema, keys = self._frame.schema, [self.names[name] for name in names]
        if not keys or not all(schema[key].is_float() for key in keys):
            return None
        if self._frame.implementation.is_pandas():  # narwhals would copy it.
            native = self._frame.to_native()
            matrix = (native if keys == list(schema) else native.loc[:, keys]).to_numpy()
        elif keys == list(schema):
            matrix = self._frame.to_numpy()
        else:  # Not by `select`, which takes a name such as "*" for a pattern.
            matrix = np.stack([self._frame.get_column(key).to_numpy() for key in keys]).T
        if matrix.dtype not in (np.float32, np.float64):
            return None
        with np.errstate(all="ignore"):
            # A product reads on every core, which a sum does not.
            total = (matrix @ np.ones(len(keys), matrix.dtype)).sum()
        return matrix if np.isfinite(total) else None


def read_series(series: nw.Series[Any], name: str) -> Column:
    if series.dtype == nw.Unknown and hasattr(series.to_native(), "sparse"):
        series = nw.from_native(series.to_native().sparse.to_dense(), series_only=True)
    dtype = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        return _read_numbers(series)
    if dtype in (nw.String, nw.Categorical, nw.Enum, nw.Object):
        if series.implementation.is_pandas():
            return _read_pandas_labels(series.to_native(), name)
        if dtype != nw.Object:
            return _read_labels(series)
    if series.null_count() == len(series):
        return Column(np.zeros(len(series)), np.ones(len(series), dtype=bool))
    raise _unusable(name, str(dtype))


def _read_numbers(series: nw.Series[Any]) -> Column:
    if series.dtype == nw.Decimal:
        series = series.cast(nw.Float64)
    if series.dtype.is_float():
        values = np.asarray(series.to_numpy())
        return Column(values, np.isnan(values))
    if not series.null_count():
        return Column(series.to_numpy(), np.zeros(len(series), dtype=bool))
    filled = series.fill_null(False if series.dtype == nw.Boolean else 0)
    return Column(filled.to_numpy(), series.is_null().to_numpy())


def _read_labels(series: nw.Series[Any]) -> Column:
    text, is_ordered = series.cast(nw.String), False
    # A Polars Categorical has no order of its own; an Enum and an Arrow dictionary do.
    if isinstance(dtype := series.dtype, nw.Enum):
        levels = texts = list(dtype.categories)
        is_ordered = True
    elif dtype == nw.Categorical and series.implementation.is_pyarrow():
        own = series.to_native().combine_chunks().dictionary.drop_null()
        levels, texts = own.to_pylist(), own.cast("string").to_pylist()
        is_ordered = series.to_native().type.ordered
    else:
        levels = texts = sorted(text.unique().drop_nulls().to_list())
    codes = np.full(len(series), -1, dtype=np.int32)
    if levels:
        numbers = list(range(len(levels)))
        codes = text.replace_strict(texts, numbers, default=-1, return_dtype=nw.Int32).to_numpy()
    values = Categorical(codes, tuple(map(plain_level, levels)), dtype != nw.String, is_ordered)
    return Column(values, codes < 0)


def _read_pandas_labels(series: Any, name: str) -> Column:
    if series.dtype.name == "category":
        codes = series.cat.codes.to_numpy().astype(np.int32)
        levels = tuple(map(plain_level, series.cat.categories))
        return Column(Categorical(codes, levels, ordered=bool(series.cat.ordered)), codes < 0)
    codes, uniques = series.factorize()
    found, missing = uniques.tolist(), codes < 0
    if not any(isinstance(value, str) for value in found):
        if found and all(isinstance(value, bool | np.bool_) for value in found):
            return Column(np.array([*found, False])[codes], missing)
        if found and all(isinstance(value, Integral) for value in found):
            exact = np.array([*map(int, found), int(found[0])])
            if exact.dtype.kind in "iu":
                return Column(exact[codes], missing)
        if all(isinstance(value, Real | Decimal) for value in found):
            return Column(np.array([*found, 0], dtype=np.float64)[codes], missing)
    for value in found:
        if not isinstance(value, str | Real | np.bool_):
            raise _unusable(name, type(value).__name__)
    texts = tuple(map(str, found))
    values = Categorical(codes.astype(np.int32), texts, declared=False)
    return Column(values.with_levels(sorted(set(texts)), name), missing)


def _unusable(name: str, kind: str) -> TypeError:
    return TypeError(
        f"Column {name!r} holds values of type {kind}. Leave it out, or convert it to numbers "
        "(for a date: the year, or days since a start), booleans, text or categories."
    )
