"""Laying a problem's rows out as pieces, so that few programs serve all row counts."""

import functools
from dataclasses import replace
from itertools import pairwise
from typing import Any

import jax
import numpy as np

from jaxlogreg.design.dense import ColumnMajorView, Dense, RowMajorView
from jaxlogreg.design.matrix import Storage
from jaxlogreg.design.overlay import Overlay
from jaxlogreg.design.rows import Piece, Rows, block_rows
from jaxlogreg.engine import memory, policy
from jaxlogreg.engine.problem import Problem
from jaxlogreg.engine.sparse_layout import sparse_blocks
from jaxlogreg.engine.threads import n_cores
from jaxlogreg.engine.widths import FEW_ROWS, MOST_MODELS, SMALL_ELEMENTS, is_sent_as_it_is

PIECE_ELEMENTS = 2**23
"""A thread's share of a pass comes in pieces of at most this size, to keep all threads busy."""


def center_of(problem: Problem) -> np.ndarray:
    """A point among the rows (M, d): the median of three, which is exact for a constant column."""
    n_rows = problem.n_rows
    if not problem.free[0, 0]:
        return np.zeros((1, problem.n_columns))
    rows = np.array([[0, n_rows // 2, n_rows - 1]])
    if problem.weights is not None:
        used = problem.weights > 0 if problem.is_stacked else (problem.weights > 0).any(0)[None]
        first, last = used.argmax(1), n_rows - 1 - used[:, ::-1].argmax(1)
        middle = (first + last) // 2
        rows = np.stack([first, np.where(used[range(len(used)), middle], middle, first), last], 1)
    if problem.is_stacked:
        three = np.array(problem.X[np.arange(len(problem.X))[:, None], rows])
    else:
        three = (problem.X[rows[0]].toarray() if problem.is_sparse else problem.X[rows[0]])[None]
    if problem.last_column is not None:
        three = three.repeat(problem.n_models, 0)
        three[..., -1] = problem.last_column[:, rows[0]]
    a, b, c = three.astype(np.float64, copy=False).swapaxes(0, 1)
    return np.maximum(np.minimum(a, c), np.minimum(np.maximum(a, c), b))


def piece(problem: Problem, X: Storage, capacity: int, block: int, label_dtype: Any) -> Piece:
    def copy(values: Any, dtype: Any) -> Any:
        return None if values is None else memory.padded(values, capacity, block, dtype, -1)

    weights, offset = copy(problem.weights, np.float64), copy(problem.offset, np.float64)
    if weights is None and capacity <= FEW_ROWS:
        weights = _unit_weights(capacity)
    return Piece(X, copy(problem.y, label_dtype), weights, offset, problem.n_rows, block)


@functools.cache
def _unit_weights(capacity: int) -> Any:
    """With these, weighted and unweighted fits share their programs."""
    with jax.enable_x64(True):
        return jax.device_put(np.ones((1, capacity)))


def copied_piece(problem: Problem, width: int = 0) -> Rows:
    """All rows in one float64 copy, at one of a few capacities, with zero columns up to `width`."""
    if problem.is_sparse:
        return sparse_blocks(problem, multiple_of=0)[0]
    n_rows, n_columns = problem.n_rows, problem.n_columns
    X = problem.X if problem.is_stacked else problem.X[None]
    if is_sent_as_it_is(problem):
        return _accelerator_piece(problem, X)
    if problem.is_stacked:
        return _stacked_piece(problem)
    width = max(width, n_columns)
    capacity, block = _capacity_and_block(problem, width)
    values = memory.aligned_empty((1, capacity, width), np.float64)
    values[:, :n_rows, :n_columns] = X
    values[:, :n_rows, n_columns:] = values[:, n_rows:block] = 0
    storage: Storage = Dense(values)
    if problem.last_column is not None:
        own = memory.padded(problem.last_column[:, None], capacity, block, np.float64, 2)
        storage = Overlay(storage, Dense(own, columnar=True), np.array([n_columns - 1]))
    return piece(problem, storage, capacity, block, np.float64)


def _capacity_and_block(problem: Problem, width: int) -> tuple[int, int]:
    n_rows, n_vectors = problem.n_rows, problem.n_models * problem.loss.n_outputs
    if n_rows <= FEW_ROWS:
        if n_rows <= 96 and width >= 48:  # empty rows would take most of the time
            return 96, 96
        return FEW_ROWS if width < 1024 else -(-n_rows // 256) * 256, 256
    block = min(block_rows(width + 2 * (n_vectors - 1)), FEW_ROWS)
    if problem.n_models > MOST_MODELS:  # spare capacity would cost every model's labels a page
        return memory.rounded_up(n_rows, 1), block
    capacity = SMALL_ELEMENTS // max(width // 2, 1)
    while capacity < n_rows:
        capacity = 4 * max(capacity, block)
    return capacity, block


def _stacked_piece(problem: Problem) -> Rows:
    """Column by column, which suits the many small products."""
    n_rows = problem.n_rows
    if problem.weights is None and n_rows <= 1024:
        capacity = block = -(-n_rows // 8) * 8
    else:  # these may be groups of many different row counts, which should share a program
        capacity, block = 4096, 256
        while capacity < n_rows:
            capacity *= 8
    values = memory.padded(problem.X.swapaxes(1, 2), capacity, block, np.float64, 2)
    return piece(problem, Dense(values, columnar=True), capacity, block, np.float64)


def _accelerator_piece(problem: Problem, X: Any) -> Rows:
    """Everything goes over once, in its own dtype, and is converted a large block at a time."""
    storage: Storage = Dense(X)
    if problem.last_column is not None:
        own = Dense(problem.last_column[:, None], columnar=True)
        storage = Overlay(storage, own, np.array([problem.n_columns - 1]))
    n_rows = problem.n_rows
    block = n_rows if problem.is_stacked else policy.current().block_rows(problem.shape, n_rows)
    weights, offset = (
        None if values is None else values.astype(np.float64, copy=False)
        for values in (problem.weights, problem.offset)
    )
    return _on_device(Piece(storage, problem.y, weights, offset, n_rows, block))


def shared_pieces(problem: Problem) -> list[Any]:
    """Pieces for threads, which read a contiguous X where it lies and in its own dtype."""
    if policy.current().is_accelerator:
        return [_on_device(copied_piece(problem))]
    if problem.is_sparse:
        return [_on_device(block) for block in sparse_blocks(problem, multiple_of=n_cores())]
    X, n_rows, n_columns = problem.X, problem.n_rows, problem.n_columns
    block = block_rows(n_columns + 4 * problem.n_models * problem.loss.n_outputs)
    has_few_rows = n_rows < (4 if X.size <= SMALL_ELEMENTS else 2) * block
    if has_few_rows or problem.is_stacked or problem.last_column is not None or not n_columns:
        return [_on_device(copied_piece(problem))]
    if not (X.flags.forc and X.flags.aligned):
        X = np.ascontiguousarray(X)
    lines, skip = memory.whole_cache_lines(X)
    # Seen from an aligned address, the last few rows of each column lie in the next column's place.
    n_viewed = n_rows - skip * (not X.flags.c_contiguous)
    per_core = -(-X.size // (PIECE_ELEMENTS * n_cores()))
    n_pieces, capacity = min(max(per_core * n_cores(), 2), n_viewed // block), block
    while capacity * n_pieces < n_rows:
        capacity *= 2
    edges = [n_viewed * index // n_pieces for index in range(n_pieces + 1)]
    per_line = memory.ALIGNMENT // X.itemsize

    def view(start: int) -> Storage:
        if not X.flags.c_contiguous:
            return ColumnMajorView(lines[: X.size].reshape(1, n_columns, n_rows), skip + start)
        length, first = min(capacity * n_columns + per_line, len(lines)), skip + start * n_columns
        begin = min(first // per_line * per_line, len(lines) - length)
        return RowMajorView(lines[begin : begin + length], first - begin, n_columns)

    labels_only = replace(problem, X=np.broadcast_to(0.0, (n_rows, 0)))
    pieces = [
        piece(labels_only.rows(slice(start, stop)), view(start), capacity, block, problem.y.dtype)
        for start, stop in pairwise(edges)
    ]
    return _on_device(pieces) + pieces_like(pieces[0], problem.rows(slice(n_viewed, None)))


def pieces_like(model: Any, problem: Problem) -> list[Piece]:
    """Copy a few rows into pieces that have the shapes of `model`, and so reuse its programs."""
    capacity, block = model.y.shape[-1], model.block_rows
    pieces = []
    for start in range(0, problem.n_rows, capacity):
        part = problem.rows(slice(start, start + capacity))
        buffer = memory.lazy_zeros(model.X.buffer.shape, part.X.dtype)
        if isinstance(model.X, ColumnMajorView):
            buffer[0, :, : part.n_rows] = part.X.T
        else:
            buffer[: part.X.size] = part.X.ravel()
        view = replace(model.X, buffer=buffer, skip=0)
        pieces.append(piece(part, view, capacity, block, part.y.dtype))
    return _on_device(pieces)


def _on_device(rows: Any) -> Any:
    """Hand the buffers over once. Counts stay Python numbers, which the host can read for free."""
    leaves, structure = jax.tree.flatten(rows)
    arrays = iter(jax.device_put([leaf for leaf in leaves if isinstance(leaf, np.ndarray)]))
    return jax.tree.unflatten(
        structure, [next(arrays) if isinstance(a, np.ndarray) else a for a in leaves]
    )
