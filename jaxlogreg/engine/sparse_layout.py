"""Laying out a CSR matrix as blocks of fixed-width segments."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.design.dense import Dense
from jaxlogreg.design.matrix import Matrix
from jaxlogreg.design.overlay import Overlay
from jaxlogreg.design.rows import Block
from jaxlogreg.design.sparse import CHUNK, Sparse
from jaxlogreg.engine import memory
from jaxlogreg.engine.problem import Problem
from jaxlogreg.engine.threads import in_threads
from jaxlogreg.solvers.choice import MAX_DENSE_PARAMETERS

BLOCK_PREDICTORS = 2**17
"""A block's linear predictors are all held at once; this many stay near the cache."""
PROBE_ROWS = 256


class Segmenting(NamedTuple):
    """The columns that are held densely, and the width of the segments that hold the rest."""

    dense_columns: np.ndarray
    width: int

    @classmethod
    def of(cls, X: Any) -> "Segmenting":
        dense_columns = _dense_columns(X)
        lengths = np.maximum(np.diff(X.indptr) - len(dense_columns), 0)
        return cls(dense_columns, _segment_width(lengths))

    def counts(self, X: Any) -> np.ndarray:
        """At most this many segments for each row."""
        return -(-np.diff(X.indptr) // self.width)

    def expected(self, X: Any, n_rows: int) -> int:
        """A generous number of segments for `n_rows` rows like those of X."""
        return int(2 * n_rows * self.counts(X).mean())


def sparse_blocks(problem: Problem, multiple_of: int) -> list[Block]:
    """Blocks of one shape. With `multiple_of` zero, a single block."""
    X, n_rows = problem.X, problem.n_rows
    n_blocks = 1
    if multiple_of:
        wanted = n_rows * problem.loss.n_outputs * problem.n_models / BLOCK_PREDICTORS
        # Every block adds a whole gradient, so it should hold many more entries than columns.
        wanted = min(wanted, X.nnz / (8 * problem.n_columns + 1))
        n_blocks = min(max(math.ceil(wanted / multiple_of), 1) * multiple_of, n_rows)
    laid_out_from, parts = problem.layouts.get(n_blocks, (None, None))
    if laid_out_from is not X:
        parts = _parts(X, n_blocks)
        problem.layouts[n_blocks] = X, parts
    return list(in_threads(lambda part: _block(problem, part), parts))


class _Part(NamedTuple):
    """`rows` says which rows of X the `matrix` holds, and in what order."""

    matrix: Matrix
    rows: Any
    row_capacity: int


def _parts(X: Any, n_blocks: int) -> list[_Part]:
    edges = [X.shape[0] * index // n_blocks for index in range(n_blocks + 1)]
    segmenting = Segmenting.of(X)
    row_capacity = memory.rounded_up(-(-X.shape[0] // n_blocks), steps_per_doubling=4)
    n_segments = np.add.reduceat(segmenting.counts(X), edges[:-1], dtype=np.int64)
    capacity = _capacity(int(n_segments.max()))

    def part(rows: tuple[int, int]) -> _Part:
        return _part(X, rows[0], rows[1], *segmenting, row_capacity, capacity)

    return list(in_threads(part, list(pairwise(edges))))


def one_block(
    problem: Problem, segmenting: Segmenting, row_capacity: int, fewest_segments: int
) -> Block:
    """All rows, in a block whose shape they change only if they outgrow it."""
    capacity = _capacity(max(int(segmenting.counts(problem.X).sum()), fewest_segments))
    return _block(problem, _part(problem.X, 0, problem.n_rows, *segmenting, row_capacity, capacity))


def _capacity(n_segments: int) -> int:
    return CHUNK * 4 ** math.ceil(math.log(n_segments // CHUNK + 1, 4) + 1e-9)


def _dense_columns(X: Any) -> np.ndarray:
    """Full columns may need centring, and many half-full ones are faster in a matrix product."""
    if X.shape[1] > MAX_DENSE_PARAMETERS:
        return np.empty(0, int)
    probe = X[:: max(X.shape[0] // PROBE_ROWS, 1)]
    shares = np.bincount(probe.indices, minlength=X.shape[1]) / probe.shape[0]
    mostly_full = np.flatnonzero(shares > 0.5)
    return mostly_full if len(mostly_full) >= 16 else np.flatnonzero(shares == 1)


def _segment_width(lengths: np.ndarray) -> int:
    longest, mean = int(lengths.max()), lengths.mean()
    if longest <= min(16, 1.5 * mean + 1):
        return max(longest, 1)
    return 2 if mean < 2 else 4 if mean < 16 else 8


def _part(
    X: Any,
    start: int,
    stop: int,
    dense_columns: np.ndarray,
    width: int,
    row_capacity: int,
    capacity: int,
) -> _Part:
    n_columns, rows = X.shape[1], slice(start, stop)
    pointers = X.indptr[start : stop + 1]
    lengths = np.diff(pointers)
    if n_columns <= MAX_DENSE_PARAMETERS and lengths.max() > 3 * width:
        # XᵀWX costs each chunk as much as its longest row, so like rows go together.
        rows = start + np.argsort((lengths // width).astype(np.uint16), kind="stable")  # type: ignore[assignment]
        X = X[rows]
        pointers = X.indptr
    entries = slice(pointers[0], pointers[-1])
    columns, values, lengths = X.indices[entries], X.data[entries], np.diff(pointers)

    top = None
    if len(dense_columns):
        slot_of = np.full(n_columns, -1, np.int32)
        slot_of[dense_columns] = np.arange(len(dense_columns))
        slot = slot_of.take(columns)
        moved = np.flatnonzero(slot >= 0)
        row = np.arange(len(lengths), dtype=np.int32).repeat(lengths).take(moved)
        top = memory.aligned_empty((1, len(dense_columns), row_capacity), np.float64)
        top[:] = 0
        top[0, slot.take(moved), row] = values.take(moved)
        stays = slot < 0
        columns, values = columns[stays], values[stays]
        lengths = lengths - np.bincount(row, minlength=len(lengths))
    sparse = _segments(columns, values, lengths, n_columns, width, row_capacity, capacity)
    matrix = sparse if top is None else Overlay(sparse, Dense(top, columnar=True), dense_columns)
    return _Part(matrix, rows, row_capacity)


def _block(problem: Problem, part: _Part) -> Block:
    def per_row(given: Any) -> Any:
        if given is None:
            return None
        size = part.row_capacity
        return memory.padded(given[..., part.rows], size, size, np.float64, -1)

    ones = np.broadcast_to(1.0, (1, problem.n_rows))
    return Block(
        part.matrix,
        per_row(problem.y),
        per_row(ones if problem.weights is None else problem.weights),
        per_row(problem.offset),
    )


def _segments(
    columns: np.ndarray,
    values: np.ndarray,
    lengths: np.ndarray,
    n_columns: int,
    width: int,
    row_capacity: int,
    capacity: int,
) -> Sparse:
    counts = -(-lengths // width)
    ends = counts.cumsum()
    n_segments = int(ends[-1])
    n_chunks = -(-n_segments // CHUNK)
    used = n_chunks * CHUNK

    n_filled = np.full(n_segments, width)
    n_filled[ends[counts > 0] - 1] = (lengths[counts > 0] - 1) % width + 1
    is_filled = np.tri(width + 1, width, -1, dtype=bool).take(n_filled, axis=0).ravel()

    def spread(entries: np.ndarray, dtype: Any) -> np.ndarray:
        buffer = memory.aligned_empty((capacity * width,), dtype)
        buffer[: used * width] = 0
        buffer[: n_segments * width][is_filled] = entries
        return buffer.reshape(1, capacity, width)

    row = memory.padded(np.arange(len(lengths)).repeat(counts), capacity, used, np.int32, 0)
    row_starts = np.full(row_capacity + 1, n_segments, np.int32)
    row_starts[: len(lengths)] = ends - counts
    return Sparse(
        spread(columns, np.int32), spread(values, np.float64), row, row_starts, n_chunks, n_columns
    )
