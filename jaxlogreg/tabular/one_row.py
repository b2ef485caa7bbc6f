"""One row as a dict, encoded without the millisecond that a frame takes to build and read."""

import ast
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxlogreg.tabular.encoder import Encoder, term_width
from jaxlogreg.tabular.factors import Factor
from jaxlogreg.tabular.levels import plain_level

_NUMBERS = frozenset({int, float, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})
_TEXTS = frozenset({str, np.str_})


class _Unusual(Exception):
    pass


class RowReader:
    """For plain columns, categories and their interactions.

    It answers only where nothing is in doubt, and leaves all else, and so every error, to
    `Encoder.transform`.
    """

    def __init__(self, encoder: Encoder) -> None:
        self._width, self._factors, self._terms, start = len(encoder.feature_names), [], [], 0
        self._applies = bool(encoder.factors) and not encoder.offsets
        for factor in encoder.factors:
            own, levels = factor.expression, factor.levels
            is_bare = isinstance(own.tree, ast.Name) and factor.n_columns == 1
            name = own.indicated or (own.column if levels or is_bare else None)
            self._applies &= name is not None and own.columns == [name]
            self._factors.append((name, factor.codes, factor))
        for term in encoder.structure:
            parts, stride = [], 1
            for index, full in term:
                factor = encoder.factors[index]
                parts.append((index, stride if factor.levels else 0, not full))
                stride *= factor.width(full)
            self._terms += [(start, parts)] * bool(stride)
            start += term_width(encoder.factors, term)

    def __call__(self, row: Mapping[Any, Any], unseen: str) -> np.ndarray | None:
        """X (1, d), or None."""
        if not self._applies:
            return None
        try:
            values = [_read(row[name], codes, own, unseen) for name, codes, own in self._factors]
        except KeyError, OverflowError, _Unusual:
            return None
        X = np.zeros((1, self._width))
        for place, parts in self._terms:
            product = 1.0
            for index, stride, first in parts:
                if not stride:
                    product *= values[index]
                elif (code := values[index] - first) >= 0:
                    place += stride * code
                else:
                    break
            else:
                X[0, place] = product
        return X


def _read(value: Any, codes: Any, factor: Factor, unseen: str) -> Any:
    """A number, or a level's code."""
    kind = type(value)
    if value is not None and kind not in _NUMBERS and not (codes and kind in _TEXTS):
        raise _Unusual
    is_missing = value is None or value != value
    if factor.expression.indicated is not None:
        return float(is_missing)
    if is_missing:
        if factor.fill is None:
            raise _Unusual
        return factor.fill if codes else factor.fill[0]
    if kind not in _TEXTS and math.isinf(value):
        raise _Unusual
    if not codes:
        return float(value)
    if (code := codes.get(value)) is None and "True" not in codes:  # A boolean takes no others.
        value = plain_level(value)
        if factor.misread(value) is None:
            code = codes.get(str(value), factor.unseen_code(unseen))
    if code is None or code < 0:
        raise _Unusual
    return code
