"""What `fit` found, as text and as JSON."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jaxlogreg.cli.training import Rows
from jaxlogreg.inference.display import Summary
from jaxlogreg.inference.fitted import is_unfinished
from jaxlogreg.inference.statistics import has_errors
from jaxlogreg.results.evaluation import evaluate
from jaxlogreg.results.model import Model
from jaxlogreg.results.models import Models
from jaxlogreg.results.outcomes import Outcomes

_FIELDS = (
    *("status", "converged", "n_iter", "cost", "alpha", "classes", "event", "aliased", "separated"),
    *("n_obs", "log_likelihood", "deviance", "null_deviance", "aic", "bic"),
)


@dataclass(frozen=True)
class Findings:
    """`errors` are the arguments of `Model.table`. A streamed fit has no `rows` or `training`."""

    model: Model
    errors: dict[str, Any]
    confusion: np.ndarray
    n_dropped: int
    rows: Rows | None = None
    training: Outcomes | None = None
    test: Outcomes | None = None
    path: Models | None = None

    @cached_property
    def terms(self) -> list[dict[str, Any]]:
        return self.model.rows(**self.errors)

    @cached_property
    def summary(self) -> Summary:
        summary = self.model.summary(**self.errors)
        right = "Accuracy", f"{self.accuracy:.2%} of the fitted rows"
        return replace(summary, measures=[*summary.measures, right])

    @property
    def accuracy(self) -> float:
        return self.confusion.trace() / self.confusion.sum()

    @property
    def is_finished(self) -> bool:
        return not is_unfinished(self.model)

    def text(self) -> str:
        parts = [str(self.summary)]
        if self.test:
            parts.append(f"Held-out rows\n{evaluate(self.test, self.model.classes)}")
        return "\n\n".join(parts)

    def record(self) -> dict[str, Any]:
        model = self.model
        record = {name: getattr(model, name) for name in _FIELDS} | {
            "target": model.schema.target,
            "family": model.settings.family or "logit",
            "l1_ratio": model.settings.l1_ratio,
            "solver": model.settings.solver,
            "n_dropped": self.n_dropped,
            "accuracy": self.accuracy,
            "terms": self.terms,
        }
        if model.family.is_ordered:
            record["thresholds"] = model.thresholds
        record |= _of_groups(model)
        if model.cv:
            found = vars(model.cv).items()
            record["cv"] = {name: v for name, v in found if name not in ("scores", "by_l1_ratio")}
        if self.test:
            record["test"] = evaluate(self.test, model.classes).to_dict()
        return record


def _of_groups(model: Model) -> dict[str, Any]:
    if (grouping := model.schema.grouping) is None:
        return {}
    counts = dict(zip(grouping.names, grouping.facts["n_levels"], strict=True))
    record: dict[str, Any] = {"groups": {"kind": grouping.kind, "n_levels": counts}}
    if grouping.kind == "absorb":
        record["n_left_out"] = model.n_left_out
    if grouping.is_random:
        has_test = has_errors(model.result, model.fit_statistics.is_penalised).all()
        test = model.group_test() if has_test else None
        record |= {
            "group_sd": model.group_sd,
            "icc": model.icc,
            "group_test": test and {"statistic": test.statistic, "p_value": test.p_value},
        }
    return record
