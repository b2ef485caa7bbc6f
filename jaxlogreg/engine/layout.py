"""Laying a problem's rows out as pieces, so that few programs serve all row counts."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import jax
import numpy as np

from jaxlogreg.design.dense import Dense, FlatView
from jaxlogreg.design.matrix import Storage
from jaxlogreg.design.rows import Piece, block_rows
from jaxlogreg.engine import memory
from jaxlogreg.engine.problem import Problem
from jaxlogreg.engine.threads import n_cores

SMALL_ELEMENTS = 2**20
"""Up to this size, copying X costs less than driving its passes from the host."""


def center_of(problem: Problem) -> np.ndarray:
    """A point among the rows (M, d): the median of three, which is exact for a constant column."""
    X = problem.X if problem.is_stacked else problem.X[None]
    if problem.weights is None:
        first, middle, last = X[:, 0], X[:, problem.n_rows // 2], X[:, -1]
    else:
        used = problem.weights > 0 if problem.is_stacked else (problem.weights > 0).any(0)[None]
        start, stop = used.argmax(1), problem.n_rows - 1 - used[:, ::-1].argmax(1)
        halfway = (start + stop) // 2
        each = np.arange(len(X))
        halfway = np.where(used[np.arange(len(used)), halfway], halfway, start)
        first, middle, last = X[each, start], X[each, halfway], X[each, stop]
    median = np.maximum(np.minimum(first, last), np.minimum(np.maximum(first, last), middle))
    return median.astype(np.float64) * problem.free[:, :1].all()


def _piece(problem: Problem, X: Storage, capacity: int, block: int, label_dtype: Any) -> Piece:
    def copy(values: Any, dtype: Any) -> Any:
        return None if values is None else memory.padded(values, capacity, block, dtype, -1)

    weights, offset = copy(problem.weights, np.float64), copy(problem.offset, np.float64)
    return Piece(X, copy(problem.y, label_dtype), weights, offset, problem.n_rows, block)


def copied_piece(problem: Problem) -> Piece:
    """All rows in one float64 copy, at one of a few capacities."""
    n_rows, n_columns = problem.n_rows, problem.n_columns
    X = problem.X if problem.is_stacked else problem.X[None]
    if n_rows <= 256:
        capacity = block = 256
    elif n_rows <= 4096:
        capacity, block = 4096, min(block_rows(n_columns), 256)
    else:
        capacity, block = SMALL_ELEMENTS // max(n_columns, 1), block_rows(n_columns)
        while capacity < n_rows:
            capacity = 4 * max(capacity, block)
    values = memory.padded(X, capacity, block, np.float64, 1)
    return _piece(problem, Dense(values), capacity, block, np.float64)


def shared_pieces(problem: Problem) -> list[Piece]:
    """Pieces for threads, which read a contiguous X where it lies and in its own dtype."""
    X, (n_rows, n_columns) = problem.X, problem.X.shape
    block = block_rows(n_columns)
    if n_rows < 2 * block or problem.is_stacked or n_columns == 0:
        return [_on_device(copied_piece(problem))]
    if not (X.flags.forc and X.flags.aligned):
        X = np.ascontiguousarray(X)
    capacity = block
    while 4 * capacity * n_cores() <= n_rows:
        capacity *= 4
    n_pieces = min(-(-n_rows // (capacity * n_cores())) * n_cores(), n_rows // block)
    capacity *= 1 if n_pieces * capacity >= n_rows else 4
    edges = [n_rows * index // n_pieces for index in range(n_pieces + 1)]
    lines, skip = memory.whole_cache_lines(X)
    per_line = memory.ALIGNMENT // X.itemsize

    def view(start: int) -> FlatView:
        if not X.flags.c_contiguous:
            return FlatView(lines, skip + start, n_rows, n_columns)
        length, first = min(capacity * n_columns + per_line, len(lines)), skip + start * n_columns
        begin = min(first // per_line * per_line, len(lines) - length)
        return FlatView(lines[begin : begin + length], first - begin, None, n_columns)

    labels_only = replace(problem, X=np.broadcast_to(0.0, (n_rows, 0)))
    pieces = [
        _piece(labels_only.rows(slice(start, stop)), view(start), capacity, block, problem.y.dtype)
        for start, stop in pairwise(edges)
    ]
    return [_on_device(piece) for piece in pieces]


def pieces_like(model: Piece, problem: Problem) -> list[Piece]:
    """Copy a few rows into pieces that reuse the programs of `model`, where its layout allows."""
    capacity, block, n_columns = model.y.shape[-1], model.block_rows, problem.n_columns
    per_line = memory.ALIGNMENT // problem.X.itemsize
    pieces = []
    for start in range(0, problem.n_rows, capacity):
        part = problem.rows(slice(start, start + capacity))
        length = capacity * n_columns + per_line
        flat = memory.padded(part.X.ravel(), length, block * n_columns, part.X.dtype, 0)
        view = FlatView(flat, 0, None, n_columns)
        pieces.append(_on_device(_piece(part, view, capacity, block, part.y.dtype)))
    return pieces


def _on_device(piece: Piece) -> Piece:
    """Hand the buffers over once. Counts stay Python numbers, which the host can read for free."""
    return jax.tree.map(
        lambda leaf: jax.device_put(leaf) if isinstance(leaf, np.ndarray) else leaf, piece
    )
