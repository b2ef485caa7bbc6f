"""From arrays, frames and formulas to a `Dataset`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
lazy import jax
lazy import pandas as pd

from jaxlogreg.families import Logit
from jaxlogreg.inputs import arrays
from jaxlogreg.inputs.alignment import require_aligned
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.grouping import KINDS, Grouping, read_labels, used_rows
from jaxlogreg.inputs.labels import encode_counts, encode_labels, encode_probabilities
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.inputs.weights import check_frequencies, with_class_weights
from jaxlogreg.tabular.frames import collected, encode_frame, is_frame
from jaxlogreg.tabular.levels import Categorical
lazy from jaxlogreg.groups import GROUPED
lazy from jaxlogreg.planning.problem import dense_if_cheap
lazy from jaxlogreg.tabular.formulas import encode_formula
lazy from jaxlogreg.tabular.group_terms import split_groups

_PLAIN = frozenset({type(None), float, np.ndarray})


def refuse_tracers(*given: Any) -> None:
    for own in given:
        if type(own) not in _PLAIN and isinstance(own, jax.core.Tracer):
            raise TypeError(
                "This fit needs the data's values, so it cannot run under jit, vmap or grad. "
                "Use jaxlogreg.solve there."
            )


def pandas_index(*given: Any) -> Any:
    return next(
        (own.index for own in given if type(own) not in _PLAIN and hasattr(type(own), "iloc")), None
    )


def check_features(shape: tuple[int, ...], settings: Settings) -> None:
    if shape[0] == 0:
        raise ValueError("X has no rows")
    if shape[1] == 0 and not settings.fit_intercept:
        raise ValueError("X has no columns and fit_intercept is False, so there is nothing to fit")


def read_features(X: Any, settings: Settings) -> tuple[Any, Schema]:
    if not is_frame(X):
        settings.refuse_handling()
        return _checked(X, None, settings)
    encoder, X = encode_frame(X, intercept=settings.fit_intercept, handling=settings.handling)
    return _checked(X, encoder, settings)


def _checked(X: Any, encoder: Any, settings: Settings) -> tuple[Any, Schema]:
    X = dense_if_cheap(arrays.as_matrix(X))
    check_features(X.shape, settings)
    return X, Schema(X.shape[1], encoder)


def read_data(
    X: Any, y: Any, settings: Settings, weights: Any, offset: Any, trials: Any
) -> tuple[Dataset, Settings]:
    """From arrays, or from a formula and a data frame in their places."""
    if isinstance(X, str):
        columns = {"weights": weights, "offset": offset, "trials": trials}
        return read_formula(refuse_groups(X), y, settings, columns)
    return read_arrays(X, y, settings, weights, offset, trials), settings


def read_arrays(
    X: Any, y: Any, settings: Settings, weights: Any = None, offset: Any = None, trials: Any = None
) -> Dataset:
    refuse_tracers(X, y, weights, offset, trials)
    if (index := pandas_index(X, y, weights, offset, trials)) is not None:
        require_aligned(X=X, y=y, weights=weights, offset=offset, trials=trials)
    matrix, schema = read_features(X, settings)
    if offset is not None:
        schema = replace(schema, has_offset=True)
    y, order = (y, None) if settings.soft_labels else arrays.as_column(y, "y", matrix.shape[0])
    dataset = assemble(matrix, y, order, schema, settings, weights, offset, trials)
    keeps_frame = schema.encoder is not None and (hasattr(X, "iloc") or settings.has_handling)
    if index is None and not keeps_frame:
        return dataset
    return replace(dataset, index=index, frame=X if keeps_frame else None)


def read_grouped(
    X: Any, y: Any, settings: Settings, given: Mapping[str, Any], **per_row: Any
) -> tuple[Dataset, Settings]:
    """As `read_arrays`, with labels `given` for one of the `KINDS`."""
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} cannot be combined")
    ((kind, labels),) = given.items()
    has_constant = settings.fit_intercept or not GROUPED[kind].has_intercept
    data = read_arrays(X, y, replace(settings, fit_intercept=has_constant), **per_row)
    grouping, groups = read_labels(kind, labels, data.X.shape[0], X)
    for own in groups:
        if own.codes.min() < 0:
            raise ValueError(f"{kind} has a missing value in row {own.codes.argmin()}")
    return with_groups(data, settings, grouping, groups)


def with_groups(
    data: Dataset, settings: Settings, grouping: Grouping, groups: list[Categorical]
) -> tuple[Dataset, Settings]:
    """`groups` are for all of the caller's rows. Strata and absorbed effects hold the intercept."""
    family, kind = settings.family_for(len(data.labels.classes)), grouping.kind
    is_weighted = data.weights is not None or data.trials is not None
    refusals = {
        "more than two classes, or ordered ones": not family.is_binary,
        "soft labels or a loss of your own": family.needs_sandwich,
        "another link than the logit": kind == "strata" and type(family) is not Logit,
        "weights or trials: give a row for each observation": kind == "strata" and is_weighted,
        "weights, unless they count rows and weight_kind='frequency' says so": grouping.is_random
        and data.weight_kind(settings) not in (None, "frequency"),
        "firth: use a penalty (alpha > 0)": settings.firth,
        "a compiled loop": settings.compile or not isinstance(settings.solver, str),
    }
    for what in filter(refusals.get, refusals):
        raise ValueError(f"A model with {KINDS[kind]} cannot be fitted with {what}")
    if not GROUPED[kind].has_intercept:
        settings = replace(settings, fit_intercept=False)
    kept = tuple(used_rows(own, data.kept) for own in groups)
    return replace(data, groups=kept, schema=replace(data.schema, grouping=grouping)), settings


def refuse_groups(formula: str) -> str:
    if terms := split_groups(formula)[1]:
        raise ValueError(
            f"A model with {KINDS[terms.kind]} takes no path, cross-validation, bootstrap or batch"
        )
    return formula


def missing_groups(groups: list[Categorical]) -> dict[str, np.ndarray]:
    """A further column for `encode_formula`, which leaves out the rows that have no group."""
    is_missing = np.any([own.codes < 0 for own in groups], 0)
    return {"groups": np.where(is_missing, np.nan, 0)} if is_missing.any() else {}


def read_formula(
    formula: str,
    data: Any,
    settings: Settings,
    columns: Mapping[str, Any],
    context: Mapping[str, Any] | None = None,
) -> tuple[Dataset, Settings]:
    """`columns` holds the weights, offset and trials. The formula decides on the intercept."""
    (rest, terms), data = split_groups(formula), eager(data)
    if not settings.fit_intercept:
        rest += " - 1"
        formula = formula if terms else rest
    require_aligned(data=data, **columns)
    grouping = terms and Grouping(terms.kind, tuple(map(":".join, terms.columns)), terms.columns)
    groups = grouping.read(data) if grouping else []
    has_constant = bool(terms and not GROUPED[terms.kind].has_intercept)
    encoded = encode_formula(
        rest,
        data,
        columns={**columns, **missing_groups(groups)},
        context=context,
        reserved=grouping.variables if grouping else (),
        has_constant=has_constant,
        handling=settings.handling,
    )
    encoded.columns.pop("groups", None)
    schema = Schema(
        encoded.X.shape[1],
        encoded.encoder,
        has_offset=columns.get("offset") is not None,
        formula=formula,
        target=encoded.target,
        columns={role: name for role, name in columns.items() if isinstance(name, str)},
    )
    settings = replace(settings, fit_intercept=encoded.intercept or has_constant)
    X, _ = _checked(encoded.X, None, settings)
    dataset = assemble(X, encoded.y, encoded.level_order, schema, settings, **encoded.columns)
    rows = {"kept": encoded.kept, "n_dropped": encoded.n_dropped, "index": pandas_index(data)}
    dataset = replace(dataset, frame=data, **rows)
    return with_groups(dataset, settings, grouping, groups) if grouping else (dataset, settings)


def eager(data: Any) -> Any:
    """A dict of columns, or a lazy frame, as a frame."""
    if isinstance(data, Mapping):
        return pd.DataFrame(data)
    return collected(data)


def assemble(
    X: Any,
    y: np.ndarray,
    level_order: tuple[Any, ...] | None,
    schema: Schema,
    settings: Settings,
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
) -> Dataset:
    n_rows = X.shape[0]
    weights = arrays.as_amounts(weights, "weights", n_rows)
    trials = arrays.as_amounts(trials, "trials", n_rows)
    check_frequencies(settings, weights)
    if settings.soft_labels:
        labels = encode_probabilities(y, n_rows)
    elif trials is None:
        labels = encode_labels(y, level_order, settings.event, weights, settings.is_ordered)
    else:
        labels = encode_counts(y, trials, settings.event)
    if settings.class_weight is not None:
        if trials is not None:
            raise ValueError("class_weight does not apply with trials")
        weights = with_class_weights(weights, labels, settings.class_weight)
    if offset is not None:
        n_predictors = settings.family_for(len(labels.classes)).n_predictors
        offset = arrays.as_offset(offset, n_rows, n_predictors)
        arrays.require_finite(offset, "offset")
    return Dataset(X, labels, schema, weights, offset, trials)
