"""Probabilities that add up to 1 within each stratum."""

import numpy as np


def log_odds_within(eta: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Each row's against the others of its stratum. `strata` holds codes from 0."""
    with np.errstate(all="ignore"):
        highest = np.full(strata.max(initial=0) + 1, -np.inf)
        np.maximum.at(highest, strata, eta)
        below = eta - highest[strata]
        # The others' sum would cancel beside the highest row, so that row is added apart.
        is_highest = below == 0
        sizes = np.where(is_highest, 0, np.exp(below))
        n_highest = np.bincount(strata, is_highest)[strata] - is_highest
        return below - np.log(np.bincount(strata, sizes)[strata] - sizes + n_highest)
