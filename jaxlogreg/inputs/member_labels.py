"""The labels of a batch. Those of a model that cannot be fitted become NaN, which flags it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxlogreg.inputs.labels import event_position, most_classes


@dataclass(frozen=True)
class MemberLabels:
    """As `Labels`, with `y` (k, n) or a list, and `classes` (k, classes). Either may be shared.

    Where the models differ, `kinds` (k, 2) has how many classes each has, and its `event` or −1.
    """

    y: Any
    classes: np.ndarray
    event: int | None
    kinds: np.ndarray | None = None


def encode_member_labels(Y: Any, orders: list[Any], event: Any, trials: Any) -> MemberLabels:
    """Each model has its own classes. `orders` has the level order of each, if any has one."""
    if trials is not None:
        if isinstance(Y, list):
            return MemberLabels(list(map(_shares, Y, trials, strict=True)), np.array([[0, 1]]), 1)
        return MemberLabels(_shares(Y, trials), np.array([[0, 1]]), 1)
    sizes = np.array([len(y) for y in Y]) if isinstance(Y, list) else np.full(len(Y), Y.shape[1])
    starts = sizes.cumsum() - sizes
    values, names = _as_ordered(Y, orders)

    def per_model(operation: np.ufunc, flat: np.ndarray) -> np.ndarray:
        # `reduceat` cannot start at the end.
        found = np.zeros(len(sizes), flat.dtype)
        found[sizes > 0] = operation.reduceat(flat, starts[sizes > 0])
        return found

    def equals(own: np.ndarray) -> np.ndarray:
        if isinstance(Y, list):
            return values == own.repeat(sizes)
        return (values.reshape(len(Y), -1) == own[:, None]).ravel()

    def split(flat: np.ndarray) -> Any:
        return np.split(flat, starts[1:]) if isinstance(Y, list) else flat.reshape(Y.shape)

    low, high = per_model(np.minimum, values), per_model(np.maximum, values)
    is_high = equals(high)
    has_two = per_model(np.logical_and, is_high | equals(low))
    is_valid = np.isfinite(low + high) & (np.floor(low) == low) & (np.floor(high) == high)
    counts, wider = np.where(is_valid & has_two & (low < high), 2, 0), {}
    for index in np.flatnonzero(is_valid & ~has_two).tolist():
        rows = slice(starts[index], starts[index] + sizes[index])
        own = np.unique(values[rows])
        is_valid[index] = 2 < len(own) <= most_classes(len(values[rows])) and not (own % 1).any()
        if is_valid[index]:
            counts[index], wider[index] = len(own), (rows, own)
    if wider and event is not None:
        raise ValueError(f"event applies to two classes, but Y has {counts.max()}")

    classes = np.stack([low, *[high] * max(counts.max() - 1, 1)], 1)
    y = is_high.astype(np.float32) if wider else is_high
    for index, (rows, own) in wider.items():
        classes[index, : len(own)], y[rows] = own, own.searchsorted(values[rows])
    if counts.any():  # A model that cannot be fitted takes the shape of one that can.
        model = np.where(counts > 0, counts, np.inf).argmin()
        classes[counts == 0], counts[counts == 0] = classes[model], counts[model]
    classes = _named(classes, names)
    classes = classes[:1] if (classes == classes[0]).all() else classes
    positions = np.where(counts > 2, -1, 1)
    if event is not None:
        positions[:] = [event_position(own, event) for own in classes]
        y = y ^ (positions == 0).repeat(sizes)
    if not is_valid.all():
        y = np.where(is_valid.repeat(sizes), y, np.float32(np.nan))
    kinds = np.stack([counts, positions], 1) if np.ptp(counts) or np.ptp(positions) else None
    return MemberLabels(split(y), classes, None if wider else int(positions[0]), kinds)


def _shares(successes: np.ndarray, trials: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = np.where((trials == 0) & (successes == 0), 0, successes / trials)
        return np.where(abs(successes - np.round(successes)) <= 1e-6, shares, np.nan)


def _as_ordered(Y: Any, orders: list[Any]) -> tuple[np.ndarray, np.ndarray | None]:
    """Numbers that sort as the labels do, and the label for each if they are not their own."""
    is_mixed = isinstance(Y, list) and len({y.dtype.kind in "biuf" for y in Y}) > 1
    if not (any(orders) or is_mixed):
        values = np.concatenate(Y) if isinstance(Y, list) else Y.ravel()
        return (values, None) if values.dtype.kind in "biuf" else _ranks(values, None)
    ranks, names = zip(*map(_ranks, Y, orders, strict=True), strict=True)
    firsts = np.cumsum([0, *map(len, names[:-1])])
    return np.concatenate(list(map(np.add, ranks, firsts, strict=True))), np.concatenate(names)


def _ranks(values: np.ndarray, level_order: Any) -> tuple[np.ndarray, np.ndarray]:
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
