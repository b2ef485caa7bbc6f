"""The user's own variables behind the columns of X."""

import ast
from typing import Any

import numpy as np

from jaxlogreg.inference.training import Training
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.tabular.levels import suggest

_JUMPING_OPERATORS = (ast.Compare, ast.FloorDiv, ast.Mod)
_JUMPING_FUNCTIONS = {"floor", "ceil", "ceiling", "round", "trunc", "sign"}


def variable_levels(schema: Schema) -> dict[str, tuple[Any, ...] | None]:
    """Each variable's levels, or None for a number."""
    if schema.encoder is None:
        return dict.fromkeys(schema.feature_names)
    return schema.encoder.variables


def variable_name(schema: Schema, wanted: str | int) -> str:
    """From a name, or a position among the variables."""
    names = list(variable_levels(schema))
    if isinstance(wanted, int | np.integer) and 0 <= wanted < len(names):
        return names[wanted]
    if wanted not in names:
        raise ValueError(f"The model has no variable {wanted!r}. {suggest(wanted, names)}")
    return str(wanted)


def own_columns(schema: Schema, name: str) -> tuple[tuple[int, ...], bool]:
    """The columns of X that hold a variable as it is, and whether it is in no others.

    A categorical variable has a column for each level, except perhaps the first.
    """
    if (encoder := schema.encoder) is None:
        return (int(name[1:]),), True
    columns: tuple[int, ...] = ()
    n_terms = 0
    for term in encoder.structure:
        factors = [encoder.factors[index] for index, _ in term]
        if any(name in factor.expression.columns for factor in factors):
            n_terms += 1
            first, levels = factors[0], encoder.variables[name]
            is_bare = isinstance(first.expression.tree, ast.Name)
            if len(term) == 1 and (is_bare if levels is None else first.levels == levels):
                columns = encoder.terms.get(first.expression.source, ())
    return columns, bool(columns) and n_terms == 1


def columns_with(schema: Schema, name: str) -> np.ndarray:
    """All columns of X that depend on a variable."""
    if (encoder := schema.encoder) is None:
        return np.array([int(name[1:])])
    columns: list[int] = []
    for term in encoder.structure:
        expressions = [encoder.factors[index].expression for index, _ in term]
        if any(name in own.columns for own in expressions):
            columns += encoder.terms.get(":".join(own.source for own in expressions), ())
    return np.array(columns, int)


def is_smooth_in(schema: Schema, name: str) -> bool:
    """Whether no term jumps as a numeric variable grows."""
    if (encoder := schema.encoder) is None:
        return True
    parts = [(factor.expression, factor.levels) for factor in encoder.factors]
    for expression, levels in [*parts, *((own, None) for own in encoder.offsets)]:
        if name in expression.columns:
            nodes = list(ast.walk(expression.tree))
            names = {node.id.removeprefix("np.") for node in nodes if isinstance(node, ast.Name)}
            has_jumps = any(isinstance(node, _JUMPING_OPERATORS) for node in nodes)
            if has_jumps or names & _JUMPING_FUNCTIONS or levels is not None:
                return False
    return True


def offset_variables(schema: Schema) -> list[str]:
    in_formula = () if schema.encoder is None else schema.encoder.offset_variables
    return [*in_formula, *filter(None, [schema.columns.get("offset")])]


def variable_values(schema: Schema, training: Training, name: str) -> np.ndarray:
    """One value for each fitted row, read back from X or else from the data frame."""
    (columns, _), levels = own_columns(schema, name), variable_levels(schema).get(name)
    if levels is not None and len(levels) == 1:
        return np.full(training.problem.n_rows, levels[0])
    if not columns:
        return training.variables[name]
    part = training.dataset.X[:, list(columns)]
    if levels is None:
        return (part if isinstance(part, np.ndarray) else part.toarray())[:, 0].astype(np.float64)
    codes = part @ np.arange(len(levels) - len(columns), len(levels))
    return np.array(levels, object)[codes.astype(np.intp)]
