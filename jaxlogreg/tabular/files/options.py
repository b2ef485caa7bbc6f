"""What a user can say about a file."""

from dataclasses import dataclass

FORMATS = ("csv", "tsv", "parquet", "xlsx", "libsvm")
MISSING_WORDS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?", ".")


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. `None` leaves the choice to the file's content.

    `sheet` is a name or a 1-based position. `missing` lists the cells that stand for a missing
    value, besides the empty cell.
    """

    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    sheet: str | int | None = None
    format: str | None = None
    missing: tuple[str, ...] = MISSING_WORDS
    thousands: str | None = None
    match_case: bool | None = None

    def __post_init__(self) -> None:
        # A tab is hard to type in a shell.
        if self.separator in ("tab", r"\t") or (self.separator is None and self.format == "tsv"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (
            len(self.separator.encode()) != 1 or self.separator in '"\r\n'
        ):
            raise ValueError(
                f"--separator must be one ASCII character or 'tab', not {self.separator!r}."
            )
        if self.decimal is None and self.thousands:
            object.__setattr__(self, "decimal", "," if self.thousands == "." else ".")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.thousands and self.thousands not in {".", ",", " ", "'"} - {self.decimal}:
            raise ValueError("--thousands must be '.' or ',', and differ from --decimal.")
        if self.format not in (None, *FORMATS):
            raise ValueError(f"--format must be one of {', '.join(FORMATS)}, not {self.format!r}.")
        if isinstance(self.missing, str):
            raise TypeError("missing must be a sequence of words, not one string.")
        object.__setattr__(self, "missing", tuple(self.missing))
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise ValueError(
                f"--encoding {self.encoding!r} is unknown. Common ones are cp1252 and utf-16."
            ) from None
