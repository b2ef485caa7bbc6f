"""Intervals for predicted probabilities, by the delta method on the scale of the link."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.families import Logit, derivatives
from jaxlogreg.families.ordinal import BEYOND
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
    X, family = model.schema.matrix(data)[0], model.family
    with np.errstate(all="ignore"):
        spread, any_labels = chosen.covariance.of_rows(family, X), np.zeros(len(eta))
        if family.is_binary:
            logit, variance = eta, spread(any_labels)[0, :, 0, 0]
        elif family.is_ordered:
            logit, variance = _ordered_logits(family, eta, spread)
        elif family.has_shift:
            logit, variance = _class_logits(eta, spread(any_labels)[0])
        else:
            raise ValueError(
                "One-vs-all probabilities come from separate fits, which have no joint "
                "covariance. Use multiclass='softmax' for intervals."
            )
        variance = np.where(variance < -1e-9, np.nan, abs(variance))
        reach = critical_value(level, chosen.df) * np.sqrt(variance)
    if (diverging := chosen.known.diverging[0]) is not None:
        reach[moves_along(diverging, X, 1) | diverging[:, 1 + X.shape[1] :].any()] = np.nan
    if (is_unknown := moves_along(chosen.known.aliasing[0], X, 1)).any():
        logit[is_unknown] = np.nan
        warnings.warn(
            f"{is_unknown.sum():,} rows cannot be estimated, and get NaN: they depend on aliased "
            "terms, as a combination of levels does that the training data lacks.",
            stacklevel=3,
        )
    limits = (logit, logit - reach, logit + reach)
    scale = family.for_classes(2) if family.is_binary else Logit()
    return Interval(*(scale.probabilities(own)[..., 1] for own in limits))


def _ordered_logits(family: Any, eta: np.ndarray, spread: Any) -> tuple[np.ndarray, np.ndarray]:
    """As `_class_logits`. A class's loss is minus the logarithm of its probability."""
    logs, cuts = family.log_probabilities(eta), np.r_[-BEYOND, family.thresholds, BEYOND]
    against, variance = -np.expm1(logs), np.empty_like(logs)
    for index in range(family.n_classes):
        y, both = np.full(len(eta), float(index)), eta - cuts[[index + 1, index], None]
        slope = (
            derivatives.loss_and_slope(family, both[None], y[None])[1][0].T / against[:, [index]]
        )
        variance[:, index] = np.einsum("nk,nkl,nl->n", slope, spread(y)[0], slope)
    return logs - np.log(against), variance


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
