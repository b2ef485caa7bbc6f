"""One expression of a formula as SQL, by the walk that computes it.

The columns are values of the classes below. What involves none of them is computed as usual.
"""

import ast
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from itertools import pairwise
from typing import Any

import numpy as np

from jaxlogreg.tabular import functions
from jaxlogreg.tabular.expressions import Evaluation, Expression
from jaxlogreg.tabular.levels import plain_level
from jaxlogreg.tabular.sql.dialects import Dialect
from jaxlogreg.tabular.sql.functions import ARITHMETIC, COMPARISONS, FUNCTIONS, rounded
from jaxlogreg.tabular.transforms import LEARNED, PIECES, Pieces

MAX_LENGTH = 10**6
"""Many functions repeat their operand, so the text grows exponentially with their nesting."""


@dataclass(frozen=True)
class Value:
    sql: Dialect
    text: str


class Label(Value):
    pass


class Truth(Value):
    pass


class Number(Value):
    """With the operators that let `scale` apply itself."""

    def __sub__(self, other: float) -> Number:
        return Number(self.sql, f"({self.text} - {self.sql.number(other)})")

    def __truediv__(self, other: float) -> Number:
        return Number(self.sql, f"({self.text} / {self.sql.number(other)})")


@dataclass(frozen=True)
class Basis(Value):
    """Several columns that are polynomials, piece by piece, in the number `text`."""

    pieces: Pieces

    def combined(self, weights: np.ndarray) -> str:
        sql, (breaks, origins, coefficients) = self.sql, self.pieces
        *inner, last = (
            sql.polynomial(f"({self.text} - {sql.number(origin)})", own @ weights)
            for origin, own in zip(origins, coefficients, strict=True)
        )
        cases = (
            f"WHEN {self.text} < {sql.number(end)} THEN {own}"
            for end, own in zip(breaks, inner, strict=True)
        )
        return f"CASE {' '.join(cases)} ELSE {last} END" if inner else last


def number(sql: Dialect, value: Any) -> str:
    match value:
        case Number():
            return value.text
        case Truth():
            return sql.as_indicator(value.text)
    return sql.number(functions.number(value))


def is_in(sql: Dialect, value: Any, choices: Sequence[Any]) -> str:
    if not choices:
        return "FALSE"
    if isinstance(value, Label):
        return f"({value.text} IN ({', '.join(sql.text(str(plain_level(c))) for c in choices)}))"
    # Categories that are numbers can be compared with their text.
    listed = (number(sql, _as_number(own) if isinstance(own, str) else own) for own in choices)
    return f"({number(sql, value)} IN ({', '.join(listed)}))"


def _as_number(text: str) -> float:
    return float({"True": "1", "False": "0"}.get(text, text))


def _or_as_usual(method: Any) -> Any:
    @wraps(method)
    def chosen(self: Translation, *given: Any) -> Any:
        if not _has_value(given):
            return getattr(Evaluation, method.__name__)(self, *given)
        found = method(self, *given)
        if isinstance(found, Value) and len(found.text) > MAX_LENGTH:
            raise ValueError("its functions are nested too deeply")
        return found

    return chosen


def _has_value(given: Any) -> bool:
    given = list(given.values()) if isinstance(given, dict) else given
    return (
        any(map(_has_value, given)) if isinstance(given, list | tuple) else isinstance(given, Value)
    )


class Translation(Evaluation):
    def __init__(self, sql: Dialect, expression: Expression, columns: Mapping[str, Any]) -> None:
        super().__init__(expression, columns, learn=False)
        self.sql = sql

    def result(self) -> Value:
        try:
            with np.errstate(all="ignore"):
                found = self.visit(self.expression.tree)
            if not isinstance(found, Value):
                raise ValueError("it does not give one value for each row")
        except (ValueError, TypeError, LookupError, ArithmeticError) as error:
            raise ValueError(f"Cannot write {self.expression.source!r} as SQL: {error}") from error
        return found

    def _truth(self, value: Any) -> str:
        return value.text if isinstance(value, Truth) else f"({number(self.sql, value)} <> 0)"

    @_or_as_usual
    def arithmetic(self, op: ast.AST, *operands: Any) -> Any:
        texts = (number(self.sql, own) for own in operands)
        return Number(self.sql, ARITHMETIC[type(op)](self.sql, *texts))

    @_or_as_usual
    def logic(self, op: ast.AST, *operands: Any) -> Any:
        texts, word = list(map(self._truth, operands)), type(op).__name__.upper()
        return Truth(
            self.sql, f"(NOT {texts[0]})" if word == "NOT" else self.sql.chain(word, texts)
        )

    @_or_as_usual
    def compare(self, op: ast.cmpop, left: Any, right: Any) -> Any:
        sql = self.sql
        if type(op) in COMPARISONS:
            return Truth(sql, f"({number(sql, left)} {COMPARISONS[type(op)]} {number(sql, right)})")
        if isinstance(left, Label) and isinstance(right, Label):
            found = f"({left.text} = {right.text})"
        elif isinstance(left, Value) or isinstance(right, tuple):
            found = is_in(sql, left, right if isinstance(right, tuple) else [right])
        else:
            found = is_in(sql, right, left if isinstance(left, tuple) else [left])
        return Truth(sql, f"(NOT {found})" if isinstance(op, ast.NotEq | ast.NotIn) else found)

    @_or_as_usual
    def call(self, name: str, args: list[Any], named: dict[str, Any]) -> Any:
        sql, name = self.sql, name if name in self.expression.context else name.removeprefix("np.")
        if name in functions.CATEGORIES:
            return args[0] if args else named["x"]
        if name in LEARNED:
            x, state = Number(sql, number(sql, args[0])), self.next_state()
            if name in PIECES:
                return Basis(sql, x.text, PIECES[name](**state))
            return LEARNED[name][1](x, **state)
        if name not in functions.ROW_WISE:
            raise ValueError(f"{name} is a Python function. Compute that column first.")
        bound = inspect.signature(functions.ROW_WISE[name]).bind(*args, **named)
        bound.apply_defaults()
        match name, bound.args:
            case "I" | "c", given:
                return functions.ROW_WISE[name](*given)
            case "cut", (x, breaks, right):
                return self._cut(number(sql, x), *functions.intervals(breaks, right), right)
            case "round", (x, digits):
                return Number(sql, rounded(sql, number(sql, x), int(np.clip(digits, -300, 300))))
            case "ifelse" | "where", (test, yes, no):
                test, yes, no = self._truth(test), number(sql, yes), number(sql, no)
                chosen = f"CASE {test} WHEN TRUE THEN {yes} WHEN FALSE THEN {no} END"
                return Number(sql, sql.as_float(chosen))
        texts = (number(sql, own) for own in bound.args if own is not None)
        return Number(sql, FUNCTIONS[name](sql, *texts))

    def _cut(self, x: str, edges: np.ndarray, labels: Sequence[str], right: bool) -> Label:
        above, below = (">", "<=") if right else (">=", "<")
        cases = (
            f"WHEN {x} {above} {low} AND {x} {below} {high} THEN {self.sql.text(label)}"
            for (low, high), label in zip(
                pairwise(map(self.sql.number, edges)), labels, strict=True
            )
        )
        return Label(self.sql, f"CASE {' '.join(cases)} END")
