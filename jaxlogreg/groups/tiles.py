"""Groups side by side in rectangles, so that NumPy takes thousands of them in one call."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxlogreg.planning import partition
from jaxlogreg.rows.threads import in_threads


def sort_by_group(codes: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows in the order of their groups, and where each group starts, in linear time."""
    pointers = np.arange(len(codes) + 1, dtype=np.int32 if len(codes) < 2**31 - 1 else np.int64)
    marks = np.ones(len(codes), bool), codes, pointers
    by_group = sparse.csc_array(marks, (n_groups, len(codes))).tocsr()
    return by_group.indices.astype(np.intp), by_group.indptr


def dense_rows(X: Any, rows: np.ndarray) -> np.ndarray:
    """A float64 copy (d, *rows.shape)."""
    if not isinstance(X, np.ndarray):
        return X[rows.ravel()].toarray("F").T.reshape(-1, *rows.shape).astype(float, copy=False)
    found = X.T.take(rows, 1) if X.flags.f_contiguous else np.moveaxis(X[rows], -1, 0)
    return np.ascontiguousarray(found, np.float64)


class Layout(NamedTuple):
    """`rows` is (groups, width). A short group repeats its first row, where it `is_row` no more."""

    groups: np.ndarray
    rows: np.ndarray
    is_row: np.ndarray


def lay_out(codes: np.ndarray, depths: np.ndarray, per_row: int) -> Iterator[Layout]:
    """Each row of a group takes `depths` times `per_row` numbers. A depth of 0 leaves it out."""
    order, starts = sort_by_group(codes, len(depths))
    sizes = np.diff(starts)
    groups = np.flatnonzero(sizes * depths)
    step = np.log(partition.tile_ratio(int(sizes @ depths)))
    by_size, by_depth = (np.log(own[groups]) // step for own in (sizes, depths))
    kinds = (by_size * 256 + by_depth).astype(np.uint16)
    for kind in np.flatnonzero(np.bincount(kinds)):
        alike = groups[kinds == kind]
        each = int(sizes[alike].max() * depths[alike].max())
        for own in np.array_split(alike, partition.n_tiles(len(alike), each, per_row)):
            places = np.arange(sizes[own].max())
            is_row = places < sizes[own, None]
            yield Layout(own, order[starts[own, None] + places * is_row], is_row)


class Tiles[T]:
    """What `make` gives for each layout: kept if it is small, and otherwise made for each pass."""

    def __init__(self, layouts: list[Layout], make: Callable[[Layout], T], n_columns: int) -> None:
        n_elements = sum(own.rows.size for own in layouts)
        self.layouts, self._make, self._kept = layouts, make, dict[int, T]()
        self._is_kept = n_elements * n_columns <= 4 * partition.KEPT_ELEMENTS
        self._map: Any = in_threads if n_elements >= partition.TILE_THREADS_FROM else map

    def map(self, work: Callable[[int, T], Any]) -> Iterator[Any]:
        def run(index: int) -> Any:
            tile = self._kept[index] if index in self._kept else self._make(self.layouts[index])
            if self._is_kept:
                self._kept[index] = tile
            return work(index, tile)

        return self._map(run, range(len(self.layouts)))
