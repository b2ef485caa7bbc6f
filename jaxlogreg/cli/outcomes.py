"""What a model predicted, beside what happened."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from jaxlogreg.cli import terminal
from jaxlogreg.cli.new_rows import class_names, predictors, target_column
from jaxlogreg.families.within import log_odds_within
from jaxlogreg.fitting.scoring import mean_auc
from jaxlogreg.inputs.arrays import as_amounts
from jaxlogreg.inputs.labels import encode_counts
from jaxlogreg.results.model import Model
from jaxlogreg.tabular.frames import column_values
from jaxlogreg.tabular.levels import as_categorical
lazy from jaxlogreg.tabular.formulas import encode_formula

LARGEST_SHOWN_CONFUSION = 30


@dataclass(frozen=True)
class Outcomes:
    """`eta` is as from `Model.predictors`, and `actual` the index of the class that came about.

    A row of counts appears twice, weighted by its successes and by its failures.
    """

    model: Model
    eta: np.ndarray
    actual: np.ndarray
    weights: np.ndarray
    n_rows: int

    @classmethod
    def of(cls, model: Model, eta: np.ndarray, y: np.ndarray, weights: Any, trials: Any) -> Any:
        """`y` holds class indices or, with `trials`, shares of events."""
        n_rows = len(y)
        weights = np.ones(n_rows) if weights is None else weights
        if trials is not None:
            weights = np.r_[weights * trials * y, weights * trials * (1 - y)]
            eta, y = np.r_[eta, eta], np.repeat([1, 0], n_rows)
        return cls(model, eta, y.astype(np.intp), weights, n_rows)

    @classmethod
    def of_training(cls, model: Model) -> Outcomes:
        data = model.data
        assert data is not None
        eta = data.X @ model.coef.T + model.intercept + (0 if data.offset is None else data.offset)
        y = ~data.labels.y if model.event_index == 0 else data.labels.y
        if (grouping := model.schema.grouping) is None:
            return cls.of(model, eta, y, data.weights, data.trials)
        if grouping.kind == "strata":
            eta = log_odds_within(eta, data.groups[0].codes)
        for effects, labels in zip(grouping.effects, data.groups, strict=False):
            eta = eta + effects[labels.codes]
        kept = ~np.isnan(eta)  # An absorbed level with one outcome has no effect.
        weights, trials = (own if own is None else own[kept] for own in (data.weights, data.trials))
        return cls.of(model, eta[kept], y[kept], weights, trials)

    @classmethod
    def of_rows(cls, model: Model, X: Any, frame: pl.DataFrame, target: str | None) -> Outcomes:
        """Rows that lack a value are left out. `frame` holds the truth and any weights."""
        schema, target = model.schema, target or target_column(model)
        roles = {role: name for role, name in schema.columns.items() if name in frame.columns}
        offset = frame[roles["offset"]] if "offset" in roles else None
        eta = predictors(model, X, frame, offset)
        is_complete = ~np.isnan(eta if eta.ndim == 1 else eta[:, 0])
        for column in frame:
            is_complete &= column.is_not_null().to_numpy()
        if not is_complete.any():
            return cls.of(model, eta[:0], np.zeros(0), None, None)
        frame, eta = frame.filter(is_complete), eta[is_complete]
        weights, trials = (
            as_amounts(frame[roles[role]], role, len(frame)) if role in roles else None
            for role in ("weights", "trials")
        )
        if target:
            y = column_values(frame[target])[0]
        else:
            response = encode_formula(f"{schema.target} ~ 1", frame)
            y, trials = response.y, response.columns.get("trials", trials)
        if trials is not None:
            return cls.of(model, eta, encode_counts(y, trials).y, weights, trials)
        actual = as_categorical(y).with_levels(model.classes.tolist(), "The target").codes
        return cls.of(model, eta, actual, weights, None)

    @classmethod
    def joined(cls, parts: Iterable[Outcomes]) -> Outcomes:
        parts = [part for part in parts if part.weights.any()]
        if not parts:
            raise ValueError("No row has both its class and every value that the model needs.")
        arrays = zip(*((part.eta, part.actual, part.weights) for part in parts), strict=True)
        eta, actual, weights = map(np.concatenate, arrays)
        return cls(parts[0].model, eta, actual, weights, sum(part.n_rows for part in parts))

    @property
    def probabilities(self) -> np.ndarray:
        return self.model.family.probabilities(self.eta)

    def confusion(self, threshold: float = 0.5) -> np.ndarray:
        """Weight by actual class (rows) and predicted class (columns)."""
        n_classes = len(self.model.classes)
        predicted = self.model.family.class_indices(self.eta, threshold)
        cells = np.bincount(self.actual * n_classes + predicted, self.weights, n_classes**2)
        return cells.reshape(n_classes, n_classes)

    def scores(self, threshold: float = 0.5) -> dict[str, Any]:
        model, own = self.model, (np.arange(len(self.actual)), self.actual)
        logs = model.family.log_probabilities(self.eta)
        errors = np.exp(logs)
        errors[own] -= 1
        squares = (errors**2).sum(1) / (2 if model.is_binary else 1)
        confusion = self.confusion(threshold)
        eta = self.eta.reshape(len(self.eta), 1, -1)
        y = self.actual == model.event_index if model.is_binary else self.actual
        return {
            "n_rows": self.n_rows,
            "threshold": threshold if model.is_binary else None,
            "accuracy": accuracy(confusion),
            "log_loss": -np.average(logs[own], weights=self.weights),
            "auc": mean_auc(eta, y, self.weights, model.family)[0],
            "brier": np.average(squares, weights=self.weights),
            "classes": model.classes,
            "confusion": confusion,
        }


def accuracy(confusion: np.ndarray) -> float:
    return confusion.trace() / confusion.sum()


def score_rows(found: dict[str, Any]) -> list[list[str]]:
    at = "" if found["threshold"] is None else f" at threshold {found['threshold']:g}"
    names = {"log_loss": "Log loss", "auc": "AUC", "brier": "Brier score"}
    return [
        ["Rows", f"{found['n_rows']:,}"],
        [f"Accuracy{at}", f"{found['accuracy']:.2%}"],
        *(
            [name, "undefined" if np.isnan(found[key]) else f"{found[key]:.4f}"]
            for key, name in names.items()
        ),
    ]


def confusion_rows(model: Model, confusion: np.ndarray) -> list[list[str]]:
    names = class_names(model)
    places = 0 if np.allclose(confusion, confusion.round(), rtol=0) else 2
    cells = [[f"{weight:,.{places}f}" for weight in row] for row in confusion]
    body = [[name, *row] for name, row in zip(names, cells, strict=True)]
    return [["Actual \\ predicted", *names], *body]


def scores_as_text(model: Model, found: dict[str, Any]) -> str:
    tables = [score_rows(found)]
    if len(model.classes) <= LARGEST_SHOWN_CONFUSION:
        tables.append(confusion_rows(model, found["confusion"]))
    return "\n\n".join(map(terminal.aligned, tables))
