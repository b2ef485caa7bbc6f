"""A batch whose models have no common shape."""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy import pandas as pd

from jaxlogreg.results.model import Model
from jaxlogreg.results.models import Models
from jaxlogreg.results.selection import chosen_places


class MixedModels(Sequence[Model]):
    """Models that differ in their terms or their number of classes. `models[i]` is a `Model`.

    Each field and method of `Models` gives a list by model, or an array where each has one value.
    `parts` holds a `Models` for each shape, after the ascending places of its models in the batch.
    """

    def __init__(
        self,
        parts: list[tuple[np.ndarray, Models]],
        names: list[Any] | None,
        positions: np.ndarray | None = None,
    ) -> None:
        self.parts, self.names = parts, names
        self._own = [(part, index) for _, part in parts for index in range(len(part))]
        self._order = np.concatenate([places for places, _ in parts]).argsort()
        self.positions = np.arange(len(self)) if positions is None else positions

    def __len__(self) -> int:
        return len(self._own)

    def __getitem__(self, index: Any) -> Any:
        chosen = chosen_places(index, len(self), self.names)
        if isinstance(chosen, int):
            part, own = self._own[self._order[chosen]]
            return part[own]
        parts = []
        for places, part in self.parts:
            if len(kept := np.flatnonzero(np.isin(chosen, places))):
                parts.append((kept, part[places.searchsorted(chosen[kept])]))
        names = None if self.names is None else [self.names[place] for place in chosen]
        # Without any models, one empty part still supplies the fields.
        return MixedModels(parts or [(chosen, self.parts[0][1][:0])], names, self.positions[chosen])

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
        tables = [(places, part.table(*given, **named)) for places, part in self.parts]
        table = pd.concat(
            own.assign(model=places.repeat(len(own) // max(len(places), 1)))
            for places, own in tables
        )
        table = table.sort_values("model", kind="stable", ignore_index=True)
        names = self.positions if self.names is None else self.names
        return table.assign(model=[names[index] for index in table["model"]])

    def __repr__(self) -> str:
        return f"MixedModels({len(self):,} models, {self.converged.sum():,} converged)"
