"""A logit for each class against the rest. Predictions scale their probabilities to a sum of 1."""

from dataclasses import dataclass
from typing import Any, ClassVar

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

    def probability_sql(self, sql: Any, etas: list[str], index: int) -> str:
        sizes = [sql.sigmoid(sql.clamp(own, 300)) for own in etas]  # none is 0, nor any ratio
        return f"({sizes[index]} / {sql.chain('+', sizes)})"

    class_indices = Family.class_indices
