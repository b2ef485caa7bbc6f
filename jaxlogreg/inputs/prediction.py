"""From new rows to their linear predictors.

This is NumPy, so that a new batch size compiles nothing. Classes are the last axis.
"""

from typing import Any

import numpy as np

from jaxlogreg.inputs.alignment import require_aligned
from jaxlogreg.inputs.schema import Schema

CAST_ELEMENTS = 2**16


def linear_predictors(
    schema: Schema, theta: np.ndarray, data: Any, offset: Any, n_outputs: int, unseen: str = "error"
) -> np.ndarray:
    """`theta` is (1 + d,) or (1 + d, columns), where the columns are models by outputs."""
    check_unseen(unseen)
    if offset is not None:
        require_aligned(X=data, offset=offset)
    X, missing = schema.matrix(data, unseen)
    with np.errstate(invalid="ignore", over="ignore"):
        eta = times(X, theta[1:])
        eta += theta[0]
    total = schema.offset(data, offset, X.shape[0], n_outputs)
    if total is not None:
        eta.reshape(len(eta), -1, n_outputs)[...] += total.reshape(len(eta), 1, n_outputs)
    if not np.isfinite(eta).all():
        eta[~np.isfinite(eta)] = np.nan
    if missing is not None:
        eta[missing] = np.nan
    return eta


def check_unseen(unseen: str) -> None:
    if unseen not in ("error", "missing"):
        raise ValueError(f"unseen must be 'error' or 'missing', not {unseen!r}")


def times(X: Any, coef: np.ndarray) -> np.ndarray:
    """In float64, without a float64 copy of a large X."""
    if X.dtype == np.float64 or not isinstance(X, np.ndarray) or X.size <= CAST_ELEMENTS:
        return X @ coef
    step = max(CAST_ELEMENTS // X.shape[1], 64)
    return np.concatenate([X[start : start + step] @ coef for start in range(0, len(X), step)])


def blank_missing(labels: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """None in place of the label of a row that lacks a value."""
    return np.where(missing, None, labels.astype(object)) if missing.any() else labels  # type: ignore[call-overload]
