"""What the rest of the library may ask of a model."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
lazy import jax

from jaxlogreg.backend import Array, Each, namespace, static
lazy from jaxlogreg.families.custom import Custom


@dataclass(frozen=True)
class Family(ABC):
    """A model's loss for one row, and how its linear predictors become probabilities.

    `loss` and `mean` are JAX functions of one row, whose derivatives come from autodiff. There,
    `eta` is a number, or a vector if the family `is_vector`. The methods that predict are NumPy,
    and take `eta` with the rows first and any classes last.
    """

    n_classes: int = static(default=2)
    has_soft_labels: bool = static(default=False)

    kind: ClassVar[str]
    """Its name in a model file."""
    is_binary: ClassVar[bool] = False
    """Whether `y` is the share of events, and not a class index."""
    is_ordered: ClassVar[bool] = False
    """Whether the order of the classes matters. Thresholds then stand in for the intercept."""
    is_vector: ClassVar[bool] = False
    has_vector_labels: ClassVar[bool] = False
    has_shift: ClassVar[bool] = False
    """Whether the loss ignores a shift of all outputs, so that the first serves as a reference."""
    has_odds: ClassVar[bool] = True
    """Whether the coefficients are logarithms of odds ratios."""
    is_likelihood: ClassVar[bool] = True
    """Whether the loss is known to be minus the logarithm of `probabilities`."""
    steepness: ClassVar[float] = 1.0
    """The most that a row's slope changes with `eta`, as a share of itself, until it underflows."""
    may_overflow: ClassVar[bool] = False
    """Whether a row's loss may grow exponentially on its wrong side."""
    latent_variance: ClassVar[float] = np.pi**2 / 3
    """That of the error whose distribution function is `mean`."""
    sure_margin: ClassVar[float] = 9.0
    """The `eta` from which some class has a probability of about 0.9999."""

    @staticmethod
    def from_loss(loss: Callable[..., Array], *, mean: Any = None) -> Family:
        """A family for two classes, from one row's `loss(eta, y)` as a JAX function.

        `y` is 0 or 1, or a share between them, and the loss is never negative. `mean(eta)` is the
        event's probability that predictions give, by default the logistic function.
        """
        return Custom.of(loss, mean)

    def for_classes(self, n_classes: int, event: int = 1) -> Family:
        """Of two classes, `event` is the index of the one that the linear predictor favours."""
        return type(self)(n_classes)

    @property
    def title(self) -> str:
        return "Logistic regression"

    @property
    def is_convex(self) -> bool:
        return True

    @property
    def needs_sandwich(self) -> bool:
        """Whether the curvature alone gives no standard errors, nor the loss any tests."""
        return self.has_soft_labels or not self.is_likelihood

    @property
    def row_model(self) -> Family:
        """What JAX traces, once for all families that have the same functions of a row."""
        return _prototype(type(self))

    @property
    def n_outputs(self) -> int:
        """K, the number of sets of coefficients in one fit."""
        return 1

    @property
    def n_contrasts(self) -> int:
        """How many of them the data determines."""
        return self.n_outputs - self.has_shift

    @property
    def n_own(self) -> int:
        """How many parameters follow the coefficients. They have no column and no penalty."""
        return 0

    @property
    def n_cuts(self) -> int:
        return self.is_ordered * (self.n_classes - 1)

    @property
    def events(self) -> np.ndarray | None:
        """If the model is several fits, the class (M, 1) that each takes as its event."""
        return None

    @property
    def n_fits(self) -> int:
        return 1 if self.events is None else len(self.events)

    @property
    def n_predictors(self) -> int:
        """How many linear predictors a row has in all fits, and so how many offsets."""
        return self.n_fits * self.n_outputs

    @property
    def each_fit(self) -> Family:
        return self

    @abstractmethod
    def loss(self, eta: Array, y: Array) -> Array: ...

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """The probability that goes with each linear predictor."""

    def curvature_diagonal(self, eta: Array, y: Array) -> Array:
        """Each output's own second derivative. It steers steps, and is in no result."""
        return jax.grad(jax.grad(self.loss))(eta, y)

    def leeway(self, eta: Array, y: Array) -> Array:
        """About how far a row's slope may change before it could belong to no finite `eta`."""
        return abs(jax.grad(self.loss)(eta, y))

    def against_own(self, eta: Array, y: Array) -> Array:
        """A row's `eta` with any shift taken from its own output.

        That output's slope is then the sum of the others', and keeps its digits where p is near 1.
        """
        return eta

    def design(self, X: Any, y: Array) -> Any:
        """The matrix that takes a block's parameters to its linear predictors."""
        return X

    def predictors(self, X: Any, y: Array, theta: Array) -> Array:
        return X.times(theta)

    def information_labels(self, eta: Array, y: Array) -> Array:
        """The labels at which a block's curvature is the information behind standard errors."""
        return y

    def saturated_loss(self, y: Array) -> Array:
        """The least loss that each row could have."""
        return 0 * y

    def is_valid(self, y: Array) -> Array:
        return (y >= 0) & (y < self.n_classes) & (y == namespace(y).floor(y))

    def class_weights(self, y: Array, total: Callable[[Array], Array]) -> Array:
        """(M, classes), for `y` (M, n). `total` is the weighted sum over the rows."""
        is_own = y[:, None] == np.arange(self.n_classes, dtype=y.dtype)[:, None]
        return total(is_own).astype(y.dtype)

    @abstractmethod
    def intercept_for(self, shares: Array) -> Array:
        """The linear predictor (M, K) that predicts the class shares (M, classes)."""

    def own_for(self, shares: Array) -> Array:
        """The own parameters (M, `n_own`) that go with it."""
        return shares[:, :0]

    def without_shift(self, by_output: Array, axis: int = 1) -> Array:
        """Of the parameters that give the same loss, those whose outputs add up to zero."""
        return by_output - by_output.mean(axis, keepdims=True) if self.has_shift else by_output

    def against_reference(self, by_output: Array, reference: int = 0) -> Array:
        """Of the same parameters (M, K, ...), those that are zero for one output."""
        return by_output - by_output[:, [reference]] if self.has_shift else by_output

    def reported(self, theta: Array) -> Array:
        """From the solvers' parameters (..., P) to those of the table, in their places, or back."""
        return theta

    def order(self, width: int) -> np.ndarray:
        """The places of the reported parameters, in the order that users see them."""
        return np.arange(width)

    def public(self, theta: Array) -> Array:
        """From the solvers' parameters (..., P) to the `theta` that users see."""
        return self.reported(theta)[..., self.order(theta.shape[-1])] if self.is_ordered else theta

    def private(self, theta: Array) -> Array:
        if not self.is_ordered:
            return theta
        return self.reported(theta[..., self.order(theta.shape[-1]).argsort()])

    def linear(self, theta: Array) -> Array:
        """From the solvers' parameters to `[intercept, *coef]` of the `eta` that predicts."""
        return theta

    def fitted(self, theta: np.ndarray) -> Family:
        """With what it needs of the solvers' parameters (..., P) to predict from that `eta`."""
        return self

    def opening_step(self, each: Each, intercept: Array, step: Array) -> Array:
        """A better first step from the intercept-only fit than Newton's whitened `step`."""
        return step

    @abstractmethod
    def log_probabilities(self, eta: np.ndarray) -> np.ndarray: ...

    def probabilities(self, eta: np.ndarray) -> np.ndarray:
        with np.errstate(under="ignore"):
            return np.exp(self.log_probabilities(eta))

    def probability_sql(self, sql: Any, etas: list[str], index: int) -> str:
        """That of one class, from the SQL of the linear predictors. `sql` is a `Dialect`."""
        raise ValueError(f"{self.title} cannot be written as SQL")

    def class_indices(self, eta: np.ndarray, threshold: float = 0.5) -> np.ndarray:
        if threshold != 0.5:
            raise ValueError("threshold applies to two classes; beyond them the likeliest wins")
        return self._ranks(eta).argmax(-1)

    def _ranks(self, eta: np.ndarray) -> np.ndarray:
        """Numbers that order each row's classes as their probabilities do."""
        return eta


@functools.cache
def _prototype(kind: type[Family]) -> Family:
    return kind()
