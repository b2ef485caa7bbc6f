"""The direct route's rows: blocks of a problem for BLAS and SciPy, read where they lie."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from jaxlogreg.backend import Array, namespace
from jaxlogreg.design.dense import Centred, Dense
from jaxlogreg.design.matrix import Matrix, rounding_noise
from jaxlogreg.design.overlay import Overlay
from jaxlogreg.design.sparse import Sparse
from jaxlogreg.design.sparse_gram import csr_rows
from jaxlogreg.objective import terms
from jaxlogreg.objective.objective import NullModel, Objective, prepare
from jaxlogreg.planning import partition
from jaxlogreg.planning.problem import Problem
from jaxlogreg.rows.block import Block, Rows, own_labels
from jaxlogreg.rows.memory import MemoryRows
from jaxlogreg.rows.programs import run_compiled
from jaxlogreg.rows.threads import Arithmetic


def objective_of(problem: Problem, has_grams: bool = True) -> tuple[Objective, NullModel]:
    """For use on the host, under `Arithmetic`."""
    center = center_of(problem)
    if problem.has_source:
        rows = problem.X.rows(problem)
    else:
        rows = rows_of([problem], center, has_grams=has_grams)
    prior = problem.penalty.prior(problem.free)
    objective, null = prepare(rows, problem.family, problem.ridge, problem.free, center, prior)
    if problem.n_models > 1 and not (problem.has_source or problem.is_stacked):
        objective = replace(objective, shares_labels=len(problem.y) == 1 and problem.events is None)
    return objective, null


def center_of(problem: Problem) -> np.ndarray:
    """A point among the rows (M, d): the median of five, which is exact for a constant column."""
    if not problem.free[0, 0]:
        return np.zeros((1, problem.n_columns))
    center = problem.X.center[:, : problem.n_stored] if problem.has_source else _median(problem)
    return np.pad(center, ((0, 0), (0, n_own))) if (n_own := problem.penalty.n_own) else center


def _median(problem: Problem) -> np.ndarray:
    X, n_rows = problem.X, problem.n_rows
    rows = np.array([[0, n_rows // 4, n_rows // 2, 3 * n_rows // 4, n_rows - 1]])
    if problem.weights is not None:
        used = problem.weights > 0 if problem.is_stacked else (problem.weights > 0).any(0)[None]
        first, last = used.argmax(1), n_rows - 1 - used[:, ::-1].argmax(1)
        rows = first + (last - first) * np.arange(5)[:, None] // 4
        if not used[range(len(used)), rows].all() and len(places := np.flatnonzero(used)):
            # One row in the place of several could be a far one, and would be the median.
            counts = np.count_nonzero(used, 1)
            ranks = counts.cumsum() - counts + (counts - 1) * np.arange(5)[:, None] // 4
            rows = places.take(ranks, mode="clip") % n_rows
        rows = rows.T
    if problem.is_stacked:
        if isinstance(X, np.ndarray):
            return _median_in_stack(X, rows)
        return run_compiled(_median_in_stack, X, rows)
    five = X[rows[0]].toarray()[None] if problem.is_sparse else X[rows]
    if problem.last_column is not None:
        five = five.repeat(problem.n_models, 0)
        five[..., -1] = problem.last_column[:, rows[0]]
    return _median_of_five(five)


def _median_in_stack(X: Array, rows: Array) -> Array:
    return _median_of_five(X[namespace(X).arange(len(X))[:, None], rows])


def _median_of_five(five: Array) -> Array:
    xp, (a, b, c, d, e) = namespace(five), five.astype(np.float64, copy=False).swapaxes(0, 1)
    # Neither the least nor the greatest of four is needed. On wide rows, this beats a sort.
    lows, highs = (xp.minimum(a, d), xp.minimum(c, e)), (xp.maximum(a, d), xp.maximum(c, e))
    a, c = xp.maximum(*lows), xp.minimum(*highs)
    return xp.maximum(xp.minimum(a, c), xp.minimum(xp.maximum(a, c), b))


def rows_of(
    parts: list[Problem], center: np.ndarray, dtype: Any = np.float64, has_grams: bool = True
) -> Rows:
    """The rows of all `parts`. With float32, dense rows are copies in that precision."""
    first = parts[0]
    size, is_threaded = partition.host_blocks(first.job, has_grams)
    is_copied = dtype != np.float64 or partition.suits_copy(first.job)
    if len(parts) == 1 and size >= first.n_rows:
        return block_of(first, center, dtype, is_copied, slice(None))
    makers = [own for part in parts for own in block_makers(part, center, dtype, is_copied, size)]
    per_row = first.n_models
    if first.is_stacked:
        per_row += first.n_models * first.n_columns
    elif not first.is_sparse and (is_copied or not Dense.reads_in_place(first.X)):
        per_row += first.n_columns
    return MemoryRows(makers, first.n_rows * per_row <= partition.KEPT_ELEMENTS, is_threaded)


def block_makers(
    problem: Problem, center: np.ndarray, dtype: Any, is_copied: bool, size: int
) -> list[Callable[[], Block]]:
    return [
        partial(block_of, problem, center, dtype, is_copied, slice(start, start + size))
        for start in range(0, problem.n_rows, size)
    ]


def block_of(
    problem: Problem, center: np.ndarray, dtype: Any, is_copied: bool, rows: slice
) -> Block:
    X: Matrix
    center = center[:, : problem.n_stored]
    if problem.is_sparse:
        X = sparse = Sparse(csr_rows(problem.X, rows), center, dtype, problem.shape.long_row)
        dtype = sparse.dtype
    elif problem.last_column is not None:
        base = Centred(problem.X[None, rows, :-1], center[:1, :-1], dtype)
        X = Overlay(base, np.ascontiguousarray(problem.last_column[:, rows], dtype), center)
    else:
        values = np.asarray(problem.X[:, rows]) if problem.is_stacked else problem.X[None, rows]
        X = Centred(values, center, dtype) if is_copied else Dense(values, center)
    weights, offset = problem.weights, problem.offset
    return Block(
        X,
        own_labels(problem.y[..., rows], problem.events, dtype),
        None if weights is None else weights[:, rows].astype(dtype, copy=False),
        None if offset is None else offset[..., rows].astype(dtype, copy=False),
    )


def column_deviations(problem: Problem) -> np.ndarray:
    """Weighted standard deviations (M, d), over Σw as in glmnet. A constant column gets 1."""
    with Arithmetic():
        centred = replace(problem, free=np.ones_like(problem.free))
        objective, _ = objective_of(centred, has_grams=False)
        sums, squares = objective.rows.sum(terms.moments)
        total, squares, center = (
            sums[:, :1],
            squares[:, 1:],
            objective.center[:, : problem.n_stored],
        )
        variance = squares / total - (sums[:, 1:] / total - center) ** 2
        deviations = np.where(variance > rounding_noise(center)[:, 1:], np.sqrt(variance), 1.0)
        return np.pad(deviations, ((0, 0), (0, problem.penalty.n_own)), constant_values=1)
