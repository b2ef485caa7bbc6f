"""A fitted model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxlogreg import prediction
from jaxlogreg.engine.result import Result
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.solvers.history import History, as_history, used_entries
from jaxlogreg.solvers.status import Status

INTERCEPT = "Intercept"


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `fit` returns.

    `result` has one entry, or for one-vs-all one for each class. `data` refers to the training
    data, and is None once the model has been pickled or saved.
    """

    result: Result
    classes: np.ndarray
    event_index: int | None
    schema: Schema
    settings: Settings
    data: Dataset | None = None

    @property
    def is_binary(self) -> bool:
        return self.event_index is not None

    @property
    def theta(self) -> np.ndarray:
        """`[intercept, *coef]`, with one row for each class beyond two classes."""
        theta = self.result.theta
        return theta[0, 0] if self.is_binary else theta.reshape(len(self.classes), -1)

    @property
    def coef(self) -> np.ndarray:
        return self.theta[..., 1:]

    @property
    def intercept(self) -> Any:
        return self.theta[0] if self.is_binary else self.theta[:, 0]

    @property
    def event(self) -> Any:
        """The label whose probability the coefficients describe; None beyond two classes."""
        return None if self.event_index is None else self.classes.tolist()[self.event_index]

    @property
    def feature_names(self) -> list[str]:
        return list(self.schema.feature_names)

    @property
    def alpha(self) -> float:
        return float(self.settings.alpha)

    @property
    def cost(self) -> float:
        """For one-vs-all, the sum over the classes."""
        return float(self.result.cost.sum())

    @property
    def n_iter(self) -> int:
        return int(self.result.n_iter.max())

    @property
    def status(self) -> str:
        return Status(self.result.status.max()).name.lower()

    @property
    def converged(self) -> bool:
        return bool((self.result.status == Status.CONVERGED).all())

    @property
    def history(self) -> History:
        """Cost and gradient size by iteration, from the start on."""
        records = self.result.record
        if len(records) == 1:
            return as_history(used_entries(records[0]), self.theta.shape)
        # One-vs-all: the classes' costs add up, as do their squared gradients.
        entries = [used_entries(record) for record in records]
        steps = np.unique(np.concatenate([own[:, 0] for own in entries]))
        aligned = np.stack([own[np.searchsorted(own[:, 0], steps, "right") - 1] for own in entries])
        iterates = aligned[..., 3:].swapaxes(0, 1) if aligned.shape[-1] > 3 else None
        return History(steps, aligned[..., 1].sum(0), np.hypot.reduce(aligned[..., 2]), iterates)

    @property
    def aliased(self) -> list[str]:
        """Terms that depend linearly on earlier ones. Their coefficients are 0."""
        return self._terms(self.result.aliased.any(0))

    @property
    def separated(self) -> list[str]:
        """Terms whose maximum-likelihood estimate is infinite."""
        return self._terms((self.result.divergence != 0).any((0, 1)))

    def _terms(self, chosen: np.ndarray) -> list[str]:
        return [
            self.schema.feature_names[index - 1] if index else INTERCEPT
            for index in np.flatnonzero(chosen)
        ]

    def decision_function(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The linear predictor: (n,), or (n, K) beyond two classes. NaN for incomplete rows."""
        theta = self.theta
        return prediction.linear_predictors(
            self.schema, theta.T, X, offset, theta.size // theta.shape[-1]
        )

    def predict_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """One column for each class, in the order of `classes`."""
        eta = self.decision_function(X, offset=offset)
        return prediction.probabilities(eta, self.event_index, self.settings.multiclass)

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        eta = self.decision_function(X, offset=offset)
        return prediction.log_probabilities(eta, self.event_index, self.settings.multiclass)

    def predict(self, X: Any, threshold: float = 0.5, *, offset: Any = None) -> np.ndarray:
        """The event where its probability is at least `threshold`, or the likeliest class.

        A row that lacks a value gets None.
        """
        eta = self.decision_function(X, offset=offset)
        labels = self.classes.take(prediction.class_indices(eta, self.event_index, threshold))
        return prediction.blank_missing(labels, np.isnan(eta if self.is_binary else eta[:, 0]))

    def __repr__(self) -> str:
        return (
            f"Model({len(self.classes)} classes, {self.schema.n_columns} features, "
            f"cost={self.cost:.7g}, status={self.status!r})"
        )
