"""From any labels to class indices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import narwhals as nw

from jaxlogreg.families.softmax import SUM_TOLERANCE
from jaxlogreg.inputs.arrays import as_column, as_numbers, require_finite
from jaxlogreg.tabular.frames import collected, column_names, is_frame
from jaxlogreg.tabular.levels import Categorical, OrderedLevels
lazy from jaxlogreg.tabular.columns import read_series

MAX_CLASSES = 10_000


@dataclass(frozen=True)
class Labels:
    """`y` is the share of events in each row for two classes, and the class index for more.

    `event` is the index of the event in `classes`, or None beyond two classes and for an ordinal
    model. Soft labels for more classes are (K, n). Labels are `ranked` if they came in an order.
    """

    y: np.ndarray
    classes: np.ndarray
    event: int | None
    ranked: bool = False

    @property
    def indices(self) -> np.ndarray:
        """Each row's index in `classes`, where the rows hold labels and not counts."""
        return (~self.y if self.event == 0 else self.y).astype(np.intp)


def encode_labels(
    values: np.ndarray,
    level_order: tuple[Any, ...] | None = None,
    event: Any = None,
    weights: np.ndarray | None = None,
    is_ordered: bool = False,
) -> Labels:
    """Rows of weight zero count as absent, so a label that only they hold is no class."""
    values = _complete(values)
    counted = values if weights is None or weights.all() else values[weights > 0]
    classes = _distinct(counted)
    _check_classes(classes, values)
    order = np.arange(len(classes))
    level_order = ranking(classes, level_order) if is_ordered else level_order
    if level_order is not None:
        rank = {level: position for position, level in enumerate(level_order)}
        order = np.argsort([rank[label] for label in classes.tolist()])
    if len(classes) == 2 and not is_ordered:
        position = event_position(classes[order], event)
        return Labels(values == classes[order[position]], classes[order], position)
    if event is not None:
        raise ValueError(f"event applies to two classes, but y has {len(classes)}")
    found = np.searchsorted(classes, values).clip(max=len(classes) - 1)
    y, is_ranked = np.argsort(order).astype(np.int32)[found], isinstance(level_order, OrderedLevels)
    return Labels(y, classes[order], None, is_ranked)


def ranking(labels: np.ndarray, level_order: tuple[Any, ...] | None) -> tuple[Any, ...] | None:
    """The order of an ordinal outcome's levels; None where that is the order of the numbers."""
    if isinstance(level_order, OrderedLevels):
        return level_order
    if labels.dtype.kind in "OSU" and any(isinstance(own, str | bytes) for own in labels.flat):
        raise ValueError(
            "An ordinal model needs the order of its text labels, and does not assume the "
            "alphabet's. Give y as an ordered categorical, such as pd.Categorical(y, ['low', "
            "'high'], ordered=True), or in a formula write ordered(y, levels=c('low', 'high'))."
        )
    return None


def encode_probabilities(y: Any, n_rows: int) -> Labels:
    """From the event's (n,), or from each class's (n, K), of which a frame has the names."""
    shares = as_numbers(y, "y").astype(np.float64)
    if shares.ndim not in (1, 2) or len(shares) != n_rows:
        raise ValueError(f"X has {n_rows:,} rows, but y has shape {shares.shape}")
    require_finite(shares, "y")
    classes, shares = np.arange(max(shares[0].size, 2)), shares.reshape(n_rows, -1)
    if shares.shape[1] == 1:
        shares = np.hstack([1 - shares, shares])
    elif is_frame(y):
        classes = np.array(list(map(str, column_names(y))), object)
    totals = shares.sum(1)
    if (is_bad := (shares < 0).any(1) | (abs(totals - 1) > SUM_TOLERANCE)).any():
        raise ValueError(
            "With soft_labels, y must hold probabilities, and those of a row's classes must add "
            f"up to 1. Row {is_bad.argmax()} does not."
        )
    shares = np.ascontiguousarray(shares.T / totals)
    return Labels(shares[1], classes, 1) if len(classes) == 2 else Labels(shares, classes, None)


def labels_as_codes(y: Any, n_rows: int, first_row: int) -> Categorical:
    """The labels of one chunk, with all levels that a categorical declares, used or not."""
    values, level_order = as_column(y, "y", n_rows)
    values = _complete(values, first_row)
    levels = _distinct(values)
    _check_whole(levels, values, first_row)
    if len(levels) <= 2:
        codes = (values != levels[0]).astype(np.int32)
    else:
        codes = np.searchsorted(levels, values)
    is_ranked = isinstance(level_order, OrderedLevels)
    found = Categorical(codes, tuple(levels.tolist()), level_order is not None, is_ranked)
    return found if level_order is None else found.with_levels(_declared_levels(y), "y")


def _declared_levels(y: Any) -> tuple[Any, ...]:
    if hasattr(y, "categories"):
        return tuple(y.categories)
    y = collected(y)[column_names(y)[0]] if is_frame(y) else y
    return read_series(nw.from_native(y, series_only=True), "y").values.levels  # type: ignore[union-attr]


def encode_counts(successes: np.ndarray, trials: np.ndarray, event: Any = None) -> Labels:
    successes = as_numbers(successes, "y").astype(np.float64)
    require_finite(successes, "y")
    if event is not None:
        raise ValueError("event does not apply with trials: y counts the events")
    if (outside := (successes < 0) | (successes > trials)).any():
        row = int(outside.argmax())
        raise ValueError(
            f"y must count successes between 0 and trials, but row {row} has "
            f"{successes[row]:g} out of {trials[row]:g}"
        )
    for name, counts in {"y": successes, "trials": trials}.items():
        if (is_fraction := abs(counts - counts.round()) > 1e-6).any():
            row = int(is_fraction.argmax())
            raise ValueError(
                f"With trials, {name} must hold whole counts, but row {row} has {counts[row]:g}"
            )
    shares = np.divide(successes, trials, out=np.zeros_like(trials), where=trials > 0)
    return Labels(shares, np.array([0, 1]), 1)


def event_position(classes: np.ndarray, event: Any) -> int:
    if event is None:
        return 1
    if event not in classes.tolist():
        raise ValueError(f"event is {event!r}, but the classes are {classes.tolist()}")
    return classes.tolist().index(event)


def _complete(values: np.ndarray, first_row: int = 0) -> np.ndarray:
    if values.dtype == object:
        values = _narrowed(values, first_row)
    if values.dtype.kind == "f":
        require_finite(values, "y", first_row=first_row)
    elif values.dtype.kind == "c":
        raise TypeError("y holds complex numbers, which cannot be labels")
    return values


def _narrowed(values: np.ndarray, first_row: int) -> np.ndarray:
    """Python objects as numbers where they all are, after a look for missing ones."""
    distinct = set(values.tolist())
    if all(isinstance(label, str) for label in distinct):
        return values
    missing = {label for label in distinct if label is None or (label != label) is not False}
    missing = {label for label in missing if not isinstance(label, np.generic) or label != label}
    if missing:
        row = next(row for row, label in enumerate(values, first_row) if label in missing)
        raise ValueError(f"y has a missing value in row {row}")
    if any(isinstance(label, str) for label in distinct):
        raise TypeError("y mixes text with other labels, so its classes cannot be sorted")
    return np.array(values.tolist())


def _distinct(values: np.ndarray) -> np.ndarray:
    if values.dtype == object:
        return np.array(sorted(set(values.tolist())), dtype=object)
    if values.dtype.kind in "biuf":
        # Two classes need no sort.
        low, high = values.min(), values.max()
        if np.count_nonzero(values == low) + np.count_nonzero(values == high) == len(values):
            return np.array([low, high])
    return np.unique(values)


def _check_whole(classes: np.ndarray, values: np.ndarray, first_row: int = 0) -> None:
    if classes.dtype.kind == "f" and (classes != np.floor(classes)).any():
        row = int((values != np.floor(values)).argmax())
        raise ValueError(
            f"y looks continuous: row {first_row + row} holds {values[row]:g}. Logistic regression "
            "needs class labels. For proportions, pass the counts of successes as y, "
            "with trials=, or say soft_labels=True."
        )


def most_classes(n_rows: int) -> float:
    return min(max(10, n_rows / 2), MAX_CLASSES)


def _check_classes(classes: np.ndarray, values: np.ndarray) -> None:
    _check_whole(classes, values)
    if len(classes) == 1:
        raise ValueError(f"y has only one class: every label is {classes.tolist()[0]!r}")
    if len(classes) > most_classes(len(values)):
        raise ValueError(
            f"y has {len(classes):,} different values in {len(values):,} rows, so it looks "
            f"continuous or like an id. The limit is {MAX_CLASSES:,} classes, with two rows to a "
            "class on average."
        )
