"""What was learned from the training rows, and how it turns any rows into the same columns."""

import ast
import json
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from math import prod
from typing import Any

import numpy as np

from jaxlogreg.planning.plan import TINY
from jaxlogreg.tabular.columns import Table, Values
from jaxlogreg.tabular.expressions import Expression
from jaxlogreg.tabular.factors import Factor, read_levels
from jaxlogreg.tabular.gaps import MISSING, Excerpt
from jaxlogreg.tabular.levels import Categorical
from jaxlogreg.tabular.matrix import Block, dense_matrix, sparse_matrix

# The factors of one term: each one's index, and whether its first level has a column too.
Term = tuple[tuple[int, bool], ...]


@dataclass(frozen=True)
class Encoder:
    """Turns a data frame into X, without an intercept column."""

    factors: tuple[Factor, ...]
    structure: tuple[Term, ...]
    offsets: tuple[Expression, ...]
    feature_names: tuple[str, ...]
    # Each column that X depends on: its levels, or None if it is used as a number.
    variables: dict[str, tuple[Any, ...] | None]
    # The columns that held booleans, which some databases cannot cast to floats.
    booleans: tuple[str, ...] = ()

    @classmethod
    def of_numbers(cls, names: tuple[str, ...]) -> Encoder:
        """For columns that are taken as they are."""
        factors = tuple(Factor(Expression.of_column(name), None) for name in names)
        structure = tuple(((i, False),) for i in range(len(names)))
        return cls(factors, structure, (), names, dict.fromkeys(names))

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The columns without which a row has no X."""
        unfilled = (f.expression for f in self.factors if f.fill is None)
        return tuple(columns_of(own for own in unfilled if own.indicated is None))

    @cached_property
    def indicators(self) -> dict[str, int]:
        """The column of X that marks the gaps, for each variable that has one."""
        marks = (f.expression for f in self.factors)
        return {own.indicated: self.terms[own.source][0] for own in marks if own.indicated}

    @property
    def has_handling(self) -> bool:
        """Whether it fills gaps or pools levels."""
        return any(factor.fill is not None or factor.pools for factor in self.factors)

    @cached_property
    def terms(self) -> dict[str, tuple[int, ...]]:
        """The columns of X that belong to each term."""
        terms, start = {}, 0
        for term in self.structure:
            if width := term_width(self.factors, term):
                label = ":".join(self.factors[i].expression.source for i, _ in term)
                terms[label] = tuple(range(start, start := start + width))
        return terms

    @property
    def offset_variables(self) -> tuple[str, ...]:
        """The columns that `offset` reads."""
        return tuple(columns_of(self.offsets))

    def transform(self, frame: Any, unseen: str = "error") -> tuple[Any, np.ndarray]:
        """X with one row per row of `frame`, and which of them mean nothing for lack of a value."""
        table = Table(frame)
        table.require(self.variables)
        if self._is_plain and (X := table.finite_floats(self.feature_names)) is not None:
            return X, np.zeros(table.n_rows, dtype=bool)
        missing = table.missing(self.required)
        rows = present_rows(missing)
        arrays = self._conformed(self._excerpt(table, self.variables, rows), None, unseen)
        for factor, codes in zip(self.factors, arrays, strict=True):
            if factor.levels and factor.unseen_code(unseen) == -1:
                missing[slice(None) if rows is None else rows] |= codes < 0
        return self._assembled(arrays, table.n_rows, rows), missing

    def encode(
        self, excerpt: Excerpt, values: Sequence[Values] | None = None, unseen: str = "error"
    ) -> Any:
        """X for the rows of `excerpt`, on which the factors have these `values`, if known.

        An unseen level that is neither an error nor handled counts as the first.
        """
        return self._assembled(self._conformed(excerpt, values, unseen), excerpt.n_rows, None)

    def offset(self, frame: Any) -> np.ndarray | None:
        """The sum of the formula's offset() terms, NaN where a value is missing."""
        if not self.offsets:
            return None
        table = Table(frame)
        rows = np.flatnonzero(~table.missing(self.offset_variables))
        total = np.full(table.n_rows, np.nan)
        if len(rows):
            data = self._excerpt(table, self.offset_variables, rows).data
            total[rows] = sum_offsets(self.offsets, data, rows)
        return total

    def _excerpt(self, table: Table, names: Iterable[str], rows: Any) -> Excerpt:
        """A boolean that has levels may be read from a file as text, yet serve as a number too."""
        excerpt = Excerpt.of(table, names, rows)
        data = dict(excerpt.data)
        for name, values in data.items():
            if (
                isinstance(values, Categorical)
                and _are_truth_values(self.variables.get(name))
                and MISSING not in values.used_levels()
            ):
                data[name] = values.with_levels((False, True), repr(name)).codes == 1
        return replace(excerpt, data=data)

    def _conformed(
        self, excerpt: Excerpt, known: Sequence[Values] | None, unseen: str
    ) -> list[np.ndarray]:
        values: Sequence[Values | None] = known or [
            excerpt.evaluate(factor.expression) for factor in self.factors
        ]
        return [
            factor.conform(own, excerpt.gap(factor.expression), unseen)
            for factor, own in zip(self.factors, values, strict=True)
        ]

    def _assembled(self, arrays: list[np.ndarray], n_rows: int, rows: np.ndarray | None) -> Any:
        """The `arrays` fill the given `rows` (None: all)."""

        def block(index: int, full: bool) -> Block:
            levels = self.factors[index].levels
            if levels is None:
                return Block.of_numbers(arrays[index])
            return Block.of_codes(arrays[index].clip(0), len(levels), full=full)

        terms = (term for term in self.structure if term_width(self.factors, term))
        blocks = (reduce(operator.mul, (block(*part) for part in term)) for term in terms)
        shape = n_rows, len(self.feature_names)
        is_tiny = shape[0] * shape[1] <= TINY  # which spares the import of SciPy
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
            "factors": [factor.to_dict() for factor in self.factors],
            "terms": self.structure,
            "offsets": [offset.to_dict() for offset in self.offsets],
            "feature_names": self.feature_names,
            "variables": list(self.variables.items()),
        }
        saved |= {"booleans": self.booleans} if self.booleans else {}
        return json.loads(json.dumps(saved))


def encoder_from_dict(saved: Mapping[str, Any]) -> Encoder:
    """The encoder that `to_dict` described. `saved` is not trusted."""
    try:
        factors = tuple(map(Factor.from_dict, saved["factors"]))
        encoder = Encoder(
            factors,
            tuple(
                tuple((range(len(factors)).index(i), bool(full)) for i, full in term)
                for term in saved["terms"]
            ),
            tuple(Expression.from_dict(offset) for offset in saved["offsets"]),
            tuple(map(str, saved["feature_names"])),
            {str(name): read_levels(levels) for name, levels in saved["variables"]},
            tuple(map(str, saved.get("booleans", ()))),
        )
        # Since every column is named in `saved`, a small file cannot describe a huge matrix.
        if (
            any(factor.n_columns < 1 for factor in factors)
            or not all(term and len(dict(term)) == len(term) for term in encoder.structure)
            or sum(term_width(factors, t) for t in encoder.structure) != len(encoder.feature_names)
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


def term_width(factors: Sequence[Factor], term: Term) -> int:
    return prod(factors[i].width(full) for i, full in term)


def _are_truth_values(levels: tuple[Any, ...] | None) -> bool:
    return levels is not None and all(isinstance(own, bool) or own == MISSING for own in levels)
