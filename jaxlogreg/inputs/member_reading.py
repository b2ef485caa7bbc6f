"""Reading the data of a batch. Bad shapes raise; bad values only flag the model that has them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from jaxlogreg.inputs.alignment import require_aligned
from jaxlogreg.inputs.arrays import as_matrix, as_numbers, from_dlpack, is_sparse
from jaxlogreg.inputs.device_stack import DeviceStack, model_homes
from jaxlogreg.inputs.labels import ranking
from jaxlogreg.inputs.member_labels import encode_member_labels
from jaxlogreg.inputs.members import OFFSET_NEEDS_TWO_CLASSES, Members
from jaxlogreg.inputs.reading import read_features
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.inputs.weights import check_frequencies
from jaxlogreg.tabular.frames import collected, column_names, column_values, is_frame


def read_members(
    X: Any,
    Y: Any,
    settings: Settings,
    per_row: dict[str, Any],
    model_axis: int | None = None,
) -> Members:
    """`per_row` holds the weights, offset and trials."""
    if model_axis not in (None, 0, 1):
        raise ValueError(f"model_axis must be 0 or 1, not {model_axis!r}")
    settings.refuse_soft_labels("fit_many")
    if settings.class_weight is not None:
        raise ValueError("class_weight does not apply to a batch: pass each model's weights")
    given = {name: values for name, values in per_row.items() if values is not None}
    _require_aligned({"X": X, "Y": Y, **given})
    X, Y = from_dlpack(X), from_dlpack(collected(Y))
    homes = model_homes(X, 3, settings)
    if homes and len(X) > 1 and not settings.firth:
        X, schemas = DeviceStack(X), [Schema(X.shape[2])]
    else:
        homes = None if model_axis else model_homes(Y, 2, settings)
        X, schemas = _read_matrices(X, settings)
        homes = None if isinstance(X, list) else homes
    is_list = isinstance(X, list)
    read = _list_reader(X) if is_list else _array_reader(X, model_axis)
    orders = []

    def read_labels(values: Any, _: str) -> np.ndarray:
        if np.ma.is_masked(values):
            filler = np.nan if values.dtype.kind in "biuf" else None
            values = np.where(values.mask, filler, values.data)  # type: ignore[call-overload]
        values, order = column_values(values)
        orders.append(ranking(values, order) if settings.is_ordered else order)
        return values

    Y = read(Y, "Y", read_labels)
    numbers = {name: read(values, name, as_numbers) for name, values in given.items()}
    for weights in numbers.get("weights", ()) if settings.weight_kind == "frequency" else ():
        check_frequencies(settings, weights[np.isfinite(weights)])

    alpha = np.atleast_1d(as_numbers(settings.alpha, "alpha")).astype(np.float64)
    if alpha.ndim != 1 or not (np.isfinite(alpha) & (alpha >= 0)).all():
        raise ValueError("alpha must be a number or one for each model, finite and not negative")
    counts = {"X": len(X) if is_list or X.ndim == 3 else 1, "Y": len(Y), "alpha": len(alpha)}
    counts |= {name: len(values) for name, values in numbers.items()}
    if len(set(counts.values()) - {1}) > 1 or not all(counts.values()):
        sizes = ", ".join(f"{name} has {count}" for name, count in counts.items() if count != 1)
        raise ValueError(f"The number of models must agree and not be zero, but {sizes}")
    labels = encode_member_labels(Y, orders, settings.event, numbers.get("trials"))
    if "offset" in numbers and labels.event is None and not settings.is_ordered:
        raise ValueError(OFFSET_NEEDS_TWO_CLASSES)
    schema = replace(schemas[0], has_offset="offset" in numbers)
    alpha = np.broadcast_to(alpha, max(counts.values()))
    is_uniform = all(own is schemas[0] for own in schemas)
    return Members(
        X, labels, schema, alpha, homes=homes, schemas=None if is_uniform else schemas, **numbers
    )


def _require_aligned(named: dict[str, Any]) -> None:
    """Each model's own rows, whether a list gives them or they are shared."""
    listed = {name: own for name, own in named.items() if _lists_columns(own)}
    for index in range(min(map(len, listed.values()), default=1)):
        own = {
            f"{name}[{index}]" if name in listed else name: part[index] if name in listed else part
            for name, part in named.items()
        }
        require_aligned(**own)


def _lists_columns(values: Any) -> bool:
    """Whether it is a list of things that say more than the array that NumPy would make of it."""
    kinds = set(map(type, values)) if isinstance(values, list | tuple) else ()
    return any(hasattr(kind, "to_numpy") or kind is np.ma.MaskedArray for kind in kinds)


def _read_matrices(X: Any, settings: Settings) -> tuple[Any, list[Schema]]:
    if isinstance(X, list | tuple) and X and is_frame(X[0]):
        return _read_frames(X, settings)
    if isinstance(X, list | tuple) and X and np.ndim(X[0]) == 2:
        schema = Schema(np.shape(X[0])[1])
        matrices = [as_matrix(part, f"X[{index}]") for index, part in enumerate(X)]
        for index, part in enumerate(matrices):
            if part.shape[1] != schema.n_columns:
                raise ValueError(
                    f"X[{index}] has {part.shape[1]} columns, but X[0] has {schema.n_columns}"
                )
        return matrices, [schema]
    if not is_frame(X) and np.ndim(X) == 3:
        stack = as_numbers(X, "X")
        if stack.shape[1] == 0:
            raise ValueError("X has no rows")
        return stack, [Schema(stack.shape[2])]
    X, schema = read_features(X, settings)
    return X, [schema]


def _read_frames(frames: Any, settings: Settings) -> tuple[list[Any], list[Schema]]:
    """Each by its own levels. One that `fit` would refuse flags its model, as NaN does."""
    found: dict[int, tuple[Any, Schema]] = {}
    known: dict[Any, Schema] = {}
    for index, frame in enumerate(frames):
        try:
            X, schema = read_features(frame, settings)
        except ValueError:
            if not found and index == len(frames) - 1:
                raise
            continue
        # Columns are matched by name, in any order.
        levels = schema.encoder.variables.items() if schema.encoder else ()
        same = known.setdefault((frozenset(schema.feature_names), frozenset(levels)), schema)
        found[index] = (
            X if same.feature_names == schema.feature_names else same.matrix(frame)[0],
            same,
        )
    other = next(iter(known.values()))
    pairs = [
        found.get(index) or (np.full((len(frame), other.n_columns), np.nan), other)
        for index, frame in enumerate(frames)
    ]
    return [X for X, _ in pairs], [schema for _, schema in pairs]


Reader = Callable[[Any, str, Callable[[Any, str], np.ndarray]], Any]


def _list_reader(matrices: list[Any]) -> Reader:
    def read(values: Any, name: str, convert: Callable[[Any, str], np.ndarray]) -> Any:
        if len(values) != len(matrices):
            raise ValueError(f"X lists {len(matrices)} data sets, but {name} has {len(values)}")
        parts = [convert(part, name) for part in values]
        for index, (part, X) in enumerate(zip(parts, matrices, strict=True)):
            if part.shape != X.shape[:1]:
                raise ValueError(
                    f"X[{index}] has {X.shape[0]} rows, but {name}[{index}] has shape {part.shape}"
                )
        return parts

    return read


def _array_reader(X: Any, model_axis: int | None) -> Reader:
    n_rows = X.shape[-2]

    def read(values: Any, name: str, convert: Callable[[Any, str], np.ndarray]) -> Any:
        if is_frame(values) or (_lists_columns(values) and model_axis != 1):
            parts = [values[own] for own in column_names(values)] if is_frame(values) else values
            columns = [convert(part, name) for part in parts]
            is_mixed = name == "Y" and len({column.dtype.kind for column in columns}) > 1
            array = np.array(columns, dtype=object if is_mixed else None)
        else:
            values = np.ma.array(values) if _lists_columns(values) else values
            array = convert(values.toarray() if is_sparse(values) else values, name)
            if array.ndim == 2 and model_axis == 1:
                array = array.T
            elif array.shape == (n_rows, n_rows) and X.ndim == 2 and model_axis is None:
                raise ValueError(
                    f"{name} is square, so pass model_axis=0 if each row is a model, "
                    "or model_axis=1 if each column is"
                )
        if array.ndim not in (1, 2) or array.shape[-1] != n_rows:
            is_transposed = array.ndim == 2 and len(array) == n_rows
            raise ValueError(
                f"{name} must have shape ({n_rows},) or (models, {n_rows}), not {array.shape}"
                + ": the model index comes first, so transpose it" * is_transposed
            )
        return np.atleast_2d(array)

    return read
