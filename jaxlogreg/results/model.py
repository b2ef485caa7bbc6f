"""A fitted model."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy import pandas as pd

from jaxlogreg.inference.fitted import term_names
from jaxlogreg.inference.statistics import Statistics
from jaxlogreg.inputs import prediction
from jaxlogreg.inputs.custody import Loan
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.planning.result import Result
from jaxlogreg.results.inferring import Inferring
from jaxlogreg.results.model_base import ModelBase
from jaxlogreg.solvers.history import History, as_history, used_entries
from jaxlogreg.solvers.status import Status
lazy from jaxlogreg.inference import group_summary, training
lazy from jaxlogreg.inference.distributions import ChiSquare
lazy from jaxlogreg.results.explanation import explain
lazy from jaxlogreg.results.export import to_sklearn
lazy from jaxlogreg.results.sql import to_sql
lazy from jaxlogreg.results.storage.writing import write_model


@dataclass(frozen=True, eq=False, repr=False)
class Model(ModelBase, Inferring):
    """What `fit` returns.

    `result` has one entry, or for one-vs-all one for each class. `data` is the training data,
    of which `_loan` watches what was too large to copy. A pickled or saved model carries
    `statistics` instead, and takes `data=` for whatever needs the rows: the data frame for a
    formula, else `(X, y)`, or a dict of the fit's data arguments by name. `cv` holds the scores
    of a model from `fit_cv`.
    """

    result: Result
    classes: np.ndarray
    event_index: int | None
    schema: Schema
    settings: Settings
    data: Dataset | None = None
    cv: Any = None
    statistics: Statistics | None = None
    _loan: Loan | None = None
    _kept_means: np.ndarray | None = None

    @property
    def is_binary(self) -> bool:
        return self.event_index is not None

    @property
    def _solved(self) -> np.ndarray:
        theta, family = self.result.theta, self.family
        if family.n_predictors > 1:
            return theta.reshape(len(self.classes), -1)
        return theta[0, 0, : 1 + self.schema.n_columns + family.n_own]

    @property
    def event(self) -> Any:
        """The label whose probability the coefficients describe; None beyond two classes."""
        return None if self.event_index is None else self.classes.tolist()[self.event_index]

    @property
    def alpha(self) -> float:
        return float(self.settings.alpha)

    @property
    def cost(self) -> float:
        """For one-vs-all, the sum over the classes."""
        return float(self.result.cost.sum())

    @property
    def n_iter(self) -> int:
        return int(self.result.n_iter.max())

    @property
    def status(self) -> str:
        return Status(int(self._shown_status(self.result.status.max()))).name.lower()

    @property
    def converged(self) -> bool:
        return bool((self.result.status == Status.CONVERGED).all())

    @property
    def history(self) -> History:
        """Cost and gradient size by iteration, from the start on."""
        records = self.result.record
        if len(records) == 1:
            found = as_history(used_entries(records[0]), (*self.theta.shape[:-1], -1))
            if found.theta is None:
                return found
            return found._replace(
                theta=self.family.public(found.theta[..., : self.theta.shape[-1]])
            )
        # One-vs-all: the classes' costs add up, as do their squared gradients.
        entries = [used_entries(record) for record in records]
        steps = np.unique(np.concatenate([own[:, 0] for own in entries]))
        aligned = np.stack([own[np.searchsorted(own[:, 0], steps, "right") - 1] for own in entries])
        iterates = aligned[..., 3:].swapaxes(0, 1) if aligned.shape[-1] > 3 else None
        return History(steps, aligned[..., 1].sum(0), np.hypot.reduce(aligned[..., 2]), iterates)

    @property
    def aliased(self) -> list[str]:
        """Terms that depend linearly on earlier ones. Their coefficients are 0."""
        return self._terms(self.result.aliased.any(0))

    @property
    def separated(self) -> list[str]:
        """Terms whose maximum-likelihood estimate is infinite."""
        return self._terms((self.result.divergence != 0).any((0, 1)))

    def _terms(self, chosen: np.ndarray) -> list[str]:
        if not chosen.any():
            return []
        return np.array(term_names(self), object)[chosen].tolist()

    @property
    def group_effects(self) -> dict[str, Any]:
        """For each absorbed or random variable, a pandas Series of its levels' effects."""
        grouping = self.schema.grouping
        parts = (
            zip(grouping.names, grouping.levels, grouping.effects, strict=False) if grouping else ()
        )
        return {
            name: pd.Series(own, list(levels), name=name).dropna() for name, levels, own in parts
        }

    @property
    def n_left_out(self) -> int:
        """How many rows were left out as an absorbed level of theirs has only one outcome."""
        return self.schema.grouping.facts.get("rows_left_out", 0) if self.schema.grouping else 0

    @property
    def group_sd(self) -> float:
        """The random intercept's standard deviation."""
        return group_summary.group_sd(self)

    @property
    def icc(self) -> float:
        """The intraclass correlation: the random intercept's share of the latent variance."""
        return group_summary.intraclass_correlation(self)

    def group_test(self) -> ChiSquare:
        """The likelihood-ratio test against no random intercept."""
        return group_summary.group_test(self)

    def decision_function(
        self, X: Any, *, offset: Any = None, unseen: str = "error", **groups: Any
    ) -> np.ndarray:
        """The linear predictor: (n,), or (n, K) with one for each class. NaN for incomplete rows.

        A model that was fitted to arrays takes its groups as `absorb=` or `random_intercept=`.
        """
        return self._predictors(X, offset, unseen, groups, is_within=False)

    def predictors(
        self, X: Any, *, offset: Any = None, unseen: Any = "error", **groups: Any
    ) -> np.ndarray:
        """As `decision_function`, but with `strata` the log-odds within each."""
        return self._predictors(X, offset, unseen, groups, is_within=True)

    def _predictors(
        self, X: Any, offset: Any, unseen: str, groups: Any, is_within: bool
    ) -> np.ndarray:
        schema, grouping = self.schema, self.schema.grouping
        for name in groups:
            if name != getattr(grouping, "kind", None):
                raise TypeError(f"Unknown option {name!r}: the model has no such groups")
        eta = prediction.linear_predictors(
            schema, self._linear.T, X, offset, self.family.n_predictors, unseen
        )
        if grouping is None or (grouping.kind == "strata" and not is_within):
            return eta
        return grouping.applied(
            eta, schema.with_named_columns(X) if grouping.columns else X, groups, unseen
        )

    def predict(
        self,
        X: Any,
        threshold: float = 0.5,
        *,
        offset: Any = None,
        unseen: str = "error",
        **groups: Any,
    ) -> np.ndarray:
        """The event where its probability is at least `threshold`, or the likeliest class.

        A row that lacks a value gets None.
        """
        eta = self.predictors(X, offset=offset, unseen=unseen, **groups)
        labels = self.classes.take(self.family.class_indices(eta, threshold))
        return prediction.blank_missing(labels, np.isnan(eta if eta.ndim == 1 else eta[:, 0]))

    def explain(self, X: Any, *, offset: Any = None, unseen: str = "error", **groups: Any) -> Any:
        """A pandas frame whose rows add up to `decision_function`: for the logit, the log-odds.

        `baseline` is its mean over the training rows, less any offset and groups, which have
        columns of their own. Each variable's column is what it adds to that. An interaction is
        divided equally among its variables. With a predictor for each class, each has a row.
        """
        if self._means is None and self.data is not None:
            raise training.ChangedData
        return explain(self, self._means, X, offset, unseen, groups)

    @cached_property
    def _means(self) -> np.ndarray | None:
        """Those of the columns of X, if they are known."""
        if self.data is None or not training.is_intact(self):
            return self._kept_means
        return self.data.column_means()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_kept_means": self._means}

    def _measure(self, data: Dataset) -> Statistics:
        return training.measure_dataset(self.result, self.settings, data, training.is_intact(self))

    def _as_public(self, values: np.ndarray) -> Any:
        return float(values[0]) if len(values) == 1 else values

    @property
    def n_obs(self) -> int:
        return int(np.nan_to_num(self.fit_statistics.n_obs[0]))

    @property
    def n_dropped(self) -> int:
        """How many rows were left out for a missing value."""
        return int(self.fit_statistics.n_dropped[0])

    @property
    def weight_kind(self) -> str | None:
        """How the weights were read: "frequency", "sampling" or "ambiguous"; None without any."""
        return str(self.fit_statistics.weight_kind[0]) or None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without its training rows, to one file that `load` reads."""
        write_model(self, self._means, path)

    def to_sql(
        self,
        dialect: str = "duckdb",
        *,
        event: Any = None,
        offset: str | None = None,
        unseen: str = "error",
    ) -> str:
        """One SQL expression for the event's probability. It is NULL where a row has none.

        Args:
            dialect: "duckdb", "sqlite" or "postgres".
            event: The class whose probability it is. Beyond two classes it must be given.
            offset: The column that holds the offset, if the fit did not name one.
            unseen: As in `predict_proba`, but with NULL in the place of an error.
        """
        return to_sql(self, dialect, event, offset, unseen)

    def to_sklearn(self) -> Any:
        """An equivalent fitted scikit-learn `LogisticRegression`."""
        return to_sklearn(self)

    def __repr__(self) -> str:
        return (
            f"Model({len(self.classes)} classes, {self.schema.n_columns} features, "
            f"cost={self.cost:.7g}, status={self.status!r})"
        )
