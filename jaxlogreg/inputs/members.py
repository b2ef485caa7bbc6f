"""The checked data of a batch, from which each group of models gets its `Problem`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxlogreg.engine.batches import Batch, as_slice
from jaxlogreg.families import Family
from jaxlogreg.inputs.arrays import SomeRows
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.labels import Labels
from jaxlogreg.inputs.member_labels import MemberLabels
from jaxlogreg.inputs.problem import build_problem, standardized
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.planning.problem import Problem

OFFSET_NEEDS_TWO_CLASSES = "In a batch, offset applies only to two classes"


@dataclass(frozen=True)
class Members:
    """The data of k models.

    X is shared (n, d), a stack (k, n, d) or a list. Values per row are (1, n), (k, n) or a list;
    anything that gives such rows when indexed will do, so that they can be made on demand.
    `homes` is as in `Batch`. Where the models differ in their terms, each has one of `schemas`.
    X may lie in the caller's `frame`.
    """

    X: Any
    labels: MemberLabels
    schema: Schema
    alpha: np.ndarray
    weights: Any = None
    offset: Any = None
    trials: Any = None
    homes: list[Any] | None = None
    schemas: list[Schema] | None = None
    frame: Any = None

    def __len__(self) -> int:
        return len(self.alpha)

    @property
    def shares_X(self) -> bool:
        return not isinstance(self.X, list) and self.X.ndim == 2

    def kinds(self) -> Iterator[tuple[np.ndarray, Members]]:
        """The models that agree in their terms, number of classes and event, and their places."""
        labels, places = self.labels, dict[Any, list[int]]()
        schemas = self.schemas or [self.schema] * len(self)
        kinds: Any = (
            (labels.classes.shape[1], labels.event) if labels.kinds is None else labels.kinds
        )
        for index, kind in enumerate(np.broadcast_to(kinds, (len(self), 2)).tolist()):
            places.setdefault((*kind, id(schemas[index])), []).append(index)
        for (count, event, _), own in places.items():

            def pick(values: Any, own: list[int] = own) -> Any:
                if values is None or len(values) == 1:
                    return values
                parts = [values[index] for index in own]
                return parts if isinstance(values, list) else np.stack(parts)

            X = self.X if self.shares_X else pick(self.X)
            event = event if count == 2 else None
            kept = MemberLabels(pick(labels.y), pick(labels.classes)[:, :count], event)
            schema = replace(schemas[own[0]], has_offset=self.schema.has_offset)
            weights, offset, trials = map(pick, (self.weights, self.offset, self.trials))
            per_row = weights, offset, trials
            yield (
                np.array(own),
                Members(X, kept, schema, self.alpha[own], *per_row, frame=self.frame),
            )

    def family(self, settings: Settings) -> Family:
        return settings.family_for(self.labels.classes.shape[1])

    def batch(self, settings: Settings, event: int | None = None) -> Batch:
        """With `event`, the one-vs-all classifiers for that class index."""
        if isinstance(self.X, list):
            sizes = np.array([X.shape[0] for X in self.X])
        else:
            sizes = np.broadcast_to(self.X.shape[-2], len(self))
        return Batch(sizes, lambda own: self._problem(own, sizes[own], settings, event), self.homes)

    def dataset(self, index: int) -> Dataset:
        def own(values: Any) -> Any:
            return None if values is None else values[index if len(values) > 1 else 0]

        labels = Labels(own(self.labels.y), own(self.labels.classes), self.labels.event)
        X = self.X if self.shares_X else own(self.X)
        X = X.toarray() if isinstance(X, SomeRows) else X
        return Dataset(
            X, labels, self.schema, own(self.weights), own(self.offset), own(self.trials)
        )

    def _problem(
        self, members: np.ndarray, sizes: np.ndarray, settings: Settings, event: int | None
    ) -> Problem:
        n_rows, index = max(int(sizes.max()), 1), as_slice(members)

        def pick(values: Any) -> Any:
            if isinstance(values, list):
                return _stacked([values[member] for member in members], n_rows)
            return values if values is None or len(values) == 1 else values[index]

        weights, trials, offset = pick(self.weights), pick(self.trials), pick(self.offset)
        if weights is None and isinstance(self.X, list):
            weights = np.arange(n_rows) < sizes[:, None]
        problem = build_problem(
            self.X if self.shares_X else pick(self.X),
            pick(self.labels.y),
            self.family(settings),
            settings,
            self.alpha[members, None],
            (weights, None if offset is None else offset[:, None], trials),
            None if event is None else np.array([[event]]),
        )
        return standardized(problem, settings)


def _stacked(parts: list[Any], n_rows: int) -> np.ndarray:
    # Rows last in memory, as the engine lays stacks out.
    stack = np.zeros((len(parts), *parts[0].shape[1:], n_rows)).swapaxes(1, -1)
    for target, part in zip(stack, parts, strict=True):
        target[: part.shape[0]] = part if isinstance(part, np.ndarray) else part.toarray()
    return stack
