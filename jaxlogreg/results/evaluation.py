"""What `Model.evaluate` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from jaxlogreg.inference.display import html_table, text_table
from jaxlogreg.results.outcomes import SCORES, Outcomes

LARGEST_SHOWN_CONFUSION = 30
_COSTS = ("false_positive", "false_negative")
_SHARES = ("accuracy", "precision", "recall")


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """A model's scores on rows whose classes are known. NaN where a score is undefined.

    `calibration` holds the columns of a table, and `confusion` the weight by actual class (rows)
    and predicted class. The last three are None without costs.
    """

    n_rows: int
    n_dropped: int
    classes: np.ndarray
    threshold: float | None
    log_loss: float
    brier: float
    auc: float
    average_precision: float
    calibration_error: float
    accuracy: float
    precision: float
    recall: float
    f1: float
    confusion: np.ndarray
    calibration: dict[str, np.ndarray]
    cost: float | None = None
    best_threshold: float | None = None
    best_cost: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def tables(self) -> dict[str, list[list[str]]]:
        """As text, by heading. Each has a header."""
        tables = {"Scores": self._score_rows()}
        if len(self.classes) <= LARGEST_SHOWN_CONFUSION:
            names = class_names(self.classes)
            rows = [[name, *row] for name, row in zip(names, _amounts(self.confusion), strict=True)]
            tables["Confusion matrix"] = [["Actual \\ predicted", *names], *rows]
        if self.threshold is not None:
            weights, *shares = self.calibration.values()
            tables["Calibration"] = [["Predicted", "Observed", "95% interval", "Weight"]] + [
                [f"{predicted:.4f}", f"{observed:.4f}", f"{low:.4f} to {high:.4f}", weight]
                for (weight,), predicted, observed, low, high in zip(
                    _amounts(weights[:, None]), *shares, strict=True
                )
            ]
        return tables

    def _score_rows(self) -> list[list[str]]:
        at = "" if self.threshold is None else f" at threshold {self.threshold:g}"
        rows = [["Rows", f"{self.n_rows:,}"]]
        if self.n_dropped:
            rows.append(["Rows left out", f"{self.n_dropped:,}"])
        for key, name in SCORES.items():
            value = getattr(self, key)
            shown = f"{value:.2%}" if key in _SHARES else f"{value:.4f}"
            name = name[0].upper() + name[1:] + at * (key in (*_SHARES, "f1"))
            rows.append([name, "undefined" if np.isnan(value) else shown])
        if self.cost is not None:
            rows += [
                [f"Mean cost{at}", f"{self.cost:.5g}"],
                ["Best threshold", f"{self.best_threshold:.6g}"],
                ["Mean cost there", f"{self.best_cost:.5g}"],
            ]
        return rows

    def __repr__(self) -> str:
        return "\n\n".join("\n".join(text_table(rows, 1)) for rows in self.tables().values())

    def _repr_html_(self) -> str:
        return "\n".join(html_table(rows, 1) for rows in self.tables().values())


def _amounts(weights: np.ndarray) -> list[list[str]]:
    places = 0 if np.allclose(weights, weights.round(), rtol=0) else 2
    return [[f"{weight:,.{places}f}" for weight in row] for row in weights]


def class_names(classes: np.ndarray) -> list[str]:
    return [str(int(label) if isinstance(label, float) else label) for label in classes.tolist()]


def evaluate(
    outcomes: Outcomes,
    classes: np.ndarray,
    threshold: float = 0.5,
    costs: Mapping[str, float] | None = None,
    bins: int = 10,
    n_read: int | None = None,
) -> Evaluation:
    """`n_read` counts the rows, before any were left out."""
    found, is_binary = replace(outcomes, threshold=threshold, bins=bins), outcomes.family.is_binary
    by_class = found.calibration
    calibration = {name: np.concatenate([own[name] for own in by_class]) for name in by_class[0]}
    if not is_binary:
        sizes = [len(own["weight"]) for own in by_class]
        calibration = {"class": classes[found.events].repeat(sizes)} | calibration
    return Evaluation(
        n_rows=len(found.eta),
        n_dropped=0 if n_read is None else n_read - len(found.eta),
        classes=classes,
        threshold=threshold if is_binary else None,
        confusion=found.confusion,
        calibration=calibration,
        **{name: getattr(found, name) for name in SCORES},
        **({} if costs is None else _at_costs(found, *read_costs(costs, is_binary))),
    )


def read_costs(costs: Any, is_binary: bool) -> list[float]:
    if not is_binary:
        raise ValueError("Costs choose a threshold, which applies to two classes")
    if not (isinstance(costs, Mapping) and costs.keys() <= set(_COSTS)):
        raise ValueError(
            f"costs must be like {{'false_positive': 1, 'false_negative': 5}}, not {costs!r}"
        )
    values = [costs.get(name, 1) for name in _COSTS]
    for value in values:
        if not (isinstance(value, Real) and 0 < float(value) < np.inf):
            raise ValueError(f"Each cost must be a finite number above zero, not {value!r}")
    return values


def _at_costs(found: Outcomes, false_positive: float, false_negative: float) -> dict[str, Any]:
    (event,), cells = found.events, found.confusion / found.confusion.sum()
    threshold, least = found.by_probability[0].cheapest(false_positive, false_negative)
    cost = false_positive * cells[1 - event, event] + false_negative * cells[event, 1 - event]
    return {"cost": float(cost), "best_threshold": threshold, "best_cost": least}
