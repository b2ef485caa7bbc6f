"""How well probabilities rank the events and match their frequency."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxlogreg.inputs.alignment import require_aligned
from jaxlogreg.plots.style import GUIDE, colour, prepare


def roc(is_event: Any, probability: Any, weights: Any = None, *, ax: Axes | None = None) -> Axes:
    """The share of events found against the share of false alarms, over all thresholds."""
    _, events, others = _by_probability(is_event, probability, weights)
    if not (events.any() and others.any()):
        raise ValueError("A ROC curve needs both events and other rows")
    found, alarms = (np.r_[0, part[::-1].cumsum()] / part.sum() for part in (events, others))
    ax = prepare(ax, "False positive rate", "True positive rate")
    ax.plot([0, 1], [0, 1], **GUIDE)
    ax.plot(alarms, found, color=colour(0), label=f"AUC {np.trapezoid(found, alarms):.3f}")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    ax.legend(loc="lower right", frameon=False)
    return ax


def calibration(
    is_event: Any, probability: Any, weights: Any = None, *, bins: int = 10, ax: Axes | None = None
) -> Axes:
    """The share of events against the mean probability, in `bins` groups of about equal weight.

    The bars are 95% Wilson intervals, which take the weights for counts.
    """
    values, events, others = _by_probability(is_event, probability, weights)
    totals = events + others
    group = ((totals.cumsum() - totals / 2) / totals.sum() * bins).astype(int)
    _, group = np.unique(group, return_inverse=True)
    n = np.bincount(group, totals)
    predicted, share = np.bincount(group, totals * values) / n, np.bincount(group, events) / n
    z = 1.959964
    centre = (n * share + z**2 / 2) / (n + z**2)
    reach = z * np.sqrt(n * share * (1 - share) + z**2 / 4) / (n + z**2)
    ax = prepare(ax, "Predicted probability", "Observed share of events")
    top = min(1, 1.1 * max(predicted.max(), (centre + reach).max()))
    ax.plot([0, top], [0, top], **GUIDE)
    ax.vlines(predicted, centre - reach, centre + reach, color=colour(0), linewidth=1)
    ax.plot(predicted, share, "o", color=colour(0), markersize=5)
    ax.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top), aspect="equal")
    return ax


def _by_probability(
    is_event: Any, probability: Any, weights: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct probability in rising order, with its weight of events and of other rows."""
    require_aligned(is_event=is_event, probability=probability, weights=weights)
    is_event, probability = np.asarray(is_event), np.asarray(probability, float)
    weights = np.ones(probability.shape) if weights is None else np.asarray(weights, float)
    if not (is_event.ndim == 1 and is_event.shape == probability.shape == weights.shape):
        raise ValueError("is_event, probability and weights must each hold one value for a row")
    if not np.isin(is_event, (0, 1)).all():
        raise ValueError("is_event must be true or false: pass y == model.event")
    if not ((probability >= 0) & (probability <= 1) & (weights >= 0)).all():
        raise ValueError("probability must lie between 0 and 1, and weights must not be negative")
    counts = weights > 0
    values, index = np.unique(probability[counts], return_inverse=True)
    events = (weights * is_event.astype(bool))[counts]
    return values, np.bincount(index, events), np.bincount(index, weights[counts] - events)
