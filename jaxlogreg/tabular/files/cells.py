"""Columns of text cells into numbers or labels."""

import functools
import math
import re

import polars as pl

from .options import ReadOptions

# What a person would call a number, though a parser may not: 12,5 and 1,234.5 and $3 and 7%.
NUMBER_LIKE = r"^[-+−]?[$€£]?(\d+([.,'\s]\d{3})*([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?\s?[%€]?$"
# A float cannot tell such ids apart.
_LONG_ID = r"^\d{17,}$"
_FLAGS = {"false": 0.0, "true": 1.0}


def without_missing(cells: pl.Series, options: ReadOptions) -> pl.Series:
    """Cells with no space around them, and null for each missing value."""
    cell = pl.first().str.strip_chars()
    present = pl.when(~cell.is_in(["", *options.missing])).then(cell)
    return cells.to_frame().select(present).to_series()


def _parse(cells: pl.Series, decimal: str) -> pl.Series:
    if decimal == ",":
        # Swapped, so that 1.234, which may be a thousand and more, does not parse.
        cells = cells.str.replace_many([",", "."], [".", ","])
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() > cells.null_count():  # Word processors write another minus sign.
        numbers = cells.str.replace("−", "-", literal=True).cast(pl.Float64, strict=False)
    return numbers


def holds_numbers(cells: pl.Series, options: ReadOptions) -> bool:
    """Whether a column's present cells are meant as numbers, even if a few words strayed in.

    A few levels such as 0, 1, 2, 3+ are labels, and so are codes of which many have letters.
    """
    parsed = _parse(cells, options.decimal)
    if not parsed.has_nulls():
        is_huge = len(cells) > 0 and (parsed >= 1e16).all()
        return not (is_huge and cells.str.contains(_LONG_ID).all())
    distinct, counts = cells.value_counts()
    is_number = _parse(distinct, options.decimal).is_not_null() | distinct.str.contains(NUMBER_LIKE)
    numbers, words = counts.filter(is_number), counts.filter(~is_number)
    words_are_rare = words.sum() <= max(1, len(cells) // 100) and words.sum() < numbers.sum()
    return words_are_rare or len(numbers) >= max(10, 5 * len(words))


def to_numbers(column: pl.Series, lines: pl.Series, options: ReadOptions) -> pl.Series:
    """The column as floats, null where missing. `lines` is named `line` or `row`."""
    values = column.alias("")
    if values.dtype == pl.String:
        cells = without_missing(values, options)
        values = _parse(cells, options.decimal)
        if values.null_count() == len(values):  # A model may take a column of flags for 0 and 1.
            values = cells.str.to_lowercase().replace_strict(_FLAGS, default=None).cast(pl.Float64)
        if values.null_count() > cells.null_count():
            row = (values.is_null() & cells.is_not_null()).arg_true()[0]
            raise ValueError(
                f"column {column.name!r} holds numbers, but {lines.name} {lines[row]} has "
                f"{cells[row][:60]!r}. {_advice(cells[row], column.name, options.decimal)}"
            )
    elif values.dtype != pl.Float64:
        values = values.cast(pl.Float64)
    for code in _numeric_gaps(tuple(options.missing), options.decimal):
        values = values.set((values == code).fill_null(False), None)
    if not math.isfinite(values.sum()):
        if len(rows := values.is_infinite().arg_true()):
            raise ValueError(
                f"column {column.name!r} is infinite on {lines.name} {lines[rows[0]]}. Correct it, "
                f"or pass --missing={values[rows[0]]} if it stands for a missing value."
            )
        values = values.fill_nan(None)
    return values.alias(column.name)


@functools.cache
def _numeric_gaps(missing: tuple[str, ...], decimal: str) -> set[float]:
    """The words for a missing value that are numbers, such as -999."""
    codes = _parse(pl.Series(missing, dtype=pl.String), decimal).drop_nulls()
    return {code for code in codes if code == code}


def _advice(cell: str, name: str, decimal: str) -> str:
    if decimal == "." and re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", cell):
        return "If that is a decimal comma, pass --decimal ','; if it marks thousands, remove it."
    if re.match(NUMBER_LIKE, cell):
        return (
            f"Save the column as plain numbers, with {decimal!r} as the decimal mark (--decimal) "
            f"and no unit or thousands mark, or pass --text {name!r} if it holds categories."
        )
    return (
        f"Correct it, pass --missing {cell[:60]!r} if it stands for a missing value, "
        f"or pass --text {name!r} if the column holds categories."
    )


def whole_as_integers(values: pl.Series) -> pl.Series:
    """Integers where nothing is lost, so that classes and levels read 1 rather than 1.0."""
    for part in (values.head(64).alias(""), values.alias("")):
        if not ((part == part.floor()) & (part.abs() <= 2**53)).all():
            return values
    return values.cast(pl.Int64)
