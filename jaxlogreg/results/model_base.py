"""What one fitted model and a batch of them have in common."""

import copy
from abc import ABC, abstractmethod
from dataclasses import fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from jaxlogreg.families import Family
from jaxlogreg.inference.statistics import Statistics
from jaxlogreg.inputs.custody import Loan, take_hold
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.planning.plan import Plan
from jaxlogreg.planning.result import Result
from jaxlogreg.solvers.status import Status
lazy from jaxlogreg.inference.training import ChangedData


class ModelBase(ABC):
    """Subclasses are dataclasses that have these fields."""

    result: Result
    classes: np.ndarray
    event_index: int | None
    schema: Schema
    settings: Settings
    data: Any
    statistics: Statistics | None
    _loan: Loan | None

    def __post_init__(self) -> None:
        if self.data is None or self._loan is not None:
            return
        data, loan = take_hold(self.data, len(self.result.cost))
        vars(self).update(data=data, _loan=loan)
        shared = {
            name: copy.deepcopy(own)
            for name in ("penalty_factor", "lower", "upper", "class_weight")
            if (own := getattr(self.settings, name)) is not None
        }
        if shared:
            vars(self).update(settings=replace(self.settings, **shared))

    @property
    @abstractmethod
    def _solved(self) -> np.ndarray:
        """The solvers' parameters, with the axes of `theta`."""

    @abstractmethod
    def predictors(self, X: Any, *, offset: Any = None, unseen: str = "error") -> np.ndarray:
        """What the `family` makes probabilities of."""

    @abstractmethod
    def _measure(self, data: Any) -> Statistics:
        """One pass over the training data."""

    @abstractmethod
    def _as_public(self, values: np.ndarray) -> Any:
        """A statistic, from one entry for each fit to the shape that users see."""

    @cached_property
    def family(self) -> Family:
        family = self.settings.family_for(self.classes.shape[-1], self.event_index)
        theta = self.result.theta
        return family.fitted(theta if self.classes.ndim > 1 else theta[0, 0])

    @property
    def theta(self) -> np.ndarray:
        """`[intercept, *coef]`, with a row for each class of softmax; or `[*thresholds, *coef]`."""
        return self.family.public(self._solved)

    @property
    def thresholds(self) -> np.ndarray:
        if not self.family.is_ordered:
            raise AttributeError("Only an ordinal model has thresholds")
        return self.theta[..., : self.family.n_classes - 1]

    @property
    def _linear(self) -> np.ndarray:
        return self.family.linear(self._solved)

    @property
    def intercept(self) -> Any:
        """0 where thresholds, strata or absorbed effects take its place."""
        return self._linear[..., 0][()]

    def _shown_status(self, codes: Any) -> Any:
        is_local = (codes == Status.CONVERGED) & (not self.family.is_convex)
        return np.where(is_local, Status.LOCAL_OPTIMUM, codes)

    @property
    def plan(self) -> Plan | None:
        """The route that the fit took, and why. None for a model from a file."""
        return self.result.plan

    @property
    def coef(self) -> np.ndarray:
        return self._linear[..., 1:]

    @property
    def feature_names(self) -> list[str]:
        return list(self.schema.feature_names)

    def predict_proba(
        self, X: Any, *, offset: Any = None, unseen: str = "error", **groups: Any
    ) -> np.ndarray:
        """One column for each class, in the order of `classes`.

        A level that no training row had joins its variable's pooled level, if there is one. Else it
        is an error, or with `unseen="missing"` a missing value.
        """
        return self.family.probabilities(self.predictors(X, offset=offset, unseen=unseen, **groups))

    def predict_log_proba(
        self, X: Any, *, offset: Any = None, unseen: str = "error", **groups: Any
    ) -> np.ndarray:
        eta = self.predictors(X, offset=offset, unseen=unseen, **groups)
        return self.family.log_probabilities(eta)

    @cached_property
    def fit_statistics(self) -> Statistics:
        """Those that it carries, or else one pass over the data when first asked."""
        if self.statistics is not None:
            return self.statistics
        if self.data is None:
            raise ValueError("This model holds neither its data nor its statistics. Fit it again.")
        return self._measure(self.data)

    def _of_likelihood(self, name: str) -> Any:
        known = self.fit_statistics
        if (known.is_lost & np.isnan(known.loss)).any():
            raise ChangedData
        return self._as_public(getattr(known, name))

    @property
    def log_likelihood(self) -> Any:
        """Like the other statistics: one for each model, or for one-vs-all for each class."""
        return self._of_likelihood("log_likelihood")

    @property
    def deviance(self) -> Any:
        return self._of_likelihood("deviance")

    @property
    def null_deviance(self) -> Any:
        return self._as_public(self.fit_statistics.null_deviance)

    @property
    def aic(self) -> Any:
        return self._as_public(self.fit_statistics.aic)

    @property
    def bic(self) -> Any:
        return self._as_public(self.fit_statistics.bic)

    @property
    def pseudo_r2(self) -> Any:
        """McFadden's."""
        return self._of_likelihood("pseudo_r2")

    def __getstate__(self: Any) -> dict[str, Any]:
        """Statistics take the place of the data."""
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        if self.data is not None:
            state["statistics"] = self.fit_statistics
        # Neither an optax optimiser nor a device can be pickled, and a finished fit needs neither.
        solver = self.settings.solver if isinstance(self.settings.solver, str) else "auto"
        settings = replace(self.settings, solver=solver, device=None)
        return state | {"data": None, "_loan": None, "settings": settings}
