"""From new rows and their true classes to `Outcomes`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxlogreg.inputs.alignment import require_aligned
from jaxlogreg.inputs.arrays import as_column, as_nonnegative, as_numbers
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.results.outcomes import Outcomes, class_shares
from jaxlogreg.tabular.frames import collected, column_names, is_frame
from jaxlogreg.tabular.levels import Categorical, as_categorical, suggest
lazy from jaxlogreg.inputs.labels import encode_counts, encode_probabilities
lazy from jaxlogreg.tabular.formulas import encode_formula
lazy from jaxlogreg.tabular.terms import split_sides


def target_column(schema: Schema) -> str | None:
    """The target, unless a formula computes it."""
    target, formula = schema.target, schema.formula
    if target is None or formula is None:
        return target
    left = split_sides(formula)[0]
    is_plain = left == f"`{target}`" or not set(left) & set("(){}<>=!&|%")
    return target if is_plain else None


def read_outcomes(
    model: Any, eta: np.ndarray, data: Any, y: Any = None, weights: Any = None, trials: Any = None
) -> Outcomes:
    """`eta` is for the rows of `data`. Those that lack a prediction or a value are left out.

    `y`, `weights` and `trials` are values or columns' names, by default those that the fit named.
    """
    require_aligned(X=data, y=y, weights=weights, trials=trials)
    schema, n_rows = model.schema, len(eta)
    if isinstance(data, Mapping | list):  # as a frame, with the columns that X does not need
        data = Schema(0).with_named_columns(data)
    names = column_names(data) if is_frame(data) else []
    if weights is None and schema.columns.get("weights") in names:
        weights = schema.columns["weights"]
    trials = schema.columns.get("trials") if trials is None else trials

    def column(given: Any, role: str) -> Any:
        if not isinstance(given, str):
            return given
        if given not in names:
            hint = suggest(given, names) if names else ""
            raise ValueError(f"There is no column {given!r}: pass its values as {role}=. {hint}")
        return collected(data)[given]

    y = column(target_column(schema) if y is None else y, "y")
    if y is None:
        y, trials = _response(schema, data, n_rows, trials)
    is_kept = ~np.isnan(eta if eta.ndim == 1 else eta[:, 0])
    amounts = []
    for role, given in {"weights": weights, "trials": trials}.items():
        values = 1.0 if given is None else column(given, role)
        if not np.isscalar(values):
            values = as_numbers(as_column(values, role, n_rows)[0], role)
            is_kept &= ~np.isnan(values)
            values = np.where(is_kept, values, 0)
        amounts.append(as_nonnegative(values, role, n_rows))
    if trials is not None:
        events = as_numbers(as_column(y, "y", n_rows)[0], "y")
        is_kept &= ~np.isnan(events)
        shares = class_shares(
            encode_counts(np.where(is_kept, events, 0), amounts[1]).y, model.family
        )
    elif model.settings.soft_labels and (np.ndim(y) > 1 or model.classes.tolist() == [0, 1]):
        shares = _soft_shares(model, y, n_rows)
    else:
        codes = _class_codes(as_column(y, "y", n_rows)[0], model.classes.tolist(), is_kept)
        is_kept &= codes >= 0
        shares = codes[:, None] == np.arange(len(model.classes))
    rows = slice(None) if is_kept.all() else is_kept
    return Outcomes(model.family, eta[rows], shares[rows], (amounts[0] * amounts[1])[rows])


def _response(schema: Schema, data: Any, n_rows: int, trials: Any) -> tuple[np.ndarray, Any]:
    """What the left side of the formula computes, and any trials that it gives."""
    if not (schema.target and (is_frame(data) or isinstance(data, Mapping))):
        raise ValueError("Pass the true classes as y: the model knows no column that holds them.")
    response = encode_formula(f"{schema.target} ~ 1", data)

    def for_all_rows(values: Any) -> np.ndarray:
        if response.kept is None:
            return values
        filled = np.full(n_rows, np.nan) if values.dtype.kind in "biuf" else np.full(n_rows, None)
        filled[response.kept] = values
        return filled

    counts = response.columns.get("trials")
    return for_all_rows(response.y), trials if counts is None else for_all_rows(counts)


def _class_codes(labels: np.ndarray, classes: list[Any], is_kept: np.ndarray) -> np.ndarray:
    """Each kept row's index in `classes`; −1 for the others, and where the label is missing."""
    is_known = is_kept & (labels == labels)
    if labels.dtype == object:  # Sorting text is slow.
        is_known &= np.not_equal(labels, None)  # type: ignore[call-overload]
        values = labels[is_known].tolist()
        place = {label: index for index, label in enumerate(dict.fromkeys(values))}
        found = Categorical(np.fromiter(map(place.get, values), np.int32), tuple(place))
    else:
        found = as_categorical(labels[is_known])
    codes = np.full(len(labels), -1)
    codes[is_known] = found.with_levels(classes, "The target").codes
    return codes


def _soft_shares(model: Any, y: Any, n_rows: int) -> np.ndarray:
    labels, classes = encode_probabilities(y, n_rows), model.classes.tolist()
    is_named = labels.classes.dtype == model.classes.dtype == object
    if len(labels.classes) != len(classes) or (is_named and labels.classes.tolist() != classes):
        raise ValueError(f"y must have a column for each of the classes {classes}, in that order")
    return class_shares(labels.y, model.family)
