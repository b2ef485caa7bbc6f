"""A logit for each class against the rest. Predictions scale their probabilities to a sum of 1."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from jaxlogreg.families.family import Family
from jaxlogreg.families.logit import Logit, log_sigmoid
from jaxlogreg.families.softmax import Softmax


@dataclass(frozen=True)
class OneVsAll(Logit):
    kind: ClassVar[str] = "one-vs-all"
    is_binary: ClassVar[bool] = False

    @property
    def title(self) -> str:
        return f"One-vs-all logistic regression, {self.n_classes} classes"

    @property
    def events(self) -> np.ndarray:
        return np.arange(self.n_classes)[:, None]

    @property
    def each_fit(self) -> Family:
        return Logit()

    def probabilities(self, eta: np.ndarray) -> np.ndarray:
        return Softmax(self.n_classes).probabilities(log_sigmoid(eta))

    def log_probabilities(self, eta: np.ndarray) -> np.ndarray:
        return Softmax(self.n_classes).log_probabilities(log_sigmoid(eta))

    class_indices = Family.class_indices
