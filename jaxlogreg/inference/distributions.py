"""The outcomes of tests, and the widths of intervals."""

from typing import NamedTuple

import numpy as np
from scipy import special


class ChiSquare(NamedTuple):
    """The outcome of a test."""

    statistic: float
    df: int
    p_value: float

    @classmethod
    def of(cls, statistic: float, df: int, error_df: float = np.inf) -> ChiSquare:
        """With `error_df` for the covariance, `statistic / df` has the F distribution."""
        if not (df >= 1 and np.isfinite(statistic)):
            return cls(statistic, df, np.nan)
        size = max(statistic, 0)
        is_known = error_df == np.inf
        tail = special.chdtrc(df, size) if is_known else special.fdtrc(df, error_df, size / df)
        return cls(statistic, df, float(tail))

    def in_words(self) -> str:
        tail = f"p = {self.p_value:.3g}" if self.p_value else "p < 1e-300"
        return f"χ² = {self.statistic:.3f} on {self.df:,} df, {tail}"

    @classmethod
    def at_edge(cls, statistic: float, df: int) -> ChiSquare:
        """Where one of the parameters is a variance that is tested against 0, its least value."""
        fewer = cls.of(statistic, df - 1).p_value if df > 1 else float(statistic <= 0)
        return cls(statistic, df, (cls.of(statistic, df).p_value + fewer) / 2)


def normal_p_values(z: np.ndarray) -> np.ndarray:
    """Two-sided."""
    return 2 * special.ndtr(-abs(z))


def t_p_values(t: np.ndarray, df: float) -> np.ndarray:
    return normal_p_values(t) if df == np.inf else 2 * special.stdtr(df, -abs(t))


def critical_value(level: float, df: float = np.inf) -> float:
    """How many standard errors an interval reaches to either side."""
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, like 0.95, not {level!r}")
    tail = (1 - level) / 2
    return -float(special.ndtri(tail) if df == np.inf else special.stdtrit(df, tail))
