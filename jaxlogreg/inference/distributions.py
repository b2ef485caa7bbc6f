"""Normal and chi-square tails from the standard library, since SciPy's take long to import."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np


class ChiSquare(NamedTuple):
    """The outcome of a test."""

    statistic: float
    df: int
    p_value: float

    @classmethod
    def of(cls, statistic: float, df: int) -> "ChiSquare":
        return cls(statistic, df, chi_square_p_value(statistic, df))


def normal_p_values(z: np.ndarray) -> np.ndarray:
    """Two-sided."""
    return np.asarray(np.frompyfunc(math.erfc, 1, 1)(abs(z) / math.sqrt(2)), np.float64)


def critical_value(level: float) -> float:
    """How many standard errors an interval reaches to either side."""
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, like 0.95, not {level!r}")
    return -NormalDist().inv_cdf((1 - level) / 2)


def chi_square_p_value(statistic: float, df: int) -> float:
    """The upper tail, which for whole degrees of freedom is a finite sum."""
    if df < 1 or not math.isfinite(statistic):
        return math.nan
    if statistic <= 0:
        return 1.0
    half = statistic / 2
    powers = (df % 2 / 2 + index for index in range(df // 2))
    tail = sum(math.exp(p * math.log(half) - half - math.lgamma(p + 1)) for p in powers)
    return min(tail + df % 2 * math.erfc(math.sqrt(half)), 1.0)
