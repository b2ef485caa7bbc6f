"""The parts of a formula that name groups: strata(a), (1 | a), and whatever follows a bar."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from jaxlogreg.tabular.functions import CATEGORIES
from jaxlogreg.tabular.syntax import called_name, parse
from jaxlogreg.tabular.terms import split_arguments, split_sides, with_depth


class GroupTerms(NamedTuple):
    """`kind` is the option that says the same for arrays. Each variable crosses some `columns`."""

    kind: str
    columns: tuple[tuple[str, ...], ...]


def split_groups(formula: str) -> tuple[str, GroupTerms | None]:
    """The formula without its groups, and those."""
    target, right = split_sides(formula)
    if "|" not in right and "strata" not in right:
        return formula, None
    terms, *absorbed = _split(right, "|")
    found = [("absorb", _columns(own)) for part in absorbed for own in _split(part, "+")]
    if len(absorbed) > 1:
        raise ValueError(f"{formula!r} has several bars. List all absorbed variables after one.")
    rest = []
    for term in _split(terms, "+"):
        # What is subtracted, as in `strata(a) - 1`, belongs to the other terms.
        first, *subtracted = _split(term, "-")
        if group := _group_term(first):
            found.append(group)
            term = " - ".join(["1", *subtracted]) if subtracted else ""
        rest += [term] * bool(term or not group)
    _refuse_nested(" + ".join(rest))
    kinds = {kind for kind, _ in found}
    if len(kinds) > 1:
        raise ValueError(
            f"{formula!r} has more than one of strata, absorbed effects and a random intercept, "
            "which cannot be combined"
        )
    if not kinds:
        return formula, None
    columns = tuple(dict.fromkeys(own for _, own in found))
    if (kind := kinds.pop()) == "strata":
        columns = (tuple(dict.fromkeys(name for own in columns for name in own)),)
    elif kind == "random_intercept" and len(columns) > 1:
        raise ValueError(f"{formula!r} has two random terms, but only one can be fitted")
    return f"{target} ~ {' + '.join(rest) or 1}", GroupTerms(kind, columns)


def _split(text: str, symbol: str) -> list[str]:
    """At each `symbol` outside brackets."""
    cuts = [own.span() for own, depth in with_depth(text) if own[0] == symbol and depth == 0]
    edges = [0, *(edge for cut in cuts for edge in cut), len(text)]
    return [text[start:stop].strip() for start, stop in zip(edges[::2], edges[1::2], strict=True)]


def _is_one_bracket(text: str) -> bool:
    return text.endswith(")") and [own[0] for own, d in with_depth(text) if not d][-2:] in (
        [")"],
        ["strata", ")"],
    )


def _group_term(term: str) -> tuple[str, tuple[str, ...]] | None:
    if not _is_one_bracket(term):
        return None
    if re.match(r"strata\s*\(", term):
        return "strata", tuple(name for own in split_arguments(term) for name in _columns(own))
    inner = term[1:-1]
    if not term.startswith("(") or len(sides := _split(inner.replace("||", "|"), "|")) == 1:
        return None
    if sides[0] != "1" or len(sides) > 2:
        raise ValueError(f"{term!r} asks for random slopes, but only (1 | group) can be fitted")
    if len(_split(sides[1], "/")) > 1:
        raise ValueError(f"{term!r} stands for two random terms, but only one can be fitted")
    return "random_intercept", _columns(sides[1])


def _refuse_nested(terms: str) -> None:
    if any(
        own[0] == "strata" and terms[own.end() :].lstrip()[:1] == "("
        for own, _ in with_depth(terms)
    ):
        raise ValueError("strata() can only be added to the other terms, not crossed with them")


def _columns(variable: str) -> tuple[str, ...]:
    def names() -> Iterator[str]:
        for part in (own for outer in _split(variable, "^") for own in _split(outer, ":")):
            tree = None if not part or "[" in part.split("`")[0] else parse(part)
            if isinstance(tree, ast.Call) and called_name(tree) in CATEGORIES and tree.args:
                tree = tree.args[0]
            if not isinstance(tree, ast.Name):
                raise ValueError(
                    f"Groups are a column's name, or several joined by ':', not {variable!r}. "
                    "Slopes that vary by group cannot be fitted."
                )
            yield tree.id

    return tuple(names())
