"""One model for each group of a data frame."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
lazy import narwhals as nw
lazy import pandas as pd

from jaxlogreg.fitting.many import fit_kinds
from jaxlogreg.groups.tiles import sort_by_group
from jaxlogreg.inputs.arrays import SomeRows
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.member_labels import MemberLabels, encode_member_labels
from jaxlogreg.inputs.members import OFFSET_NEEDS_TWO_CLASSES, Members
from jaxlogreg.inputs.reading import read_arrays, read_formula, refuse_groups
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.results.mixed import MixedModels
from jaxlogreg.results.models import Models
from jaxlogreg.tabular.codes import coded, crossed, example_rows
from jaxlogreg.tabular.frames import collected


def fit_groups(
    data: Any,
    formula: str | None = None,
    *,
    by: str | Sequence[str],
    target: str | None = None,
    features: Sequence[str] | None = None,
    weights: str | None = None,
    offset: str | None = None,
    trials: str | None = None,
    start: Any = None,
    **options: Any,
) -> Models | MixedModels:
    """Fit `formula`, or `target` on `features`, within each group of the columns `by`.

    By default the features are all the other columns. Levels and transforms are learned from all
    rows, so every model has the same terms. `names` holds the groups' keys, in sorted order.
    """
    if (formula is None) == (target is None):
        raise ValueError("Give either a formula or target=")
    settings = Settings.from_keywords(options)
    settings.refuse_soft_labels("fit_groups")
    frame = nw.from_native(collected(data), eager_only=True)
    class_weight = settings.class_weight
    if is_balanced := isinstance(class_weight, str) and class_weight == "balanced":
        settings = replace(settings, class_weight=None)
    keys = [by] if isinstance(by, str) else list(by)
    columns = {"weights": weights, "offset": offset, "trials": trials}
    named = [*keys, *filter(None, [target, *columns.values()])]
    for name in [*named, *(features or ())]:
        if name not in frame.columns:
            raise ValueError(f"The data has no column {name!r}")
    if formula is not None:
        others = frame.drop(keys).to_native()
        dataset, settings = read_formula(refuse_groups(formula), others, settings, columns)
    else:
        X = frame.drop(named) if features is None else frame.select(list(features))
        per_row = {role: name and frame[name].to_native() for role, name in columns.items()}
        dataset = read_arrays(X.to_native(), frame[str(target)].to_native(), settings, **per_row)
    group_of_row, names = _groups([frame[key] for key in keys], dataset.kept)
    if is_balanced:
        dataset = _balanced(dataset, group_of_row)
    members = _split(dataset, group_of_row, np.broadcast_to(settings.alpha, len(names)))
    return fit_kinds(members, replace(settings, class_weight=class_weight), start, names)


def _groups(keys: list[Any], kept: np.ndarray | None) -> tuple[np.ndarray, list[Any]]:
    codes, levels = [], []
    for key in keys:
        values = key.to_numpy() if kept is None else key.to_numpy()[kept]
        is_whole = values.dtype.kind == "i"  # counting is sooner than hashing
        own_codes, own_levels = coded(values) if is_whole else pd.factorize(values, sort=True)
        if own_codes.min() < 0:
            raise ValueError(f"Column {key.name!r} has a missing value, so a row has no group")
        codes.append(own_codes)
        levels.append(own_levels)
    if len(keys) == 1:
        return codes[0], levels[0].tolist()
    rows = example_rows(group_of_row := crossed(codes))
    parts = [own[at[rows]].tolist() for own, at in zip(levels, codes, strict=True)]
    return group_of_row, list(zip(*parts, strict=True))


def _balanced(data: Dataset, group_of_row: np.ndarray) -> Dataset:
    """Each group's classes get equal shares of that group's weight."""
    if data.trials is not None:
        raise ValueError("class_weight does not apply with trials")
    n_classes = len(data.labels.classes)
    cell = group_of_row * n_classes + data.labels.indices
    totals = np.bincount(cell, data.weights, (group_of_row.max() + 1) * n_classes)
    by_group = totals.reshape(-1, n_classes)
    share = by_group.sum(1) / np.maximum(np.count_nonzero(by_group, axis=1), 1)
    factors = (share.repeat(n_classes) / np.where(totals > 0, totals, 1))[cell]
    return replace(data, weights=factors if data.weights is None else factors * data.weights)


def _split(data: Dataset, group_of_row: np.ndarray, alpha: np.ndarray) -> Members:
    if data.offset is not None and data.offset.ndim > 1:
        raise ValueError(OFFSET_NEEDS_TWO_CLASSES)
    order, starts = sort_by_group(group_of_row, len(alpha))
    by_group = np.split(order, starts[1:-1])

    def split(values: Any) -> Any:
        if values is None:
            return None
        if isinstance(values, np.ndarray) and values.ndim == 2:  # too large to copy for nothing
            return [SomeRows(values, rows) for rows in by_group]
        values = values[order]
        return [values[start:stop] for start, stop in pairwise(starts.tolist())]

    labels = MemberLabels(split(data.labels.y), data.labels.classes[None], data.labels.event)
    if labels.event is None:  # a group may lack some of the classes
        labels = encode_member_labels(labels.y, [], None, None)
        labels = replace(labels, classes=data.labels.classes[labels.classes])
    per_row = map(split, (data.weights, data.offset, data.trials))
    members = Members(split(data.X), labels, data.schema, alpha.astype(np.float64), *per_row)
    return members if data.schema.formula else replace(members, frame=data.frame)
