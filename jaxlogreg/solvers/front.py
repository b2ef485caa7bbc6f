"""Predicting the next stretch of a path from its latest points."""

from typing import NamedTuple

import numpy as np


class Front(NamedTuple):
    """The first `n_done` points are optima at their `multiples`, and the rest are on their way.

    `pulls` (points, d) is the multiple of the penalty that would just hold each column at zero.
    """

    multiples: np.ndarray
    theta: np.ndarray
    pulls: np.ndarray
    n_done: int

    @property
    def last_done(self) -> float:
        return self.multiples[self.n_done - 1] if self.n_done else np.inf

    def followed_by(self, new: Front) -> Front:
        """Two optima are enough to draw a line through."""
        n_done = min(self.n_done + new.n_done, 2)
        old = slice(self.n_done - max(n_done - new.n_done, 0), self.n_done)
        fresh = slice(max(new.n_done - n_done, 0), None)
        multiples, theta, pulls = (
            np.concatenate([own[old], other[fresh]])
            for own, other in zip(self[:3], new[:3], strict=True)
        )
        return Front(multiples, theta, pulls, n_done)

    def restarted(self, multiple: np.ndarray) -> Front:
        """With the last optimum, or else the first point, as the start at the next `multiple`."""
        own = [max(self.n_done - 1, 0)]
        return Front(multiple, self.theta[own], self.pulls[own], 0)

    def entries(self, doubt: float) -> np.ndarray:
        """(d,): the multiple below which each column is needed, if its pull keeps its course."""
        near, pull, rate = self.multiples[-2:], self.pulls[-1], -doubt
        if near[0] > near[-1]:
            rate += np.maximum(np.minimum((self.pulls[-2] - pull) / (near[0] - near[1]), 1), -1)
        entries = (pull - rate * near[-1]) / (1 - rate)
        if self.n_done < len(self.pulls):
            next_pull = self.pulls[self.n_done] * (1 + doubt)
            entries = np.fmax(entries, next_pull * (next_pull > self.multiples[self.n_done]))
        return entries

    def starts(self, multiples: np.ndarray, has_kink: np.ndarray) -> np.ndarray:
        """The parameters at the next `multiples`. One that `has_kink` stops at zero."""
        theta, near = self.theta, self.multiples[-2:] ** 0.25
        known = theta[self.n_done :][: len(multiples)]
        further = theta[-1:].repeat(len(multiples) - len(known), 0)
        if len(further) and near[0] > near[-1]:
            # Between a straight line in alpha, as for a quadratic loss, and one in its logarithm.
            ahead = (near[1] - multiples[len(known) :] ** 0.25) / (near[0] - near[1])
            further += np.minimum(ahead, 2 * len(multiples))[:, None] * (theta[-1] - theta[-2])
            further *= (further * theta[-1] > 0) | ~has_kink
        return np.concatenate([known, further])
