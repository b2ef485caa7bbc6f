"""Choosing, at the fit, the errors that a model gives unasked."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxlogreg.inference import robust
from jaxlogreg.inference.clusters import read_design
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.inputs.weights import require_weight_kind
from jaxlogreg.results.model import Model

ERROR_OPTIONS = ("cov", "cluster", "survey_strata")


@dataclass(frozen=True)
class Errors:
    cov: str | None = None
    cluster: Any = None
    survey_strata: Any = None

    def __post_init__(self) -> None:
        robust.check_kind(self.cov, self.cluster, self.survey_strata)

    @property
    def _has_design(self) -> bool:
        return self.cluster is not None or self.survey_strata is not None

    def check(self, data: Dataset, settings: Settings) -> None:
        """Refuse now what would otherwise be refused after a long fit."""
        if self.cov is None and not self._has_design:
            return
        if np.any(settings.alpha) and settings.penalty_factor is None:
            raise ValueError(
                "A model with a penalty has no standard errors. Leave out cov, cluster and "
                "survey_strata, or fit it with alpha=0."
            )
        require_weight_kind(data.weight_kind(settings))
        if self._has_design:
            read_design(data, self.cluster, self.survey_strata, data.weights)

    def given_to(self, model: Model) -> Model:
        if self.cov is None and not self._has_design:
            return model
        known = robust.with_default(model, self.cov, self.cluster, self.survey_strata)
        return replace(model, statistics=known)
