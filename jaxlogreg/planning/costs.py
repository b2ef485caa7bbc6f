"""Rough costs of the work in a fit, from the size of its data."""

from typing import NamedTuple

HEAD_PASSES = 3


class Shape(NamedTuple):
    """`row_entries` is how many numbers a row of X stores, and `n_sharing` models read one X.

    An ordered outcome has `n_cuts` thresholds.
    """

    n_rows: int
    n_columns: int
    row_entries: float
    n_outputs: int = 1
    n_sharing: int = 1
    is_sparse: bool = False
    n_cuts: int = 0

    @property
    def n_parameters(self) -> int:
        return self.n_outputs * (self.n_columns + 1)

    @property
    def n_vectors(self) -> int:
        """How many linear predictors one reading of X gives."""
        return self.n_outputs * self.n_sharing

    @property
    def n_pairs(self) -> int:
        return self.n_outputs * (self.n_outputs + 1) // 2

    def with_columns(self, count: int) -> Shape:
        """Of sparse columns, those that matter are the fuller ones."""
        share = count / max(self.n_columns, 1)
        entries = min(self.row_entries * share**0.5, count) if self.is_sparse else count
        return self._replace(n_columns=count, row_entries=entries)

    def metric_cost(self, kind: str) -> float:
        """What measuring a metric costs, in passes over the rows."""
        width = self.n_columns + 1
        if kind == "diagonal":
            return 2.0
        if kind == "pooled":
            return 1 + (self.n_rows * self.gram_work(1) + 15 * width**3) / self.pass_work
        work = self.n_rows * self.gram_work(self.n_sharing * self.n_pairs)
        return 1 + (work + 4 * self.n_sharing * self.n_parameters**3) / self.pass_work

    @property
    def whitening_cost(self) -> float:
        """What a pooled metric adds to each iteration, in passes."""
        return 2 * self.n_vectors * self.n_columns**2 / self.pass_work

    @property
    def head_size(self) -> int:
        """How many directions a pooled metric can measure exactly in about `HEAD_PASSES`."""
        budget, n_grams = HEAD_PASSES * self.pass_work, self.n_sharing * self.n_pairs
        by_rows = (budget / self.n_rows / (n_grams / 2 + 6)) ** (1 / 2)
        by_factor = (budget / 4 / self.n_sharing) ** (1 / 3) / self.n_outputs
        return max(min(int(min(by_rows, by_factor)), self.n_columns + 1), 1)

    @property
    def pass_work(self) -> float:
        """Work is in multiply-adds of a matrix product. Reading X costs more than using it."""
        per_entry = 90 + 30 * self.n_vectors if self.is_sparse else 20 + 8 * self.n_vectors
        per_row = 700 + 30 * self.n_cuts if self.n_cuts else 250
        return self.n_rows * (self.row_entries * per_entry + per_row * self.n_vectors)

    @property
    def long_row(self) -> float:
        """With this many entries, a sparse row gives its Gram matrices sooner as a dense one."""
        n_grams = self.n_sharing * self.n_pairs
        dense = self._dense_gram_work(n_grams)
        if n_grams > 1 and dense <= self._sparse_gram_work(n_grams):
            return 0
        return (dense / n_grams / 150) ** 0.5

    def gram_work(self, n_grams: float) -> float:
        """For each row."""
        dense = self._dense_gram_work(n_grams)
        return min(dense, self._sparse_gram_work(n_grams)) if self.is_sparse else dense

    def _sparse_gram_work(self, n_grams: float) -> float:
        return n_grams * (150 * self.row_entries + 400) * self.row_entries

    def _dense_gram_work(self, n_grams: float) -> float:
        width = self.n_columns + 1
        if n_grams > 1 and 4 * n_grams >= width:  # by pairs of columns
            return n_grams * 60 + (n_grams + 12) * width**2 / 2
        return n_grams * (width**2 / 2 + 60 + 30 * width)
