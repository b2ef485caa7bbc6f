"""What a model has to know of its training data in order to read new data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
lazy import pandas as pd

from jaxlogreg.inputs.arrays import as_matrix, as_numbers, as_offset, is_sparse
from jaxlogreg.inputs.grouping import Grouping
from jaxlogreg.tabular.frames import collected, column_names, column_values, is_frame
lazy from jaxlogreg.tabular.one_row import RowReader

if TYPE_CHECKING:  # A dataclass evaluates its annotations, which would load a lazy import.
    from jaxlogreg.tabular.encoder import Encoder


@dataclass(frozen=True)
class Schema:
    """`columns` names the data's columns that served as "weights", "offset" or "trials".

    `has_offset` is true if an offset was given apart from the formula's own offset() terms.
    `first_index` is the index that LIBSVM text gives the first column.
    """

    n_columns: int
    encoder: Encoder | None = None
    has_offset: bool = False
    formula: str | None = None
    target: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    first_index: int = 1
    grouping: Grouping | None = None

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        if self.encoder is not None:
            return self.encoder.feature_names
        return tuple(f"x{index}" for index in range(self.n_columns))

    @cached_property
    def _row_reader(self) -> RowReader:
        assert self.encoder is not None
        return RowReader(self.encoder)

    def matrix(self, data: Any, unseen: str = "error") -> tuple[Any, np.ndarray | None]:
        """X for new rows, and for a frame which rows lack a value."""
        if self.encoder is not None:
            if type(data) is dict and (X := self._row_reader(data, unseen)) is not None:
                return X, None
            data = self.with_named_columns(data)
            if is_frame(data):
                return self.encoder.transform(data, unseen)
            if self.feature_names != tuple(self.encoder.variables) or self.encoder.has_handling:
                raise TypeError(
                    "This model transforms its columns, so it needs a data frame with "
                    + ", ".join(map(repr, self.encoder.variables))
                )
        if isinstance(data, Mapping):
            raise TypeError("The model was fitted without column names, so pass an array or list")
        if not is_sparse(data):
            data = as_numbers(collected(data), "X")
            if data.shape == (self.n_columns,):
                data = data[None]
        X = as_matrix(data)
        if X.shape[1] != self.n_columns:
            raise ValueError(f"X has {X.shape[1]} columns, but the model has {self.n_columns}")
        return X, None

    def offset(self, data: Any, given: Any, n_rows: int, n_outputs: int) -> np.ndarray | None:
        """The whole offset for new rows."""
        given = self.columns.get("offset") if given is None else given
        if given is None and not (self.has_offset or (self.encoder and self.encoder.offsets)):
            return None
        data = self.with_named_columns(data, given if isinstance(given, str) else None)
        if isinstance(given, str):
            if not is_frame(data) or given not in column_names(data):
                raise ValueError(
                    f"The offset needs a column {given!r}, or pass its values as offset="
                )
            given = column_values(collected(data)[given])[0]
        if given is None and self.has_offset:
            raise ValueError("The model was fitted with an offset, so it needs offset= to predict")
        offset = as_offset(given, n_rows, n_outputs)
        if self.encoder is None or not self.encoder.offsets:
            return offset
        if not is_frame(data):
            raise TypeError("The formula has an offset() term, so it needs a data frame")
        of_formula: Any = self.encoder.offset(data)
        return of_formula if offset is None else of_formula + offset

    def with_named_columns(self, data: Any, offset: str | None = None) -> Any:
        """A frame from a dict of columns, a row as a dict or Series, or a list of dicts."""
        known = [*self.encoder.variables, *self.encoder.offset_variables] if self.encoder else []
        known += self.grouping.variables if self.grouping else []
        is_row = type(data).__name__ == "Series" and hasattr(data, "index")
        if is_row and any(name in data.index for name in known):
            data = data.to_dict()
        if isinstance(data, Mapping):
            used = {*known, offset} if known else set(map(str, data))
            # Other entries may hold anything. Their names still serve to point out a misspelling.
            parts = [column_values(v if str(k) in used else None)[0] for k, v in data.items()]
            n_rows = max((len(part) for part in parts if part.ndim), default=1)
            data = {k: v if v.ndim else v.repeat(n_rows) for k, v in zip(data, parts, strict=True)}
            return pd.DataFrame(data)
        if isinstance(data, list) and data and isinstance(data[0], Mapping):
            return pd.DataFrame(data, dtype=object)  # or a gap would make floats of long ids
        return data
