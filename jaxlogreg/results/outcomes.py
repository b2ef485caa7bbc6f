"""What a model predicted beside what happened, and every score of the two."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from jaxlogreg.inference.ranking import Ranking

if TYPE_CHECKING:
    from jaxlogreg.families import Family

SCORES = {
    "log_loss": "log loss",
    "brier": "Brier score",
    "auc": "AUC",
    "average_precision": "average precision",
    "calibration_error": "calibration error",
    "accuracy": "accuracy",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1 score",
}
"""The properties of `Outcomes` that are scores, with their names in a sentence."""
BEST_LOW = ("log_loss", "brier", "calibration_error")
ROW_SCORES = ("log_loss", "brier", "accuracy")
"""Those that are a mean over the rows."""


def class_shares(y: np.ndarray, family: Family) -> np.ndarray:
    """(rows, classes), from the `y` of a fit: shares of events, class indices or soft labels."""
    if family.is_binary:
        return np.stack([1.0 - y, y][:: 1 if family.event else -1], 1)  # type: ignore[attr-defined]
    return y.T if y.ndim > 1 else y[:, None] == np.arange(family.n_classes)


@dataclass(frozen=True)
class Outcomes:
    """`eta` is as from `Model.predictors`. `shares` (rows, classes) divide each row's weight.

    Beyond two classes, a score of one class against the rest is averaged over those at hand.
    """

    family: Family
    eta: np.ndarray
    shares: np.ndarray
    weights: np.ndarray
    threshold: float = 0.5
    bins: int = 10

    @classmethod
    def joined(cls, parts: Iterable[Outcomes]) -> Outcomes:
        parts = [part for part in parts if len(part.eta)]
        if not any(part.weights.any() for part in parts):
            raise ValueError(
                "No row has its class, a weight above zero and every value that the model needs."
            )
        arrays = zip(*((part.eta, part.shares, part.weights) for part in parts), strict=True)
        eta, shares, weights = (np.concatenate(own) if own[1:] else own[0] for own in arrays)
        return cls(parts[0].family, eta, shares, weights)

    @cached_property
    def probabilities(self) -> np.ndarray:
        return self.family.probabilities(self.eta)

    @cached_property
    def _logs(self) -> np.ndarray:
        return self.family.log_probabilities(self.eta)

    @cached_property
    def _predicted(self) -> np.ndarray:
        return self.family.class_indices(self.eta, self.threshold)

    def by_row(self, score: str) -> np.ndarray:
        """One of `ROW_SCORES`."""
        if score == "accuracy":
            return self.shares[np.arange(len(self.eta)), self._predicted]
        if score == "log_loss":
            return -np.einsum("nk,nk->n", self.shares, np.where(self.shares > 0, self._logs, 0))
        # The mean over the row's outcomes of the squared distance to each.
        errors, spread = self.probabilities - self.shares, self.shares * (1.0 - self.shares)
        return np.einsum("nk->n", errors**2 + spread) / (2 if self.family.is_binary else 1)

    def _mean(self, score: str) -> float:
        values = np.where(self.weights > 0, self.by_row(score), 0)
        return float(np.average(values, weights=self.weights))

    @property
    def log_loss(self) -> float:
        return self._mean("log_loss")

    @property
    def brier(self) -> float:
        return self._mean("brier")

    @property
    def accuracy(self) -> float:
        return self._mean("accuracy")

    @cached_property
    def events(self) -> list[int]:
        """The classes that are scored against the rest."""
        if self.family.is_binary:
            return [self.family.event]  # type: ignore[attr-defined]
        return np.flatnonzero(self.weights @ self.shares).tolist()

    def _ranking(self, event: int, scores: np.ndarray) -> Ranking:
        events = self.weights * self.shares[:, event]
        return Ranking.of(scores, events, self.weights - events)

    @cached_property
    def _rankings(self) -> list[Ranking]:
        """Not by the probabilities, which rounding ties near 0 and 1."""
        return [
            self._ranking(event, self.eta if self.family.is_binary else self._logs[:, event])
            for event in self.events
        ]

    @cached_property
    def by_probability(self) -> list[Ranking]:
        return [self._ranking(event, self.probabilities[:, event]) for event in self.events]

    @property
    def auc(self) -> float:
        return float(np.mean([own.auc for own in self._rankings]))

    @property
    def average_precision(self) -> float:
        return float(np.mean([own.average_precision for own in self._rankings]))

    @cached_property
    def calibration(self) -> list[dict[str, np.ndarray]]:
        return [own.calibration(self.bins) for own in self.by_probability]

    @property
    def calibration_error(self) -> float:
        gaps = [own["weight"] @ abs(own["observed"] - own["predicted"]) for own in self.calibration]
        return float(np.mean(gaps) / self.weights.sum())

    @cached_property
    def confusion(self) -> np.ndarray:
        """Weight by actual class (rows) and predicted class (columns)."""
        count = self.family.n_classes
        return np.stack(
            [np.bincount(self._predicted, self.weights * own, count) for own in self.shares.T]
        )

    def _hits_among(self, totals: np.ndarray) -> float:
        """As in scikit-learn, a share of nothing is 0."""
        hits = self.confusion.diagonal() / np.where(totals > 0, totals, 1)
        return float(hits[self.events].mean())

    @property
    def precision(self) -> float:
        return self._hits_among(self.confusion.sum(0))

    @property
    def recall(self) -> float:
        return self._hits_among(self.confusion.sum(1))

    @property
    def f1(self) -> float:
        return self._hits_among((self.confusion.sum(0) + self.confusion.sum(1)) / 2)
