"""Rows that vary one or two of a model's columns and hold the others at typical values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from jaxlogreg.inputs.arrays import is_sparse
from jaxlogreg.inputs.grouping import KINDS
from jaxlogreg.results.model import Model
from jaxlogreg.tabular.columns import Table
from jaxlogreg.tabular.frames import is_frame
from jaxlogreg.tabular.levels import suggest


def number_columns(model: Model) -> list[str]:
    """The columns of the data that the model uses as numbers."""
    if model.schema.encoder is None:
        return model.feature_names
    return [name for name, levels in model.schema.encoder.variables.items() if levels is None]


def why_no_slices(model: Model) -> str | None:
    if (grouping := model.schema.grouping) is None or grouping.is_random:
        return None
    return (
        f"A model with {KINDS[grouping.kind]} has no probability apart from its groups, so it "
        "cannot be drawn over its columns"
    )


class Slices:
    def __init__(self, model: Model, X: Any) -> None:
        if reason := why_no_slices(model):
            raise ValueError(reason)
        if model.schema.grouping:  # A typical group has the effect 0.
            model = replace(model, schema=replace(model.schema, grouping=None))
        self._model, encoder = model, model.schema.encoder
        self._numbers = number_columns(model)
        if encoder is not None and is_frame(X):
            table = Table(X)
            names = dict.fromkeys([*encoder.variables, *encoder.offset_variables])
            self.columns = {name: table[name].labels() for name in names}
            self.is_complete = ~table.missing(names)
        else:
            matrix, _ = model.schema.matrix(X)
            matrix = matrix.toarray() if is_sparse(matrix) else matrix
            self.columns = dict(zip(model.feature_names, matrix.T, strict=True))
            self.is_complete = np.isfinite(matrix).all(1)
        self.columns = {name: values[self.is_complete] for name, values in self.columns.items()}

    def choose(self, wanted: Sequence[str] | None, count: int) -> list[str]:
        names = list(self._numbers if wanted is None else wanted)
        for name in names:
            if name not in self._numbers:
                raise ValueError(
                    f"The model has no column of numbers {name!r}. {suggest(name, self._numbers)}"
                )
        if len(names) != count:
            raise ValueError(
                f"Name {count} of the model's columns of numbers: {self._numbers[:12]}"
            )
        return names

    def rows(self, varied: Mapping[str, np.ndarray]) -> tuple[Any, np.ndarray | None]:
        """Data and an offset to predict from."""
        n_rows = len(next(iter(varied.values())))
        columns = {
            name: varied[name] if name in varied else np.full(n_rows, self._typical(name))
            for name in self.columns
        }
        offset = None
        if self._model.schema.has_offset:
            offset = np.zeros((n_rows, *self._model.theta.shape[:-1]))
        if self._model.schema.encoder is None:
            return np.column_stack(list(columns.values())), offset
        return pl.DataFrame(columns), offset

    def log_probabilities(self, varied: Mapping[str, np.ndarray]) -> np.ndarray:
        rows, offset = self.rows(varied)
        return self._model.predict_log_proba(rows, offset=offset)

    def _typical(self, name: str) -> Any:
        if name in self._numbers:
            return np.median(self.columns[name].astype(float))
        levels, counts = np.unique(self.columns[name], return_counts=True)
        return levels[counts.argmax()]
