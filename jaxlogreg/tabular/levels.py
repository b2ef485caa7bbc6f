"""Categorical values as integer codes, and the checks on text that is taken for categories."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from difflib import get_close_matches
from typing import Any

import numpy as np

from jaxlogreg.tabular.codes import coded

MAX_LEVELS = 1_000_000
LARGEST_EXACT = 2**53
"""Whole numbers beyond this are ids, of which a float would make several one."""

_NUMBER = re.compile(r"\s*[-+]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?\s*")
_RANGE = re.compile(r"[<>]=?\s*\d+|\d+\s*(\+|-\s*\d+)")
_MONTH = r"(\d\d?|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?)"
_DAY = rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|{_MONTH}[-/. ]+{_MONTH}([-/., ]+(19|20)\d\d|[-/]\d\d)"
_TIME = r"\d\d:[0-5]\d|\d\d?:\d\d(:\d\d.*| ?[ap]m)"
_DATE_OR_TIME = re.compile(rf"({_DAY})([T ,]+\d\d?:\d\d.*)?|{_TIME}", re.IGNORECASE)
_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d)( 00:00:00)?")


class OrderedLevels(tuple[Any, ...]):
    """Levels whose order is said to be a ranking."""


@dataclass(frozen=True)
class Categorical:
    """One code per row into `levels`; −1 is a missing value."""

    codes: np.ndarray
    levels: tuple[Any, ...]
    # False for plain text, which is only presumed to hold categories.
    declared: bool = True
    ordered: bool = False
    has_reference: bool = False  # Whether the user chose the first level.

    def __getitem__(self, rows: np.ndarray) -> Categorical:
        return replace(self, codes=self.codes[rows])

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    def used_levels(self) -> tuple[Any, ...]:
        return tuple(self.levels[i] for i in np.flatnonzero(self.counts()))

    def labels(self) -> np.ndarray:
        """Each row's level, with None where it is missing."""
        if self.codes.min(initial=0) >= 0 and not any(isinstance(v, str) for v in self.levels):
            return np.array(self.levels)[self.codes]
        return np.array([*self.levels, None], dtype=object)[self.codes]

    def with_levels(
        self,
        levels: Sequence[Any],
        name: str,
        otherwise: int | None = None,
        advice: str = "",
        position: Mapping[Any, int] | None = None,
    ) -> Categorical:
        """The same values coded against `levels`. Any other is an error, or `otherwise`."""
        if self.levels == tuple(levels):
            return self
        position = position or positions(levels)
        rest = -2 if otherwise is None else otherwise
        new = [code_of(level, position, rest) for level in self.levels]
        codes = np.array([*new, -1], dtype=np.int32)[self.codes]
        if codes.min(initial=0) == -2:
            level = self.levels[self.codes[codes.argmin()]]
            hint = suggest(level, levels) + advice
            raise ValueError(f"{name} has the unseen level {level!r}. {hint}")
        return replace(self, codes=codes, levels=tuple(levels))


def positions(levels: Sequence[Any]) -> dict[Any, int]:
    """Each level's code, also under its text and its other forms: a file may give 2, or "2"."""
    found = {own: i for i, level in enumerate(levels) for own in _other_forms(level)}
    return found | {own: i for names in (map(str, levels), levels) for i, own in enumerate(names)}


def code_of(level: Any, position: Mapping[Any, int], otherwise: Any = None) -> Any:
    return position.get(level, position.get(str(level), otherwise))


def _other_forms(level: Any) -> tuple[Any, ...]:
    """What a day, a truth value or a fraction becomes in a column of another type."""
    if isinstance(level, str):
        day = _MIDNIGHT.fullmatch(level)
        return (day[1], f"{day[1]} 00:00:00") if day else ()
    if isinstance(level, bool):
        return str(int(level)), str(float(level))
    if isinstance(level, float) and abs(level) < LARGEST_EXACT:
        forms = float(single := np.float32(level)), float(str(single))
        return forms if level in forms else ()
    return ()


def as_parsed(level: Any) -> Any:
    """Equal for a text and the number or truth value that a file reader would make of it."""
    try:
        return Decimal(str(level)) if _NUMBER.fullmatch(str(level)) else str(level).casefold()
    except InvalidOperation:
        return level


def suggest(wanted: Any, choices: Sequence[Any]) -> str:
    """A sentence with the nearest match, or else the first few choices."""
    folded = {str(choice).casefold(): choice for choice in choices[:10_000]}
    if isinstance(wanted, str) and (close := get_close_matches(wanted.casefold(), folded, n=1)):
        return f"Did you mean {folded[close[0]]!r}?"
    return f"Known: {', '.join(map(repr, choices[:12]))}{', ...' if len(choices) > 12 else ''}."


def as_categorical(values: np.ndarray | Categorical) -> Categorical:
    """Numbers or booleans, none missing, as categories in ascending order."""
    if isinstance(values, Categorical):
        return values
    codes, levels = coded(values)
    names = levels.tolist() if values.dtype.kind == "i" else map(plain_level, levels.tolist())
    return Categorical(codes.astype(np.int32, copy=False), tuple(names))


def plain_level(level: Any) -> Any:
    """A level that JSON can hold. 2.0 is 2, as pandas stores integers with gaps as floats."""
    if isinstance(level, np.generic):
        level = level.item()
    if isinstance(level, float) and level.is_integer():
        return int(level)
    return level if isinstance(level, str | int | float) else str(level)


def learn_levels(values: Categorical, name: str) -> tuple[Any, ...]:
    """The levels that occur, after checking that the values can be categories at all."""
    levels = values.used_levels()
    if len(levels) > MAX_LEVELS:
        raise ValueError(f"{name!r} has {len(levels):,} levels; the limit is {MAX_LEVELS:,}.")
    if not values.declared:
        dates = [level for level in levels[:100] if _DATE_OR_TIME.fullmatch(level)]
        if 2 * len(dates) > len(levels[:100]):
            raise ValueError(
                f"Column {name!r} holds dates or times, such as {dates[0]!r}. Leave it out, or "
                f"convert it to numbers (the year, or days since a start). {_declare(name)}"
            )
        _refuse_numbers_as_text(levels, name)
        if len(levels) >= 10 and len(levels) > 0.7 * len(values.codes):
            raise ValueError(
                f"Column {name!r} has {len(levels):,} different texts in {len(values.codes):,} "
                f"rows, like names or ids. Leave it out. {_declare(name)}"
            )
    return levels


def first_word(values: Categorical) -> Any:
    """A level that is not a number, to show in a message."""
    levels = values.used_levels()
    return next((v for v in levels if not _NUMBER.fullmatch(str(v))), levels[0])


def _refuse_numbers_as_text(levels: tuple[str, ...], name: str) -> None:
    is_number = np.array([_NUMBER.fullmatch(level) is not None for level in levels], dtype=bool)
    words = [level for level, number in zip(levels, is_number, strict=True) if not number]
    if 2 * len(words) >= len(levels):
        return
    if not words:
        has_fractions = any("." in level or "," in level for level in levels)
        is_padded_code = any(re.match(r"0\d", level) for level in levels)
        if has_fractions or (len(levels) > 20 and not is_padded_code):
            raise ValueError(
                f"Column {name!r} holds numbers stored as text, such as {levels[-1]!r}. "
                f"Convert it to numbers. {_declare(name)}"
            )
        return
    if len(levels) <= 12 and all(_RANGE.fullmatch(word) for word in words):
        return  # A scale such as 0, 1, 2, 3+.
    raise ValueError(
        f"Column {name!r} holds numbers, but also the text {words[0]!r}. Correct that value or "
        f"mark it as missing, and convert the column to numbers. {_declare(name)}"
    )


def _declare(name: str) -> str:
    quoted = name if name.isidentifier() else f"`{name}`"
    return f"If it does hold categories, make it categorical, or write C({quoted}) in a formula."
