"""What was learned from the training rows, and how it turns any rows into the same columns."""

import ast
import json
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np

from jaxlogreg.tabular.columns import Table, Values
from jaxlogreg.tabular.expressions import Expression
from jaxlogreg.tabular.functions import CATEGORIES
from jaxlogreg.tabular.levels import Categorical, as_categorical, first_word, learn_levels
from jaxlogreg.tabular.matrix import Block, dense_matrix, sparse_matrix
from jaxlogreg.tabular.syntax import called_name

TINY_ELEMENTS = 2**17
"""An X this small is dense whatever it holds, which spares the import of SciPy."""
MAX_COLUMNS = 5_000_000

# The factors of one term: each one's index, and whether its first level has a column too.
Term = tuple[tuple[int, bool], ...]


@dataclass(frozen=True)
class Factor:
    """A column or an expression: categories if it has `levels`, else `n_columns` of numbers."""

    expression: Expression
    levels: tuple[Any, ...] | None
    n_columns: int = 1

    def width(self, full: bool) -> int:
        return self.n_columns if self.levels is None else len(self.levels) - (not full)

    def names(self, full: bool) -> list[str]:
        label = self.expression.source
        if self.levels is not None:
            mark, levels = ("", self.levels) if full else ("T.", self.levels[1:])
            return [f"{label}[{mark}{level}]" for level in levels]
        if self.n_columns == 1:
            return [label]
        return [f"{label}[{k + 1}]" for k in range(self.n_columns)]

    def no_rows(self) -> Values:
        if self.levels is None:
            return np.empty((0, self.n_columns))
        return Categorical(np.empty(0, dtype=np.int32), self.levels)

    def conform(self, values: Values) -> np.ndarray:
        """Codes into the learned levels, or numbers."""
        label = self.expression.source
        if self.levels is not None:
            if isinstance(values, np.ndarray) and values.ndim != 1:
                raise ValueError(f"{label!r} should give one column of categories.")
            return as_categorical(values).with_levels(self.levels, repr(label)).codes
        if isinstance(values, Categorical):
            raise ValueError(
                f"{label!r} held numbers when the model was fitted, "
                f"but now holds the label {first_word(values)!r}."
            )
        if prod(values.shape[1:]) != self.n_columns:
            raise ValueError(f"{label!r} should give {self.n_columns} columns.")
        return values


@dataclass(frozen=True)
class Encoder:
    """Turns a data frame into X, without an intercept column."""

    factors: tuple[Factor, ...]
    structure: tuple[Term, ...]
    offsets: tuple[Expression, ...]
    feature_names: tuple[str, ...]
    # Each column that X depends on: its levels, or None if it is used as a number.
    variables: dict[str, tuple[Any, ...] | None]

    @cached_property
    def terms(self) -> dict[str, tuple[int, ...]]:
        """The columns of X that belong to each term."""
        terms, start = {}, 0
        for term in self.structure:
            if width := _width(self.factors, term):
                label = ":".join(self.factors[i].expression.source for i, _ in term)
                terms[label] = tuple(range(start, start := start + width))
        return terms

    @property
    def offset_variables(self) -> tuple[str, ...]:
        """The columns that `offset` reads."""
        return tuple(columns_of(self.offsets))

    def transform(self, frame: Any) -> tuple[Any, np.ndarray]:
        """X with one row per row of `frame`, and which rows are zero for lack of a value."""
        table = Table(frame)
        table.require(self.variables)
        if self._is_plain and (X := table.finite_floats(self.feature_names)) is not None:
            return X, np.zeros(table.n_rows, dtype=bool)
        missing = table.missing(self.variables)
        rows = present_rows(missing)
        data = self._read(table, self.variables, rows)
        if missing.all():  # Columns without any value have no meaningful type.
            values = [factor.no_rows() for factor in self.factors]
        else:
            values = [factor.expression.evaluate(data, rows) for factor in self.factors]
        return self.matrix(values, table.n_rows, rows), missing

    def offset(self, frame: Any) -> np.ndarray | None:
        """The sum of the formula's offset() terms, NaN where a value is missing."""
        if not self.offsets:
            return None
        table = Table(frame)
        rows = np.flatnonzero(~table.missing(self.offset_variables))
        total = np.full(table.n_rows, np.nan)
        if len(rows):
            data = self._read(table, self.offset_variables, rows)
            total[rows] = sum_offsets(self.offsets, data, rows)
        return total

    def _read(self, table: Table, names: Iterable[str], rows: Any) -> dict[str, Values]:
        """A boolean that has levels may be read from a file as text, yet serve as a number too."""
        data = table.values(names, rows)
        for name, values in data.items():
            if isinstance(values, Categorical) and _are_truth_values(self.variables.get(name)):
                data[name] = values.with_levels((False, True, "0", "1"), repr(name)).codes % 2 == 1
        return data

    def matrix(self, values: Sequence[Values], n_rows: int, rows: np.ndarray | None = None) -> Any:
        """X from the values of the factors, which fill the given `rows` (None: all)."""
        arrays = [factor.conform(v) for factor, v in zip(self.factors, values, strict=True)]

        def block(index: int, full: bool) -> Block:
            levels = self.factors[index].levels
            if levels is None:
                return Block.of_numbers(arrays[index])
            return Block.of_codes(arrays[index], len(levels), full=full)

        terms = (term for term in self.structure if _width(self.factors, term))
        blocks = (reduce(operator.mul, (block(*part) for part in term)) for term in terms)
        shape = n_rows, len(self.feature_names)
        is_tiny = shape[0] * shape[1] <= TINY_ELEMENTS
        if is_tiny or all(factor.levels is None for factor in self.factors):
            return dense_matrix(blocks, shape, rows)
        return sparse_matrix(list(blocks), shape, rows)

    @cached_property
    def _is_plain(self) -> bool:
        """Whether X is just some columns of the frame."""
        return all(len(term) == 1 for term in self.structure) and all(
            f.levels is None and isinstance(f.expression.tree, ast.Name) for f in self.factors
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, for `encoder_from_dict`."""
        saved = {
            "factors": [
                {**f.expression.to_dict(), "levels": f.levels, "n_columns": f.n_columns}
                for f in self.factors
            ],
            "terms": self.structure,
            "offsets": [offset.to_dict() for offset in self.offsets],
            "feature_names": self.feature_names,
            "variables": list(self.variables.items()),
        }
        return json.loads(json.dumps(saved))


def learn_encoder(
    expressions: Sequence[Expression],
    terms: Sequence[tuple[int, ...]],
    data: Mapping[str, Values],
    rows: np.ndarray | None,
    *,
    intercept: bool,
    offsets: Sequence[Expression] = (),
    code_booleans: bool = False,
) -> tuple[Encoder, list[Values]]:
    """An encoder for `terms`, which index `expressions`, and the values of those on `data`.

    With `code_booleans`, a boolean gets a column for each truth value wherever a category would.
    """
    values = [expression.evaluate(data, rows, learn=True) for expression in expressions]
    is_coded = [
        isinstance(v, Categorical) or (code_booleans and v.dtype == bool and v.ndim == 1)
        for v in values
    ]
    structure = _choose_coding(is_coded, terms, intercept)
    # Elsewhere a boolean's one column is the number itself, and keeps its plain name.
    in_full = {index for term in structure for index, full in term if full}
    factors = tuple(
        Factor(expression, learn_levels(value, expression.source))
        if isinstance(value, Categorical)
        else Factor(expression, (False, True) if i in in_full else None, prod(value.shape[1:]))
        for i, (expression, value) in enumerate(zip(expressions, values, strict=True))
    )
    if (width := sum(_width(factors, term) for term in structure)) > MAX_COLUMNS:
        raise ValueError(f"The terms make {width:,} columns; the limit is {MAX_COLUMNS:,}.")
    names = tuple(
        ":".join(reversed(parts))
        for term in structure
        for parts in product(*(factors[i].names(full) for i, full in reversed(term)))
    )
    return Encoder(factors, structure, tuple(offsets), names, _variables(factors, data)), values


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
        tree = factor.expression.tree
        while isinstance(tree, ast.Call) and called_name(tree) in CATEGORIES and tree.args:
            tree = tree.args[0]
        if isinstance(tree, ast.Name) and factor.levels is not None:
            variables[tree.id] = factor.levels
    for name, levels in variables.items():
        if levels is None and isinstance(values := data[name], Categorical):
            variables[name] = values.used_levels()
    return variables


def encoder_from_dict(saved: Mapping[str, Any]) -> Encoder:
    """The encoder that `to_dict` described. `saved` is not trusted."""
    try:
        factors = tuple(
            Factor(Expression.from_dict(f), _levels(f["levels"]), operator.index(f["n_columns"]))
            for f in saved["factors"]
        )
        encoder = Encoder(
            factors,
            tuple(
                tuple((range(len(factors)).index(i), bool(full)) for i, full in term)
                for term in saved["terms"]
            ),
            tuple(Expression.from_dict(offset) for offset in saved["offsets"]),
            tuple(map(str, saved["feature_names"])),
            {str(name): _levels(levels) for name, levels in saved["variables"]},
        )
        # Since every column is named in `saved`, a small file cannot describe a huge matrix.
        if (
            any(factor.n_columns < 1 for factor in factors)
            or not all(term and len(dict(term)) == len(term) for term in encoder.structure)
            or sum(_width(factors, t) for t in encoder.structure) != len(encoder.feature_names)
            or {i for term in encoder.structure for i, _ in term} != set(range(len(factors)))
            or set(columns_of(f.expression for f in factors)) != set(encoder.variables)
        ):
            raise ValueError("its terms, columns and names do not agree")
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise ValueError(f"The saved description of the columns is not valid: {error}") from error
    return encoder


def sum_offsets(
    offsets: Sequence[Expression],
    data: Mapping[str, Values],
    rows: np.ndarray | None,
    *,
    learn: bool = False,
) -> np.ndarray:
    return reduce(np.add, (np.asarray(o.evaluate(data, rows, learn=learn)) for o in offsets))


def columns_of(expressions: Iterable[Expression]) -> list[str]:
    return list(dict.fromkeys(name for expression in expressions for name in expression.columns))


def present_rows(missing: np.ndarray) -> np.ndarray | None:
    return np.flatnonzero(~missing) if missing.any() else None


def _width(factors: Sequence[Factor], term: Term) -> int:
    return prod(factors[i].width(full) for i, full in term)


def _are_truth_values(levels: tuple[Any, ...] | None) -> bool:
    return levels is not None and levels == (False, True) and levels[0] is False


def _levels(saved: Any) -> tuple[Any, ...] | None:
    if saved is None:
        return None
    if not saved or len(set(saved)) < len(saved):
        raise ValueError("levels must be a list without repeats")
    return tuple(saved)
