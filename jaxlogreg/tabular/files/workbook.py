"""One sheet of an Excel workbook."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from jaxlogreg.extras import import_extra

from .cells import shows_decimal_point
from .layout import TOP_ROWS, find_layout, refuse_totals_row
from .options import ReadOptions
from .reader import Piece
from .source import reading_as


class WorkbookReader:
    stores_types = False
    expected_rows = 0

    def __init__(self, path: Path, options: ReadOptions) -> None:
        grid, self._decimal = _read_sheet(path, options), options.decimal
        layout = find_layout(grid.head(TOP_ROWS).fill_null("").rows(), options)
        grid = grid[layout.first_row :, : len(layout.names)]
        is_filled = grid.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series()
        grid.columns = layout.names
        rows = is_filled.arg_true() + layout.first_row + 1
        self._piece = Piece(grid.filter(is_filled), rows.alias("row"))
        refuse_totals_row(*self._piece)
        self.names = [name for name in layout.names if name not in layout.blank]

    def sample(self, columns: Sequence[str]) -> pl.DataFrame:
        return self._piece.cells

    def pieces(
        self, columns: Sequence[str], numbers: Collection[str], rows: int | None
    ) -> Iterator[Piece]:
        if not self._decimal:
            shows_decimal_point(self._piece, columns)
        yield self._piece


def _read_sheet(path: Path, options: ReadOptions) -> pl.DataFrame:
    """Every cell as text, since a column may hold a title, a name and numbers."""
    fastexcel = import_extra("fastexcel", "Reading Excel files")
    with reading_as("an Excel workbook", fastexcel.FastExcelError):
        book = fastexcel.read_excel(path.read_bytes())
        names = book.sheet_names
        if options.sheet is None and len(names) > 1:
            # A sheet with one column holds notes, not a table to fit.
            names = [name for name in names if book.load_sheet(name).width > 1] or names
        sheet = _choose_sheet(names, options.sheet)
        load = partial(book.load_sheet, sheet, header_row=None, skip_rows=0)
        texts, numbers = (load(dtypes=dtype).to_polars() for dtype in ("string", "float"))
        # Text such as 48.200 converts to a float, but only a true number to a boolean.
        flags = load(dtypes="boolean").to_polars() if options.decimal == "," else numbers
    columns = []
    for text, number, flag in zip(texts, numbers, flags, strict=True):
        # As text, numbers come rounded to nine places.
        shown = text.cast(pl.Float64, strict=False)
        exact = text.zip_with((shown == number).fill_null(True), number.cast(pl.String))
        marked = exact.str.replace(".", options.decimal or ".", literal=True)
        columns.append(marked.zip_with(shown.is_not_null() & flag.is_not_null(), text))
    return pl.DataFrame(columns)


def _choose_sheet(names: list[str], wanted: str | int | None) -> str:
    sheets = {str(i): name for i, name in enumerate(names, 1)} | {name: name for name in names}
    if sheet := sheets.get("1" if wanted is None and len(names) == 1 else str(wanted)):
        return sheet
    problem = "there are several sheets" if wanted is None else f"there is no sheet {wanted!r}"
    raise ValueError(f"{problem}. Pass --sheet with one of {', '.join(map(repr, names))}.")
