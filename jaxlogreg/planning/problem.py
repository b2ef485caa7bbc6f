"""A checked problem: what every entry point hands to the engine."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jaxlogreg.families import Family
from jaxlogreg.penalties.nonsmooth import Nonsmooth
from jaxlogreg.penalties.penalty import Penalty
from jaxlogreg.planning import hardware
from jaxlogreg.planning.costs import Shape
from jaxlogreg.planning.plan import DENSE_SHARE, TINY, Job, Options, Plan, plan_for
from jaxlogreg.rows.block import Rows


class Source(ABC):
    """Stands in for rows that the host cannot index, and holds their labels and weights too."""

    ndim = 2
    place: str
    shape: tuple[int, int]
    center: np.ndarray
    nnz: int | None = None
    least_gap = 0.0
    """As in `Limits`."""

    @abstractmethod
    def rows(self, problem: Problem) -> Rows:
        """Rows whose sums come back as NumPy arrays."""

    @abstractmethod
    def columns(self, index: np.ndarray) -> Source: ...

    @abstractmethod
    def model(self, index: int) -> Source:
        """What belongs to one of the one-vs-all models."""

    @abstractmethod
    def in_memory(self, problem: Problem) -> Problem | None:
        """The same problem with arrays on the host, if it can have them."""


@dataclass(frozen=True)
class Problem:
    """M models to fit. A leading axis of length 1 is shared by all of them.

    A model's own parameters, such as thresholds, count as further columns that X does not store.

    X          (n, d), as an array, in CSR form or as a `Source`; or a stack (M, n, d)
    y          (M, n): the share of events, or class indices; for soft classes (M, K, n)
    free       (M, 1 + d): which of the intercept and the columns are fitted; the rest stay at 0
    weights    (M, n); beside a `Source`, their total
    offset     (M, K, n)
    events     (M, 1): for one-vs-all, the class index that each model takes as its event
    last_column    (M, n): each model's own values for the last column of a shared X, which is 0
    """

    X: Any
    y: Any
    family: Family
    penalty: Penalty
    free: np.ndarray
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    events: np.ndarray | None = None
    last_column: np.ndarray | None = None

    @property
    def n_models(self) -> int:
        return len(self.penalty.alpha)

    @property
    def n_rows(self) -> int:
        return self.X.shape[-2]

    @property
    def n_columns(self) -> int:
        return self.X.shape[-1] + self.penalty.n_own

    @property
    def n_stored(self) -> int:
        return self.X.shape[-1]

    @property
    def n_outputs(self) -> int:
        return self.family.n_outputs

    @property
    def is_stacked(self) -> bool:
        return self.X.ndim == 3

    @property
    def is_sparse(self) -> bool:
        return getattr(self.X, "nnz", None) is not None

    @property
    def has_source(self) -> bool:
        return type(self.X) is not np.ndarray and isinstance(self.X, Source)

    @property
    def is_grouped(self) -> bool:
        return self.has_source and self.X.place == "groups"

    @property
    def shape(self) -> Shape:
        return self.job.shape

    @cached_property
    def job(self) -> Job:
        (n_rows, n_stored), penalty, is_sparse = self.X.shape[-2:], self.penalty, self.is_sparse
        entries = self.X.nnz / n_rows if is_sparse else n_stored
        n_columns, n_cuts = self.n_columns, self.family.n_cuts
        n_sharing = 1 if self.is_stacked else self.n_models
        may_diverge = bool(penalty.may_diverge.any())
        is_uniform = penalty.unit is None or len(penalty.unit) == 1
        per_row = (self.y, self.weights, self.offset, self.last_column)
        return Job(
            Shape(n_rows, n_columns, entries, self.n_outputs, n_sharing, is_sparse, n_cuts),
            self.n_models,
            self.X.place if self.has_source else "memory",
            self.is_stacked,
            is_plain=isinstance(self.X, np.ndarray)
            and not self.is_stacked
            and self.last_column is None,
            has_own_rows=any(own is not None and len(own) > 1 for own in per_row),
            may_diverge=may_diverge,
            is_smooth=penalty.is_smooth,
            is_ridge=is_uniform
            and not may_diverge
            and n_stored == n_columns > n_rows
            and self._has_ridge_on_all,
            has_prior=penalty.firth is True,
        )

    @property
    def _has_ridge_on_all(self) -> bool:
        return bool(self.penalty.alpha.all() and self.free[:, 1:].all())

    def plan(self, options: Options, may_reduce: bool = True) -> Plan:
        on_accelerator = hardware.for_job(self.job, options).memory is not None
        return plan_for(self.job, options, on_accelerator, may_reduce)

    @property
    def ridge(self) -> np.ndarray:
        return self.penalty.ridge(self.n_outputs, self.n_columns)

    @property
    def nonsmooth(self) -> Nonsmooth:
        return self.penalty.nonsmooth(self.n_outputs, self.n_columns)

    @property
    def is_penalised(self) -> np.ndarray:
        """(M, P): which parameters have an L1 or an L2 penalty."""
        return self.ridge + self.nonsmooth.lasso > 0

    @property
    def is_restrained(self) -> np.ndarray:
        """(M,): which models have a penalty or bounds, and so no standard errors."""
        return self.is_penalised.any(-1) | (self.penalty.lower is not None)

    @property
    def unrestrained(self) -> np.ndarray:
        """(1 + d,): the first model's free parameters with no penalty and at most one bound."""
        _, lower, upper = self.nonsmooth
        is_bare = ~self.is_penalised[0] & (np.isinf(lower[0]) | np.isinf(upper[0]))
        return self.free[0] & is_bare[: 1 + self.n_columns]

    @property
    def bare(self) -> np.ndarray:
        """Those of them with no bound at all."""
        lower, upper = self.penalty.bounds(self.n_columns)
        return self.unrestrained & np.append(True, np.isinf(lower) & np.isinf(upper))

    def with_penalty(self, **changes: Any) -> Problem:
        return replace(self, penalty=replace(self.penalty, **changes))

    def with_family(self, family: Family, n_own: int | None = None) -> Problem:
        """By default with that family's own parameters."""
        n_own = family.n_own if n_own is None else n_own
        free = np.pad(self.free[:, : 1 + self.n_stored], ((0, 0), (0, n_own)), constant_values=True)
        return replace(self, family=family, free=free, penalty=self.penalty.with_own(n_own))

    def with_own(self, index: np.ndarray) -> np.ndarray:
        """Some columns of X, and then those of the own parameters."""
        return np.append(index, np.arange(self.n_stored, self.n_columns))

    def with_alpha(self, alpha: Any) -> Problem:
        return self.with_penalty(alpha=np.broadcast_to(alpha, (self.n_models, 1)).astype(float))

    def with_source(self, source: Source, total_weight: float) -> Problem:
        return replace(self, X=source, y=None, offset=None, weights=np.full((1, 1), total_weight))

    def with_rows_of(self, other: Problem) -> Problem:
        return replace(self, X=other.X, y=other.y, weights=other.weights, offset=other.offset)

    def repeated(self, count: int) -> Problem:
        """`count` copies of a single model."""
        return self.models(np.zeros(count, int))

    def models(self, index: Any) -> Problem:
        """The models picked by a slice or an array of indices."""

        def pick(values: Any) -> Any:
            return values if values is None or len(values) == 1 else values[index]

        return Problem(
            pick(self.X) if self.is_stacked else self.X,
            pick(self.y),
            self.family,
            self.penalty.models(index),
            *map(pick, (self.free, self.weights, self.offset, self.events, self.last_column)),
        )

    def single(self, index: int) -> Problem:
        """One model as an ordinary problem: X is (n, d) and y holds its own labels."""
        one = self.models(slice(index, index + 1))
        if self.has_source:
            return one if self.n_models == 1 else replace(one, X=self.X.model(index))
        X = np.asarray(one.X[0]) if one.is_stacked else one.X
        return replace(
            one,
            X=X if one.last_column is None else np.column_stack([X[:, :-1], one.last_column[0]]),
            last_column=None,
            y=one.y if one.events is None else one.y == one.events,
            events=None,
        )

    def rows(self, index: Any) -> Problem:
        """The rows picked by a slice or an array of indices."""

        def pick(values: Any) -> Any:
            return None if values is None else values[..., index]

        X = self.X[:, index] if self.is_stacked else self.X[index]
        per_row = pick(self.weights), pick(self.offset), self.events, pick(self.last_column)
        return Problem(X, pick(self.y), self.family, self.penalty, self.free, *per_row)

    def without_penalised_columns(self) -> tuple[Problem, np.ndarray]:
        """The first model's other columns, and the places of their parameters in this problem."""
        index = np.flatnonzero(~self.is_penalised[0, 1 : 1 + self.n_columns])
        return self.columns(index), np.append(0, 1 + index)

    def columns(self, index: np.ndarray) -> Problem:
        """The columns of a shared X that the ascending `index` lists, with all own parameters."""
        if len(index) == self.n_columns:
            return self
        stored = index[: len(index) - self.penalty.n_own]
        if self.has_source:
            X = self.X.columns(stored)
        else:
            X = dense_if_cheap(self.X[:, stored]) if self.is_sparse else self.X.take(stored, axis=1)
        free = self.free[:, np.append(0, 1 + index)]
        return replace(self, X=X, free=free, penalty=self.penalty.columns(index))


def dense_if_cheap(X: Any) -> Any:
    if isinstance(X, np.ndarray) or X.shape[0] * X.shape[1] > max(TINY, DENSE_SHARE * X.nnz):
        return X
    return X.toarray()
