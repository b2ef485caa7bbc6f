"""Reading data whose X stays on an accelerator, or on the devices that its rows are spread over.

The values per row, which are few beside X, are checked and encoded by the host that holds them.
"""

from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from jaxlogreg.inputs import arrays
from jaxlogreg.inputs.alignment import require_aligned
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.problem import standardized
from jaxlogreg.inputs.reading import assemble, check_features
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.planning import hardware
from jaxlogreg.planning.problem import Problem
from jaxlogreg.routes.compiled import Resident
from jaxlogreg.rows.devices import DeviceRows, typical_row
from jaxlogreg.rows.programs import run_compiled
lazy from jaxlogreg.inputs.hosts import read_own_rows


def stays_on_device(X: Any, settings: Settings) -> bool:
    """On a lone CPU the host reads a JAX array in place, and is faster with it."""
    if not isinstance(X, jax.Array) or X.ndim < 2 or not X.size or X.dtype.kind == "c":
        return False
    device = settings.device
    if settings.compile is False or settings.soft_labels:
        if not X.is_fully_addressable:
            raise ValueError(
                "Rows in several processes stay there: leave out compile=False and soft_labels"
            )
        return False
    if len(devices := X.sharding.device_set) > 1:
        return device is None
    own: Any = next(iter(devices))
    wanted = hardware.hardware_of(own if device is None and own.platform != "cpu" else device)
    return wanted.memory is not None and wanted.device == own


def home_of(X: Any, device: Any) -> Any:
    """Where the host's share of the work on a resident X runs."""
    own = min(X.sharding.addressable_devices, key=lambda own: own.id)
    return own if device is None and own != hardware.current().device else device


def leading_axes(X: Any, what: str) -> tuple[Any, tuple[str, ...]]:
    """The mesh, if there is one, and its axes that split the first axis of X."""
    if len(X.sharding.device_set) == 1:
        return None, ()
    if not isinstance(X.sharding, NamedSharding) or any(tuple(X.sharding.spec)[1:]):
        raise ValueError(
            f"Only the {what} may be sharded, with a NamedSharding such as "
            f"PartitionSpec('{what}'), but the sharding is {X.sharding}"
        )
    axes = next(iter(X.sharding.spec), None) or ()
    return X.sharding.mesh, (axes,) if isinstance(axes, str) else tuple(axes)


def read_resident(
    X: Any, y: Any, settings: Settings, per_row: dict[str, Any]
) -> tuple[Problem, Dataset, str | None]:
    """The problem, this process's values per row, and the kind of weights."""
    check_features(X.shape, settings)
    require_aligned(y=y, **per_row)
    mesh, axes = leading_axes(X, "rows")
    sharding = X.sharding if mesh is None else NamedSharding(mesh, PartitionSpec(axes or None))
    schema = Schema(X.shape[1], has_offset=per_row["offset"] is not None)
    if X.is_fully_addressable:
        data = assemble(X, *arrays.as_column(y, "y", len(X)), schema, settings, **per_row)
        kind = data.weight_kind(settings)
    else:
        data, kind = read_own_rows(X, sharding, schema, settings, {"y": y, **per_row})
    own = data.unstandardized(settings)

    def placed(values: np.ndarray | None) -> Any:
        if values is None:
            return None
        return jax.make_array_from_process_local_data(sharding, values, (len(X), *values.shape[1:]))

    rows = DeviceRows(
        X,
        placed(own.y[0]),
        placed(None if own.weights is None else own.weights[0]),
        placed(None if own.offset is None else np.moveaxis(own.offset, -1, 0)),
        mesh,
        axes,
    )
    total = len(X) if rows.weights is None else float(rows.weights.sum())
    problem = own.with_source(Resident(rows, run_compiled(typical_row, rows)), total)
    return standardized(problem, settings), data, kind


class _CopiedWhenRead(Dataset):
    @property
    def X(self) -> Any:
        self.__dict__["X"] = arrays.as_matrix(self.__dict__["X"])
        return self.__dict__["X"]

    @X.setter
    def X(self, X: Any) -> None:
        self.__dict__["X"] = X


def copied_when_read(data: Dataset) -> Dataset:
    """The same data, whose X comes to the host only if something asks for it."""
    return _CopiedWhenRead(**vars(data))
