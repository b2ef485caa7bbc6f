"""What all families for two classes share. `y` is the share of events in each row."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
lazy from jax import numpy as jnp

from jaxlogreg.backend import Array, namespace, static
from jaxlogreg.families.family import Family
lazy from jaxlogreg.families import derivatives


def by_side(z: Array) -> tuple[Array, Array]:
    """Whether z > 0, and the opposite of its sign.

    Unlike `abs` and `maximum`, these give the right derivatives at 0, where fits start.
    """
    is_positive = (z > 0).astype(z.dtype)
    return is_positive, 1 - 2 * is_positive


@dataclass(frozen=True)
class Binary(Family):
    """A link needs `loss` and `link`. `event` is the index of the event among the two classes."""

    event: int = static(default=1)

    is_binary: ClassVar[bool] = True
    # What holds for any link. Each may claim more.
    has_odds: ClassVar[bool] = False
    steepness: ClassVar[float] = 750.0
    may_overflow: ClassVar[bool] = True
    latent_variance: ClassVar[float] = np.nan
    has_numpy_loss: ClassVar[bool] = False
    """Whether `loss` also runs on NumPy arrays, so that predictions need no JAX."""

    def for_classes(self, n_classes: int, event: int = 1) -> Family:
        if n_classes != 2:
            raise ValueError(
                f"{self.title} needs two classes, but y has {n_classes}. Leave out family for "
                "softmax, or use family='ordinal' if the classes have an order."
            )
        return self if event == self.event else replace(self, event=event)

    @abstractmethod
    def link(self, probability: Array) -> Array:
        """The `eta` that has this `mean`, in NumPy or JAX as `probability` is."""

    def mean(self, eta: Array) -> Array:
        return jnp.exp(-self.loss(eta, jnp.ones_like(eta)))

    def information_labels(self, eta: Array, y: Array) -> Array:
        """The loss is linear in y, so its curvature at the mean is the expected information."""
        return derivatives.mean(self, eta, y)[:, 0]

    def leeway(self, eta: Array, y: Array) -> Array:
        # A share's own slope passes through zero, where it says nothing.
        yes, no = (Family.leeway(self, eta, label + 0 * y) for label in (1, 0))
        return jnp.where(y > 0.5, yes, no)

    def saturated_loss(self, y: Array) -> Array:
        xp, is_share = namespace(y), (y > 0) & (y < 1)
        if xp is np and not is_share.any():
            return 0 * y
        return xp.where(is_share, -y * xp.log(y) - (1 - y) * xp.log1p(-y), 0)

    def is_valid(self, y: Array) -> Array:
        return (y >= 0) & (y <= 1)

    def class_weights(self, y: Array, total: Callable[[Array], Array]) -> Array:
        return namespace(y).concatenate([total(1 - y[:, None]), total(y[:, None])], 1)

    def intercept_for(self, shares: Array) -> Array:
        return self.link(shares[:, 1:])

    def log_probabilities(self, eta: np.ndarray) -> np.ndarray:
        flat, labels = eta.reshape(1, 1, -1), (0.0, 1.0) if self.event else (1.0, 0.0)
        loss = self.loss if self.has_numpy_loss else partial(derivatives.loss, self)
        with np.errstate(all="ignore"):
            losses = [loss(flat, np.full((1, 1), own)) for own in labels]
        return -np.stack(losses, -1).reshape(*eta.shape, 2)

    def class_indices(self, eta: np.ndarray, threshold: float = 0.5) -> np.ndarray:
        if not 0 <= threshold <= 1:
            raise ValueError(f"threshold must be between 0 and 1, not {threshold!r}")
        is_event = self._reaches(eta, threshold)
        return (is_event if self.event else ~is_event).view(np.int8)

    def _reaches(self, eta: np.ndarray, threshold: float) -> np.ndarray:
        return self.probabilities(eta)[..., self.event] >= threshold
