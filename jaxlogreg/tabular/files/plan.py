"""Which columns of a table to read, and what each holds."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import polars as pl

from .cells import holds_numbers, to_numbers, without_missing
from .labels import Spellings
from .names import resolve_column
from .options import ReadOptions
from .reader import Reader

TextColumns = Iterable[str] | Mapping[str, Iterable[str]]


def as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        raise ValueError(f"column {column.name!r} holds {column.dtype}, not numbers or text.")
    return column.cast(pl.String)


class Plan:
    """`sources` maps each name that was asked for to the name in the current file."""

    def __init__(
        self,
        reader: Reader,
        options: ReadOptions,
        columns: Sequence[str] | None,
        text_columns: TextColumns,
        number_columns: Iterable[str],
    ) -> None:
        self._options, self._stores_types = options, reader.stores_types
        self.sources = {name: name for name in (reader.names if columns is None else columns)}
        self.locate(reader)
        levels = text_columns if isinstance(text_columns, Mapping) else {}
        texts = {resolve_column(reader.names, name): levels.get(name, ()) for name in text_columns}
        numbers = {resolve_column(reader.names, name) for name in number_columns}
        self._spellings = partial(Spellings, options=options, exact=reader.stores_types)
        self._labels = {n: self._spellings(texts[s]) for n, s in self.sources.items() if s in texts}
        self.numbers = {n for n, s in self.sources.items() if s in numbers and s not in texts}
        self._declared = self.numbers | set(self._labels)
        self._dtypes: dict[str, pl.DataType] = {}
        self.empty: set[str] = set()
        sample = reader.sample(self.wanted())
        for name, source in self.sources.items():
            self.classify(sample.get_column(source).alias(name))

    def locate(self, reader: Reader) -> None:
        """Find the columns in a file; files may order and spell them differently."""
        names, known = reader.names, set(reader.names)
        self.sources = {n: n if n in known else resolve_column(names, n) for n in self.sources}

    def wanted(self) -> list[str]:
        return list(dict.fromkeys(self.sources.values()))

    def numbers_in_file(self) -> set[str]:
        return {self.sources[name] for name in self.numbers - self.empty}

    def classify(self, column: pl.Series) -> None:
        name = column.name
        if name in self._declared:
            return
        is_number = column.dtype.is_numeric()
        if column.dtype.is_integer() and (column.alias("").cast(pl.Float64).abs() > 2**53).any():
            is_number = False  # A float cannot tell such ids apart.
        if column.dtype in (pl.String, pl.Categorical, pl.Null):
            cells = without_missing(column.alias("").cast(pl.String), self._options).drop_nulls()
            is_number = holds_numbers(cells, self._options)
            if self._stores_types and column.dtype != pl.Null:
                # Text stays text, unless a stray word is all that made it so.
                is_number &= cells.cast(pl.Float64, strict=False).has_nulls()
            if cells.is_empty():
                self.empty.add(name)
            if not is_number:
                self._labels.setdefault(name, self._spellings())
        (self.numbers.add if is_number else self.numbers.discard)(name)

    def convert(self, column: pl.Series, lines: pl.Series) -> pl.Series:
        name = column.name
        if name in self.numbers:
            is_plain = column.dtype.is_numeric() or column.dtype == pl.Boolean
            return to_numbers(column if is_plain else as_text(column), lines, self._options)
        if name in self._labels:
            return self._labels[name].tidy(as_text(column))
        dtype = self._dtypes.setdefault(column.name, column.dtype)
        if column.dtype != dtype:
            raise ValueError(
                f"column {column.name!r} holds {column.dtype} here, but {dtype} in an earlier file."
            )
        if dtype == pl.Enum:
            column = column.set(without_missing(as_text(column), self._options).is_null(), None)
        return column
