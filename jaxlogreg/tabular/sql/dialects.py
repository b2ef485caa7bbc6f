"""The pieces of SQL that differ between databases, or that need care in all.

Each piece can stand as an operand without further brackets, and passes NULL on.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass

LARGEST_EXPONENT = 690.0
"""Within this, `exp` leaves room for a sum or a product, where Postgres would raise an error."""
LONGEST_CHAIN = 32
"""Databases limit an expression's depth, to which each operand of a chain adds one."""


@dataclass(frozen=True)
class Dialect:
    """Postgres, from which the others differ."""

    quote = '"'
    float_type = "DOUBLE PRECISION"
    infinity = "CAST('Infinity' AS DOUBLE PRECISION)"
    least, greatest = "LEAST", "GREATEST"
    lacks = ("log2",)
    fence = " OFFSET 0"  # Keeps a subquery's value from being copied into each of its uses.

    def name(self, name: str) -> str:
        return _quoted(name, self.quote)

    def text(self, text: str) -> str:
        # In a plain string, a setting of the server decides what a backslash means.
        return "E" * ("\\" in text) + _quoted(text.replace("\\", "\\\\"), "'")

    def number(self, value: float) -> str:
        """With an exponent, without which DuckDB would read a decimal."""
        if math.isnan(value):
            return self.as_float("NULL")
        digits = self.infinity if math.isinf(value) else repr(abs(float(value)))
        digits += "e0" * (math.isfinite(value) and "e" not in digits)
        return f"(-{digits})" if value < 0 else digits

    def as_float(self, value: str) -> str:
        return f"CAST({value} AS {self.float_type})"

    def as_indicator(self, condition: str) -> str:
        return self.as_float(f"CAST({condition} AS INTEGER)")

    def lacks_number(self, column: str) -> str:
        return f"({column} IS NULL OR {self.as_float(column)} = {self.as_float("'NaN'")})"

    def is_finite(self, column: str) -> str:
        return f"(abs({self.as_float(column)}) <= {self.number(sys.float_info.max)})"

    def chain(self, operator: str, parts: Sequence[str]) -> str:
        if len(parts) > LONGEST_CHAIN:
            starts = range(0, len(parts), LONGEST_CHAIN)
            runs = [self.chain(operator, parts[at : at + LONGEST_CHAIN]) for at in starts]
            return self.chain(operator, runs)
        return parts[0] if len(parts) == 1 else f"({f' {operator} '.join(parts)})"

    def polynomial(self, x: str, coefficients: Sequence[float]) -> str:
        """By Horner's rule. The constant comes first."""
        *lower, found = map(self.number, coefficients)
        for own in reversed(lower):
            found = f"({found} * {x} + {own})"
        return found

    def clamp(self, x: str, limit: float = LARGEST_EXPONENT) -> str:
        inside = f"{self.least}({self.greatest}({x}, {self.number(-limit)}), {self.number(limit)})"
        return f"CASE WHEN {x} IS NOT NULL THEN {inside} END"  # LEAST skips a NULL.

    def exp(self, x: str) -> str:
        """Never an error: far out, it is huge or infinite, and tiny or 0."""
        return f"exp({self.clamp(x)})"

    def sigmoid(self, x: str) -> str:
        return f"(1 / (1 + {self.exp(f'(-{x})')}))"

    def let(self, name: str, value: str, body: str) -> str:
        """For a `value` that is too long to repeat. `body` reads nothing but `name`."""
        return f"(SELECT {body} FROM (SELECT {value} AS {name}{self.fence}) AS {name}_row)"


class _DuckDB(Dialect):
    float_type, lacks, fence = "DOUBLE", (), ""  # type: ignore[assignment]

    def text(self, text: str) -> str:
        return _quoted(text, "'")

    def exp(self, x: str) -> str:
        return f"exp({x})"


class _SQLite(_DuckDB):
    # A name in double quotes that matches no column would pass for text, and so for 0.
    quote, float_type, infinity = "`", "REAL", "9e999"
    least, greatest, lacks = "min", "max", ("cbrt",)  # type: ignore[assignment]

    def lacks_number(self, column: str) -> str:
        return f"({column} IS NULL)"

    def is_finite(self, column: str) -> str:
        """Any column may hold text, which a cast would make 0."""
        return f"({super().is_finite(column)} AND {column} = CAST({column} AS NUMERIC))"


DIALECTS = {"duckdb": _DuckDB(), "sqlite": _SQLite(), "postgres": Dialect()}


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}")
    return mark + text.replace(mark, 2 * mark) + mark
