"""Where the table lies among the first rows of a text file or a sheet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from .cells import NUMBER_LIKE
from .names import IndexName, distinct_names
from .options import ReadOptions

TOP_ROWS = 200
_TOTAL = r"(?i)^\s*((grand )?totals?|sum|summe|gesamt)\s*:?\s*$"
_INFINITY = re.compile(r"(?i)[-+]?inf(inity)?$")
is_number_like = re.compile(NUMBER_LIKE).match


@dataclass(frozen=True)
class Layout:
    first_row: int
    """Index of the first row below the titles and the header."""
    names: list[str]
    """One for each field, up to the last that is in use."""
    blank: set[str]
    """Those of `names` with neither a heading nor a value."""


def find_layout(top: Sequence[Sequence[str]], options: ReadOptions) -> Layout:
    rows = {i: [cell.strip() for cell in row] for i, row in enumerate(top) if "".join(row).strip()}
    if not rows:
        raise ValueError("the file is empty.")
    start, has_header = _find_start(rows, options)
    headings = rows[start] if has_header else []
    table = [row for i, row in rows.items() if i >= start]
    in_use = {j for row in table for j, cell in enumerate(row[: len(rows[start])]) if cell}
    width = max(in_use) + 1
    names = distinct_names(headings[:width] or [""] * width)
    if has_header and not headings[0]:  # R and pandas write row names first, under no heading.
        names[0] = IndexName(names[0])
    blank = {name for j, name in enumerate(names) if j not in in_use and has_header}
    return Layout(start + has_header, names, blank)


def _find_start(rows: dict[int, list[str]], options: ReadOptions) -> tuple[int, bool]:
    """The table's first row, and whether it is a header.

    Titles fill fewer cells than the table does. A header has words where the rows below have
    numbers or, in a table of text, values that do not come again.
    """
    missing = {"", *options.missing}
    body = list(rows.values())[len(rows) // 2 :]
    width = sorted(map(len, body))[len(body) // 2]
    columns = [[r[j] for r in body if j < len(r) and r[j] not in missing] for j in range(width)]
    votes = [sum(1 if is_number_like(cell) else -1 for cell in cells[-9:]) for cells in columns]
    numeric = [j for j, vote in enumerate(votes) if vote > 0]
    n_used = sum(map(bool, columns))

    def numbers_and_words(row: list[str]) -> tuple[int, int]:
        cells = [row[j] for j in numeric if j < len(row) and row[j] not in missing]
        numbers = sum(bool(is_number_like(cell) or _INFINITY.match(cell)) for cell in cells)
        return numbers, len(cells) - numbers

    def n_filled(i: int) -> int:
        # The heading of a column of row names is often left empty.
        return sum(map(bool, rows[i][1:])) + 1

    candidates: list[int] = []
    for i, row in rows.items():
        numbers, words = numbers_and_words(row)
        is_wide = 2 * n_filled(i) > n_used
        if (numbers and not words and len(row) >= width) or (is_wide and set(row) <= missing):
            if not candidates:
                labels = row[row[0] == "" :]  # pandas heads an array's columns 0, 1, 2, ...
                if len(labels) > 2 and labels == [str(j) for j in range(len(labels))]:
                    return i, options.header is not False
                candidates.append(i)
            break
        if is_wide:
            candidates.append(i)
    candidates = candidates or list(rows)
    # A blank row sets details of an export apart, though they be as wide as a narrow table.
    start = max(candidates[:20], key=lambda i: (n_filled(i), bool(numeric) and i + 1 in rows))
    if options.header is not None:
        return (start if options.header else candidates[0]), options.header

    like_data, like_names = numbers_and_words(rows[start])
    below = [row for i, row in rows.items() if i > start]
    texts = [
        (cell, [row[j] for row in below if j < len(row)])
        for j, cell in enumerate(rows[start])
        if cell not in missing and j not in numeric
    ]
    recurs = [cell in column for cell, column in texts]
    if not like_data and not like_names:
        like_data, like_names = sum(recurs), len(recurs) - sum(recurs)
    elif not like_names and not any(recurs):
        # The names may be years or wavelengths, if a lone word stands above a few classes.
        like_names = any(len(column) > 10 * len(set(column)) for _, column in texts)
    if like_data < like_names:
        return start, True
    if not like_names:
        return candidates[0], False
    raise ValueError(
        f"cannot tell whether the row that starts {', '.join(rows[start][:4])[:60]!r} holds "
        "column names or data. Pass --header or --no-header."
    )


def refuse_totals_row(cells: pl.DataFrame, lines: pl.Series) -> None:
    """Raise if the last row sums up the others, since it would be fitted as one of them."""
    for column in cells.iter_columns() if cells.height > 1 else ():
        last = column[-1]
        if last is None or last == "":
            continue
        if isinstance(last, str) and re.match(_TOTAL, last) and (column == last).sum() == 1:
            raise ValueError(
                f"{lines.name} {lines[-1]} starts with {last!r}, so it seems to sum up the table. "
                "Remove that row."
            )
        return
