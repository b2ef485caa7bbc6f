"""Parquet files."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from .options import ReadOptions
from .reader import Piece
from .source import import_extra

_SAMPLE_ROWS = 10_000


class ParquetReader:
    stores_types = True

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path = path
        with _parquet_errors():
            self._scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            self._stored = self._scan.collect_schema().names()
        # pandas stores an unnamed index under such a name.
        self.names = [name for name in self._stored if not name.startswith("__index_level_")]

    def sample(self, columns: Sequence[str]) -> pl.DataFrame:
        with _parquet_errors():
            return self._select(columns).head(_SAMPLE_ROWS).collect()

    def pieces(
        self, columns: Sequence[str], numbers: Collection[str], rows: int | None
    ) -> Iterator[Piece]:
        row = 1
        with _parquet_errors():
            for cells in (
                self._batches(columns, rows) if rows else [self._select(columns).collect()]
            ):
                yield Piece(cells, pl.int_range(row, row + cells.height, eager=True).alias("row"))
                row += cells.height

    def _select(self, columns: Sequence[str]) -> pl.LazyFrame:
        # By position, because Polars takes some names for patterns.
        wanted = set(columns)
        return self._scan.select(pl.nth([j for j, n in enumerate(self._stored) if n in wanted]))

    def _batches(self, columns: Sequence[str], rows: int) -> Iterator[pl.DataFrame]:
        """pyarrow decodes page by page, whereas Polars holds whole row groups."""
        parquet = import_extra("pyarrow.parquet", "Reading Parquet files in chunks")
        with self._path.open("rb") as stream:
            file = parquet.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 16)
            for batch in file.iter_batches(rows, columns=list(columns)):
                yield pl.DataFrame(batch)


@contextmanager
def _parquet_errors() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ValueError(
            f"cannot read this as Parquet ({str(error).splitlines()[0]}). "
            "Pass --format if it is something else."
        ) from error
