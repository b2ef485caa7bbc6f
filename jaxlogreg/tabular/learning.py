"""Learning an encoder from the training rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from jaxlogreg.tabular.columns import Table, Values
from jaxlogreg.tabular.encoder import Encoder, Term, columns_of, term_width
from jaxlogreg.tabular.expressions import Expression
from jaxlogreg.tabular.factors import Factor
from jaxlogreg.tabular.gaps import PLAIN, Excerpt, Handling, Tally
from jaxlogreg.tabular.levels import Categorical, learn_levels

MAX_COLUMNS = 5_000_000


def learn_encoder(
    expressions: Sequence[Expression],
    terms: Sequence[tuple[int, ...]],
    excerpt: Excerpt,
    *,
    intercept: bool,
    offsets: Sequence[Expression] = (),
    code_booleans: bool = False,
    handling: Handling = PLAIN,
    tallies: Sequence[Tally] | None = None,
) -> tuple[Encoder, list[Values]]:
    """An encoder for `terms`, which index `expressions`, and its factors' values on `excerpt`.

    With `code_booleans`, a boolean gets a column for each truth value wherever a category would.
    `tallies` describe the training rows, if `excerpt` only stands for them.
    """
    values = [_learned(expression, excerpt) for expression in expressions]
    is_coded = [
        isinstance(v, Categorical) or (code_booleans and v.dtype == bool and v.ndim == 1)
        for v in values
    ]
    structure = _choose_coding(is_coded, terms, intercept)
    return _assembled(expressions, values, structure, excerpt, offsets, handling, tallies)


def relearn(encoder: Encoder, table: Table, rows: np.ndarray, handling: Handling) -> Encoder:
    """The same terms, with the levels, transforms and fills that these `rows` alone give."""
    own = [f.expression for f in encoder.factors if f.expression.indicated is None]
    expressions = [replace(expression, states=[]) for expression in own]
    structure = tuple(term for term in encoder.structure if term[0][0] < len(own))
    excerpt = Excerpt.of(table, encoder.variables, rows)
    values = [_learned(expression, excerpt) for expression in expressions]
    # All rows together have shown that text holds categories, which fewer might put in doubt.
    values = [replace(v, declared=True) if isinstance(v, Categorical) else v for v in values]
    return _assembled(expressions, values, structure, excerpt, encoder.offsets, handling, None)[0]


def _learned(expression: Expression, excerpt: Excerpt) -> Values:
    if (values := excerpt.evaluate(expression, learn=True)) is None:
        raise ValueError(f"{expression.source!r} has no value in any training row. Leave it out.")
    return values


def _assembled(
    expressions: Sequence[Expression],
    values: list[Values],
    structure: tuple[Term, ...],
    excerpt: Excerpt,
    offsets: Sequence[Expression],
    handling: Handling,
    tallies: Sequence[Tally] | None,
) -> tuple[Encoder, list[Values]]:
    # Elsewhere a boolean's one column is the number itself, and keeps its plain name.
    in_full = {index for term in structure for index, full in term if full}
    factors = [
        Factor(expression, learn_levels(value, expression.source))
        if isinstance(value, Categorical)
        else Factor(expression, (False, True) if i in in_full else None, prod(value.shape[1:]))
        for i, (expression, value) in enumerate(zip(expressions, values, strict=True))
    ]
    if handling != PLAIN:
        tallies = tallies or [
            Tally.of(value, bool(f.levels), [n for n in f.expression.columns if n in excerpt.gaps])
            for f, value in zip(factors, values, strict=True)
        ]
        factors = [f.handled(tally, handling) for f, tally in zip(factors, tallies, strict=True)]
        # A category's gaps have a level. Those of a number need a column.
        numeric = (own for f, own in zip(factors, tallies, strict=True) if f.levels is None)
        for name in dict.fromkeys(name for tally in numeric for name in tally.gaps):
            structure += (((len(factors), False),),)
            factors.append(Factor(Expression.of_gaps(name), None))
            values.append(_learned(factors[-1].expression, excerpt))
            if (label := factors[-1].expression.source) in excerpt.data:
                raise ValueError(
                    f"Rename the column {label!r}: the gaps of {name!r} take that name."
                )
    if (width := sum(term_width(factors, term) for term in structure)) > MAX_COLUMNS:
        raise ValueError(f"The terms make {width:,} columns; the limit is {MAX_COLUMNS:,}.")
    names = tuple(
        ":".join(reversed(parts))
        for term in structure
        for parts in product(*(factors[i].names(full) for i, full in reversed(term)))
    )
    variables, data = _variables(factors, excerpt.data), excerpt.data
    used = dict.fromkeys([*variables, *columns_of(offsets)])
    booleans = tuple(name for name in used if getattr(data.get(name), "dtype", None) == "bool")
    return Encoder(tuple(factors), structure, tuple(offsets), names, variables, booleans), values


def _choose_coding(
    is_coded: Sequence[bool], terms: Sequence[tuple[int, ...]], intercept: bool
) -> tuple[Term, ...]:
    """R's rule: a factor loses its first level if an earlier term holds the rest of its term."""
    structure = []
    needs_constant = not intercept
    earlier: set[frozenset[int]] = {frozenset()}
    for term in terms:
        coded = []
        for index in term:
            full = False
            if is_coded[index]:
                rest = frozenset(term) - {index}
                # The look-up spares most terms the search, which is quadratic.
                full = rest not in earlier and not any(map(rest.issubset, earlier))
                full, needs_constant = full or needs_constant, False
            coded.append((index, full))
        structure.append(tuple(coded))
        earlier.add(frozenset(term))
    return tuple(structure)


def _variables(factors: Sequence[Factor], data: Mapping[str, Values]) -> dict[str, Any]:
    variables: dict[str, Any] = dict.fromkeys(columns_of(f.expression for f in factors))
    for factor in factors:
        if factor.levels is not None and (name := factor.expression.column) is not None:
            variables[name] = factor.levels
    for name, levels in variables.items():
        if levels is None and isinstance(values := data[name], Categorical):
            variables[name] = values.used_levels()
    return variables
