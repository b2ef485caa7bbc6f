"""How well one score tells events from other rows, over all thresholds."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

_Z = 1.959964


@dataclass(frozen=True)
class Ranking:
    """Each distinct score in rising order, with its weight of events and of other rows."""

    scores: np.ndarray
    events: np.ndarray
    others: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, events: np.ndarray, others: np.ndarray) -> Ranking:
        values, place = np.unique(scores, return_inverse=True)
        events, others = np.bincount(place, events), np.bincount(place, others)
        counts = events + others > 0
        return cls(values[counts], events[counts], others[counts])

    @property
    def has_both(self) -> bool:
        return bool(self.events.any() and self.others.any())

    def reached(self) -> tuple[np.ndarray, np.ndarray]:
        """The weight of events and of others above a threshold, as it falls past each score."""
        return np.r_[0, self.events[::-1].cumsum()], np.r_[0, self.others[::-1].cumsum()]

    @property
    def auc(self) -> float:
        """The chance that an event outranks another row, with ties as half."""
        if not self.has_both:
            return np.nan
        below = self.others.cumsum() - self.others / 2
        return float((self.events * below).sum() / self.events.sum() / self.others.sum())

    @property
    def average_precision(self) -> float:
        """The mean over the events of the precision at a threshold on their own score."""
        if not self.has_both:
            return np.nan
        found, alarms = (own[1:] for own in self.reached())
        return float((self.events[::-1] * found / (found + alarms)).sum() / found[-1])

    def calibration(self, bins: int) -> dict[str, np.ndarray]:
        """For probabilities, in up to `bins` groups of about equal weight. Ties stay together.

        `low` and `high` are a 95% Wilson interval, which takes the weights for counts.
        """
        if not isinstance(bins, Integral) or bins < 1:
            raise ValueError(f"bins must be a whole number from 1, not {bins!r}")
        totals = self.events + self.others
        group = np.minimum((totals.cumsum() - totals / 2) / totals.sum() * bins // 1, bins - 1)
        starts = np.flatnonzero(np.diff(group, prepend=-1))
        n, expected, events = (
            np.add.reduceat(own, starts) for own in (totals, totals * self.scores, self.events)
        )
        centre = (events + _Z**2 / 2) / (n + _Z**2)
        reach = _Z * np.sqrt(events * (1 - events / n) + _Z**2 / 4) / (n + _Z**2)
        return {
            "weight": n,
            "predicted": expected / n,
            "observed": events / n,
            "low": np.maximum(centre - reach, 0),
            "high": np.minimum(centre + reach, 1),
        }

    def cheapest(self, false_positive: float, false_negative: float) -> tuple[float, float]:
        """For probabilities, the threshold with the least cost per unit of weight, and that cost.

        It lies midway between two rows' probabilities, so that rounding moves no row across it.
        """
        found, alarms = self.reached()
        costs = false_positive * alarms + false_negative * (found[-1] - found)
        if self.scores[-1] >= 1:  # No threshold turns such a row down.
            costs[0] = np.inf
        best = int(costs.argmin())
        above, below = np.r_[1, self.scores[::-1], 0][best : best + 2]
        middle = (above + below) / 2
        threshold = 0.0 if best == len(self.scores) else middle if middle > below else above
        return float(threshold), float(costs[best] / (found[-1] + alarms[-1]))
