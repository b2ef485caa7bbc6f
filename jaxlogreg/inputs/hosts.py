"""Rows that are spread over several processes under `jax.distributed`."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxlogreg.inputs import arrays
from jaxlogreg.inputs.alignment import require_aligned
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.labels import MAX_CLASSES
from jaxlogreg.inputs.reading import assemble
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.inputs.weights import WEIGHT_KINDS, class_factors


def shard_rows(X: Any, y: Any, weights: Any = None) -> tuple[Any, Any, Any]:
    """Join each process's own rows into arrays sharded over all devices: `(X, y, weights)`.

    Every process calls it. Their row counts may differ: rows of weight zero fill them up, so pass
    the weights on to `fit`. The labels are numbers, and no row leaves its process.
    """
    with _failing_together():
        require_aligned(X=X, y=y, weights=weights)
        X = arrays.as_numbers(X, "X")
        if X.ndim != 2:
            raise ValueError(f"X must have shape (rows, columns), not {X.shape}")
        y = arrays.as_numbers(arrays.as_column(y, "y", len(X))[0], "y")
        weights = arrays.as_nonnegative(1 if weights is None else weights, "weights", len(X))
    n_own = jax.local_device_count()
    forms = _from_all([-(-len(X) // n_own), X.shape[1], X.dtype.num, y.dtype.num])
    if len(widths := np.unique(forms[:, 1])) > 1:
        raise ValueError(f"X must have the same columns in every process, but has {widths}")
    n_rows = max(int(forms[:, 0].max()), 1) * n_own
    devices = sorted(jax.devices(), key=lambda device: device.process_index)
    sharding = NamedSharding(Mesh(np.array(devices), ("rows",)), PartitionSpec("rows"))

    def joined(values: np.ndarray, types: np.ndarray) -> Any:
        filled = np.zeros((n_rows, *values.shape[1:]), float if np.ptp(types) else values.dtype)
        filled[: len(values)] = values
        with jax.enable_x64(True):
            return jax.make_array_from_process_local_data(sharding, filled)

    return joined(X, forms[:, 2]), joined(y, forms[:, 3]), joined(weights, np.zeros(1))


def read_own_rows(
    X: Any, sharding: Any, schema: Schema, settings: Settings, given: dict[str, Any]
) -> tuple[Dataset, str | None]:
    """This process's values per row, against the classes of all, and the kind of weights."""
    with _failing_together():
        own = {
            name: _own_rows(values, name, len(X), sharding)
            for name, values in given.items()
            if values is not None
        }
        y = own["y"]
        arrays.require_finite(y, "y")
        weights = arrays.as_nonnegative(own.get("weights", 1), "weights", len(y))
    classes, totals = _all_classes(y, weights)
    extra = classes.astype(y.dtype).repeat(2)
    if settings.class_weight is not None:
        factors = class_factors(classes, totals, settings.class_weight)
        settings = replace(settings, class_weight=dict(zip(classes, factors, strict=True)))

    # With rows of every class added for the while, each process encodes its labels alike.
    longer = {
        name: np.concatenate([values, np.ones((len(extra), *values.shape[1:]), values.dtype)])
        for name, values in own.items()
    }
    labels = longer.pop("y")
    labels[len(y) :] = extra
    with _failing_together():
        data = assemble(np.empty((len(labels), 0)), labels, None, schema, settings, **longer)
    if kind := data.weight_kind(settings):
        kind = WEIGHT_KINDS[_from_all([WEIGHT_KINDS.index(kind)]).max()]
    own_weights, offset = (a if a is None else a[: len(y)] for a in (data.weights, data.offset))
    encoded = replace(data.labels, y=data.labels.y[: len(y)])
    return Dataset(X, encoded, schema, own_weights, offset), kind


def _own_rows(values: Any, name: str, n_rows: int, sharding: Any) -> np.ndarray:
    if not isinstance(values, jax.Array) or values.shape[:1] != (n_rows,):
        raise ValueError(f"{name} must be a JAX array with the {n_rows:,} rows of X")
    if not values.sharding.is_equivalent_to(sharding, values.ndim):
        raise ValueError(f"{name} must be sharded as the rows of X are")
    parts = {shard.index[0].start or 0: shard.data for shard in values.addressable_shards}
    return np.concatenate([parts[start] for start in sorted(parts)])


def _all_classes(y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The labels that have weight in any process, and their weights in all."""
    labels, index = np.unique(y[weights > 0], return_inverse=True)
    own = np.stack([labels, np.bincount(index, weights[weights > 0])])[:, : MAX_CLASSES + 1]
    most = int(_from_all([own.shape[1]]).max())
    if not most:
        raise ValueError("weights are all zero, which leaves no rows to fit")
    labels, totals = np.hstack(_from_all(np.pad(own, ((0, 0), (0, most - own.shape[1])))))  # type: ignore[call-overload]
    classes, index = np.unique(labels[totals > 0], return_inverse=True)
    return classes, np.bincount(index, totals[totals > 0])


def _from_all(own: Any) -> np.ndarray:
    """One row for each process."""
    with jax.enable_x64(True):
        return np.asarray(process_allgather(np.asarray(own)))


@contextlib.contextmanager
def _failing_together() -> Iterator[None]:
    """Bad input raises in every process, so that none waits for one that has given up."""
    try:
        yield
    except (TypeError, ValueError) as error:
        _from_all([True])
        raise type(error)(f"In the rows of process {jax.process_index()}: {error}") from None
    if (failed := _from_all([False])).any():
        raise ValueError(f"Process {failed.argmax()} found bad input in its rows; see its error")
