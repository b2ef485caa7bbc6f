"""What was found for a batch of models."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxlogreg.planning.plan import Plan
from jaxlogreg.solvers import history
from jaxlogreg.solvers.status import Status
lazy from jaxlogreg.solvers.loop import Outcome


@dataclass
class Result:
    """What was found, with the model axis first.

    theta       (M, K, 1 + d)
    cost, n_iter, status   (M,)
    record      (M, slots, columns): see `solvers.history`
    aliased     (M, 1 + d): columns that depend on earlier ones, and so were left at 0
    divergence  (M, K, 1 + d): 0 for a finite estimate; ±1 for ±infinity; NaN for an unknown sign.
                For softmax it describes theta[k] − theta[0], so the first class's row is 0.
    held        (M, K, 1 + d): one diverging parameter for each direction that the overlapping rows
                leave open. Without these, the aliased columns and, for softmax, the first class,
                the Hessian at `theta` is regular, and its inverse is the covariance of the finite
                estimates. Diverging parameters that are not held must stay in that Hessian.
    is_firth    (M,): whether `theta` is Firth's estimate. `cost` is the mean loss even then.
    plan        how the models were fitted; None for one from a file
    """

    theta: np.ndarray
    cost: np.ndarray
    n_iter: np.ndarray
    status: np.ndarray
    record: np.ndarray
    aliased: np.ndarray
    divergence: np.ndarray
    held: np.ndarray
    is_firth: np.ndarray
    plan: Plan | None = None

    @classmethod
    def of(cls, outcome: Outcome, n_outputs: int, plan: Plan | None = None) -> Result:
        theta = np.require(outcome.theta.reshape(len(outcome.theta), n_outputs, -1), None, "W")
        return cls(
            theta,
            outcome.cost[:, 0].copy(),
            outcome.n_iter[:, 0].astype(np.int32),
            outcome.status[:, 0].astype(np.int32),
            np.require(outcome.record, requirements="W"),
            **cls.nothing_unusual(theta.shape),
            is_firth=np.zeros(len(theta), bool),
            plan=plan,
        )

    @staticmethod
    def nothing_unusual(shape: tuple[int, ...]) -> dict[str, Any]:
        flags = {"aliased": np.zeros(shape[::2], bool), "held": np.zeros(shape, bool)}
        return flags | {"divergence": np.zeros(shape, np.float32)}

    @classmethod
    def perfect(cls, theta: np.ndarray) -> Result:
        """One model (K, 1 + d) with no rows left to fit."""
        flat, zero = theta.reshape(1, -1), np.zeros((1, 1), np.int32)
        record = history.empty_record(flat, 1, False)
        return cls.of(Outcome(flat, 0.0 * zero, zero, zero + Status.CONVERGED, record), len(theta))

    @classmethod
    def interleave(cls, results: list[Result]) -> Result:
        """The first model of each result, then the second of each, and so on."""
        count, length = len(results), len(results[0].cost)
        return cls.concatenate(results)[np.arange(count * length).reshape(count, -1).T.ravel()]

    @classmethod
    def concatenate(cls, results: list[Result]) -> Result:
        slots = results[0].record.shape[1]
        results = [own.with_slots(slots) for own in results]
        joined: Any = {
            name: np.concatenate([getattr(own, name) for own in results])
            for name in results[0]._arrays()
        }
        return cls(**joined, plan=results[0].plan)

    def blank(self, count: int) -> Result:
        """Room for `count` models like these."""
        arrays = self._arrays().items()
        empty: Any = {name: np.empty((count, *own.shape[1:]), own.dtype) for name, own in arrays}
        return Result(**empty, plan=self.plan)

    def after(self, earlier: Result) -> Result:
        """With the iterations of an `earlier` fit counted in."""
        record = history.join_records(earlier.record, self.record, earlier.n_iter[:, None])
        return replace(self, n_iter=earlier.n_iter + self.n_iter, record=record)

    def with_slots(self, slots: int) -> Result:
        if self.record.shape[1] == slots:
            return self
        return replace(self, record=history.resized(self.record, slots))

    def unsettled(self) -> np.ndarray:
        """The models with valid data that did not converge."""
        status = self.status
        if not status.any():  # all have converged
            return np.arange(0)
        settled = (status == Status.CONVERGED) | (status == Status.INVALID)
        return np.flatnonzero(~settled & (status != Status.ONE_CLASS))

    def __getitem__(self, index: Any) -> Result:
        return Result(**{name: own[index] for name, own in self._arrays().items()}, plan=self.plan)

    def __setitem__(self, index: Any, other: Result) -> None:
        for name, own in other.with_slots(self.record.shape[1])._arrays().items():
            getattr(self, name)[index] = own

    def _arrays(self) -> dict[str, Any]:
        return {name: own for name, own in vars(self).items() if name != "plan"}
