"""The user's own variables behind the columns of X."""

import ast
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd
lazy from scipy import sparse

from jaxlogreg.inference.covariance import CHUNK_ELEMENTS
from jaxlogreg.inference.training import Training
from jaxlogreg.inputs.arrays import as_matrix
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.planning.problem import dense_if_cheap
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


def absorbed_variables(schema: Schema) -> list[str]:
    grouping = schema.grouping
    return grouping.variables if grouping and grouping.kind == "absorb" else []


def refuse_absorbed(schema: Schema, changed: Any) -> None:
    """Changing one would move its terms, but leave each row's absorbed effect where it is."""
    for name in absorbed_variables(schema):
        if name in changed:
            raise ValueError(f"{name!r} is absorbed, so it cannot be changed. Make it a term.")


class Uses(NamedTuple):
    """The columns of X that hold a variable as it is, and all those that depend on it.

    A categorical variable has a column of its `own` for each level, except perhaps the first.
    """

    own: tuple[int, ...]
    all: tuple[int, ...]


def variable_uses(schema: Schema) -> dict[str, Uses]:
    if (encoder := schema.encoder) is None:
        return {name: Uses((at,), (at,)) for at, name in enumerate(schema.feature_names)}
    found = dict.fromkeys(encoder.variables, Uses((), ()))
    # X does not tell which level was pooled or filled in, and an expression may ask.
    computed = [own.expression for own in encoder.factors if own.expression.column is None]
    hidden = {name for own in computed for name in own.columns} if encoder.has_handling else ()
    for term in encoder.structure:
        factors = [encoder.factors[index] for index, _ in term]
        columns = encoder.terms.get(":".join(own.expression.source for own in factors), ())
        is_bare = isinstance(factors[0].expression.tree, ast.Name)
        for name in {name for own in factors for name in own.expression.columns}:
            levels, known = encoder.variables[name], found[name]
            is_own = len(term) == 1 and (is_bare if levels is None else factors[0].levels == levels)
            is_own &= levels is None or name not in hidden
            found[name] = Uses(columns if is_own else known.own, known.all + columns)
    return found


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


class TrainingVariables:
    """The variables' values in the fitted rows, and the X that other values would give."""

    def __init__(self, schema: Schema, training: Training) -> None:
        self.schema, self.training = schema, training
        self.levels, self.uses = variable_levels(schema), variable_uses(schema)
        self._in_offset = offset_variables(schema)

    def alone(self, name: str) -> tuple[int, ...]:
        """The variable's own columns, if nothing else depends on it."""
        uses = self.uses[name]
        return uses.own if uses.own == uses.all and name not in self._in_offset else ()

    def values(self, name: str) -> np.ndarray:
        """One for each fitted row, read back from X or else from the data frame."""
        columns, levels = self.uses[name].own, self.levels[name]
        if levels is not None and len(levels) == 1:
            return np.full(self.training.problem.n_rows, levels[0])
        if not columns:
            return self.training.variables[name]
        part = self.training.dataset.X[:, list(columns)]
        if levels is None:
            return np.where(self.gaps(name), np.nan, _as_vector(part))
        codes = part @ np.arange(len(levels) - len(columns), len(levels))
        return np.array(levels, object)[codes.astype(np.intp)]

    def has_gaps(self, name: str) -> bool:
        """Whether a column marks the fitted rows that lack this variable."""
        return self.schema.encoder is not None and name in self.schema.encoder.indicators

    def gaps(self, name: str) -> Any:
        if self.schema.encoder is None or not self.has_gaps(name):
            return False
        return _as_vector(self.training.dataset.X[:, [self.schema.encoder.indicators[name]]]) != 0

    def is_flag(self, name: str) -> bool:
        """Whether a numeric variable is 0 or 1 in every row that counts."""
        if (columns := self.uses[name].own) and not self.has_gaps(name):
            return bool(self._flags[columns[0]])
        counts = (self.training.weights > 0) & np.logical_not(self.gaps(name))
        return bool(np.isin(self.values(name)[counts], (0, 1)).all())

    @cached_property
    def _flags(self) -> np.ndarray:
        X, counts = self.training.dataset.X, self.training.weights > 0
        found = np.ones(X.shape[1], bool)
        if not isinstance(X, np.ndarray):
            X = X.tocoo()
            found[X.col[(X.data != 0) & (X.data != 1) & counts[X.row]]] = False
            return found
        rows, step = np.flatnonzero(counts), max(CHUNK_ELEMENTS // (8 * len(found)), 1)
        for start in range(0, len(rows), step):
            part = X[rows[start : start + step]]
            found &= ((part == 0) | (part == 1)).all(0)
            if not found.any():
                break
        return found

    @cached_property
    def _columns(self) -> dict[str, Any]:
        """Text is coded once, and not for each new X."""
        return {name: _coded(self.values(name)) for name in self.levels}

    def design(self, changes: Mapping[str, Any]) -> tuple[Any, Any]:
        """X with other values of some variables, and how far they move the offset."""
        schema, n_rows = self.schema, self.training.problem.n_rows
        shift: Any = 0
        coded = {k: _coded(np.array([v], object)) for k, v in changes.items() if isinstance(v, str)}
        changes = {k: v if np.ndim(v) else np.full(n_rows, v) for k, v in changes.items()}
        if schema.encoder is None:
            return _with_columns(self.training.dataset.X, self.uses, changes), shift
        if changes.keys() & self._in_offset:
            rows, given = self.training.variables, schema.columns.get("offset")
            if given in changes and given not in rows:
                raise ValueError(f"To set the offset {given!r}, write it in the formula's offset()")
            moved, fitted = (
                schema.offset(own, own[given] if given in changes else 0, n_rows, 1)
                for own in (rows | changes, rows)
            )
            shift = moved - fitted  # type: ignore[assignment, operator]
        columns = self._columns | changes | {k: v.repeat(n_rows) for k, v in coded.items()}
        return dense_if_cheap(schema.matrix(pd.DataFrame(columns, copy=False))[0]), shift


def _coded(values: np.ndarray) -> Any:
    if values.dtype != object:
        return values
    codes, levels = pd.factorize(values)
    if any(isinstance(own, str) for own in levels):
        return pd.Categorical.from_codes(codes, levels)
    return pd.Series(values).infer_objects().to_numpy()


def _as_vector(column: Any) -> np.ndarray:
    return (column if isinstance(column, np.ndarray) else column.toarray())[:, 0].astype(np.float64)


def _with_columns(X: Any, uses: dict[str, Uses], changes: Mapping[str, np.ndarray]) -> Any:
    columns = [uses[name].own[0] for name in changes]
    values = np.column_stack(list(changes.values())).astype(np.float64)
    if isinstance(X, np.ndarray):
        X = X.astype(np.float64)
        X[:, columns] = values
        return X
    places = sparse.eye_array(X.shape[1], format="csr")[columns]
    return as_matrix(X - X[:, columns] @ places + sparse.csr_array(values) @ places)
