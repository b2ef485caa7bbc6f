"""X times coefficients as SQL, and the conditions under which a row has an X."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxlogreg.tabular.encoder import Encoder, term_width
from jaxlogreg.tabular.expressions import Expression
from jaxlogreg.tabular.factors import Factor
from jaxlogreg.tabular.gaps import MISSING, OTHER
from jaxlogreg.tabular.levels import LARGEST_EXACT, positions
from jaxlogreg.tabular.sql.dialects import Dialect
from jaxlogreg.tabular.sql.translation import Basis, Label, Number, Translation, Value, number

ZERO = "0e0"


class Predictor:
    """`conditions` must all hold for what the methods give to mean anything."""

    def __init__(self, sql: Dialect, encoder: Encoder, unseen: str) -> None:
        self._sql, self._encoder, self._unseen = sql, encoder, unseen
        self.conditions: dict[str, None] = {}
        self._columns: dict[str, Value] = {}
        self._gaps: dict[str, str] = {}
        required = {*encoder.required, *encoder.offset_variables}
        for name, levels in (dict.fromkeys(encoder.offset_variables) | encoder.variables).items():
            self._columns[name] = self.column(name, levels, name in required)
        self._values = [self._value(factor.expression) for factor in encoder.factors]
        for factor, value in zip(encoder.factors, self._values, strict=True):
            if factor.levels is not None:
                self._require_level(factor, value)

    def column(self, name: str, levels: Any = None, is_required: bool = True) -> Value:
        """Text if any of its `levels` is, or else a number."""
        sql, quoted = self._sql, self._sql.name(name)
        own = [level for level in levels or () if level not in (MISSING, OTHER)]
        gap, is_usable = f"({quoted} IS NULL)", f"({quoted} IS NOT NULL)"
        found: Value
        if levels and (not own or any(isinstance(v, str) or abs(v) > LARGEST_EXACT for v in own)):
            found = Label(sql, f"CAST({quoted} AS TEXT)")
        elif name in self._encoder.booleans or any(isinstance(level, bool) for level in own):
            found = Number(sql, sql.as_indicator(quoted))
            is_usable = f"({quoted} = CAST(CAST({quoted} AS INTEGER) AS BOOLEAN))"
        else:
            found = Number(sql, sql.as_float(quoted))
            gap, is_usable = sql.lacks_number(quoted), sql.is_finite(quoted)
        if is_required or not isinstance(found, Label):
            self.conditions[is_usable if is_required else f"({gap} OR {is_usable})"] = None
        self._gaps[name] = gap
        return found

    def offsets(self) -> list[str]:
        return [number(self._sql, self._value(own)) for own in self._encoder.offsets]

    def terms(self, coef: np.ndarray) -> list[str]:
        """Those whose coefficients are not all 0."""
        factors, found, start = self._encoder.factors, [], 0
        for term in self._encoder.structure:
            own = coef[start : (start := start + term_width(factors, term))]
            if own.any():
                own = own.reshape([factors[i].width(full) for i, full in term], order="F")
                lost = [(int(bool(factors[i].levels) and not full), 0) for i, full in term]
                # Categories choose a branch first, and the widest basis then takes all its weights.
                ranks = [0 if factors[i].levels else factors[i].n_columns for i, _ in term]
                order = np.argsort(ranks, kind="stable").tolist()
                tensor = np.pad(own, lost).transpose(order)
                found.append(self._product([term[at][0] for at in order], tensor))
        return found

    def switch(
        self, value: Value, levels: Sequence[Any], branches: list[str], otherwise: str
    ) -> str:
        """The branch of each row's level."""
        key, listed = self._keys(value, levels)
        cases = " ".join(
            f"WHEN {text} THEN {branches[code]}"
            for text, code in listed.items()
            if branches[code] != otherwise
        )
        return f"CASE {key} {cases} ELSE {otherwise} END" if cases else otherwise

    def _keys(self, value: Value, levels: Sequence[Any]) -> tuple[str, dict[str, int]]:
        """What to compare, and the code for each constant that it may equal."""
        sql, forms = self._sql, positions(levels).items()
        if isinstance(value, Label):
            return value.text, {sql.text(own): code for own, code in forms if isinstance(own, str)}
        listed = {sql.number(own): code for own, code in forms if not isinstance(own, str)}
        return number(sql, value), listed

    def _value(self, expression: Expression) -> Value:
        if expression.indicated is not None:
            return Number(self._sql, self._sql.as_indicator(self._gaps[expression.indicated]))
        return Translation(self._sql, expression, self._columns).result()

    def _gap(self, factor: Factor) -> str:
        return self._sql.chain("OR", [self._gaps[name] for name in factor.expression.columns])

    def _require_level(self, factor: Factor, value: Value) -> None:
        key, listed = self._keys(value, factor.levels or ())
        if factor.unseen_code(self._unseen) in (None, -1):
            condition = f"({key} IN ({', '.join(listed)}))"
        elif factor.expression.column is None:
            condition = f"({key} IS NOT NULL)"
        else:
            return
        has_fill = factor.fill is not None
        self.conditions[f"({self._gap(factor)} OR {condition})" if has_fill else condition] = None

    def _product(self, indices: list[int], coef: np.ndarray) -> str:
        """`coef` has an axis for each of these factors."""
        sql = self._sql
        if not indices or not coef.any():
            return sql.number(coef.item()) if coef.any() else ZERO
        (first, *rest), value = indices, self._values[indices[0]]
        factor = self._encoder.factors[first]
        if factor.levels is not None:
            branches = [self._product(rest, own) for own in coef]
            code = factor.unseen_code(self._unseen)
            otherwise = ZERO if code is None or code < 0 else branches[code]
            found = self.switch(value, factor.levels, branches, otherwise)
            return found if factor.fill is None else self._or(factor, branches[factor.fill], found)
        if not rest:
            return self._combined(factor, value, coef)
        parts = [
            f"{self._combined(factor, value, unit)} * {self._product(rest, own)}"
            for unit, own in zip(np.eye(len(coef)), coef, strict=True)
            if own.any()
        ]
        return f"({sql.chain('+', parts)})"

    def _combined(self, factor: Factor, value: Value, weights: np.ndarray) -> str:
        """A numeric factor's columns times these."""
        sql = self._sql
        if isinstance(value, Basis):
            found = value.combined(weights)
        else:
            found = number(sql, value)
            found = found if weights[0] == 1 else f"({sql.number(weights[0])} * {found})"
        if factor.fill is None:
            return found
        return self._or(factor, sql.number(weights @ factor.fill), found)

    def _or(self, factor: Factor, in_gap: str, otherwise: str) -> str:
        return f"CASE WHEN {self._gap(factor)} THEN {in_gap} ELSE {otherwise} END"
