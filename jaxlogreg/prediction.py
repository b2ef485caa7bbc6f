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


def _below_largest(eta: np.ndarray, multiclass: str) -> np.ndarray:
    # With the classes first in memory, NumPy reduces over them along whole columns.
    scores = np.array(log_sigmoid(eta) if multiclass == "ovr" else eta, order="F")
    scores -= scores.max(-1, keepdims=True)
    return scores


def log_probabilities(eta: np.ndarray, event: int | None, multiclass: str) -> np.ndarray:
    if event is not None:
        return log_sigmoid(_by_class(eta, event))
    scores = _below_largest(eta, multiclass)
    with np.errstate(under="ignore"):
        return np.subtract(scores, np.log(np.exp(scores).sum(-1, keepdims=True)), order="C")


def probabilities(eta: np.ndarray, event: int | None, multiclass: str) -> np.ndarray:
    with np.errstate(over="ignore", under="ignore", divide="ignore"):
        if event is not None:
            odds_against, odds = np.empty((*eta.shape, 2)), np.exp(eta)
            odds_against[..., 1 - event] = odds
            np.reciprocal(odds, out=odds_against[..., event])
            odds_against += 1
            return np.reciprocal(odds_against, out=odds_against)
        scores = _below_largest(eta, multiclass)
        np.exp(scores, out=scores)
        return np.divide(scores, scores.sum(-1, keepdims=True), order="C")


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
