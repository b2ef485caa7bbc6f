"""Intervals for predicted probabilities, by the delta method on the logit scale."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.families import Logit
from jaxlogreg.inference.distributions import critical_value
from jaxlogreg.inference.estimable import moves_along
from jaxlogreg.inference.fitted import Fitted
from jaxlogreg.inference.robust import Chosen


class Interval(NamedTuple):
    """The event's probability (n,), or each class's (n, K), with its confidence limits."""

    probability: np.ndarray
    low: np.ndarray
    high: np.ndarray


def probability_interval(
    model: Fitted, chosen: Chosen, data: Any, eta: np.ndarray, level: float
) -> Interval:
    """`eta` holds the linear predictors for `data`."""
    X, _ = model.schema.matrix(data)
    with np.errstate(all="ignore"):
        spread = chosen.covariance.of_predictors(X)
        if model.event_index is not None:
            logit, variance = eta, spread[0, :, 0, 0]
        elif model.family.has_shift:
            logit, variance = _class_logits(eta, spread[0])
        else:
            raise ValueError(
                "One-vs-all probabilities come from separate fits, which have no joint "
                "covariance. Use multiclass='softmax' for intervals."
            )
        reach = critical_value(level) * np.sqrt(np.maximum(variance, 0))
    reach[moves_along(chosen.known.diverging[0], X, 1)] = np.nan
    if (is_unknown := moves_along(chosen.known.aliasing[0], X, 1)).any():
        logit[is_unknown] = np.nan
        warnings.warn(
            f"{is_unknown.sum():,} rows cannot be estimated, and get NaN: they depend on aliased "
            "terms, as a combination of levels does that the training data lacks.",
            stacklevel=3,
        )
    limits = (logit, logit - reach, logit + reach)
    return Interval(*(Logit().probabilities(own)[..., 1] for own in limits))


def _class_logits(eta: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """log(p / (1 − p)) for each class, and its variance."""
    logit, variance = np.empty_like(eta), np.empty_like(eta)
    for index in range(eta.shape[1]):
        others = np.where(np.arange(eta.shape[1]) == index, -np.inf, eta)
        total = np.logaddexp.reduce(others, 1)
        slope = -np.exp(others - total[:, None])
        slope[:, index] = 1
        logit[:, index] = eta[:, index] - total
        variance[:, index] = np.einsum("nk,nkl,nl->n", slope, spread, slope)
    return logit, variance
