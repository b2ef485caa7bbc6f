"""What a model with groups provides, and how that answers the sums that solvers ask of rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from jaxlogreg.objective import terms
from jaxlogreg.objective.reach import Reach, reach_powers
from jaxlogreg.planning.problem import Problem, Source
from jaxlogreg.routes.direct import center_of, rows_of
from jaxlogreg.rows.block import Rows
from jaxlogreg.solvers.metric import for_centred, for_raw

SAME_POINT = 1e-7
"""A change that moves no linear predictor by more leaves the errors as they are."""


class GroupFit(ABC):
    """The likelihood at one `theta` (P,). `gradient` is for the raw columns, and the matrices and
    scores are for those less the source's `center`."""

    theta: np.ndarray
    loss: float
    gradient: np.ndarray

    @property
    @abstractmethod
    def information(self) -> np.ndarray: ...

    @property
    def hessian(self) -> np.ndarray:
        """What steers the solver. It has no negative curvature."""
        return self.information

    @abstractmethod
    def largest_move(self, change: np.ndarray) -> float:
        """What a `change` of theta does to the linear predictors of the rows that have a slope."""

    @abstractmethod
    def scores(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some independent units at a time: a row of each, and its part (units, P) in the slope."""

    @abstractmethod
    def offsets(self) -> np.ndarray:
        """What the groups add to each row's linear predictor."""

    def effects(self) -> list[np.ndarray]:
        """For each variable, by level. NaN where a level is left out."""
        return []

    def through_offsets(self, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For quantities with `slopes` (Q, n) by the `offsets`, what those add to their gradients
        (Q, P) and to their variances (Q,)."""
        return np.zeros((len(slopes), len(self.theta))), np.zeros(len(slopes))


class Grouped(Source):
    """`plain` is the one model without its groups, and `codes` has each variable's level by row.

    is_used      the rows that count
    units        each row's group, where groups and not rows are independent
    n_absorbed   how many parameters the groups hold, beside those in theta
    n_first_steps   the iterations that `start` has taken
    """

    place = "groups"
    least_gap = 1e-14  # each gradient is a difference of two sums
    n_own: ClassVar[int] = 0
    has_intercept: ClassVar[bool] = False
    family: Any
    units: np.ndarray | None = None
    n_absorbed = n_nodes = n_first_steps = 0
    is_exact = True

    def __init__(self, plain: Problem, codes: list[np.ndarray], n_nodes: int = 0) -> None:
        self.plain, self.codes, self.family, self.shape = plain, codes, plain.family, plain.X.shape
        self.center, self._latest = center_of(plain), list[GroupFit]()
        self.is_used = (
            np.ones(plain.n_rows, bool) if plain.weights is None else plain.weights[0] > 0
        )

    @abstractmethod
    def _evaluate(self, theta: np.ndarray) -> GroupFit: ...

    @abstractmethod
    def gram(self) -> np.ndarray:
        """(1 + d, 1 + d), of what the groups leave of the columns."""

    def start(self, free: np.ndarray, ridge: np.ndarray) -> np.ndarray:
        """(P,), as the other two are."""
        return np.zeros(len(free))

    def refine(self, theta: np.ndarray) -> bool:
        """While it is not yet known to be exact, improve the likelihood. False if it cannot be."""
        return False

    def null_loss(self) -> float | None:
        """None for that of the plain model without columns."""
        return None

    def counts(self) -> dict[str, int]:
        """What a summary should tell."""
        return {}

    def at(self, theta: np.ndarray) -> GroupFit:
        if not (self._latest and np.array_equal(theta, self._latest[0].theta)):
            self._latest = [self._evaluate(theta.copy())]
        return self._latest[0]

    def near(self, theta: np.ndarray) -> GroupFit:
        """The latest fit, if it differs only by a solver's closing step."""
        for fit in self._latest:
            if fit.largest_move(theta - fit.theta) <= SAME_POINT:
                return fit
        return self.at(theta)

    def problem(self) -> Problem:
        plain = self.plain
        total = plain.n_rows if plain.weights is None else plain.weights.sum()
        return plain.with_family(self.family, self.n_own).with_source(self, total)

    @property
    def used_weights(self) -> np.ndarray:
        return self.is_used * (1.0 if self.plain.weights is None else self.plain.weights[0])

    def used_problem(self, theta: np.ndarray) -> Problem:
        """The plain model, with the groups as an offset and no weight on the other rows."""
        offset = np.where(self.is_used, self.near(theta).offsets(), 0)[None, None]
        offset += 0 if self.plain.offset is None else self.plain.offset
        return replace(self.plain, weights=self.used_weights[None], offset=offset)

    def rows(self, problem: Problem) -> Rows:
        return self

    def columns(self, index: np.ndarray) -> Grouped:
        return type(self)(self.plain.columns(index), self.codes, self.n_nodes)

    def model(self, index: int) -> Grouped:
        return self

    def in_memory(self, problem: Problem) -> None:
        return None

    def sum(self, term: Callable[..., Any], *args: Any) -> Any:
        if term is terms.gram:
            return self.gram()[None]
        if term not in _ANSWERS:
            return self._plain_rows.sum(term, *args)
        by_model = zip(*np.broadcast_arrays(*[own[:, 0] for own in args[1:]]), strict=True)
        found = [_ANSWERS[term](self, self.at(theta), *more) for theta, *more in by_model]
        if not isinstance(found[0], tuple):
            return np.array(found)
        return getattr(found[0], "_make", tuple)(map(np.array, zip(*found, strict=True)))

    @cached_property
    def _plain_rows(self) -> Rows:
        return rows_of([self.plain], self.center)

    @cached_property
    def padded_center(self) -> np.ndarray:
        """(P − 1,)."""
        return np.pad(self.center[0], (0, self.n_own))


def _hessian_times(source: Grouped, fit: GroupFit, vector: np.ndarray) -> np.ndarray:
    away = -source.padded_center
    return for_centred(fit.hessian @ for_raw(vector, away), away)[None]


def _diagonal(source: Grouped, fit: GroupFit) -> tuple[np.ndarray, np.ndarray]:
    return for_centred(fit.hessian[:1], -source.padded_center), fit.hessian.diagonal()[None]


def _reach(source: Grouped, fit: GroupFit, travelled: np.ndarray, step: np.ndarray) -> Reach:
    drift = fit.largest_move(travelled) if travelled.any() else 0
    moves = np.array([[drift], [fit.largest_move(step)]])
    return Reach.bounded_by(source.family, *moves)[0]


_ANSWERS: dict[Any, Callable[..., Any]] = {
    terms.loss_sum: lambda _, fit: [fit.loss],
    terms.loss_and_gradient: lambda _, fit: ([fit.loss], fit.gradient[None]),
    terms.hessian_blocks: lambda _, fit: fit.hessian[None],
    terms.hessian_times: _hessian_times,
    terms.hessian_diagonal: _diagonal,
    reach_powers: _reach,
}
