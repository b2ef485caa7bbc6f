"""The operators and functions of the formula language in SQL. Where one is undefined, it is NULL.

Databases disagree there: the logarithm of 0 is an error in two, and NULL in the third.
"""

import ast
import math
from collections.abc import Callable

from jaxlogreg.tabular.sql.dialects import LARGEST_EXPONENT, Dialect

type Function = Callable[..., str]
"""From a `Dialect` and the operands."""


def _form(template: str) -> Function:
    return lambda _, *operands: template.format(*operands)


def _within(function: str, domain: str) -> Function:
    return _form(f"{function}(CASE WHEN {domain} THEN {{0}} END)")


_ln = _within("ln", "{0} > 0")
_divide = _form("({} / NULLIF({}, 0))")
_least = _form("CASE WHEN {0} <= {1} THEN {0} WHEN {0} > {1} THEN {1} END")
_greatest = _form("CASE WHEN {0} >= {1} THEN {0} WHEN {0} < {1} THEN {1} END")
_power = _form(
    "CASE WHEN {0} > 0 OR ({0} = 0 AND {1} >= 0) OR ({0} < 0 AND {1} = floor({1})) "
    "THEN power({0}, {1}) END"
)


def _exp(sql: Dialect, x: str, form: str = "exp({})", most: float = LARGEST_EXPONENT) -> str:
    tiny = f"WHEN {x} < {sql.number(-most)} THEN {sql.as_float('0')}"
    return f"CASE {tiny} WHEN {x} <= {sql.number(most)} THEN {form.format(x)} END"


def _log(sql: Dialect, x: str, base: str | None = None) -> str:
    return _ln(sql, x) if base is None else _divide(sql, _ln(sql, x), _ln(sql, base))


def _log2(sql: Dialect, x: str) -> str:
    if "log2" in sql.lacks:
        return f"({_ln(sql, x)} / {sql.number(math.log(2))})"
    return _within("log2", "{0} > 0")(sql, x)


def _cbrt(sql: Dialect, x: str) -> str:
    if "cbrt" in sql.lacks:
        return f"(sign({x}) * power(abs({x}), {sql.number(1 / 3)}))"
    return f"cbrt({x})"


def rounded(sql: Dialect, x: str, digits: int) -> str:
    """As NumPy rounds: a tie goes to the even number."""
    there, back = "*/" if digits >= 0 else "/*"
    scale = sql.number(10.0 ** abs(digits))
    y = f"({x} {there} {scale})"
    tie = f"WHEN {y} - floor({y}) = 0.5 THEN 2 * floor({y} / 2 + 0.5)"
    return f"(CASE {tie} ELSE floor({y} + 0.5) END {back} {scale})"


ARITHMETIC: dict[type, Function] = {
    ast.Add: _form("({} + {})"),
    ast.Sub: _form("({} - {})"),
    ast.Mult: _form("({} * {})"),
    ast.Div: _divide,
    ast.FloorDiv: lambda sql, x, y: f"floor({_divide(sql, x, y)})",
    ast.Mod: lambda sql, x, y: f"({x} - {y} * floor({_divide(sql, x, y)}))",
    ast.Pow: _power,
    ast.USub: _form("(-{})"),
    ast.UAdd: _form("{}"),
}
COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}

# Those of numbers alone. `translation` has the others.
FUNCTIONS: dict[str, Function] = {
    **{own: _form(own + "({})") for own in ("abs", "floor", "ceil", "trunc", "sin", "cos", "tan")},
    **dict.fromkeys(("offset", "as.numeric"), _form("{}")),
    **dict.fromkeys(("asin", "arcsin"), _within("asin", "abs({0}) <= 1")),
    **dict.fromkeys(("acos", "arccos"), _within("acos", "abs({0}) <= 1")),
    **dict.fromkeys(("atan", "arctan"), _form("atan({})")),
    **dict.fromkeys(("asinh", "arcsinh"), _form("asinh({})")),
    **dict.fromkeys(("pmin", "minimum"), _least),
    **dict.fromkeys(("pmax", "maximum"), _greatest),
    "sinh": _within("sinh", f"abs({{0}}) <= {LARGEST_EXPONENT}"),
    "cosh": _within("cosh", f"abs({{0}}) <= {LARGEST_EXPONENT}"),
    "tanh": _form("tanh({})"),
    "ceiling": _form("ceil({})"),
    "sign": lambda sql, x: sql.as_float(f"sign({x})"),
    "log": _log,
    "log2": _log2,
    "log10": _within("log10", "{0} > 0"),
    "log1p": lambda sql, x: _ln(sql, f"(1 + {x})"),
    "exp": _exp,
    "exp2": lambda sql, x: _exp(sql, x, "power(2, {})", LARGEST_EXPONENT / math.log(2)),
    "expm1": lambda sql, x: f"({_exp(sql, x)} - 1)",
    "sqrt": _within("sqrt", "{0} >= 0"),
    "cbrt": _cbrt,
    "square": _form("({0} * {0})"),
    "power": _power,
    "clip": lambda sql, x, low, high: _least(sql, _greatest(sql, x, low), high),
}
