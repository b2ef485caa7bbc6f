"""The dummies of several variables as one matrix D, which is never formed.

Rows are sorted by the variable with the most levels. Its block of DᵀWD is diagonal and is
eliminated exactly, and conjugate gradients solve for the others.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
lazy from scipy.sparse.csgraph import connected_components

from jaxlogreg.groups.tiles import sort_by_group

MOST_STEPS = 20_000
VANISHED = 1e-150
"""A level with less curvature stays where it is."""
SPANNED = 1e-11
"""Of a column's sum of squares, no more than this share is left if the dummies span it."""


def rows_with_both_outcomes(codes: list[np.ndarray], y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Of `rows`, those left once levels with one outcome are taken away, again and again."""
    outcomes = (y[rows] > 0).astype(np.int8) + (y[rows] == 1)  # none, some or all are events
    cells = [3 * own[rows] + outcomes for own in codes]
    counts = [np.bincount(own, minlength=own.max() // 3 * 3 + 3) for own in cells]
    is_kept, members = np.ones(len(rows), bool), dict[int, Any]()
    while True:
        n_gone = 0
        for index, own in enumerate(counts):
            none, some, every = own.reshape(-1, 3).T
            if not len(levels := np.flatnonzero((some == 0) & ((none == 0) != (every == 0)))):
                continue
            # Lists of each level's rows keep a long chain of rounds from reading all rows in each.
            if index not in members:
                order, starts = sort_by_group(cells[index] // 3, len(none))
                members[index] = sparse.csr_array((np.ones(len(rows), bool), order, starts))
            gone = members[index][levels].indices
            gone = gone[is_kept[gone]]
            is_kept[gone], n_gone = False, n_gone + len(gone)
            for count, cell in zip(counts, cells, strict=True):
                np.subtract.at(count, cell[gone], 1)
        if not n_gone:
            return rows[is_kept]


class Levels:
    """`rows` lists the caller's rows in the order used here. Effects are (levels, ...): those of
    the `first` variable, and then the others' in their order."""

    def __init__(self, codes: list[np.ndarray], rows: np.ndarray) -> None:
        own = [variable[rows] for variable in codes]
        self.is_present = [
            np.bincount(a, minlength=b.max() + 1) > 0 for a, b in zip(own, codes, strict=True)
        ]
        sizes = [int(present.sum()) for present in self.is_present]
        self.order = sorted(range(len(codes)), key=lambda index: -sizes[index])
        self.edges = np.cumsum([0, *[sizes[index] for index in self.order]])
        self.n_first, self.n_levels = int(self.edges[1]), int(self.edges[-1])
        order, starts = sort_by_group(own[self.order[0]], len(self.is_present[self.order[0]]))
        self.rows, self.starts = rows[order], np.hstack([0, starts[1:][np.diff(starts) > 0]])
        self.starts = self.starts.astype(starts.dtype)
        self.others = np.empty((len(rows), len(codes) - 1), starts.dtype)
        for place, index in enumerate(self.order[1:]):
            numbers = self.is_present[index].cumsum() - 1 + self.edges[1 + place] - self.n_first
            self.others[:, place] = numbers.astype(starts.dtype)[own[index][order]]

    def by_variable(self, effects: np.ndarray) -> list[np.ndarray]:
        """In the caller's order, with NaN for levels without rows. Each variable but the caller's
        first has 0 for its first level, as dummies would."""
        parts = dict(zip(self.order, np.split(effects, self.edges[1:-1]), strict=True))
        shifts = [parts[index][0] for index in range(len(parts))]
        shifts[0] = -sum(shifts[1:])
        found = [np.full(len(present), np.nan) for present in self.is_present]
        for index, own in enumerate(found):
            own[self.is_present[index]] = parts[index] - shifts[index]
        return found

    def crossing(self, weights: np.ndarray) -> Any:
        """The block of DᵀWD between the first variable and the others."""
        count = self.others.shape[1]
        entries = weights if count == 1 else weights.repeat(count)
        parts = entries, self.others.ravel(), self.starts * count
        return sparse.csr_array(parts, (self.n_first, self.n_levels - self.n_first))

    def rank(self) -> int:
        """Exact for two variables. With more, it misses what only three together make redundant."""
        rank, ones = self.n_levels, np.ones(len(self.rows))
        for place, own in enumerate(self.others.T):
            pointers = np.pad(self.starts, (0, self.n_levels - self.n_first), "edge")
            graph = sparse.csr_array((ones, own + self.n_first, pointers), (self.n_levels,) * 2)
            labels = connected_components(graph, directed=False)[1]
            rank -= len(np.unique(labels[self.edges[1 + place] : self.edges[2 + place]]))
        return rank

    def spans(self, size: int) -> list[Span]:
        """Runs of about `size` rows, which split none of the first variable's levels."""
        cuts = np.unique(self.starts.searchsorted(np.arange(0, len(self.rows), size)))
        cuts = np.hstack([cuts[cuts < self.n_first], self.n_first])
        return [Span(self, first, stop) for first, stop in pairwise(cuts.tolist())]


class Span:
    """The part of D for some of the first variable's levels."""

    def __init__(self, levels: Levels, first: int, stop: int) -> None:
        starts = levels.starts[first : stop + 1]
        self.levels, self.rows = slice(first, stop), slice(starts[0], starts[-1])
        self._n_first, self._n_others = levels.n_first, levels.n_levels - levels.n_first
        self._starts, self._others = starts - starts[0], levels.others[self.rows]
        self._sizes = np.diff(starts)
        self._each = np.arange(starts[-1] - starts[0] + 1, dtype=starts.dtype)

    def times(self, effects: np.ndarray) -> np.ndarray:
        total = effects[self.levels].repeat(self._sizes, 0)
        for own in self._others.T:
            total += effects[self._n_first :].take(own, 0)
        return total

    def sums(self, values: np.ndarray, X: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Dᵀ·values or Dᵀ·diag(values)·X: for this span's own levels, and for the others."""
        count, n_rows = self._others.shape[1], len(values)
        entries = values if count == 1 else values.repeat(count)
        if X is None:
            others = np.bincount(self._others.ravel(), entries, self._n_others)
            return np.add.reduceat(values, self._starts[:-1]), others
        own = sparse.csr_array((values, self._each[:-1], self._starts), (len(self._sizes), n_rows))
        parts = entries, self._others.ravel(), self._each * count
        found = own @ X, sparse.csc_array(parts, (self._n_others, n_rows)) @ X
        return found if isinstance(X, np.ndarray) else (found[0].toarray(), found[1].toarray())


class System:
    """DᵀWD, with the `diagonal` (levels,) that it has or a larger one."""

    def __init__(self, levels: Levels, weights: np.ndarray, diagonal: np.ndarray) -> None:
        self._n_first, self._crossing = levels.n_first, levels.crossing(weights)
        self._across, self._weights = self._crossing.T, weights[:, None]
        inverse = np.where(diagonal > VANISHED, 1 / diagonal, 0)[:, None]
        self._of_first, self._of_others = np.split(inverse, [levels.n_first])
        self._diagonal, self._dummies = diagonal[levels.n_first :, None], None
        if (count := levels.others.shape[1]) > 1:
            parts = np.ones(levels.others.size), levels.others.ravel()
            pointers = np.arange(0, levels.others.size + 1, count)
            self._dummies = sparse.csr_array(
                (*parts, pointers), (len(weights), len(self._diagonal))
            )
            self._diagonal = self._diagonal - self._dummies.T @ self._weights

    def solve(
        self, sums: np.ndarray, tol: float, squares: Any = None, start: np.ndarray | None = None
    ) -> np.ndarray:
        """For `sums` (levels, k). Steps end when they gain less than `tol` of what is explained or,
        given the `squares` (k,) of the columns that were summed, of what is left of those."""
        first, others = np.split(sums, [self._n_first])
        if not len(others):
            return first * self._of_first
        found = np.zeros_like(others) if start is None else start[self._n_first :].copy()
        own = (first if start is None else first - self._crossing @ found) * self._of_first
        residual = others - self._across @ own - (0 if start is None else self._among(found))
        explained = _dots(first, own) + _dots(others + residual, found)
        search = residual * self._of_others
        size, stretch = _dots(residual, search), np.ones(sums.shape[1])
        for _ in range(MOST_STEPS):
            scale = explained
            if squares is not None:
                scale = (squares - explained).clip(SPANNED * squares)
            # Poorly connected levels leave more than the residual shows, as long steps reveal.
            if not (is_open := size * stretch > np.maximum(tol * scale, 1e-28 * explained)).any():
                break
            moved = self._crossing @ search
            moved *= self._of_first
            product = self._among(search) - self._across @ moved
            bend = _dots(search, product)
            length = np.where(is_open & (bend > 0), size / bend, 0)
            found += length * search
            own -= length * moved
            residual -= length * product
            explained = explained + length * size
            stretch += length
            scaled = residual * self._of_others
            new = np.where(length > 0, _dots(residual, scaled), 0)
            search, size = scaled + np.where(length > 0, new / size, 0) * search, new
        return np.vstack([own, found])

    def _among(self, others: np.ndarray) -> np.ndarray:
        product = self._diagonal * others
        if self._dummies is not None:
            product += self._dummies.T @ (self._weights * (self._dummies @ others))
        return product


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("lk,lk->k", left, right)
