"""A smooth function of one shift of the linear predictor, at many shifts for the price of a few."""

from collections import Counter
from collections.abc import Callable

import numpy as np

N_NODES = 14
"""Over a width of 2, these give a logistic mean to about 1e-11, and a cloglog's to 1e-8."""
_DEGREES = np.arange(N_NODES)
_ANGLES = np.pi * (_DEGREES + 0.5) / N_NODES
_TO_SERIES = np.linalg.inv(np.cos(np.outer(_ANGLES, _DEGREES)))


class Shifted:
    """Calls `function`, until a stretch has cost as much as Chebyshev's interpolant there."""

    def __init__(self, function: Callable[[float], np.ndarray]) -> None:
        self._function, self._calls = function, Counter[int]()
        self._series: dict[int, np.ndarray] = {}

    def __call__(self, shift: float) -> np.ndarray:
        center = 2 * round(shift / 2)
        self._calls[center] += 1
        if self._calls[center] <= N_NODES:
            return self._function(shift)
        if center not in self._series:
            values = np.stack([self._function(center + own) for own in np.cos(_ANGLES)], -1)
            self._series[center] = values @ _TO_SERIES.T
        return self._series[center] @ np.cos(_DEGREES * np.arccos(shift - center))
