"""Checking the arrays that users pass. Rows and columns in messages count from 0."""

import sys
from typing import Any

import numpy as np
lazy import jax
lazy from scipy import sparse

from jaxlogreg.planning.plan import MAX_PARAMETERS
from jaxlogreg.tabular.frames import collected, column_values

_READ_IN_PLACE = (np.float64, np.float32, np.int64, np.int32, np.int8, np.uint8, np.bool_)
_DLPACK_HOST_MEMORY = (1, 3)


class SomeRows:
    """`values[rows]`, gathered only when it is needed."""

    def __init__(self, values: np.ndarray, rows: np.ndarray) -> None:
        self.values, self._rows, self.shape = values, rows, (len(rows), values.shape[1])

    def toarray(self) -> np.ndarray:
        if self.values.flags.f_contiguous:
            return self.values.T.take(self._rows, 1).T
        return self.values[self._rows]


def is_sparse(X: Any) -> bool:
    # Whoever has such a matrix has imported it. The lazy name waits if another thread is midway.
    return "scipy.sparse" in sys.modules and sparse.issparse(X)


def from_dlpack(values: Any) -> Any:
    """Another library's array on an accelerator as a JAX array, over the same memory if it can."""
    if isinstance(values, np.ndarray) or not hasattr(type(values), "__dlpack_device__"):
        return values
    if "jax" in sys.modules and isinstance(values, jax.Array):
        return values
    if values.__dlpack_device__()[0] in _DLPACK_HOST_MEMORY:
        return values
    with jax.enable_x64(True):
        try:
            return jax.dlpack.from_dlpack(values)
        except jax.errors.JaxRuntimeError:
            # JAX refuses a view with gaps, such as `data[:, :-1]`. PyTorch or CuPy can close them.
            compact = getattr(values, "contiguous", None) or getattr(values, "copy", None)
            if compact is None:
                raise
            return jax.dlpack.from_dlpack(compact())


def as_numbers(values: Any, name: str) -> np.ndarray:
    """An array of real numbers, without a copy where it already is one."""
    if np.ma.is_masked(values):
        values = values.astype(float).filled(np.nan)
    try:
        array = values if type(values) is np.ndarray else np.asarray(from_dlpack(collected(values)))
        if array.dtype in _READ_IN_PLACE:
            return array
        if array.dtype.kind in "cmM":
            raise TypeError(f"its type is {array.dtype}")
        return column_values(array)[0].astype(np.float64)  # which knows pd.NA
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must be an array of real numbers: {error}") from None


def as_matrix(X: Any, name: str = "X") -> Any:
    """A two-axis array, or a canonical CSR array. A vector is one column."""
    if is_sparse(X):
        return _as_csr(X, name)
    X = as_numbers(X, name)
    if X.ndim not in (1, 2):
        hint = " For a stack of data sets, use fit_many." if X.ndim == 3 else ""
        raise ValueError(f"{name} must have shape (rows, columns), not {X.shape}.{hint}")
    return X[:, None] if X.ndim == 1 else X


def _as_csr(X: Any, name: str) -> Any:
    if X.ndim == 2 and X.shape[1] > MAX_PARAMETERS:
        raise ValueError(f"{name} has {X.shape[1]:,} columns; the limit is {MAX_PARAMETERS:,}")
    rows = sparse.csr_array(X.reshape(-1, 1) if X.ndim == 1 else X)
    rows.data = as_numbers(rows.data, name)
    if not rows.has_canonical_format:
        rows = rows.astype(np.float64, copy=True)  # the caller's arrays stay as they are
        rows.sum_duplicates()
    return rows


def as_column(values: Any, name: str, n_rows: int) -> tuple[np.ndarray, tuple[Any, ...] | None]:
    """One value for each row, and the order of a categorical's levels."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has a missing value in row {np.ma.getmaskarray(values).argmax()}")
    column, level_order = column_values(from_dlpack(values))
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        raise ValueError(f"{name} must hold one value for each row, not shape {column.shape}")
    if len(column) != n_rows:
        raise ValueError(f"X has {n_rows:,} rows, but {name} has {len(column):,}")
    return column, level_order


def as_amounts(values: Any, name: str, n_rows: int) -> np.ndarray | None:
    """Weights or trials: finite, not negative, and not all zero."""
    if values is None:
        return None
    amounts = as_nonnegative(values, name, n_rows)
    if not amounts.any():
        raise ValueError(f"{name} are all zero, which leaves no rows to fit")
    return amounts


def as_nonnegative(values: Any, name: str, n_rows: int, first_row: int = 0) -> np.ndarray:
    if np.isscalar(values) and not isinstance(values, str):
        values = np.full(n_rows, values)
    amounts = as_numbers(as_column(values, name, n_rows)[0], name).astype(np.float64, copy=False)
    require_finite(amounts, name, first_row=first_row)
    if amounts.min(initial=0) < 0:
        row = int((amounts < 0).argmax())
        raise ValueError(
            f"{name} must not be negative, but row {first_row + row} holds {amounts[row]:g}"
        )
    return amounts


def as_offset(values: Any, n_rows: int, n_outputs: int) -> np.ndarray | None:
    """(n,), or (n, K) beyond two classes."""
    if values is None:
        return None
    offset = as_numbers(values, "offset").astype(np.float64, copy=False)
    if n_outputs > 1:
        if offset.shape != (n_rows, n_outputs):
            raise ValueError(
                f"offset must have shape {(n_rows, n_outputs)}, one column for each class, "
                f"not {offset.shape}"
            )
        return offset
    return np.full(n_rows, offset) if offset.ndim == 0 else as_column(offset, "offset", n_rows)[0]


def require_finite(values: Any, name: str, column_names: Any = None, first_row: int = 0) -> None:
    """Raise for the first NaN or infinity, with its place."""
    if is_sparse(values):
        finite = np.isfinite(values.data)
        if finite.all():
            return
        entry = int(finite.argmin())
        row = int(np.searchsorted(values.indptr, entry, side="right")) - 1
        place, value = (row, int(values.indices[entry])), values.data[entry]
    else:
        finite = np.isfinite(values)
        if finite.all():
            return
        place = np.unravel_index(finite.argmin(), finite.shape)  # type: ignore[assignment]
        value = values[place]
    where = f"row {first_row + place[0]}"
    if len(place) > 1:
        where += f", column {place[1] if column_names is None else repr(column_names[place[1]])}"
    what = "a missing value (NaN)" if np.isnan(value) else "an infinite value"
    raise ValueError(f"{name} has {what} in {where}")
