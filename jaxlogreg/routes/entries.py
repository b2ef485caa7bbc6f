"""A sparse problem without its empty columns, whose coefficients the penalty alone decides."""

from dataclasses import dataclass, replace

import numpy as np

from jaxlogreg.planning.plan import USED_SHARE, Options, may_skip_columns
from jaxlogreg.planning.problem import Problem
from jaxlogreg.planning.result import Result


@dataclass(frozen=True)
class Entries:
    """Of the `whole` problem's columns, those that are `used` have entries."""

    whole: Problem
    used: np.ndarray

    @classmethod
    def of(cls, problem: Problem, options: Options) -> Entries | None:
        """None where it would gain nothing."""
        if not may_skip_columns(problem.job, options):
            return None
        is_used = np.zeros(problem.n_columns, bool)
        is_used[problem.X.indices] = is_used[problem.n_stored :] = True
        if not 0 < len(used := is_used.nonzero()[0]) <= USED_SHARE * problem.n_columns:
            return None
        return cls(problem, used)

    def narrowed(self, theta: np.ndarray) -> np.ndarray:
        by_output = theta.reshape(len(theta), self.whole.n_outputs, -1)
        return by_output[..., np.append(0, 1 + self.used)].reshape(len(theta), -1)

    def widened(self, result: Result) -> Result:
        whole, plan = self.whole, result.plan and result.plan._replace(reduction="entries")
        theta = np.zeros((*result.theta.shape[:2], 1 + whole.n_columns))
        if whole.penalty.lower is not None:
            theta[..., 1:] = np.clip(0, whole.penalty.lower, whole.penalty.upper)
        theta[..., np.append(0, 1 + self.used)] = result.theta
        theta[np.isnan(result.cost)] = np.nan
        return replace(result, theta=theta, plan=plan, **Result.nothing_unusual(theta.shape))
