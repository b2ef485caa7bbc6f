"""Rows that are read again for every sum, and how to get by with few such passes."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from jaxlogreg.backend import Array, to_host
from jaxlogreg.design.rows import Block, Rows
from jaxlogreg.engine.problem import Problem
from jaxlogreg.engine.stream_layout import ChunkLayout
from jaxlogreg.engine.threads import added, in_threads_lazily, sum_piece
from jaxlogreg.objective import terms
from jaxlogreg.solvers.stopping import MAX_DRIFT, SETTLED_REACH


def _newton_sums(
    block: Block, likelihood: terms.Likelihood, theta: Array, gram: terms.GramOptions
) -> tuple[Any, Array]:
    slope = terms.loss_and_gradient(block, likelihood, theta)
    return slope, terms.hessian_blocks(block, likelihood, theta, gram)


class StreamedRows:
    """Each call of `read()` yields the rows again, as problems."""

    def __init__(self, read: Callable[[], Iterator[Problem]], layout: ChunkLayout) -> None:
        self._read, self._layout = read, layout
        self.ranges: tuple[np.ndarray, np.ndarray] | None = None
        """Each column's least and greatest value, known after the first pass."""

    def sum(self, term: Callable[..., Any], *args: Any) -> Any:
        # The caller's thread reads and copies, so a source may reuse its buffers or own a cursor.
        parts = in_threads_lazily(
            lambda piece: to_host(sum_piece(term, piece, args)), self._pieces()
        )
        return added(parts)

    def _pieces(self) -> Iterator[Rows]:
        low, high = np.inf, -np.inf
        for chunk in self._read():
            yield from self._layout.pieces(chunk)
            if self.ranges is None:
                ends = chunk.X.min(0), chunk.X.max(0)
                least, most = (end.toarray().ravel() if chunk.is_sparse else end for end in ends)
                low, high = np.minimum(low, least, dtype=float), np.maximum(high, most, dtype=float)
        self.ranges = self.ranges or (np.asarray(low), np.asarray(high))


class FewPasses:
    """Answers the solver from what is known already, and makes each pass serve several sums.

    With `gram`, a pass gives the cost, the gradient and the Hessian together.
    """

    def __init__(
        self, rows: StreamedRows, totals: terms.Totals, gram: terms.GramOptions | None
    ) -> None:
        self._rows, self._totals, self._gram = rows, totals, gram
        self._latest: tuple[Any, Any] = (None, None)

    def sum(self, term: Callable[..., Any], *args: Any) -> Any:
        if term is terms.totals:
            return self._totals
        if term is terms.reach and (bounds := self._small_reach(*args)) is not None:
            return bounds
        if term is terms.loss_and_gradient:
            return self._at(*args)[0]
        if term is terms.hessian_blocks and _same(args[2], self._gram):
            return self._at(*args[:2])[1]
        return self._rows.sum(term, *args)

    def _at(self, *point: Any) -> Any:
        if not _same(point, self._latest[0]):
            if self._gram is None:
                sums = (self._rows.sum(terms.loss_and_gradient, *point),)
            else:
                sums = self._rows.sum(_newton_sums, *point, self._gram)
            self._latest = (jax.tree.map(np.copy, point), sums)
        return self._latest[1]

    def _small_reach(self, *changes: np.ndarray) -> list[Array] | None:
        """Bounds from the columns' ranges, if even they satisfy the stopping rule."""
        if self._rows.ranges is None:
            return None
        low, high = self._rows.ranges

        def bound(change: np.ndarray) -> np.ndarray:
            middle = change[..., 0] + change[..., 1:] @ (low + high) / 2
            return (abs(middle) + abs(change[..., 1:]) @ (high - low) / 2).max(1, keepdims=True)

        *drifts, step = bounds = [bound(change) for change in changes]
        if all((drift <= MAX_DRIFT).all() for drift in drifts) and (step <= SETTLED_REACH).all():
            return [own**terms.REACH_POWER for own in bounds]
        return None


def _same(first: Any, second: Any) -> bool:
    return jax.tree.structure(first) == jax.tree.structure(second) and jax.tree.all(  # type: ignore[operator]
        jax.tree.map(np.array_equal, first, second)
    )


@dataclass(frozen=True)
class Stream:
    """A `Source` over chunks. `sample` is some of its rows, weighted to stand for all."""

    read: Callable[[], Iterator[Problem]]
    n_rows: int
    largest_chunk: int
    totals: terms.Totals
    sample: Problem
    center: np.ndarray
    fuses_hessian: bool
    ndim: int = 2

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.sample.n_columns

    @property
    def nnz(self) -> int | None:
        return round(self.n_rows * self.sample.shape.row_entries) if self.sample.is_sparse else None

    @functools.cached_property
    def _rows(self) -> FewPasses:
        rows = StreamedRows(self.read, ChunkLayout(self.sample, self.largest_chunk))
        gram = terms.GramOptions(self.center, np.float64) if self.fuses_hessian else None
        return FewPasses(rows, self.totals, gram)

    def host_rows(self, problem: Problem) -> Rows:
        return self._rows

    def compiled_rows(self, problem: Problem) -> None:
        return None

    def columns(self, index: np.ndarray, width: int) -> "Stream":
        center = np.pad(self.center[:, index], ((0, 0), (0, width - len(index))))
        return replace(self._through(lambda rows: rows.columns(index, width)), center=center)

    def model(self, index: int) -> "Stream":
        own = slice(index, index + 1)
        totals = terms.Totals(*(sums if len(sums) == 1 else sums[own] for sums in self.totals))
        return replace(self._through(lambda rows: rows.models(own)), totals=totals)

    def _through(self, change: Callable[[Problem], Problem]) -> "Stream":
        return replace(self, read=lambda: map(change, self.read()), sample=change(self.sample))
