"""The groups of a model: reading their labels, and what they add to predictions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
lazy import pandas as pd

from jaxlogreg.families.within import log_odds_within
from jaxlogreg.inputs.alignment import require_aligned
from jaxlogreg.tabular.codes import crossed, example_rows
from jaxlogreg.tabular.frames import collected, column_names, column_values, is_frame
from jaxlogreg.tabular.levels import (
    Categorical,
    as_categorical,
    code_of,
    plain_level,
    positions,
    suggest,
)

KINDS = {"strata": "strata", "absorb": "absorbed effects", "random_intercept": "a random intercept"}
"""Each option that takes labels, and what it is called in a sentence."""


@dataclass(frozen=True, eq=False)
class Grouping:
    """`columns` has those behind each of the `names`, where a formula gave them.

    Once fitted, `levels` and `effects` hold an entry for each variable, unless they are strata,
    and `facts` holds counts for the summary.
    """

    kind: str
    names: tuple[str, ...]
    columns: tuple[tuple[str, ...], ...] = ()
    levels: tuple[tuple[Any, ...], ...] = ()
    effects: tuple[np.ndarray, ...] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for own in self.columns for name in own))

    @property
    def is_random(self) -> bool:
        return self.kind == "random_intercept"

    def read(self, frame: Any) -> list[Categorical]:
        names = {str(name): name for name in column_names(frame)}
        for name in self.variables:
            if name not in names:
                raise ValueError(f"The data has no column {name!r}. {suggest(name, list(names))}")
        frame = collected(frame)
        return [_crossed([_codes(frame[names[name]]) for name in own]) for own in self.columns]

    def applied(
        self, eta: np.ndarray, data: Any, given: Mapping[str, Any], unseen: str = "error"
    ) -> np.ndarray:
        """From new rows' linear predictors to those that give their probabilities."""
        if self.kind != "strata":
            return eta + sum(self.row_effects(len(eta), data, given, unseen))
        # As in the fit, a row that lacks a value goes, and the rest of its stratum stays.
        codes = np.where(np.isnan(eta), -1, self._of_rows(len(eta), data, given)[0].codes)
        return np.where(codes < 0, np.nan, log_odds_within(eta, codes + 1))

    def row_effects(
        self, n_rows: int, data: Any, given: Mapping[str, Any], unseen: str
    ) -> list[np.ndarray]:
        """For each variable. There are none for a random intercept whose groups are not given."""
        groups = self._of_rows(n_rows, data, given)
        return [self._effects_of(*own, unseen) for own in enumerate(groups)]

    def _of_rows(self, n_rows: int, data: Any, given: Mapping[str, Any]) -> list[Categorical]:
        if given.get(self.kind) is not None:
            groups = read_labels(self.kind, given[self.kind], n_rows, data)[1]
        elif self.columns and is_frame(data):
            groups = self.read(data)
        elif self.is_random:
            return []
        else:
            raise ValueError(
                f"The model has {KINDS[self.kind]}, so it needs {self.kind}= to predict"
            )
        if len(groups) != len(self.names):
            raise ValueError(f"{self.kind} must hold {len(self.names)} variables, as in the fit")
        return groups

    def _effects_of(self, index: int, labels: Categorical, unseen: str) -> np.ndarray:
        known = self._positions[index]
        places = np.array([code_of(level, known, -1) for level in labels.levels], np.intp)
        if not self.is_random and unseen == "error" and places.min(initial=0) < 0:
            level = labels.levels[places.argmin()]
            hint = suggest(level, self.levels[index]) + " unseen='missing' gives such rows NaN."
            raise ValueError(f"{self.names[index]!r} has the unseen level {level!r}. {hint}")
        by_level = np.where(
            places < 0, 0 if self.is_random else np.nan, self.effects[index][places]
        )
        return np.append(by_level, np.nan)[labels.codes]

    @cached_property
    def _positions(self) -> list[dict[Any, int]]:
        return list(map(positions, self.levels))


def read_labels(
    kind: str, given: Any, n_rows: int, X: Any = None
) -> tuple[Grouping, list[Categorical]]:
    """From one column of labels, or from a list, a dict or a frame of them."""
    if is_frame(given):
        given = {name: collected(given)[name] for name in column_names(given)}
    elif isinstance(given, np.ndarray) and given.ndim == 2:
        given = list(given.T if len(given) == n_rows else given)
    if isinstance(given, str) or (isinstance(given, list | tuple) and not len(given)):
        raise ValueError(f"{kind} takes a label for each row. To name a column, use fit_formula.")
    if not isinstance(given, Mapping):
        parts = given if isinstance(given, list | tuple) and np.ndim(given[0]) else [given]
        given = {}
        for index, own in enumerate(parts):
            name = getattr(own, "name", None) or f"group{index}"
            given[f"group{index}" if name in given else name] = own
    groups = []
    for own in given.values():
        require_aligned(X=X, **{kind: own})
        groups.append(_codes(own))
        if (count := len(groups[-1].codes)) != n_rows:
            raise ValueError(f"X has {n_rows:,} rows, but {kind} has {count:,}")
    if kind == "random_intercept" and len(groups) > 1:
        raise ValueError("random_intercept takes one variable: two random terms cannot be fitted")
    if kind == "strata":
        return Grouping(kind, (":".join(map(str, given)),)), [_crossed(groups)]
    return Grouping(kind, tuple(map(str, given))), groups


def _codes(values: Any) -> Categorical:
    labels = column_values(values)[0]
    if labels.ndim != 1:
        raise ValueError(f"Groups must be one label for each row, not shape {labels.shape}")
    if labels.dtype.kind == "i":
        return as_categorical(labels)
    if labels.dtype.kind == "M":
        labels = labels.astype("datetime64[us]")
    elif labels.dtype == np.float32:  # 0.1 is the same label in either precision
        codes, levels = pd.factorize(labels, sort=True)
        return Categorical(codes, tuple(_name(float(str(own))) for own in levels))
    codes, levels = pd.factorize(labels, sort=True)
    return Categorical(codes, tuple(map(_name, levels.tolist())))


def _name(level: Any) -> Any:
    """A day has one name, be it held as a date, a time of any unit, or text."""
    return str(level).removesuffix(" 00:00:00") if isinstance(level, date) else plain_level(level)


def _crossed(parts: list[Categorical]) -> Categorical:
    joined, *others = parts
    for other in others:
        is_known = (joined.codes >= 0) & (other.codes >= 0)
        first, second = joined.codes[is_known], other.codes[is_known]
        codes = np.full(len(is_known), -1)
        codes[is_known] = pairs = crossed([first, second])
        rows = example_rows(pairs)
        names = (
            f"{_escaped(joined.levels[left])}:{_escaped(other.levels[right])}"
            for left, right in zip(first[rows].tolist(), second[rows].tolist(), strict=True)
        )
        joined = Categorical(codes, tuple(names))
    return joined


def _escaped(level: Any) -> str:
    """So that different pairs of levels keep different names."""
    return str(level).replace("\\", "\\\\").replace(":", "\\:")


def used_rows(groups: Categorical, rows: np.ndarray | None) -> Categorical:
    if rows is None:
        return groups
    used = as_categorical(groups.codes[rows])
    return Categorical(used.codes, tuple(groups.levels[own] for own in used.levels))
