"""Columns that name groups. They are read as text, as an id may only look like a number."""

import re
from collections.abc import Sequence
from typing import Any

import polars as pl

lazy from jaxlogreg.inputs.grouping import Grouping

_DAY_AND_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:(\.\d*[1-9])0*|\.0+)?")
_WHOLE = re.compile(r"(-?)0*(\d+)(?:\.0+)?")
_PAIR = re.compile(r"((?:\\.|[^\\:])*):(.*)", re.DOTALL)


def as_ids(texts: pl.Series) -> pl.Series:
    """Integers where nothing is lost, so that the levels are those of a fit in Python."""
    trimmed = texts.alias("").str.replace(r"\.0+$", "")
    numbers = trimmed.cast(pl.Int64, strict=False)
    return numbers.alias(texts.name) if numbers.cast(pl.String).equals(trimmed) else texts


def levels_by_column(grouping: Grouping) -> dict[str, list[Any]]:
    """Groups that were given as arrays come from columns of their names. Strata have no levels."""
    columns = grouping.columns or tuple((name,) for name in grouping.names)
    found: dict[str, dict[Any, None]] = {name: {} for own in columns for name in own}
    for own, levels in zip(columns, grouping.levels, strict=False):
        for level in levels:
            for name, part in zip(own, _uncrossed(level, len(own)), strict=True):
                found[name][part] = None
    return {name: list(levels) for name, levels in found.items()}


def _uncrossed(level: Any, count: int) -> list[Any]:
    if count == 1 or not (pair := _PAIR.fullmatch(level)):
        return [level]
    first, last = (re.sub(r"\\(.)", r"\1", part) for part in pair.groups())
    return [*_uncrossed(first, count - 1), last]


class KnownIds:
    """Spells ids as a model does. Otherwise a known group could pass, silently, for a new one."""

    def __init__(self, levels: Sequence[Any]) -> None:
        self._are_numbers = all(isinstance(level, int | float) for level in levels)
        self._names = set(map(str, levels))
        self._by_key = {self._key(name): name for name in map(str, levels)}

    def _key(self, name: str) -> str:
        if self._are_numbers and (whole := _WHOLE.fullmatch(name)):
            return whole[1] + whole[2]
        if moment := _DAY_AND_TIME.fullmatch(name):
            return f"{moment[1]} {moment[2]}{moment[3] or ''}".removesuffix(" 00:00:00")
        return name

    def respell(self, texts: pl.Series) -> pl.Series:
        others = set(texts.drop_nulls().unique()) - self._names if self._names else ()
        changes = {name: self._by_key.get(self._key(name), name) for name in others}
        return texts.alias("").replace(changes).alias(texts.name) if changes else texts
