"""What the rest of the library may ask of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import jax
import numpy as np

from jaxlogreg.backend import Array, Each, pytree, static


@pytree
class Family(ABC):
    """`loss` and `mean` are JAX functions of one row, whose derivatives come from autodiff.

    There, `eta` is a number, or a vector (K,) if the family `is_vector`. The methods that predict
    are NumPy, and take `eta` with the rows first and any classes last.
    """

    n_classes: int = static(default=2)

    kind: ClassVar[str]
    """Its name in a model file."""
    is_vector: ClassVar[bool] = False
    has_shift: ClassVar[bool] = False
    """Whether the loss ignores a shift of all outputs, so that the first serves as a reference."""

    @property
    def title(self) -> str:
        return "Logistic regression"

    @property
    def n_outputs(self) -> int:
        """K, the number of linear predictors in one fit."""
        return 1

    @property
    def n_contrasts(self) -> int:
        """How many of them the data determines."""
        return self.n_outputs - self.has_shift

    @property
    def events(self) -> np.ndarray | None:
        """If the model is several fits, the class (M, 1) that each takes as its event."""
        return None

    @property
    def n_fits(self) -> int:
        return 1 if self.events is None else len(self.events)

    @property
    def each_fit(self) -> "Family":
        return self

    @staticmethod
    @abstractmethod
    def loss(eta: Array, y: Array) -> Array: ...

    @staticmethod
    @abstractmethod
    def mean(eta: Array) -> Array:
        """The probability that goes with each output."""

    @classmethod
    def curvature_diagonal(cls, eta: Array, y: Array) -> Array:
        """Each output's own second derivative. It steers steps, and is in no result."""
        return jax.grad(jax.grad(cls.loss))(eta, y)

    @classmethod
    def pearson_variance(cls, eta: Array) -> Array:
        """What Pearson's residual divides by, squared."""
        return cls.mean(eta) * cls.mean(-eta)

    def saturated_loss(self, y: Array) -> Array:
        """The least loss that each row could have."""
        return 0 * y

    @abstractmethod
    def is_valid(self, y: Array) -> Array: ...

    @abstractmethod
    def class_weights(self, y: Array, total: Callable[[Array], Array]) -> Array:
        """(M, classes), for `y` (M, n). `total` is the weighted sum over the rows."""

    @abstractmethod
    def intercept_for(self, shares: Array) -> Array:
        """The linear predictor (M, K) that predicts the class shares (M, classes)."""

    @staticmethod
    def against_own(eta: Array, y: Array) -> Array:
        """A row's `eta` with any shift taken from its own output.

        That output's slope is then the sum of the others', and keeps its digits where p is near 1.
        """
        return eta

    def without_shift(self, by_output: Array, axis: int = 1) -> Array:
        """Of the parameters that give the same loss, those whose outputs add up to zero."""
        return by_output - by_output.mean(axis, keepdims=True) if self.has_shift else by_output

    def against_reference(self, by_output: Array, reference: int = 0) -> Array:
        """Of the same parameters (M, K, ...), those that are zero for one output."""
        return by_output - by_output[:, [reference]] if self.has_shift else by_output

    def opening_step(self, each: Each, intercept: Array, step: Array) -> Array:
        """A better first step from the intercept-only fit than Newton's whitened `step`."""
        return step

    @abstractmethod
    def probabilities(self, eta: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def log_probabilities(self, eta: np.ndarray) -> np.ndarray: ...

    def class_indices(self, eta: np.ndarray, threshold: float = 0.5) -> np.ndarray:
        if threshold != 0.5:
            raise ValueError("threshold applies to two classes; beyond them the likeliest wins")
        return eta.argmax(-1)
