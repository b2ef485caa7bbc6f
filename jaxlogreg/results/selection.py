"""Reading what stands in a batch's square brackets."""

from typing import Any

import numpy as np

from jaxlogreg.inputs.reading import pandas_index
from jaxlogreg.tabular.frames import column_values

_WANTED = "Models are picked by a position, a slice, a list of positions or a boolean mask"


def chosen_places(index: Any, count: int, names: list[Any] | None) -> int | np.ndarray:
    """One place or an array of places, none of them negative."""
    if isinstance(index, slice):
        return np.arange(*index.indices(count))
    if isinstance(index, int | np.integer) and not isinstance(index, bool):
        _require_in_range(index, count)
        return int(index) % count
    chosen = column_values(index)[0]
    if chosen.ndim == 0 and chosen.dtype.kind in "iu":
        return chosen_places(chosen.item(), count, names)
    if chosen.ndim != 1 or isinstance(index, tuple):
        found = f"an array of shape {chosen.shape}" if chosen.ndim > 1 else repr(index)
        hint = " For a name, use models.names.index(name)." * (names is not None)
        raise TypeError(f"{_WANTED}, not by {found}.{hint}")
    if chosen.dtype == bool:
        if len(chosen) != count:
            raise IndexError(f"The mask has {len(chosen):,} values, but there are {count:,} models")
        _require_same_order(pandas_index(index), names)
        return np.flatnonzero(chosen)
    if not len(chosen):
        return np.arange(0)
    if chosen.dtype.kind not in "iu":
        raise TypeError(f"{_WANTED}, with no missing values, not by values of type {chosen.dtype}")
    for end in (chosen.min(), chosen.max()):
        _require_in_range(end, count)
    return chosen.astype(np.intp) % count


def _require_in_range(place: Any, count: int) -> None:
    if not -count <= int(place) < count:
        raise IndexError(f"There is no model {place} among {count:,} models")


def _require_same_order(labels: Any, names: list[Any] | None) -> None:
    """A mask such as `value_counts() > 50` has the models' names, in an order of its own."""
    if labels is None or names is None:
        return
    labels = labels.tolist()
    if labels not in (names, list(range(len(names)))) and set(labels) == set(names):
        raise ValueError(
            "The mask's index has the models' names in another order. Use mask.loc[models.names]."
        )
