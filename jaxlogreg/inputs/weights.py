"""What weights stand for, and what `class_weight` adds to them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxlogreg.inputs import arrays
from jaxlogreg.inputs.labels import Labels
from jaxlogreg.inputs.settings import Settings

WEIGHT_KINDS = ("frequency", "ambiguous", "sampling")
"""Rows in several parts have the last kind that any part has."""
AMBIGUOUS_WEIGHTS = (
    "The weights are whole numbers, which may be counts or a survey's weights, and the errors "
    "differ. Fit with weight_kind='frequency' if each stands for that many identical rows, or "
    "else with weight_kind='sampling'."
)


def weight_kind(settings: Settings, weights: np.ndarray) -> np.ndarray:
    """For each model's `weights`, whose last axis is the rows."""
    if stated := "sampling" if settings.class_weight is not None else settings.weight_kind:
        return np.array(stated)
    whole = np.where((weights > 1).any(-1), "ambiguous", "frequency")
    return np.where((weights != np.floor(weights)).any(-1), "sampling", whole)


def require_weight_kind(kind: str | None) -> None:
    if kind == "ambiguous":
        raise ValueError(AMBIGUOUS_WEIGHTS)


def check_frequencies(settings: Settings, weights: np.ndarray | None) -> None:
    if settings.weight_kind == "frequency" and weights is not None and (weights % 1).any():
        raise ValueError("weight_kind='frequency' needs whole numbers as weights")


def with_class_weights(weights: np.ndarray | None, labels: Labels, wanted: Any) -> np.ndarray:
    index = labels.indices
    totals = np.bincount(index, weights, len(labels.classes))
    factors = class_factors(labels.classes, totals, wanted)
    return factors[index] * (1.0 if weights is None else weights)


def class_factors(labels: np.ndarray, totals: np.ndarray, wanted: Any) -> np.ndarray:
    """What `class_weight` multiplies each class's weights by, given their `totals`."""
    classes = labels.tolist()
    if isinstance(wanted, Mapping):
        for label in wanted.keys() - set(classes):
            raise ValueError(f"class_weight names {label!r}, but the classes are {classes}")
        factors = arrays.as_numbers([wanted.get(label, 1) for label in classes], "class_weight")
        if not (np.isfinite(factors) & (factors > 0)).all():
            raise ValueError(f"class_weight must hold positive numbers, not {wanted}")
    elif isinstance(wanted, str) and wanted == "balanced":
        factors = totals.mean() / totals
    else:
        raise ValueError(f"class_weight must be 'balanced' or a dict by label, not {wanted!r}")
    return factors
