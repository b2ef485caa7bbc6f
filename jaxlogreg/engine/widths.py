"""Padding small problems with empty, fixed columns, so that a few programs serve all widths."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from jaxlogreg.engine import policy
from jaxlogreg.engine.problem import Problem
from jaxlogreg.solvers.loop import Outcome

SMALL_ELEMENTS = 2**20
"""Up to this size, copying X costs less than driving its passes from the host."""
FEW_ROWS = 1024
WIDTHS_FOR_FEW_ROWS = (8, 16, 32, 48, 64, 96, 128, 192)
WIDTHS = (4, 8, 12, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192)
"""Counting the intercept. Beyond these, padding would cost more than compiling does."""
MOST_MODELS = 15
"""A larger group is one of many, which pay for a program of their own width."""


def is_sent_as_it_is(problem: Problem) -> bool:
    """Whether X goes to an accelerator with no copy on the host."""
    return (problem.is_stacked or problem.n_rows > FEW_ROWS) and policy.current().is_accelerator


class Padding(NamedTuple):
    """From `own` parameters for each output to `width`, and back."""

    own: int
    width: int

    @classmethod
    def of(cls, problem: Problem) -> "Padding":
        own = problem.n_columns + 1
        is_plain = not (problem.is_stacked or problem.is_sparse or problem.last_column is not None)
        is_small = problem.n_rows * own <= 2 * SMALL_ELEMENTS and problem.n_models <= MOST_MODELS
        if is_plain and is_small and own <= WIDTHS[-1] and not is_sent_as_it_is(problem):
            widths = WIDTHS_FOR_FEW_ROWS if problem.n_rows <= FEW_ROWS else WIDTHS
            return cls(own, widths[bisect_left(widths, own)])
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
