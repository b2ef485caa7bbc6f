"""From linear predictors to probabilities and labels.

This is NumPy, so that a new batch size compiles nothing. Classes are the last axis.
"""

from typing import Any

import numpy as np

from jaxlogreg.inputs.schema import Schema

CAST_ELEMENTS = 2**16


def linear_predictors(
    schema: Schema, theta: np.ndarray, data: Any, offset: Any, n_outputs: int
) -> np.ndarray:
    """`theta` is (1 + d,) or (1 + d, columns), where the columns are models by outputs."""
    data = named_row(schema, data)
    X, missing = schema.matrix(data)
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


def named_row(schema: Schema, data: Any) -> Any:
    """One row of a pandas frame is a series, whose values must be matched by name too."""
    if schema.encoder is None or type(data).__name__ != "Series" or not hasattr(data, "index"):
        return data
    return data.to_dict() if any(name in data.index for name in schema.encoder.variables) else data


def times(X: Any, coef: np.ndarray) -> np.ndarray:
    """In float64, without a float64 copy of a large X."""
    if X.dtype == np.float64 or not isinstance(X, np.ndarray) or X.size <= CAST_ELEMENTS:
        return X @ coef
    step = max(CAST_ELEMENTS // X.shape[1], 64)
    return np.concatenate([X[start : start + step] @ coef for start in range(0, len(X), step)])


def log_sigmoid(eta: np.ndarray) -> np.ndarray:
    with np.errstate(under="ignore"):
        return np.minimum(eta, 0) - np.log1p(np.exp(-abs(eta)))


def _by_class(eta: np.ndarray, event: int) -> np.ndarray:
    both = np.empty((*eta.shape, 2))
    both[..., event] = eta
    np.negative(eta, out=both[..., 1 - event])
    return both


def log_probabilities(eta: np.ndarray, event: int | None, multiclass: str) -> np.ndarray:
    if event is not None:
        return log_sigmoid(_by_class(eta, event))
    scores = log_sigmoid(eta) if multiclass == "ovr" else eta
    scores = scores - scores.max(-1, keepdims=True)
    with np.errstate(under="ignore"):
        return scores - np.log(np.exp(scores).sum(-1, keepdims=True))


def probabilities(eta: np.ndarray, event: int | None, multiclass: str) -> np.ndarray:
    with np.errstate(over="ignore", under="ignore"):
        if event is not None:
            odds_against = _by_class(eta, 1 - event)
            np.exp(odds_against, out=odds_against)
            odds_against += 1
            return np.reciprocal(odds_against, out=odds_against)
        scores = log_sigmoid(eta) if multiclass == "ovr" else eta
        scores = np.exp(scores - scores.max(-1, keepdims=True))
        scores /= scores.sum(-1, keepdims=True)
        return scores


def class_indices(eta: np.ndarray, event: int | None, threshold: float) -> np.ndarray:
    if not 0 <= threshold <= 1:
        raise ValueError(f"threshold must be between 0 and 1, not {threshold!r}")
    if event is None:
        if threshold != 0.5:
            raise ValueError("threshold applies to two classes; beyond them the likeliest wins")
        return eta.argmax(-1)
    is_event = eta >= 0 if threshold == 0.5 else probabilities(eta, 1, "")[..., 1] >= threshold
    return (is_event if event else ~is_event).view(np.int8)


def blank_missing(labels: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """None in place of the label of a row that lacks a value."""
    return np.where(missing, None, labels.astype(object)) if missing.any() else labels  # type: ignore[call-overload]
