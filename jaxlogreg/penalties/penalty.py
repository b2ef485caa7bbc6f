"""Everything that holds a batch of models back from the maximum of the likelihood."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxlogreg.penalties.firth import Firth
from jaxlogreg.penalties.nonsmooth import Nonsmooth


@dataclass(frozen=True)
class Penalty:
    """A leading axis of length 1 is shared by all M models.

    alpha      (M, 1): always of full length
    factor     (1, d): multiplies each column's penalty
    unit       (M, d): the penalty applies to unit·coef
    lower, upper   (1, d): bounds on the coefficients; both are given, or neither
    firth      True for Firth's penalty, or "separated" for it only where a model is separated
    modelled   (1, 1 + d): the parameters in Firth's information, if not those that are free
    strikes    how many rounds must look separated to end a fit; 0 where that is ruled out
    n_own      the last so many of the d columns are a model's own parameters, which stay free
    """

    alpha: np.ndarray
    l1_ratio: float = 0.0
    factor: np.ndarray | None = None
    unit: np.ndarray | None = None
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None
    firth: bool | str = False
    modelled: np.ndarray | None = None
    strikes: int = 1
    n_own: int = 0

    @property
    def is_smooth(self) -> bool:
        """Whether there is neither an L1 penalty nor a bound."""
        return self.lower is None and not (self.l1_ratio and self.alpha.any())

    @property
    def may_diverge(self) -> np.ndarray:
        """(M, 1): whether nothing but the data keeps some coefficient finite."""
        return (self.alpha == 0) | (self.factor is not None and not self.factor.all())

    def prior(self, free: np.ndarray) -> Firth | None:
        if self.firth is not True:
            return None
        return Firth(free if self.modelled is None else self.modelled)

    def ridge(self, n_outputs: int, n_columns: int) -> np.ndarray:
        """The L2 strength on each parameter: (M, P)."""
        return self._by_parameter(self._strength(1 - self.l1_ratio, 2), 0, n_outputs, n_columns)

    def nonsmooth(self, n_outputs: int, n_columns: int) -> Nonsmooth:
        lower, upper = self.bounds(n_columns)
        parts = (self._strength(self.l1_ratio, 1), 0), (lower, -np.inf), (upper, np.inf)
        return Nonsmooth(*(self._by_parameter(a, b, n_outputs, n_columns) for a, b in parts))

    def bounds(self, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
        """(1, d) each, infinite where there is none."""
        if self.lower is None or self.upper is None:
            return np.full((1, n_columns), -np.inf), np.full((1, n_columns), np.inf)
        return self.lower, self.upper

    def _strength(self, share: float, power: int) -> np.ndarray:
        by_column = share * self.alpha
        if self.factor is not None:
            by_column = by_column * self.factor
        return by_column if self.unit is None else by_column * self.unit**power

    def models(self, index: Any) -> Penalty:
        unit = self.unit if self.unit is None or len(self.unit) == 1 else self.unit[index]
        return replace(self, alpha=self.alpha[index], unit=unit)

    def columns(self, index: np.ndarray) -> Penalty:
        own = {name: getattr(self, name) for name in ("factor", "unit", "lower", "upper")}
        return replace(self, **{k: v[:, index] for k, v in own.items() if v is not None})

    def with_own(self, count: int) -> Penalty:
        """For the same columns of X, and `count` own parameters."""

        def resized(values: np.ndarray | None, filler: float) -> np.ndarray | None:
            if values is None:
                return None
            stored = values[:, : values.shape[1] - self.n_own]
            return np.pad(stored, ((0, 0), (0, count)), constant_values=filler)

        fillers = {"factor": 1, "unit": 1, "lower": -np.inf, "upper": np.inf}
        own: Any = {name: resized(getattr(self, name), filler) for name, filler in fillers.items()}
        return replace(self, n_own=count, **own)

    def _by_parameter(
        self, by_column: np.ndarray, if_free: float, n_outputs: int, n_columns: int
    ) -> np.ndarray:
        values = np.empty((len(by_column), n_outputs, 1 + n_columns))
        values[..., 0], values[..., 1:] = if_free, by_column[:, None]
        if self.n_own:
            values[..., -self.n_own :] = if_free
        return values.reshape(len(values), -1)
