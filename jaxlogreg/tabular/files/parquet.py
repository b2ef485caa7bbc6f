"""Parquet files."""

import json
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from polars.exceptions import PanicException, PolarsError

from jaxlogreg.extras import import_extra

from .cells import whole_as_integers
from .names import IndexName
from .options import ReadOptions
from .plan import as_text
from .reader import Piece
from .source import reading_as

_SAMPLE_ROWS = 10_000
_parquet_errors = partial(reading_as, "Parquet", PolarsError, PanicException)


class ParquetReader:
    stores_types = True
    expected_rows = 0

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path = path
        with _parquet_errors():
            self._scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            self._stored = self._scan.collect_schema().names()
            pandas = json.loads(pl.read_parquet_metadata(path).get("pandas", "{}"))
        index, notes = pandas.get("index_columns", []), pandas.get("columns", [])
        named = [name for name in self._stored if not name.startswith("__index_level_")]
        self.names = [IndexName(name) if name in index else name for name in named]
        self._categorical = {n["field_name"] for n in notes if n["pandas_type"] == "categorical"}
        self._levels: dict[str, pl.Series] = {}

    def sample(self, columns: Sequence[str]) -> pl.DataFrame:
        with _parquet_errors():
            return self._typed(self._select(columns).head(_SAMPLE_ROWS).collect())

    def pieces(
        self, columns: Sequence[str], numbers: Collection[str], rows: int | None
    ) -> Iterator[Piece]:
        row = 1
        with _parquet_errors():
            for part in self._batches(columns, rows) if rows else [self._select(columns).collect()]:
                lines = pl.int_range(row, row := row + len(part), eager=True).alias("row")
                yield Piece(self._typed(pl.DataFrame(part)), lines)

    def _select(self, columns: Sequence[str]) -> pl.LazyFrame:
        # By position, because Polars takes some names for patterns.
        wanted = set(columns)
        return self._scan.select(pl.nth([j for j, n in enumerate(self._stored) if n in wanted]))

    def _batches(self, columns: Sequence[str], rows: int) -> Iterator[Any]:
        """pyarrow decodes page by page, whereas Polars holds whole row groups."""
        parquet = import_extra("pyarrow.parquet", "Reading Parquet in chunks or with categoricals")
        with self._path.open("rb") as stream:
            file = parquet.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 16)
            yield from file.iter_batches(rows, columns=list(columns))

    def _typed(self, cells: pl.DataFrame) -> pl.DataFrame:
        """pandas' categoricals, but for flags, as enums. The file keeps the order only of text."""
        for name in self._categorical & set(cells.columns):
            if name not in self._levels and cells.height:
                parts = (batch[0] for batch in self._batches([name], 1 << 20))
                own = [pl.Series(getattr(p, "dictionary", None) or p.unique()) for p in parts]
                self._levels[name] = pl.concat(own).drop_nulls().unique(maintain_order=True)
            if (levels := self._levels.get(name)) is not None and set(levels[:3]) - {0, 1}:
                levels = levels if levels.dtype == pl.String else levels.sort()
                texts = as_text(whole_as_integers(levels) if levels.dtype.is_float() else levels)
                column = cells[name].alias("").cast(levels.dtype).replace_strict(levels, texts)
                cells = cells.with_columns(column.cast(pl.Enum(texts)).alias(name))
        return cells
