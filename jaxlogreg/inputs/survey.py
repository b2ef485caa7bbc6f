"""The first pass over a stream: its classes, its levels, its totals and a sample of its rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxlogreg.inputs.chunks import Chunk, ChunkReader
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.labels import encode_labels
from jaxlogreg.inputs.reading import check_features
from jaxlogreg.inputs.reservoir import Reservoir
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.inputs.weights import WEIGHT_KINDS, check_frequencies, class_factors, weight_kind
from jaxlogreg.objective.terms import Totals
from jaxlogreg.planning.problem import Problem, dense_if_cheap


class Survey:
    """`sample` is weighted to stand for all rows, and is all of them if `is_complete`."""

    def __init__(self, reader: ChunkReader, settings: Settings) -> None:
        self._reader, self._settings = reader, settings
        reservoir, sums, kinds = Reservoir(), np.zeros((0, 1)), set()
        for chunk in reader.read():
            check_frequencies(settings, chunk.weights)
            reservoir.add(chunk, len(reader.labels))
            own = _sums_by_label(chunk, len(reader.labels))
            own[: len(sums)] += sums
            sums = own
            if chunk.weights is not None:
                kinds.add(str(weight_kind(settings, chunk.weights)))
        if not reader.n_rows:
            raise ValueError("chunks() yielded no rows")
        if not sums[:, 0].any():
            raise ValueError("weights are all zero, which leaves no rows to fit")
        unweighted = None if settings.class_weight is None else "sampling"
        self.weight_kind = max(kinds, key=WEIGHT_KINDS.index, default=unweighted)
        self._learn_classes(sums)

        drawn, frame = reservoir.sample(), reader.frame
        encoder = frame.encoder(reader.n_rows, settings.fit_intercept) if frame else None
        n_columns = len(encoder.feature_names) if encoder else drawn.X.shape[1]
        check_features((reader.n_rows, n_columns), settings)
        self.schema = Schema(n_columns, encoder, has_offset=drawn.offset is not None)
        sample = self.dataset(drawn)
        self.sample = replace(sample, X=dense_if_cheap(sample.X))
        self.is_complete = reservoir.is_complete

    def _learn_classes(self, sums: np.ndarray) -> None:
        codebook, settings = self._reader.labels, self._settings
        is_text = any(isinstance(label, str) for label in codebook.levels)
        values = np.array(codebook.levels, object if is_text else None)
        # Nearly as many labels as rows are refused, so each label is repeated.
        repeated = np.arange(min(self._reader.n_rows, 2 * len(values))) % len(values)
        self._labels = encode_labels(
            values[repeated],
            codebook.in_order(),
            settings.event,
            sums[repeated, 0],
            settings.is_ordered,
        )
        index, n_classes = self._labels.indices[: len(values)], len(self._labels.classes)
        self._factors = None
        if settings.class_weight is not None:
            totals = np.bincount(index, sums[:, 0], n_classes)
            self._factors = class_factors(self._labels.classes, totals, settings.class_weight)[
                index
            ]
            sums = sums * self._factors[:, None]
        self._class_weights = np.bincount(self._labels.y[: len(values)], sums[:, 0], n_classes)
        self._offset_sums = sums[:, 1:].sum(0)
        self.total_weight = float(self._class_weights.sum())
        if len(self._offset_sums) not in (0, wanted := settings.family_for(n_classes).n_predictors):
            raise ValueError(
                f"With {n_classes} classes, offset must have {wanted} values for each row, "
                f"not {len(self._offset_sums)}"
            )

    def dataset(self, chunk: Chunk) -> Dataset:
        frame, encoder, weights = self._reader.frame, self.schema.encoder, chunk.weights
        X = frame.matrix(chunk.X, encoder) if frame and encoder else chunk.X
        if self._factors is not None:
            weights = self._factors[chunk.y] * (1.0 if weights is None else weights)
        labels = replace(self._labels, y=self._labels.y[chunk.y])
        return Dataset(X, labels, self.schema, weights, chunk.offset)

    def totals(self, problem: Problem) -> Totals:
        """What a pass of `terms.totals` would find."""
        weights = self._class_weights
        offset = self._offset_sums if len(self._offset_sums) else np.zeros(1)
        if problem.events is None:
            return Totals(weights[None], offset[None], np.zeros((1, 1)))
        against_rest = np.column_stack([weights.sum() - weights, weights])
        return Totals(against_rest, offset[:, None], np.zeros((1, 1)))


def _sums_by_label(chunk: Chunk, n_labels: int) -> np.ndarray:
    """For each label, the weight and the weighted offsets."""
    weights = np.ones(len(chunk)) if chunk.weights is None else chunk.weights
    offsets: Any = [] if chunk.offset is None else np.atleast_2d(chunk.offset.T) * weights
    return np.column_stack([np.bincount(chunk.y, own, n_labels) for own in (weights, *offsets)])
