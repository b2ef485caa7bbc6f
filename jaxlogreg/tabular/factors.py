"""What was learned about one column or expression of a model."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from jaxlogreg.tabular.columns import Values
from jaxlogreg.tabular.expressions import Expression
from jaxlogreg.tabular.gaps import OTHER, Handling, Tally, handled_levels
from jaxlogreg.tabular.levels import (
    Categorical,
    as_categorical,
    as_parsed,
    code_of,
    first_word,
    positions,
)

_FOR_UNSEEN = (
    " To score such rows, fit with min_level_count=, whose pool of rare levels takes new ones too, "
    "or predict with unseen='missing' from a model fitted with missing='indicate'."
)


@dataclass(frozen=True)
class Factor:
    """A column or an expression: categories if it has `levels`, else `n_columns` of numbers.

    `fill` stands in for a missing value: a level's code, or a number for each column. If it
    `pools`, the level `OTHER` takes all that are not listed.
    """

    expression: Expression
    levels: tuple[Any, ...] | None
    n_columns: int = 1
    fill: Any = None
    pools: bool = False

    def handled(self, tally: Tally, handling: Handling) -> Factor:
        if self.levels is None:
            return replace(self, fill=tally.means) if handling.fills else self
        levels, fill, pools = handled_levels(self.levels, tally, handling)
        return replace(self, levels=levels, fill=fill, pools=pools)

    @cached_property
    def _pool(self) -> int | None:
        return self.levels.index(OTHER) if self.levels and self.pools else None

    @cached_property
    def codes(self) -> dict[Any, int]:
        return positions(self.levels or ())

    @cached_property
    def _parsed(self) -> dict[Any, Any]:
        return {as_parsed(level): level for level in self.levels or ()}

    def misread(self, value: Any) -> Any:
        """The level that an unlisted value is in another type, as 1 is "01"; else None."""
        if code_of(value, self.codes) is not None:
            return None
        level = self._parsed.get(as_parsed(value))
        return level if isinstance(level, str) != isinstance(value, str) else None

    def width(self, full: bool) -> int:
        return self.n_columns if self.levels is None else len(self.levels) - (not full)

    def names(self, full: bool) -> list[str]:
        label = self.expression.source
        if self.levels is not None:
            mark, levels = ("", self.levels) if full else ("T.", self.levels[1:])
            return [f"{label}[{mark}{level}]" for level in levels]
        if self.n_columns == 1:
            return [label]
        return [f"{label}[{k + 1}]" for k in range(self.n_columns)]

    def unseen_code(self, unseen: str) -> int | None:
        """What a level that is not listed becomes: −1 for no prediction, None for an error."""
        if self._pool is not None:
            return self._pool
        return None if unseen == "error" else -1 if self.fill is None else self.fill

    def conform(
        self, values: Values | None, gap: np.ndarray | None = None, unseen: str = "error"
    ) -> np.ndarray:
        """Codes into the learned levels, or numbers. `values` are for the rows without a `gap`."""
        found = self._read(values, unseen)
        if gap is None or self.fill is None:
            return found
        filled = np.empty((len(gap), *found.shape[1:]), np.int32 if self.levels else np.float64)
        filled[gap], filled[~gap] = self.fill, found
        return filled

    def _read(self, values: Values | None, unseen: str) -> np.ndarray:
        label = self.expression.source
        if values is None:
            return np.empty(0, np.int32) if self.levels else np.empty((0, self.n_columns))
        if self.levels is not None:
            if isinstance(values, np.ndarray) and values.ndim != 1:
                raise ValueError(f"{label!r} should give one column of categories.")
            own, otherwise = as_categorical(values), self.unseen_code(unseen)
            self._refuse_misread(own)
            return own.with_levels(
                self.levels, repr(label), otherwise, _FOR_UNSEEN, self.codes
            ).codes
        if isinstance(values, Categorical):
            raise ValueError(
                f"{label!r} held numbers when the model was fitted, "
                f"but now holds the label {first_word(values)!r}."
            )
        if prod(values.shape[1:]) != self.n_columns:
            raise ValueError(f"{label!r} should give {self.n_columns} columns.")
        return values

    def _refuse_misread(self, values: Categorical) -> None:
        """Or a column of the wrong type would pass for new levels, and be pooled."""
        for value in () if values.levels == self.levels else values.levels:
            if (level := self.misread(value)) is not None and value in values.used_levels():
                raise ValueError(
                    f"{self.expression.source!r} holds {value!r}, where the model has the level "
                    f"{level!r}. Give the column the type that it had when the model was fitted."
                )

    def to_dict(self) -> dict[str, Any]:
        saved = {**self.expression.to_dict(), "levels": self.levels, "n_columns": self.n_columns}
        if self.fill is None and not self.pools:
            return saved
        return saved | {"fill": self.fill, "pools": self.pools}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Factor:
        levels, n_columns = read_levels(saved["levels"]), operator.index(saved["n_columns"])
        fill, pools = saved.get("fill"), bool(saved.get("pools"))
        if fill is not None and levels:
            fill = range(len(levels)).index(fill)
        elif fill is not None:
            fill = tuple(map(float, fill))
            if len(fill) != n_columns or not np.isfinite(fill).all():
                raise ValueError("a factor needs a finite fill for each column")
        if pools and OTHER not in (levels or ()):
            raise ValueError("a factor lacks its pooled level")
        return cls(Expression.from_dict(saved), levels, n_columns, fill, pools)


def read_levels(saved: Any) -> tuple[Any, ...] | None:
    if saved is None:
        return None
    if not saved or len(set(saved)) < len(saved):
        raise ValueError("levels must be a list without repeats")
    return tuple(saved)
