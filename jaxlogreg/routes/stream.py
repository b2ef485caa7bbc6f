"""The stream route: rows that are read again for every sum, in as few passes as can be."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxlogreg.backend import Array
from jaxlogreg.families import Family
from jaxlogreg.objective import terms
from jaxlogreg.objective.reach import Reach, reach_powers
from jaxlogreg.planning import partition
from jaxlogreg.planning.problem import Problem, Source
from jaxlogreg.routes.direct import block_of
from jaxlogreg.rows.block import Block, Rows
from jaxlogreg.rows.stream import StreamedRows


@dataclass(frozen=True)
class Stream(Source):
    """`sample` is some of the rows, weighted to stand for all, or all of them if `is_complete`.

    With `fuses_hessian`, a pass gives the cost, the gradient and the Hessian together.
    """

    read: Callable[[], Iterator[Problem]]
    n_rows: int
    totals: terms.Totals
    sample: Problem
    is_complete: bool
    center: np.ndarray
    fuses_hessian: bool = False

    place = "stream"

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return self.n_rows, self.sample.X.shape[1]

    @property
    def nnz(self) -> int | None:  # type: ignore[override]
        return round(self.n_rows * self.sample.shape.row_entries) if self.sample.is_sparse else None

    @functools.cached_property
    def _rows(self) -> _FewPasses:
        return _FewPasses(self)

    def rows(self, problem: Problem) -> Rows:
        return self._rows

    def columns(self, index: np.ndarray) -> Stream:
        narrow = self._through(lambda rows: rows.columns(rows.with_own(index)))
        return replace(narrow, center=self.center[:, index])

    def model(self, index: int) -> Stream:
        own = slice(index, index + 1)
        totals = terms.Totals(*(sums if len(sums) == 1 else sums[own] for sums in self.totals))
        return replace(self._through(lambda rows: rows.models(own)), totals=totals)

    def in_memory(self, problem: Problem) -> Problem | None:
        return problem.with_rows_of(self.sample) if self.is_complete else None

    def without_offset(self) -> Stream:
        plain = self._through(lambda rows: replace(rows, offset=None))
        return replace(plain, totals=self.totals._replace(offset=0 * self.totals.offset))

    def _through(self, change: Callable[[Problem], Problem]) -> Stream:
        return replace(self, read=lambda: map(change, self.read()), sample=change(self.sample))


def _newton_sums(block: Block, family: Family, theta: Array) -> tuple[Any, Array]:
    return terms.loss_and_gradient(block, family, theta), terms.hessian_blocks(block, family, theta)


class _FewPasses:
    """Answers the solver from what is known already, and makes each pass serve several sums."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._rows = stream, StreamedRows(self._blocks)
        self._theta: Any = None
        self._latest: Any = None
        self._ranges: tuple[np.ndarray, np.ndarray] | None = None

    def sum(self, term: Callable[..., Any], *args: Any) -> Any:
        if term is terms.totals:
            return self._stream.totals
        if term is reach_powers and (bounds := self._small_reach(args[0], *args[2:])):
            return bounds
        fused = (terms.loss_and_gradient, terms.hessian_blocks)
        if not self._stream.fuses_hessian or term not in fused:
            return self._rows.sum(term, *args)
        if not np.array_equal(args[1], self._theta):
            self._latest, self._theta = self._rows.sum(_newton_sums, *args), args[1].copy()
        return self._latest[fused.index(term)]

    def _blocks(self) -> Iterator[Block]:
        """The first pass also notes each column's least and greatest value."""
        low, high = np.inf, -np.inf
        for chunk in self._stream.read():
            size = partition.host_blocks(chunk.job, has_grams=True).n_rows
            for start in range(0, chunk.n_rows, size):
                part = chunk.rows(slice(start, start + size))
                per_row = {name: getattr(part, name) for name in ("y", "weights", "offset")}
                part = replace(part, **{k: v.copy() for k, v in per_row.items() if v is not None})
                yield block_of(part, self._stream.center, np.float64, True, slice(None))
            if self._ranges is None:
                ends = chunk.X.min(0), chunk.X.max(0)
                least, most = (end.toarray().ravel() if chunk.is_sparse else end for end in ends)
                low, high = np.minimum(low, least, dtype=float), np.maximum(high, most, dtype=float)
        self._ranges = self._ranges or (np.asarray(low), np.asarray(high))

    def _small_reach(self, family: Family, *changes: np.ndarray) -> Reach | None:
        """Bounds from the columns' ranges, if even they are harmless."""
        if self._ranges is None:
            return None
        low, high = self._ranges

        def bound(change: np.ndarray) -> np.ndarray:
            first, coef, own = np.split(change, [1, 1 + len(low)], -1)
            middle = abs(first[..., 0] + coef @ (low + high) / 2) + abs(own).max(-1, initial=0)
            return (middle + abs(coef) @ (high - low) / 2).max(1, keepdims=True)

        reach, is_harmless = Reach.bounded_by(family, *map(bound, changes))
        return reach if is_harmless.all() else None
