"""How well probabilities rank the events and match their frequency."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxlogreg.inference.ranking import Ranking
from jaxlogreg.inputs.alignment import require_aligned
from jaxlogreg.plots.style import GUIDE, colour, prepare


def roc(is_event: Any, probability: Any, weights: Any = None, *, ax: Axes | None = None) -> Axes:
    """The share of events found against the share of false alarms, over all thresholds."""
    ranking = _by_probability(is_event, probability, weights)
    if not ranking.has_both:
        raise ValueError("A ROC curve needs both events and other rows")
    found, alarms = (part / part[-1] for part in ranking.reached())
    ax = prepare(ax, "False positive rate", "True positive rate")
    ax.plot([0, 1], [0, 1], **GUIDE)
    ax.plot(alarms, found, color=colour(0), label=f"AUC {ranking.auc:.3f}")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    ax.legend(loc="lower right", frameon=False)
    return ax


def calibration(
    is_event: Any, probability: Any, weights: Any = None, *, bins: int = 10, ax: Axes | None = None
) -> Axes:
    """The share of events against the mean probability, in `bins` groups of about equal weight.

    The bars are 95% Wilson intervals, which take the weights for counts.
    """
    groups = _by_probability(is_event, probability, weights).calibration(bins)
    predicted = groups["predicted"]
    ax = prepare(ax, "Predicted probability", "Observed share of events")
    top = min(1, 1.1 * max(predicted.max(), groups["high"].max()))
    ax.plot([0, top], [0, top], **GUIDE)
    ax.vlines(predicted, groups["low"], groups["high"], color=colour(0), linewidth=1)
    ax.plot(predicted, groups["observed"], "o", color=colour(0), markersize=5)
    ax.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top), aspect="equal")
    return ax


def _by_probability(is_event: Any, probability: Any, weights: Any) -> Ranking:
    require_aligned(is_event=is_event, probability=probability, weights=weights)
    is_event, probability = np.asarray(is_event), np.asarray(probability, float)
    weights = np.ones(probability.shape) if weights is None else np.asarray(weights, float)
    if not (is_event.ndim == 1 and is_event.shape == probability.shape == weights.shape):
        raise ValueError("is_event, probability and weights must each hold one value for a row")
    if not np.isin(is_event, (0, 1)).all():
        raise ValueError("is_event must be true or false: pass y == model.event")
    if not ((probability >= 0) & (probability <= 1) & (weights >= 0)).all():
        raise ValueError("probability must lie between 0 and 1, and weights must not be negative")
    events = weights * is_event.astype(bool)
    return Ranking.of(probability, events, weights - events)
