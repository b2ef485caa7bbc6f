"""Missing values and rare levels: the options for them, and the rows that have gaps."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.tabular.columns import Table, Values
from jaxlogreg.tabular.expressions import Expression
from jaxlogreg.tabular.levels import Categorical, as_categorical

MISSING, OTHER = "(missing)", "(other)"
"""The levels for gaps and for rare levels. Data that already has these labels joins them."""


class Handling(NamedTuple):
    """From the options `missing` and `min_level_count`."""

    fills: bool = False
    min_level_count: int = 1


PLAIN = Handling()


class Tally(NamedTuple):
    """A factor's training rows: the `counts` of its levels, or the `means` of its columns."""

    gaps: Sequence[str]  # Those of its columns that have any.
    counts: Mapping[Any, int] | None = None
    means: tuple[float, ...] | None = None
    reference: Any = None  # The level that the formula named, which stays however rare it is.

    @classmethod
    def of(cls, values: Values, is_coded: bool, gaps: Sequence[str]) -> Tally:
        if not (is_coded or isinstance(values, Categorical)):
            return cls(gaps, means=tuple(np.ravel(values.mean(0, dtype=np.float64)).tolist()))
        own = as_categorical(values)
        counts = dict(zip(own.levels, own.counts().tolist(), strict=True))
        return cls(gaps, counts, reference=own.levels[0] if own.has_reference else None)


def handled_levels(
    levels: tuple[Any, ...], tally: Tally, handling: Handling
) -> tuple[tuple[Any, ...], int | None, bool]:
    """The levels that get columns, the code that fills a gap, and whether `OTHER` is a pool."""
    counts = tally.counts or {}
    kept = [
        level
        for level in levels
        if counts.get(level, 0) >= handling.min_level_count
        or level == tally.reference
        or isinstance(level, bool)
    ]
    pools, marks = len(kept) < len(levels), bool(tally.gaps)
    levels = tuple(dict.fromkeys([*kept, *[OTHER] * pools, *[MISSING] * marks]))
    if not handling.fills:
        return levels, None, pools
    fill = MISSING if marks else OTHER if pools else max(levels, key=lambda own: counts.get(own, 0))
    return levels, levels.index(fill), pools


@dataclass(frozen=True)
class Excerpt:
    """Some columns in some `rows` (None: all) of a frame. `gaps` marks those that have any."""

    data: Mapping[str, Values]
    n_rows: int
    rows: np.ndarray | None = None
    gaps: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, names: Iterable[str], rows: np.ndarray | None = None) -> Excerpt:
        data = table.values(names, rows)
        marks = {name: table[name].missing for name in data if table[name].missing.any()}
        marks = marks if rows is None else {name: own[rows] for name, own in marks.items()}
        gaps = {name: own for name, own in marks.items() if own.any()}
        return cls(data, table.n_rows if rows is None else len(rows), rows, gaps)

    def gap(self, expression: Expression) -> np.ndarray | None:
        """Which rows lack a value that the expression needs; None if none does."""
        marks = [self.gaps[name] for name in expression.columns if name in self.gaps]
        return reduce(np.logical_or, marks) if marks else None

    def evaluate(self, expression: Expression, *, learn: bool = False) -> Values | None:
        """On the rows without a `gap`. None if there are none: such a column's type is no guide."""
        if (name := expression.indicated) is not None:
            return self.gaps.get(name, np.zeros(self.n_rows, bool))
        data, rows, count = self.data, self.rows, self.n_rows
        if (gap := self.gap(expression)) is not None:
            present = np.flatnonzero(~gap)
            data = {name: data[name][present] for name in expression.columns}
            rows, count = present if rows is None else rows[present], len(present)
        return expression.evaluate(data, rows, learn=learn) if count else None
