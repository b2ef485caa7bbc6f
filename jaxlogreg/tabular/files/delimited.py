"""CSV and TSV, in blocks of whole lines.

Polars parses a block in parallel. It pads short rows, knows no space before a quote and reports
no line numbers, so a block that is not strictly one full row to a line goes to Python's `csv`.
"""

import codecs
import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

import polars as pl

from .layout import TOP_ROWS, find_layout, is_number_like, refuse_totals_row
from .options import ReadOptions
from .reader import Piece
from .source import open_bytes

SAMPLE_BYTES = 1 << 19
BLOCK_BYTES = 1 << 23
_LONGEST_FIELD = 1 << 17  # the limit of Python's csv


class DelimitedReader:
    stores_types = False

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path, self._options = path, options
        with self._open() as stream:
            start = _read_lines(stream, SAMPLE_BYTES)
            # However wide the table, its header needs some rows to be compared with.
            while start.count(b"\n") < 20 and (more := _read_lines(stream, SAMPLE_BYTES)):
                start += more
        self._start_bytes = len(start)
        text = start.decode("utf-8-sig")
        if "\0" in text[:4]:
            raise UnicodeDecodeError(options.encoding, start[:4], 0, 1, "NUL")
        self._separator = options.separator or _find_separator(text)
        top = list(islice(_records(text, self._separator), TOP_ROWS))
        layout = find_layout([row for _, row in top], options)
        self._fields = layout.names
        self.names = [name for name in layout.names if name not in layout.blank]
        self._width = max(len(row) for _, row in top[max(layout.first_row - 1, 0) :][:2])

        lines = io.StringIO(text, newline="").readlines()
        n_above = top[layout.first_row][0] - 1 if layout.first_row < len(top) else len(lines)
        self._first_line = n_above + 1
        self._first_block = "".join(lines[n_above:]).encode()
        # Numbers parse fastest when Polars knows the one word that this file has for a gap.
        self._gap = next((w for w in options.missing if self._separator + w in text), "")
        first = (self._first_block, self._first_line)
        self._sample = self._parse_regular(*first, ()) or self._parse_irregular(*first)

    def sample(self, columns: Sequence[str]) -> pl.DataFrame:
        return self._sample.cells

    def pieces(
        self, columns: Sequence[str], numbers: Collection[str], rows: int | None
    ) -> Iterator[Piece]:
        # Polars would take 1.234 as well as 1,234 for a number with a decimal comma.
        numbers = set(numbers) if self._options.decimal == "." else set()
        line = self._first_line + _count_lines(self._first_block)
        with self._open() as stream:
            skipped = 0
            while skipped < self._start_bytes and (start := _read_lines(stream, SAMPLE_BYTES)):
                skipped += len(start)
            refuse_totals_row(*self._sample)
            yield self._sample
            while block := _read_lines(stream, BLOCK_BYTES):
                regular = self._parse_regular(block, line, numbers)
                piece = regular or self._parse_irregular(block, line)
                line += len(piece.lines) if regular else _count_lines(block)
                refuse_totals_row(*piece)
                yield piece

    def _open(self) -> IO[Any]:
        """Bytes if they are UTF-8 with line feeds already, which spares decoding; else text."""
        stream = open_bytes(self._path)
        if codecs.lookup(self._options.encoding).name == "utf-8":
            with open_bytes(self._path) as start:
                if b"\n" in start.read(SAMPLE_BYTES):
                    return stream
        return io.TextIOWrapper(stream, self._options.encoding)

    def _parse_regular(self, block: bytes, line: int, numbers: Collection[str]) -> Piece | None:
        has_quotes = b'"' in block
        if (
            self._separator == " "
            or block[:1] in b"\r\n"
            or (has_quotes and b' "' in block)
            or self._width == 1
        ):
            return None
        cells = self._read_csv(block, numbers)
        if cells is None and numbers:
            cells = self._read_csv(block, ())
        if cells is None or (has_quotes and cells.height != _count_lines(block)):
            return None
        if cells.select(_is_blank(cells, self._width - 1).any()).item():
            # Any short or empty row shows here first, so most blocks are spared these passes.
            between = block.count(self._separator.encode())
            for text in cells.select(pl.col(pl.String)) if has_quotes else ():
                between -= int(text.str.count_matches(self._separator, literal=True).sum())
            blanks = [_is_blank(cells, j) for j in range(self._width)]
            if (
                between != cells.height * (self._width - 1)
                or cells.select(pl.all_horizontal(blanks).any()).item()
            ):
                return None
        spare = range(len(self._fields), self._width)
        if not all(cells.select(_is_blank(cells, j).all()).item() for j in spare):
            return None
        cells = cells[:, : len(self._fields)]
        cells.columns = self._fields
        return Piece(cells, pl.int_range(line, line + cells.height, eager=True).alias("line"))

    def _read_csv(self, block: bytes, numbers: Collection[str]) -> pl.DataFrame | None:
        is_number = [name in numbers for name in self._fields]
        is_number += [False] * (self._width - len(is_number))
        schema = {f"column_{j}": pl.Float64 if n else pl.String for j, n in enumerate(is_number)}
        nulls = {
            name: self._gap for name, n in zip(schema, is_number, strict=True) if n and self._gap
        }
        try:
            return pl.read_csv(
                block,
                has_header=False,
                separator=self._separator,
                schema=schema,
                null_values=nulls or None,
            )
        except pl.exceptions.PolarsError:
            return None

    def _parse_irregular(self, block: bytes, line: int) -> Piece:
        width = len(self._fields)
        rows, lines = [], []
        for number, row in _records(block.decode(), self._separator, line):
            if not any(map(str.strip, row)):
                continue
            if len(row) < width or "".join(row[width:]).strip():
                raise ValueError(
                    f"line {number} has {len(row)} field{'s' * (len(row) != 1)} where the table "
                    f"has {width}: {self._separator.join(row)[:60]!r}. Correct or remove it, or "
                    f"pass --separator if fields are not separated by {self._separator!r}."
                )
            rows.append(row[:width])
            lines.append(number)
        cells = pl.DataFrame(rows, dict.fromkeys(self._fields, pl.String), orient="row")
        return Piece(cells, pl.Series("line", lines, pl.Int64))


def _is_blank(cells: pl.DataFrame, position: int) -> pl.Expr:
    cell = pl.nth(position)
    if cells.to_series(position).dtype == pl.String:
        return cell.str.strip_chars().fill_null("") == ""
    return cell.is_null()


def _read_lines(stream: IO[Any], size: int) -> bytes:
    """About `size` bytes of UTF-8, ending at the end of a line and outside quotes."""

    def as_bytes(part: str | bytes) -> bytes:
        return part.encode() if isinstance(part, str) else part

    block = as_bytes(stream.read(size) + stream.readline())
    is_open = b'"' in block and block.count(b'"') % 2
    # An inch mark opens no field, so the search for a closing quote is bounded.
    rest = bytearray()
    while is_open and len(rest) < _LONGEST_FIELD and (line := as_bytes(stream.readline())):
        rest += line
        is_open = line.count(b'"') % 2 == 0
    return block + rest if rest else block


def _count_lines(block: bytes) -> int:
    ends = block.count(b"\n")
    if b"\r" in block:
        ends += block.count(b"\r") - block.count(b"\r\n")
    return ends + (block[-1:] not in b"\r\n")


def _records(text: str, separator: str, first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
    """Each row, after the number of the line that it starts on."""
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for row in reader:
            yield line, row
            line = first_line + reader.line_num
    except csv.Error as error:
        raise ValueError(
            f"line {line} has a misplaced or unclosed quote ({error}). Correct it, or pass "
            f"--separator if fields are not separated by {separator!r}."
        ) from error


def _find_separator(text: str) -> str:
    """The one that cuts most rows to one width; of equals, the one that frees most numbers."""

    def merit(separator: str) -> tuple[int, float]:
        rows = []
        with suppress(ValueError):
            for _, row in islice(_records(text, separator), TOP_ROWS):
                rows.append(row)
        widths = Counter(len(row) for row in rows if "".join(row).strip())
        width, n_rows = widths.most_common(1)[0] if widths else (0, 0)
        cells = [cell.strip() for row in rows[-10:] for cell in row[:50]]
        numbers = sum(bool(is_number_like(cell)) for cell in cells) / max(len(cells), 1)
        if width < 2 or (separator == " " and numbers < 0.5):
            return 0, 0.0
        return n_rows, numbers

    text = text[: max(1 << 16, 20 * text.find("\n"))]
    best = max(",;\t|", key=merit)
    return best if merit(best)[0] or not merit(" ")[0] else " "
