"""Padding small problems with empty, fixed columns, so that a few programs serve all widths."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from jaxlogreg.engine.problem import Problem
from jaxlogreg.solvers.loop import Outcome

WIDTHS = (8, 16, 24, 32, 48, 64, 96, 128, 192)
"""Counting the intercept. Beyond these, padding would cost more than compiling does."""
MOST_ROWS = 4096
MOST_MODELS = 15
"""A larger group is one of many, which pay for a program of their own width."""


class Padding(NamedTuple):
    """From `own` parameters for each output to `width`, and back."""

    own: int
    width: int

    @classmethod
    def of(cls, problem: Problem) -> "Padding":
        own = problem.n_columns + 1
        is_small = problem.n_rows <= MOST_ROWS and problem.n_models <= MOST_MODELS
        if is_small and own <= WIDTHS[-1] and not problem.is_stacked and not problem.is_sparse:
            return cls(own, WIDTHS[bisect_left(WIDTHS, own)])
        return cls(own, own)

    def widened(self, values: np.ndarray, fill: float = 0) -> np.ndarray:
        """(M, K·own) as (M, K·width)."""
        own, width = self
        if own == width:
            return values
        narrow = values.reshape(-1, own)
        wide = np.zeros((len(narrow), width), values.dtype)
        wide[:, :own] = narrow
        if fill:
            wide[:, own:] = fill
        return wide.reshape(len(values), -1)

    def cut(self, outcome: Outcome) -> Outcome:
        if self.own == self.width:
            return outcome
        theta, cost, n_iter, status, record = outcome
        if record.shape[-1] > 3:
            record = np.concatenate([record[..., :3], self._narrowed(record[..., 3:])], -1)
        return Outcome(self._narrowed(theta), cost, n_iter, status, record)

    def _narrowed(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, self.width)[:, : self.own].reshape(*values.shape[:-1], -1)
