"""The full answer for each model, also where there is no ordinary one."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from jaxlogreg.engine import aliasing
from jaxlogreg.engine.drivers import objective_over_rows
from jaxlogreg.engine.optimise import optimise
from jaxlogreg.engine.problem import Options, Problem
from jaxlogreg.solvers import history
from jaxlogreg.solvers.loop import Outcome
from jaxlogreg.solvers.status import Status


@dataclass
class Result:
    """What was found, with the model axis first.

    theta       (M, K, 1 + d)
    cost, n_iter, status   (M,)
    record      (M, slots, columns): see `solvers.history`
    aliased     (M, 1 + d): columns that depend on earlier ones, and so were left at 0
    divergence  (M, K, 1 + d): 0 for a finite estimate; ±1 for ±infinity; NaN for an unknown sign
    """

    theta: np.ndarray
    cost: np.ndarray
    n_iter: np.ndarray
    status: np.ndarray
    record: np.ndarray
    aliased: np.ndarray
    divergence: np.ndarray

    @classmethod
    def of(cls, outcome: Outcome, n_outputs: int) -> "Result":
        theta = outcome.theta.reshape(len(outcome.theta), n_outputs, -1).copy()
        return cls(
            theta,
            outcome.cost[:, 0].copy(),
            outcome.n_iter[:, 0].copy(),
            outcome.status[:, 0].copy(),
            outcome.record.copy(),
            aliased=np.zeros(theta.shape[::2], bool),
            divergence=np.zeros(theta.shape, np.float32),
        )

    @classmethod
    def interleave(cls, results: list["Result"]) -> "Result":
        """The first model of each result, then the second of each, and so on."""
        stacks = (np.stack([getattr(own, f.name) for own in results], 1) for f in fields(cls))
        return cls(*(stack.reshape(-1, *stack.shape[2:]) for stack in stacks))

    def estimates(self) -> np.ndarray:
        """`theta`, with ±infinity where it diverges and NaN where there is no estimate."""
        is_found = (self.status == Status.CONVERGED) | (self.status == Status.SEPARATED)
        estimates = np.where(self.divergence == 0, self.theta, np.copysign(np.inf, self.divergence))
        is_known = is_found[:, None, None] & ~self.aliased[:, None] & ~np.isnan(self.divergence)
        return np.where(is_known, estimates, np.nan)

    def unsettled(self) -> np.ndarray:
        """The models with valid data that did not converge."""
        status = self.status
        settled = (status == Status.CONVERGED) | (status == Status.INVALID)
        return np.flatnonzero(~settled & (status != Status.ONE_CLASS))

    def __getitem__(self, index: Any) -> "Result":
        return Result(*(getattr(self, field.name)[index] for field in fields(self)))

    def __setitem__(self, index: Any, other: "Result") -> None:
        if other.record.shape[1] != self.record.shape[1]:
            other = replace(other, record=history.resized(other.record, self.record.shape[1]))
        for field in fields(self):
            getattr(self, field.name)[index] = getattr(other, field.name)


def settle(problem: Problem, options: Options, result: Result, start: np.ndarray | None) -> None:
    """Look closer, one at a time, at the unpenalised models that did not converge."""
    for index in result.unsettled():
        if not problem.may_diverge[index, 0]:
            continue
        own = slice(index, index + 1)
        own_start = start if start is None or len(start) == 1 else start[own]
        result[own] = _settle_one(problem.single(index), options, result[own], own_start)


def _settle_one(
    problem: Problem, options: Options, result: Result, start: np.ndarray | None
) -> Result:
    n_outputs = problem.loss.n_outputs
    aliased = np.zeros_like(result.aliased)
    if result.status[0] == Status.ILL_CONDITIONED:
        objective, _ = objective_over_rows(problem)
        unpenalised = problem.free[0] & (problem.ridge + problem.lasso == 0)[0, : len(aliased[0])]
        aliased[0] = aliasing.dependent_columns(aliasing.weighted_gram(objective), unpenalised)
        problem = replace(problem, free=problem.free & ~aliased)
        result = Result.of(optimise(problem, options, start, check_rank=False), n_outputs)
    return replace(result, aliased=aliased)
