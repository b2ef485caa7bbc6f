"""Data at the sizes where memory is what is measured."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.data import draw_labels, features, scaled
from benchmarks.problem import Problem

ROW_GROUP = 2**17


@dataclass
class ParquetFiles:
    """Ten files of 50 columns and a label, so that the first is a tenth of the rows."""

    rows_per_file: int

    def save(self, folder: Path) -> None:
        import polars as pl

        rng = np.random.default_rng(0)
        coef = rng.normal(0, 2 / np.sqrt(50), 50)
        for index in range(10):
            X = features(rng, self.rows_per_file, 50, 0.8)
            frame = pl.DataFrame(X, orient="row").with_columns(y=draw_labels(rng, X @ coef - 1))
            frame.write_parquet(folder / f"{index}.parquet", row_group_size=ROW_GROUP)


def parquet(scale: float) -> ParquetFiles:
    return ParquetFiles(scaled(2_000_000, scale))


def square_sparse(scale: float) -> Problem:
    """A million rows and columns, with 50 entries in each row."""
    rng = np.random.default_rng(0)
    n = scaled(1_000_000, scale, 1000)
    # One entry in each fiftieth of the columns, so that a row's are sorted and distinct.
    columns = rng.integers(n // 50, size=(n, 50), dtype=np.int32)
    columns += np.arange(50, dtype=np.int32) * (n // 50)
    starts = np.arange(n + 1, dtype=np.int32) * 50
    X = sparse.csr_matrix((rng.standard_normal(50 * n), columns.ravel(), starts), (n, n))
    return Problem("binary", X, draw_labels(rng, X @ rng.normal(0, 0.3, n)), alpha=1.0)
