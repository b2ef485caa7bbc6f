"""A file's rows, chunk by chunk, in the form that a fitted model needs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from jaxlogreg.cli.groups import KnownIds, levels_by_column
from jaxlogreg.cli.selection import response_columns
from jaxlogreg.results.model import Model
from jaxlogreg.results.truth import target_column
from jaxlogreg.tabular import files
from jaxlogreg.tabular.gaps import MISSING, OTHER

# Each row of a chunk has a probability for every class.
CHUNK_ROWS, CHUNK_PROBABILITIES = 65_536, 2**21


@dataclass(frozen=True)
class Chunk:
    """`frame` also holds the carried columns and the truth, if those were asked for."""

    X: Any
    frame: pl.DataFrame


class NewRows:
    def __init__(
        self, model: Model, file: str, options: files.ReadOptions, target: str | None
    ) -> None:
        self._model, self._file, self._options = model, file, options
        self._is_libsvm = files.file_format(file, options) == "libsvm"
        self.names = ["label"] if self._is_libsvm else files.column_names(file, options)
        self.target = "label" if self._is_libsvm else None
        if target:
            self.target = files.resolve_column(self.names, target)
        grouping = model.schema.grouping
        self._groups = levels_by_column(grouping) if grouping else {}
        for name in self._groups:
            try:
                files.resolve_column(self.names, name)
            except ValueError:
                raise ValueError(f"The model's groups need a column {name!r}.") from None

    def chunks(self, carry: Sequence[str] = (), with_truth: bool = False) -> Iterator[Chunk]:
        schema = self._model.schema
        n_rows = min(CHUNK_ROWS, CHUNK_PROBABILITIES // len(self._model.classes))
        if self._is_libsvm:
            yield from self._libsvm_chunks(n_rows)
            return
        features = self._features(carry)
        levels = dict(features)
        if "offset" in schema.columns:
            levels.setdefault(schema.columns["offset"], None)
        if with_truth:
            levels = self._truth_columns() | levels
        levels = {
            name: own and [level for level in own if level not in (MISSING, OTHER)]
            for name, own in levels.items()
        }
        # Levels that are numbers are read as numbers, so that 2 and 2.0 are one.
        texts = {
            name: [str(level) for level in own]
            for name, own in levels.items()
            if own is not None and (not own or any(isinstance(level, str | bool) for level in own))
        }
        ids = {name: own for name, own in self._groups.items() if name not in levels}
        texts |= {name: list(map(str, own)) for name, own in ids.items()}
        known = {name: KnownIds(own) for name, own in ids.items()}
        frames: Iterable[pl.DataFrame] = files.read_chunks(
            self._file,
            self._options,
            [*levels, *ids] or self.names[:1],
            rows=n_rows,
            text_columns=texts,
            number_columns=[name for name in levels if name not in texts],
            carry=carry,
        )
        if schema.grouping and schema.grouping.kind == "strata":
            # A stratum's rows share their probability, and may lie anywhere in the file.
            frames = [pl.concat(parts)] if (parts := list(frames)) else []
        for frame in frames:
            frame = frame.with_columns(own.respell(frame[name]) for name, own in known.items())
            yield Chunk(frame if schema.encoder else frame[list(features)].to_numpy(), frame)

    def _features(self, carry: Sequence[str]) -> dict[str, Any]:
        """The columns that the model reads, with their levels."""
        schema = self._model.schema
        if encoder := schema.encoder:
            return dict.fromkeys(encoder.offset_variables) | encoder.variables
        names = [name for name in self.names if name not in {self.target, *carry, *self._groups}]
        if len(names) != schema.n_columns:
            raise ValueError(
                f"The model takes {schema.n_columns} unnamed columns by position, but the file has "
                f"{len(names)}. Name the others with --target or --keep."
            )
        return dict.fromkeys(names)

    def has_truth(self, chunk: Chunk) -> bool:
        """Whether any of its rows has a class."""
        return self._is_libsvm or len(chunk.frame[list(self._truth_columns())].drop_nulls()) > 0

    def _truth_columns(self) -> dict[str, Any]:
        schema = self._model.schema
        columns: dict[str, Any] = {}
        if "trials" in schema.columns:
            columns[schema.columns["trials"]] = None
        if weights := schema.columns.get("weights"):
            try:
                files.resolve_column(self.names, weights)
                columns[weights] = None
            except ValueError:
                pass  # `evaluate` says that the scores are unweighted.
        if target := self.target or target_column(schema):
            return columns | {target: self._model.classes.tolist()}
        if not schema.target:
            raise ValueError("The model does not know its target's column: pass --target.")
        # What these columns held is not recorded, so only a comparison with text asks for text.
        kind = () if any(quote in schema.target for quote in "'\"") else None
        return columns | dict.fromkeys(response_columns(schema.target, self.names), kind)

    def _libsvm_chunks(self, n_rows: int) -> Iterator[Chunk]:
        schema = self._model.schema
        X, y = files.read_libsvm(self._file, schema.n_columns, schema.first_index)
        frame = pl.DataFrame({"label": y, files.carried_name("label"): np.asarray(y, str)})
        for start in range(0, len(y), n_rows):
            yield Chunk(X[start : start + n_rows], frame[start : start + n_rows])


def predictors(
    model: Model, X: Any, frame: pl.DataFrame, unseen: str, offset: Any = None
) -> np.ndarray:
    """`frame` holds any groups that were given to the fit as arrays."""
    grouping, groups = model.schema.grouping, {}
    if grouping and not grouping.columns:
        groups[grouping.kind] = {name: frame[name] for name in grouping.names}
    return model.predictors(X, offset=offset, unseen=unseen, **groups)


def why_unscored(model: Model, unseen: str) -> str:
    """What else than a missing value of its own leaves a row without a prediction."""
    if unseen == "missing":
        return " That includes rows with a level for which the model has no estimate."
    if model.n_left_out:
        return " That includes rows of absorbed levels that had only one outcome in the fit."
    return ""
