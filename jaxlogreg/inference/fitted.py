"""What inference asks of a model, which lies in a layer above it."""

from typing import Any, Protocol

import numpy as np

from jaxlogreg.families import Family
from jaxlogreg.inference.statistics import Statistics, has_errors
from jaxlogreg.inputs.dataset import Dataset, require_weight_kind
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.planning.result import Result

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


def term_names(schema: Schema) -> list[str]:
    """One for each column of `theta`."""
    return [INTERCEPT, *schema.feature_names]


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
