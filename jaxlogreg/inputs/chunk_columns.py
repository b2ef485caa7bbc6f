"""The columns of frames that arrive one after another."""

from collections import Counter
from typing import Any

import numpy as np

from jaxlogreg.inputs.arrays import require_finite
from jaxlogreg.tabular.levels import MAX_LEVELS, Categorical, OrderedLevels
lazy from jaxlogreg.tabular.columns import Table
lazy from jaxlogreg.tabular.encoder import Encoder
lazy from jaxlogreg.tabular.expressions import Expression
lazy from jaxlogreg.tabular.gaps import Excerpt, Handling, Tally
lazy from jaxlogreg.tabular.learning import learn_encoder


class Codebook:
    """Numbers levels as they first appear, so that a code means the same in every chunk."""

    def __init__(self, name: str, most: int) -> None:
        self._name, self._most = name, most
        self._codes: dict[Any, int] = {}
        self._declared: dict[Any, None] = {}
        self._has_own_order = self._is_ranked = False

    def __len__(self) -> int:
        return len(self._codes)

    @property
    def levels(self) -> tuple[Any, ...]:
        """By code."""
        return tuple(self._codes)

    @property
    def is_declared(self) -> bool:
        return bool(self._declared)

    def in_order(self) -> tuple[Any, ...]:
        """Sorted, unless the chunks declare another order."""
        if self._has_own_order or self._is_ranked:
            known = (level for level in self._declared | self._codes if level in self._codes)
            return OrderedLevels(known) if self._is_ranked else tuple(known)
        return tuple(sorted(self._codes, key=_sort_key))

    def encode(self, values: Categorical) -> np.ndarray:
        if values.declared and not self._declared.keys() >= set(values.levels):
            # Chunks that declare different levels leave their order in doubt.
            self._is_ranked = values.ordered and not self._declared
            self._declared |= dict.fromkeys(values.levels)
            self._has_own_order |= list(values.levels) != sorted(values.levels, key=_sort_key)
        codes = np.zeros(len(values.levels) + 1, np.int32)  # the last is for a gap
        for used in np.flatnonzero(values.counts()):
            codes[used] = self._codes.setdefault(values.levels[used], len(self._codes))
        if len(self) > self._most:
            raise ValueError(
                f"{self._name} has more than {self._most:,} different values, which is the limit"
            )
        return codes[values.codes]


def _sort_key(level: Any) -> tuple[bool, Any]:
    return isinstance(level, str), level


class FrameColumns:
    """Turns frames into numbers at once, and into X once all levels are known."""

    def __init__(self, handling: Handling) -> None:
        self._handling = handling
        self._kinds: dict[str, Codebook | type | None] = {}  # None until a column has a value
        # Until `encoder` is called: by column, how many rows lack a value, and the others' sum or
        # the counts of their codes.
        self._is_counting = handling != Handling()
        self._n_gaps: Counter[str] = Counter()
        self._totals: dict[str, np.ndarray] = {}

    @property
    def n_levels(self) -> int:
        return sum(len(kind) for kind in self._kinds.values() if isinstance(kind, Codebook))

    def numbers(self, frame: Any, first_row: int) -> np.ndarray:
        """One column for each of the frame's, with codes for categories and NaN for gaps."""
        table = Table(frame)
        names = list(self._kinds or table.names)
        if not table.n_rows:
            return np.empty((0, len(names)))
        if odd := sorted(set(names) ^ set(table.names)):
            raise ValueError(
                f"The chunk at row {first_row} and the first one differ in the column {odd[0]!r}"
            )
        is_plain = not self._is_counting and all(kind is float for kind in self._kinds.values())
        if is_plain and (X := table.finite_floats(names)) is not None:
            self._kinds = dict.fromkeys(names, float)
            return X
        X = np.empty((table.n_rows, len(names)), order="F")
        self._kinds = self._kinds or dict.fromkeys(names)
        for index, name in enumerate(names):
            missing = table[name].missing
            if missing.any() and not self._handling.fills:
                raise ValueError(
                    f"X has a missing value in row {first_row + missing.argmax()}, column "
                    f"{name!r}. Pass missing='indicate' to keep such rows."
                )
            X[:, index] = 0 if missing.all() else self._column(name, table[name].values, first_row)
            X[missing, index] = 0
        require_finite(X, "X", names, first_row)
        for column, name in zip(X.T, names, strict=True):
            column[missing := table[name].missing] = np.nan
            if self._is_counting:
                self._count(name, column[~missing], int(missing.sum()))
        return X

    def _count(self, name: str, present: np.ndarray, n_gaps: int) -> None:
        self._n_gaps[name] += n_gaps
        if len(present):
            if isinstance(kind := self._kinds[name], Codebook):
                own = np.bincount(present.astype(np.intp), minlength=len(kind))
            else:
                own = present.sum(keepdims=True)
            earlier = self._totals.get(name, own[:0])
            self._totals[name] = own + np.pad(earlier, (0, len(own) - len(earlier)))

    def _tally(self, name: str, n_rows: int) -> Tally:
        kind, n_gaps, totals = self._kinds[name], self._n_gaps[name], self._totals[name]
        if isinstance(kind, Codebook):
            return Tally(
                [name] * bool(n_gaps), dict(zip(kind.levels, totals.tolist(), strict=True))
            )
        return Tally([name] * bool(n_gaps), means=(totals.item() / (n_rows - n_gaps),))

    def _column(self, name: str, values: Any, first_row: int) -> np.ndarray:
        own: Codebook | type
        if isinstance(values, Categorical):
            own = Codebook(f"Column {name!r}", MAX_LEVELS)
        else:
            own = bool if values.dtype == bool else float
        if (kind := self._kinds[name]) is None:
            kind = self._kinds[name] = own
        if isinstance(kind, Codebook) and isinstance(own, Codebook):
            return kind.encode(values)
        if kind is not own:
            raise ValueError(
                f"Column {name!r} changes its type in the chunk at row {first_row}. "
                "Give it one type in all chunks."
            )
        return values

    def encoder(self, n_rows: int, intercept: bool) -> Encoder:
        """What `fit` would learn from all the frames joined."""

        def every_value(name: str, kind: Codebook | type | None) -> Any:
            if kind is None:
                raise ValueError(f"{name!r} has no value in any training row. Leave it out.")
            if not isinstance(kind, Codebook):
                return np.arange(2).astype(kind)
            # Text with nearly as many levels as rows is refused, so each level is repeated.
            count = min(n_rows - self._n_gaps[name], 2 * len(kind))
            codes = np.arange(count, dtype=np.int32) % len(kind)
            return Categorical(codes, kind.in_order(), kind.is_declared)

        data = {name: every_value(name, kind) for name, kind in self._kinds.items()}
        tallies = [self._tally(name, n_rows) for name in data] if self._is_counting else None
        self._is_counting = False
        return learn_encoder(
            [Expression.of_column(name) for name in data],
            [(index,) for index in range(len(data))],
            Excerpt(data, n_rows),
            intercept=intercept,
            handling=self._handling,
            tallies=tallies,
        )[0]

    def matrix(self, numbers: np.ndarray, encoder: Encoder) -> Any:
        if not any(f.levels or f.expression.indicated is not None for f in encoder.factors):
            return numbers
        data, gaps = {}, {}
        for column, (name, kind) in zip(numbers.T, self._kinds.items(), strict=True):
            if self._n_gaps[name]:
                gaps[name], column = np.isnan(column), np.nan_to_num(column)
            if isinstance(kind, Codebook):
                column = Categorical(column.astype(np.int32), kind.levels)
            data[name] = column
        return encoder.encode(Excerpt(data, len(numbers), None, gaps))
