"""A formula split into its response and its terms. formulaic expands the operators."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from jaxlogreg.tabular.expressions import Expression
from jaxlogreg.tabular.syntax import TOKEN, called_name

_OPERATORS = {"+", "-", "*", "/", ":", "^", "**", "(", ")", "%in%"}


@dataclass(frozen=True)
class Terms:
    expressions: list[Expression]
    terms: list[tuple[int, ...]]  # Indices into `expressions`, in R's order.
    offsets: list[Expression]
    intercept: bool


def split_sides(formula: str) -> tuple[str, str]:
    if not isinstance(formula, str):
        raise TypeError(f"formula must be a string, not {type(formula).__name__}.")
    for token, depth in _with_depth(formula):
        if token.group() == "~" and depth == 0:
            left, right = formula[: token.start()].strip(), formula[token.end() :].strip()
            if left and right:
                return left, right
    raise ValueError(f"The formula {formula!r} must have the form 'response ~ terms'.")


def split_arguments(call: str) -> list[str]:
    """The text of each argument of one call."""
    cuts = [t.start() for t, depth in _with_depth(call) if t.group() == "," and depth == 1]
    starts, ends = [call.index("("), *cuts], [*cuts, call.rindex(")")]
    return [call[start + 1 : end].strip() for start, end in zip(starts, ends, strict=True)]


def expand_terms(right: str, parse: Callable[[str], Expression], dot: Sequence[str]) -> Terms:
    """The terms of a right-hand side, in which `.` stands for the columns `dot`."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    # formulaic would read R's ^ and & as Python's, so it sees a stand-in for each expression.
    found: dict[str, tuple[int, Expression]] = {}

    def stand_in(expression: Expression) -> str:
        index, _ = found.setdefault(ast.dump(expression.tree), (len(found), expression))
        return f"f{index}"

    pieces: list[str] = []
    everything: list[str] = []
    for text in _pieces(right):
        if text in ("^", "**") and pieces and pieces[-1].startswith("f"):
            raise ValueError(
                f"In {right!r}, {text} after one variable would change nothing: outside I() it "
                "crosses terms. Write a square as I(x^2)."
            )
        if text == ".":
            everything = [stand_in(Expression.of_column(name)) for name in dot]
            if not everything:
                raise ValueError("The data has no other columns for '.' to stand for.")
            pieces.append("(.)")
        elif text in _OPERATORS or text.isdecimal():
            pieces.append(text)
        elif re.match(r"[^\W\d]|[`{]", text):
            pieces.append(stand_in(parse(text)))
        else:
            raise ValueError(f"Unexpected {text!r} in {right!r}. Put arithmetic inside I().")
    try:
        context = {"__formulaic_variables_available__": everything}
        parsed = DefaultFormulaParser().get_terms(" ".join(pieces), context=context)
        expanded = [[factor.expr for factor in term.factors] for term in parsed]
        terms = [tuple(sorted(int(f[1:]) for f in term)) for term in expanded if term != ["1"]]
        if not all(f.startswith("f") for term in expanded if term != ["1"] for f in term):
            raise ValueError
    except (FormulaicError, ValueError, TypeError, StopIteration):
        raise ValueError(
            f"Cannot read the terms {right!r}. Check its operators and brackets, put arithmetic "
            "inside I(), and put names with spaces or symbols between `backticks`."
        ) from None

    expressions = [expression for _, expression in found.values()]
    is_offset = [called_name(expression.tree) == "offset" for expression in expressions]
    if any(len(term) > 1 and is_offset[i] for term in terms for i in term):
        raise ValueError("An offset() cannot be part of an interaction.")
    offsets = [expressions[term[0]] for term in terms if is_offset[term[0]]]
    terms = sorted((term for term in terms if not is_offset[term[0]]), key=len)
    used = {old: new for new, old in enumerate(sorted({i for term in terms for i in term}))}
    return Terms(
        [expressions[i] for i in used],
        [tuple(used[i] for i in term) for term in terms],
        offsets,
        ["1"] in expanded,
    )


def _with_depth(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """Each token but spaces, and how many brackets are open after it."""
    depth = 0
    for token in TOKEN.finditer(text):
        depth += (token.group() in ("(", "[", "{")) - (token.group() in (")", "]", "}"))
        if token.lastgroup != "space":
            yield token, depth


def _pieces(text: str) -> Iterator[str]:
    """The tokens of `text`, with each call and each {...} kept in one piece."""
    tokens = list(_with_depth(text))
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
