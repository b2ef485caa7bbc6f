"""The columns of frames that arrive one after another."""

from typing import Any

import numpy as np

from jaxlogreg.inputs.arrays import require_finite
from jaxlogreg.tabular.levels import MAX_LEVELS, Categorical, OrderedLevels
lazy from jaxlogreg.tabular.columns import Table
lazy from jaxlogreg.tabular.encoder import Encoder, learn_encoder
lazy from jaxlogreg.tabular.expressions import Expression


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
        codes = np.zeros(len(values.levels), np.int32)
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

    def __init__(self) -> None:
        self._kinds: dict[str, Codebook | type] = {}

    @property
    def n_levels(self) -> int:
        return sum(len(kind) for kind in self._kinds.values() if isinstance(kind, Codebook))

    def numbers(self, frame: Any, first_row: int) -> np.ndarray:
        """One column for each of the frame's, with codes in the place of categories."""
        table = Table(frame)
        names = list(self._kinds or table.names)
        if not table.n_rows:
            return np.empty((0, len(names)))
        if odd := sorted(set(names) ^ set(table.names)):
            raise ValueError(
                f"The chunk at row {first_row} and the first one differ in the column {odd[0]!r}"
            )
        is_plain = all(kind is float for kind in self._kinds.values())
        if is_plain and (X := table.finite_floats(names)) is not None:
            self._kinds = dict.fromkeys(names, float)
            return X
        X = np.empty((table.n_rows, len(names)), order="F")
        for index, name in enumerate(names):
            if (missing := table[name].missing).any():
                row = first_row + missing.argmax()
                raise ValueError(f"X has a missing value in row {row}, column {name!r}")
            X[:, index] = self._column(name, table[name].values, first_row)
        require_finite(X, "X", names, first_row)
        return X

    def _column(self, name: str, values: Any, first_row: int) -> np.ndarray:
        own: Codebook | type
        if isinstance(values, Categorical):
            own = Codebook(f"Column {name!r}", MAX_LEVELS)
        else:
            own = bool if values.dtype == bool else float
        kind = self._kinds.setdefault(name, own)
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

        def every_value(kind: Codebook | type) -> Any:
            if not isinstance(kind, Codebook):
                return np.arange(2).astype(kind)
            # Text with nearly as many levels as rows is refused, so each level is repeated.
            codes = np.arange(min(n_rows, 2 * len(kind)), dtype=np.int32) % len(kind)
            return Categorical(codes, kind.in_order(), kind.is_declared)

        data = {name: every_value(kind) for name, kind in self._kinds.items()}
        expressions = [Expression.of_column(name) for name in data]
        terms = [(index,) for index in range(len(data))]
        return learn_encoder(expressions, terms, data, None, intercept=intercept)[0]

    def matrix(self, numbers: np.ndarray, encoder: Encoder) -> Any:
        if all(factor.levels is None for factor in encoder.factors):
            return numbers
        values = [
            Categorical(column.astype(np.int32), kind.levels)
            if isinstance(kind, Codebook)
            else column.astype(kind, copy=False)
            for column, kind in zip(numbers.T, self._kinds.values(), strict=True)
        ]
        return encoder.matrix(values, len(numbers))
