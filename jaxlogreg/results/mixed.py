"""A batch whose models have no common shape."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxlogreg.results.model import Model
from jaxlogreg.results.models import Models


class MixedModels(Sequence[Model]):
    """Models that differ in their terms or their number of classes. `models[i]` is a `Model`.

    Each field and method of `Models` gives a list by model, or an array where each has one value.
    `parts` holds a `Models` for each shape, after the places of its models in the batch.
    """

    def __init__(self, parts: list[tuple[np.ndarray, Models]], names: list[Any] | None) -> None:
        self.parts, self.names = parts, names
        self._own = [(part, index) for _, part in parts for index in range(len(part))]
        self._order = np.concatenate([places for places, _ in parts]).argsort()

    def __len__(self) -> int:
        return len(self._own)

    def __getitem__(self, index: Any) -> Any:
        part, own = self._own[self._order[index]]
        return part[own]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = [getattr(part, name) for _, part in self.parts]
        if callable(found[0]):
            return lambda *given, **named: self._joined([own(*given, **named) for own in found])
        is_by_model = isinstance(found[0], np.ndarray)
        return self._joined(found) if is_by_model else [getattr(model, name) for model in self]

    def _joined(self, found: list[np.ndarray]) -> Any:
        if all(own.ndim == 1 for own in found):
            return np.concatenate(found)[self._order]
        rows = [row for own in found for row in own]
        return [rows[index] for index in self._order]

    def table(self, *given: Any, **named: Any) -> Any:
        """As `Models.table`."""
        import pandas as pd

        tables = [(places, part.table(*given, **named)) for places, part in self.parts]
        table = pd.concat([own.assign(model=places[own["model"]]) for places, own in tables])
        table = table.sort_values("model", kind="stable", ignore_index=True)
        names = range(len(self)) if self.names is None else self.names
        return table.assign(model=[names[index] for index in table["model"]])

    def __repr__(self) -> str:
        return f"MixedModels({len(self):,} models, {self.converged.sum():,} converged)"
