"""Scoring many models on held-out rows, and choosing among them.

Linear predictors are (rows, models, outputs). `y` is as in `Problem`.
"""

import numpy as np

from jaxlogreg.families import Family, derivatives
from jaxlogreg.inference.scores import CrossValidation
from jaxlogreg.inputs import prediction
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.results.outcomes import BEST_LOW, Outcomes, class_shares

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
    shares, scores = class_shares(y, family), []
    for first in range(0, len(theta), step):
        own = theta[first : first + step]
        eta = predictors(X, family.linear(own), offset)
        if scoring == "log_loss" and family.is_binary and family.is_likelihood:
            # The default is the fit's own loss, which needs no probability of the other class.
            with np.errstate(all="ignore"):
                losses = derivatives.loss(family, eta.transpose(1, 2, 0), y[None].astype(float))
            scores += list(losses[:, 0] @ weights / weights.sum())
            continue
        for index, parameters in enumerate(own):
            found = outcomes(family.fitted(parameters[0]), eta[:, index], shares, weights)
            scores.append(getattr(found, scoring))
    return np.array(scores)


def outcomes(family: Family, eta: np.ndarray, shares: np.ndarray, weights: np.ndarray) -> Outcomes:
    """Of one model, whose `eta` is (rows, outputs)."""
    return Outcomes(family, eta if eta.shape[1] > 1 else eta[:, 0], shares, weights)


def mean_and_error(
    scores: np.ndarray, weights: np.ndarray, count: float
) -> tuple[np.ndarray, np.ndarray]:
    """Over the first axis, which stands for `count` independent scores."""
    mean = weights @ scores / weights.sum()
    variance = weights @ (scores - mean) ** 2 / weights.sum()
    return mean, np.sqrt(variance / (count - 1 if count > 1 else np.nan))


def as_loss(mean: np.ndarray, scoring: str) -> np.ndarray:
    return mean if scoring in BEST_LOW else -mean


def choose(
    alphas: np.ndarray, scores: np.ndarray, mean: np.ndarray, error: np.ndarray, scoring: str
) -> CrossValidation:
    loss = as_loss(mean, scoring)
    # Rounding must not break a tie, which goes to the simpler model.
    lowest = np.nanmin(loss) + 1e-12 * abs(np.nanmin(loss))
    best = np.where(loss <= lowest, alphas, -1).argmax()
    cautious = alphas[loss <= lowest + np.nan_to_num(error[best])].max()
    return CrossValidation(
        alphas, scores, mean, error, scoring, float(alphas[best]), float(cautious)
    )
