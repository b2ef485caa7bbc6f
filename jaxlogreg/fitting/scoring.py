"""Scoring many models on held-out rows, and choosing among them.

Linear predictors are (rows, models, outputs). `y` is as in `Problem`.
"""

import numpy as np

from jaxlogreg.families import Family, derivatives
from jaxlogreg.inference.scores import CrossValidation
from jaxlogreg.inputs import prediction
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.schema import Schema

SCORINGS = ("log_loss", "auc", "accuracy")
PREDICTION_ELEMENTS = 2**22


def predictors(X: np.ndarray, theta: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
    """`theta` is (models, outputs, 1 + d)."""
    columns = theta.reshape(-1, theta.shape[-1]).T
    eta = prediction.linear_predictors(Schema(X.shape[1]), columns, X, None, theta.shape[1])
    eta = eta.reshape(len(eta), *theta.shape[:2])
    return eta if offset is None else eta + offset.reshape(len(eta), 1, -1)


def held_out_scores(
    data: Dataset,
    rows: np.ndarray,
    weights: np.ndarray,
    theta: np.ndarray,
    scoring: str,
    family: Family,
) -> np.ndarray:
    """Each model's score on `rows`, which have these `weights`. NaN where there is none."""
    if not weights.any():
        return np.full(len(theta), np.nan)
    X, y = data.X[rows], data.labels.y[rows]
    offset = None if data.offset is None else data.offset[rows]
    step = max(PREDICTION_ELEMENTS // (len(rows) * max(family.n_classes - 1, theta.shape[1])), 1)
    scores = []
    for first in range(0, len(theta), step):
        own = theta[first : first + step]
        eta, fitted = predictors(X, family.linear(own), offset), family.fitted(own[:, 0])
        if scoring == "auc":
            scores.append(mean_auc(eta, y, weights, fitted))
        else:
            scores.append(weights @ row_scores(eta, y, scoring, fitted) / weights.sum())
    return np.concatenate(scores)


def row_scores(eta: np.ndarray, y: np.ndarray, scoring: str, family: Family) -> np.ndarray:
    """The log loss or the accuracy: (rows, models)."""
    own = eta if eta.shape[2] > 1 else eta[..., 0]
    if not family.is_binary:
        if scoring == "accuracy":
            return (family.class_indices(own) == y[:, None]).astype(np.float64)
        return -family.log_probabilities(own)[np.arange(len(y)), :, y]
    share = y.astype(np.float64)
    if scoring == "accuracy":
        return np.where(family.class_indices(own), share[:, None], 1 - share[:, None])
    if not family.is_likelihood:
        logs = family.log_probabilities(own)
        return -np.where(share[:, None] > 0, logs[..., 1], logs[..., 0])
    with np.errstate(all="ignore"):
        return derivatives.loss(family, eta.transpose(1, 2, 0), share[None])[:, 0].T


def mean_auc(eta: np.ndarray, y: np.ndarray, weights: np.ndarray, family: Family) -> np.ndarray:
    """Beyond two classes, the mean over the classes at hand of each against the rest."""
    if family.is_binary:
        return _auc(eta[..., 0], weights * y, weights * (1.0 - y))
    logs = family.log_probabilities(eta if eta.shape[2] > 1 else eta[..., 0])
    classes = np.unique(y[weights > 0])
    return np.mean([_auc(logs[..., k], weights * (y == k), weights * (y != k)) for k in classes], 0)


def _auc(scores: np.ndarray, events: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The chance that an event outranks another row, with ties as half."""
    areas = np.full(scores.shape[1], np.nan)
    if events.any() and others.any():
        for index, own in enumerate(scores.T):
            rank = np.unique(own, return_inverse=True)[1]
            tied = np.bincount(rank, others)
            areas[index] = np.bincount(rank, events) @ (tied.cumsum() - tied / 2)
        areas /= events.sum() * others.sum()
    return areas


def mean_and_error(
    scores: np.ndarray, weights: np.ndarray, count: float
) -> tuple[np.ndarray, np.ndarray]:
    """Over the first axis, which stands for `count` independent scores."""
    mean = weights @ scores / weights.sum()
    variance = weights @ (scores - mean) ** 2 / weights.sum()
    return mean, np.sqrt(variance / (count - 1 if count > 1 else np.nan))


def choose(
    alphas: np.ndarray, scores: np.ndarray, mean: np.ndarray, error: np.ndarray, scoring: str
) -> CrossValidation:
    loss = mean if scoring == "log_loss" else -mean
    # Rounding must not break a tie, which goes to the simpler model.
    lowest = np.nanmin(loss) + 1e-12 * abs(np.nanmin(loss))
    best = np.where(loss <= lowest, alphas, -1).argmax()
    cautious = alphas[loss <= lowest + np.nan_to_num(error[best])].max()
    return CrossValidation(
        alphas, scores, mean, error, scoring, float(alphas[best]), float(cautious)
    )
