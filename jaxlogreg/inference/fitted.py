"""What inference asks of a model, which lies in a layer above it."""

from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from jaxlogreg.families import Family
from jaxlogreg.inference.statistics import Statistics, has_errors
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.grouping import KINDS
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.inputs.weights import require_weight_kind
from jaxlogreg.planning.result import Result
from jaxlogreg.tabular.levels import plain_level

INTERCEPT = "Intercept"


class Fitted(Protocol):
    @property
    def result(self) -> Result: ...
    @property
    def classes(self) -> np.ndarray: ...
    @property
    def family(self) -> Family: ...
    @property
    def event_index(self) -> int | None: ...
    @property
    def schema(self) -> Schema: ...
    @property
    def settings(self) -> Settings: ...
    @property
    def data(self) -> Dataset | None: ...
    @property
    def cv(self) -> Any: ...
    @property
    def fit_statistics(self) -> Statistics: ...


def term_names(model: Any, classes: np.ndarray | None = None) -> list[str]:
    """One for each column of the solvers' theta. A batch names the `classes` of one model."""
    first, own, grouping = INTERCEPT, [], model.schema.grouping
    if model.family.is_ordered:
        labels = map(plain_level, (model.classes if classes is None else classes).tolist())
        first, *own = (f"{low}|{high}" for low, high in pairwise(labels))
    elif grouping and grouping.is_random:
        own = [f"sd({grouping.names[0]})"]
    return [first, *model.schema.feature_names, *own]


def shown_columns(model: Any) -> np.ndarray:
    """The columns of the solvers' theta that have a row in the table, in its order."""
    order = model.family.order(1 + model.schema.n_columns + model.family.n_own)
    return order[not model.settings.fit_intercept :]


def refuse_groups(model: Fitted, wanted: str) -> None:
    if grouping := model.schema.grouping:
        raise ValueError(f"A model with {KINDS[grouping.kind]} has no {wanted}")


def require_odds(model: Fitted) -> None:
    if not model.family.has_odds:
        raise ValueError(f"{model.family.title} gives no odds ratios. Use marginal_effects.")


def term_columns(schema: Schema) -> dict[str, tuple[int, ...]]:
    """The columns of X that belong to each term of the formula."""
    if schema.encoder is not None:
        return schema.encoder.terms
    return {name: (index,) for index, name in enumerate(schema.feature_names)}


def is_unfinished(model: Fitted) -> bool:
    """Whether the fit stopped short. A separated fit has gone as far as any can."""
    return not has_errors(model.result, False).all()


def require_errors(model: Fitted, wanted: str) -> None:
    """Refuse a model for which the usual theory does not hold."""
    if model.fit_statistics.is_penalised.any():
        raise ValueError(
            f"A model with a penalty or bounds has no {wanted}. Fit it with alpha=0 and no "
            "bounds, or use bootstrap."
        )
    if is_unfinished(model):
        raise ValueError(f"The fit did not converge, so it has no {wanted}")
    require_weight_kind(model.fit_statistics.weight_kind[0])
