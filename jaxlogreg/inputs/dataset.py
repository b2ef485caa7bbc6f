"""One model's checked training data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy import jax
lazy import pandas as pd

from jaxlogreg.families import Logit
from jaxlogreg.inputs import arrays
from jaxlogreg.inputs.alignment import require_aligned
from jaxlogreg.inputs.grouping import KINDS, Grouping, read_labels, used_rows
from jaxlogreg.inputs.labels import Labels, encode_counts, encode_labels, encode_probabilities
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.tabular.frames import collected, encode_frame, is_frame
from jaxlogreg.tabular.levels import Categorical
lazy from jaxlogreg.groups import GROUPED
lazy from jaxlogreg.inputs.problem import build_problem, standardized
lazy from jaxlogreg.planning.problem import Problem, dense_if_cheap
lazy from jaxlogreg.tabular.columns import Table
lazy from jaxlogreg.tabular.formulas import encode_formula
lazy from jaxlogreg.tabular.gaps import Excerpt
lazy from jaxlogreg.tabular.group_terms import split_groups
lazy from jaxlogreg.tabular.learning import relearn

_PLAIN = frozenset({type(None), float, np.ndarray})
WEIGHT_KINDS = ("frequency", "ambiguous", "sampling")
"""Rows in several parts have the last kind that any part has."""
AMBIGUOUS_WEIGHTS = (
    "The weights are whole numbers, which may be counts or a survey's weights, and the errors "
    "differ. Fit with weight_kind='frequency' if each stands for that many identical rows, or "
    "else with weight_kind='sampling'."
)


@dataclass(frozen=True)
class Dataset:
    """X is the caller's own array where it can be. `weights` include any class weights.

    X has not been searched for NaN: a fit meets any that there is in its first pass.
    `kept` lists the rows of the caller's `frame` that are here, if `n_dropped` were left out.
    `index` is that of the caller's pandas objects. `groups` holds the grouping's variables.
    """

    X: Any
    labels: Labels
    schema: Schema
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    trials: np.ndarray | None = None
    kept: np.ndarray | None = None
    n_dropped: int = 0
    frame: Any = None
    index: Any = None
    groups: tuple[Categorical, ...] = ()

    def weight_kind(self, settings: Settings) -> str | None:
        """One of `WEIGHT_KINDS`, or None without weights."""
        return None if self.weights is None else str(weight_kind(settings, self.weights))

    def row_weights(self) -> np.ndarray:
        """A new array of each row's weight times its trials."""
        weights = np.ones(self.X.shape[0])
        for factor in (self.weights, self.trials):
            weights = weights if factor is None else weights * factor
        return weights

    def column_means(self) -> np.ndarray:
        weights = self.row_weights()
        weights /= weights.sum()
        with np.errstate(all="ignore"):  # A row without weight may hold anything.
            if arrays.is_sparse(self.X):
                return np.nan_to_num(weights @ self.X)
            return np.nan_to_num(np.einsum("n,nd->d", weights, self.X))  # which copies no float32 X

    def relearned(self, rows: np.ndarray, settings: Settings) -> Dataset:
        """All rows, in the columns that a fit to these `rows` alone would have."""
        assert self.schema.encoder is not None
        table, kept = Table(self.frame), self.kept
        own = rows if kept is None else kept[rows]
        encoder = relearn(self.schema.encoder, table, own, settings.handling)
        X = dense_if_cheap(
            encoder.encode(Excerpt.of(table, encoder.variables, kept), None, "missing")
        )
        return replace(
            self, X=X, schema=replace(self.schema, n_columns=X.shape[1], encoder=encoder)
        )

    def problem(self, settings: Settings) -> Problem:
        """One model, or for one-vs-all a model for each class."""
        plain = standardized(self.unstandardized(settings), settings)
        if (grouping := self.schema.grouping) is None:
            return plain
        codes = [own.codes for own in self.groups]
        return GROUPED[grouping.kind](plain, codes, grouping.facts.get("nodes", 0)).problem()

    def unstandardized(self, settings: Settings) -> Problem:
        family = settings.family_for(len(self.labels.classes))
        weights, trials = (
            None if own is None else own[None] for own in (self.weights, self.trials)
        )
        offset = self.offset
        if offset is not None:
            offset = offset.T.reshape(family.n_fits, family.n_outputs, -1)
        alpha, per_row = (
            np.full((family.n_fits, 1), float(settings.alpha)),
            (weights, offset, trials),
        )
        return build_problem(
            self.X, self.labels.y[None], family, settings, alpha, per_row, family.events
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


def check_frequencies(settings: Settings, weights: np.ndarray | None) -> None:
    if settings.weight_kind == "frequency" and weights is not None and (weights % 1).any():
        raise ValueError("weight_kind='frequency' needs whole numbers as weights")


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
        weights = _with_class_weights(weights, labels, settings.class_weight)
    if offset is not None:
        n_predictors = settings.family_for(len(labels.classes)).n_predictors
        offset = arrays.as_offset(offset, n_rows, n_predictors)
        arrays.require_finite(offset, "offset")
    return Dataset(X, labels, schema, weights, offset, trials)


def _with_class_weights(weights: np.ndarray | None, labels: Labels, wanted: Any) -> np.ndarray:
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
