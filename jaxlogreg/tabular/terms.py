"""A formula split into its response and its terms, by the rules of R's `terms.formula`."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from jaxlogreg.tabular.expressions import Expression
from jaxlogreg.tabular.syntax import TOKEN, called_name

MAX_PAIRS = 250_000

_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "%in%": 3, ":": 4, "^": 5, "**": 5}
_POWER = ("^", "**")

# An ordered set of terms, each the set of its expressions' indices.
_Sum = dict[frozenset[int], None]


@dataclass(frozen=True)
class Terms:
    expressions: list[Expression]
    terms: list[tuple[int, ...]]  # Indices into `expressions`, in R's order.
    offsets: list[Expression]
    intercept: bool


def split_sides(formula: str) -> tuple[str, str]:
    if not isinstance(formula, str):
        raise TypeError(f"formula must be a string, not {type(formula).__name__}.")
    for token, depth in with_depth(formula):
        if token.group() == "~" and depth == 0:
            left, right = formula[: token.start()].strip(), formula[token.end() :].strip()
            if left and right:
                return left, right
    raise ValueError(f"The formula {formula!r} must have the form 'response ~ terms'.")


def split_arguments(call: str) -> list[str]:
    """The text of each argument of one call."""
    cuts = [t.start() for t, depth in with_depth(call) if t.group() == "," and depth == 1]
    starts, ends = [call.index("("), *cuts], [*cuts, call.rindex(")")]
    return [call[start + 1 : end].strip() for start, end in zip(starts, ends, strict=True)]


def expand_terms(right: str, parse: Callable[[str], Expression], dot: Sequence[str]) -> Terms:
    """The terms of a right-hand side, in which `.` stands for the columns `dot`."""
    ahead = [*_pieces(right), ""][::-1]
    seen: dict[str, tuple[int, Expression]] = {}
    intercept = True

    def unreadable(at: str = "") -> ValueError:
        return ValueError(
            f"Cannot read the terms {right!r}. {f'Unexpected {at!r}. ' if at else ''}"
            "Check its operators and brackets, put arithmetic inside I(), and put names with "
            "spaces or symbols between `backticks`."
        )

    def term_of(expression: Expression) -> frozenset[int]:
        return frozenset([seen.setdefault(ast.dump(expression.tree), (len(seen), expression))[0]])

    def read(above: int, adding: bool) -> _Sum:
        """The terms up to the next operator that binds no tighter than `above`."""
        terms = operand(ahead.pop(), adding)
        while (binding := _BINDING.get(operator := ahead[-1], 0)) > above:
            ahead.pop()
            if operator == "+":
                terms |= read(binding, adding)
            elif operator == "-":
                for term in read(binding, not adding):
                    terms.pop(term, None)
            elif operator in _POWER:
                if not re.fullmatch("[1-9][0-9]*", order := ahead.pop()) or ahead[-1] in _POWER:
                    raise unreadable()
                base = terms
                for _ in range(min(int(order), len(_union(base))) - 1):
                    terms = _cross(base, ":", terms)
            else:
                others = read(binding, adding)
                if not terms or (operator == ":" and not others):  # R drops both sides, silently.
                    raise unreadable()
                terms = _cross(terms, operator, others)
        return terms

    def operand(text: str, adding: bool) -> _Sum:
        nonlocal intercept
        if text in ("0", "1"):  # The last one decides, wherever it stands.
            intercept = adding == (text == "1")
            return {}
        if text in ("+", "-"):
            terms = read(_BINDING[":"], adding == (text == "+"))
            return terms if text == "+" else {}
        if text == "(":
            terms = read(0, adding)
            if (closer := ahead.pop()) != ")":
                raise unreadable(closer)
            return terms
        if text == ".":
            if not dot:
                raise ValueError("The data has no other columns for '.' to stand for.")
            return dict.fromkeys(term_of(Expression.of_column(name)) for name in dot)
        if not re.match(r"[^\W\d]|[`{]", text):
            raise unreadable(text)
        if ahead[-1] in _POWER:
            raise ValueError(
                f"In {right!r}, {ahead[-1]} after one variable would change nothing: outside I() "
                "it crosses terms. Write a square as I(x^2)."
            )
        return {term_of(parse(text)): None}

    try:
        found = read(0, True)
    except RecursionError:
        raise unreadable() from None
    if ahead[-1]:
        raise unreadable(ahead[-1])
    expressions = [expression for _, expression in seen.values()]
    offsets = [i for i, own in enumerate(expressions) if called_name(own.tree) == "offset"]
    for i in offsets:
        if [term for term in found if i in term] != [{i}]:
            raise ValueError("An offset() can only be added, not subtracted or crossed.")
    terms = sorted((term for term in found if term.isdisjoint(offsets)), key=len)
    used = {old: new for new, old in enumerate(sorted(_union(terms)))}
    return Terms(
        [expressions[i] for i in used],
        [tuple(used[i] for i in sorted(term)) for term in terms],
        [expressions[i] for i in offsets],
        intercept,
    )


def _cross(left: _Sum, operator: str, right: _Sum) -> _Sum:
    outer = [_union(left)] if operator == "/" else list(left)
    inner = [_union(right)] if operator == "%in%" else list(right)
    if len(outer) * len(inner) > MAX_PAIRS:
        raise ValueError(
            f"The formula makes too many terms: it crosses {len(outer):,} with {len(inner):,}, and "
            f"the limit is {MAX_PAIRS:,} pairs. Cross fewer variables, or lower the power after ^."
        )
    kept = left | right if operator == "*" else left if operator == "/" else {}
    return kept | dict.fromkeys(a | b for a in outer for b in inner)


def _union(terms: Iterable[frozenset[int]]) -> frozenset[int]:
    return frozenset(index for term in terms for index in term)


def with_depth(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """Each token but spaces, and how many brackets are open after it."""
    depth = 0
    for token in TOKEN.finditer(text):
        depth += (token.group() in ("(", "[", "{")) - (token.group() in (")", "]", "}"))
        if token.lastgroup != "space":
            yield token, depth


def _pieces(text: str) -> Iterator[str]:
    """The tokens of `text`, with each call and each {...} kept in one piece."""
    tokens = list(with_depth(text))
    i = 0
    while i < len(tokens):
        first, depth = tokens[i]
        is_call = first.lastgroup == "name" and i + 1 < len(tokens) and tokens[i + 1][0][0] == "("
        if is_call or first.group() == "{":
            outside = depth if is_call else depth - 1
            closers = (j for j in range(i + 1, len(tokens)) if tokens[j][1] == outside)
            i = next(closers, len(tokens) - 1)
        yield text[first.start() : tokens[i][0].end()]
        i += 1
