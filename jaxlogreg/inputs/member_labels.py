"""The labels of a batch. Those of a model that cannot be fitted become NaN, which flags it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxlogreg.inputs.labels import event_position, most_classes


@dataclass(frozen=True)
class MemberLabels:
    """As `Labels`, with `y` (k, n) or a list, and `classes` (k, classes). Either may be shared."""

    y: Any
    classes: np.ndarray
    event: int | None


def encode_member_labels(
    Y: Any, level_order: tuple[Any, ...] | None, event: Any, trials: Any
) -> MemberLabels:
    """Each model has its own two classes. If most have more, all share one list of classes."""
    if trials is not None:
        if isinstance(Y, list):
            return MemberLabels(list(map(_shares, Y, trials)), np.array([[0, 1]]), 1)
        return MemberLabels(_shares(Y, trials), np.array([[0, 1]]), 1)
    sizes = np.array([len(y) for y in Y]) if isinstance(Y, list) else np.full(len(Y), Y.shape[1])
    values, names = _as_ordered(
        np.concatenate(Y) if isinstance(Y, list) else Y.ravel(), level_order
    )

    def per_model(operation: np.ufunc, flat: np.ndarray) -> np.ndarray:
        starts = np.minimum(sizes.cumsum() - sizes, len(flat) - 1)
        return operation.reduceat(flat, starts)

    def equals(own: np.ndarray) -> np.ndarray:
        if isinstance(Y, list):
            return values == own.repeat(sizes)
        return (values.reshape(len(Y), -1) == own[:, None]).ravel()

    def split(flat: np.ndarray) -> Any:
        return np.split(flat, sizes.cumsum()[:-1]) if isinstance(Y, list) else flat.reshape(Y.shape)

    low, high = per_model(np.minimum, values), per_model(np.maximum, values)
    is_high = equals(high)
    has_two = per_model(np.logical_and, is_high | equals(low))
    is_whole = np.isfinite(low + high) & (np.floor(low) == low) & (np.floor(high) == high)
    if (is_whole & ~has_two).sum() > len(sizes) / 2:
        classes = np.unique(values[np.isfinite(values) & (values == np.floor(values))])
        if len(classes) > most_classes(int(sizes.max())):
            raise ValueError(f"Y has {len(classes):,} different values, so it looks continuous")
        if event is not None:
            raise ValueError(f"event applies to two classes, but Y has {len(classes)}")
        indices = np.where(np.isin(values, classes), np.searchsorted(classes, values), np.nan)
        return MemberLabels(split(indices), _named(classes[None], names), None)

    classes = np.stack([low, high], 1)
    is_valid = has_two & is_whole
    if (is_proper := is_valid & (low < high)).any():
        classes[~is_proper] = classes[is_proper.argmax()]
    classes = _named(classes, names)
    classes = classes[:1] if (classes == classes[0]).all() else classes
    positions = {
        event_position(own, event) for own in (classes if event is not None else classes[:1])
    }
    if len(positions) > 1:
        raise ValueError(
            f"event {event!r} is the first class of some models and the last of others"
        )
    y = is_high if positions == {1} else ~is_high
    if not is_valid.all():
        y = np.where(is_valid.repeat(sizes), y, np.float32(np.nan))
    return MemberLabels(split(y), classes, positions.pop())


def _shares(successes: np.ndarray, trials: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = np.where((trials == 0) & (successes == 0), 0, successes / trials)
        return np.where(abs(successes - np.round(successes)) <= 1e-6, shares, np.nan)


def _as_ordered(
    values: np.ndarray, level_order: tuple[Any, ...] | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Numbers that sort as the labels do, and the label for each if they are not their own."""
    if values.dtype.kind in "biuf" and level_order is None:
        return values, None
    labels = values.tolist()
    if level_order is None:
        present = {label for label in set(labels) if label is not None and label == label}
        level_order = tuple(sorted(present, key=lambda label: (isinstance(label, str), label)))
    rank = {label: position for position, label in enumerate(level_order)}
    ranks = np.fromiter((rank.get(label, np.nan) for label in labels), float, len(labels))
    is_fraction = [isinstance(label, float) and label % 1 != 0 for label in level_order]
    ranks[np.isin(ranks, np.flatnonzero(is_fraction))] = np.nan
    return ranks, np.array(level_order, dtype=object)


def _named(classes: np.ndarray, names: np.ndarray | None) -> np.ndarray:
    return classes if names is None else names[np.nan_to_num(classes).astype(int)]
