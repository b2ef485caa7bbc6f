"""A checked problem on the host, and the options for solving it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from jaxlogreg.objective.firth import FirthLikelihood
from jaxlogreg.objective.losses import Loss
from jaxlogreg.objective.terms import Likelihood
from jaxlogreg.solvers.choice import Shape


@dataclass(frozen=True)
class Problem:
    """M models to fit. A leading axis of length 1 is shared by all of them.

    X          (n, d), as an array or in CSR form; or a stack (M, n, d)
    y          (M, n): the share of events, or class indices
    alpha      (M, 1): always of full length
    free       (M, 1 + d): which of the intercept and the columns are fitted; the rest stay at 0
    weights    (M, n)
    offset     (M, K, n)
    events     (M, 1): for one-vs-all, the class index that each model takes as its event
    last_column    (M, n): each model's own values for the last column of a shared X, which is 0
    factor     (1, d): multiplies each column's penalty
    unit       (M, d): the penalty applies to unit·coef
    lower, upper   (1, d): bounds on the coefficients; both are given, or neither
    firth      True for Firth's penalty, or "separated" for it only where a model is separated
    modelled   (1, 1 + d): the parameters in Firth's information, if not those that are free
    has_optimum    whether separation has been ruled out
    layouts    what has been made of a sparse X, shared with the problems derived from this one
    """

    X: Any
    y: np.ndarray
    loss: Loss
    alpha: np.ndarray
    free: np.ndarray
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    events: np.ndarray | None = None
    last_column: np.ndarray | None = None
    l1_ratio: float = 0.0
    factor: np.ndarray | None = None
    unit: np.ndarray | None = None
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None
    firth: bool | str = False
    modelled: np.ndarray | None = None
    has_optimum: bool = False
    layouts: dict[Any, Any] = field(default_factory=dict)

    @property
    def n_models(self) -> int:
        return len(self.alpha)

    @property
    def n_rows(self) -> int:
        return self.X.shape[-2]

    @property
    def n_columns(self) -> int:
        return self.X.shape[-1]

    @property
    def is_stacked(self) -> bool:
        return self.X.ndim == 3

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.X, np.ndarray)

    @cached_property
    def shape(self) -> Shape:
        n_rows, n_columns = self.X.shape[-2:]
        entries = self.X.nnz / n_rows if self.is_sparse else n_columns
        n_sharing = 1 if self.is_stacked else self.n_models
        return Shape(n_rows, n_columns, entries, self.loss.n_outputs, n_sharing, self.is_sparse)

    @property
    def likelihood(self) -> Likelihood:
        if self.firth is True:
            modelled = self.free if self.modelled is None else self.modelled
            return FirthLikelihood(self.loss, self.events, modelled)
        return Likelihood(self.loss, self.events)

    @property
    def ridge(self) -> np.ndarray:
        """The L2 strength on each parameter: (M, P)."""
        return self._strength(1 - self.l1_ratio, power=2)

    @property
    def lasso(self) -> np.ndarray:
        """The L1 strength on each parameter: (M, P)."""
        return self._strength(self.l1_ratio, power=1)

    def _strength(self, share: float, power: int) -> np.ndarray:
        by_column = share * self.alpha
        if self.factor is not None:
            by_column = by_column * self.factor
        if self.unit is not None:
            by_column = by_column * self.unit**power
        strength = np.zeros((self.n_models, self.loss.n_outputs, 1 + self.n_columns))
        strength[..., 1:] = by_column[:, None]
        return strength.reshape(self.n_models, -1)

    @property
    def is_smooth(self) -> bool:
        """Whether there is neither an L1 penalty nor a bound."""
        return self.lower is None and not (self.l1_ratio and self.alpha.any())

    @cached_property
    def may_diverge(self) -> np.ndarray:
        """(M, 1): whether nothing but the data keeps some coefficient finite."""
        is_bare = (self.alpha == 0) | (self.factor is not None and not self.factor.all())
        return is_bare & (not self.has_optimum)

    @property
    def unrestrained(self) -> np.ndarray:
        """(1 + d,): a single model's free parameters with no penalty and at most one bound."""
        is_bare = self.free[0] & (self.ridge + self.lasso == 0)[0, : 1 + self.n_columns]
        if self.lower is not None and self.upper is not None:
            is_bare[1:] &= np.isinf(self.lower[0]) | np.isinf(self.upper[0])
        return is_bare

    def models(self, index: Any) -> "Problem":
        """The models picked by a slice or an array of indices."""

        def pick(values: Any) -> Any:
            return values if values is None or len(values) == 1 else values[index]

        return replace(
            self,
            X=pick(self.X) if self.is_stacked else self.X,
            y=pick(self.y),
            alpha=self.alpha[index],
            free=pick(self.free),
            weights=pick(self.weights),
            offset=pick(self.offset),
            events=pick(self.events),
            last_column=pick(self.last_column),
            unit=pick(self.unit),
        )

    def single(self, index: int) -> "Problem":
        """One model as an ordinary problem: X is (n, d) and y holds its own labels."""
        one = self.models(slice(index, index + 1))
        X = one.X[0] if one.is_stacked else one.X
        return replace(
            one,
            X=X if one.last_column is None else np.column_stack([X[:, :-1], one.last_column[0]]),
            last_column=None,
            y=one.y if one.events is None else one.y == one.events,
            events=None,
        )

    def rows(self, index: Any) -> "Problem":
        """The rows picked by a slice or an array of indices."""

        def pick(values: Any) -> Any:
            return None if values is None else values[..., index]

        return replace(
            self,
            X=self.X[:, index] if self.is_stacked else self.X[index],
            y=pick(self.y),
            weights=pick(self.weights),
            offset=pick(self.offset),
            last_column=pick(self.last_column),
        )

    def without_penalised_columns(self) -> tuple["Problem", np.ndarray]:
        """A single model on its other columns, and the places of its parameters in this one."""
        index = np.flatnonzero((self.ridge + self.lasso == 0)[0, 1 : 1 + self.n_columns])
        return self.columns(index, len(index)), np.append(0, 1 + index)

    def columns(self, index: np.ndarray, width: int) -> "Problem":
        """The columns in `index` of a shared X, then empty fixed ones up to `width`."""
        n_empty = width - len(index)
        if not n_empty and len(index) == self.n_columns:
            return self

        def pick(values: Any, fill: float) -> Any:
            if values is None:
                return None
            return np.hstack(
                [values[:, index], np.full((len(values), n_empty), fill, values.dtype)]
            )

        if self.is_sparse:
            X = self.X[:, index]
            X.resize(self.n_rows, width)
            X = dense_if_cheap(X)
        else:
            X = np.take(self.X, np.pad(index, (0, n_empty)), axis=1, mode="clip")
            X[:, len(index) :] = 0
        return replace(
            self,
            X=X,
            layouts={},
            free=np.hstack([self.free[:, :1], pick(self.free[:, 1:], False)]),
            factor=pick(self.factor, 1),
            unit=pick(self.unit, 1),
            lower=pick(self.lower, -np.inf),
            upper=pick(self.upper, np.inf),
        )


def dense_if_cheap(X: Any) -> Any:
    """A sparse matrix as an array, if it is tiny or takes no more memory than a fit to it would."""
    if isinstance(X, np.ndarray):
        return X
    size = X.shape[0] * X.shape[1]
    if size <= max(2**17, 3 * X.nnz):
        return X.toarray()
    if size <= 6 * X.nnz and (X.data.astype(np.float32) == X.data).all():
        return X.astype(np.float32).toarray()
    return X


@dataclass(frozen=True)
class Options:
    """How to solve. None stands for a default that depends on the problem."""

    solver: Any = "auto"
    max_iter: int | None = None
    tol: float | None = None
    learning_rate: float | None = None
    keep_iterates: bool = False
    device: Any = None
