"""A fitted model."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxlogreg.inference import group_summary, robust, table, training
from jaxlogreg.inference.fitted import refuse_groups, term_names
from jaxlogreg.inference.statistics import Statistics
from jaxlogreg.inference.table import table_options
from jaxlogreg.inputs import prediction
from jaxlogreg.inputs.custody import Loan
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.keywords import checking_keywords
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.planning.result import Result
from jaxlogreg.results.model_base import ModelBase
from jaxlogreg.solvers.history import History, as_history, used_entries
from jaxlogreg.solvers.status import Status

if TYPE_CHECKING:
    from jaxlogreg.inference.display import Summary
    from jaxlogreg.inference.distributions import ChiSquare
    from jaxlogreg.inference.predicted import Interval


@dataclass(frozen=True, eq=False, repr=False)
class Model(ModelBase):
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
        import pandas as pd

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

    def group_test(self) -> "ChiSquare":
        """The likelihood-ratio test against no random intercept."""
        return group_summary.group_test(self)

    def decision_function(self, X: Any, *, offset: Any = None, **groups: Any) -> np.ndarray:
        """The linear predictor: (n,), or (n, K) with one for each class. NaN for incomplete rows.

        A model that was fitted to arrays takes its groups as `absorb=` or `random_intercept=`.
        """
        return self._predictors(X, offset, groups, is_within=False)

    def predictors(self, X: Any, *, offset: Any = None, **groups: Any) -> np.ndarray:
        """As `decision_function`, but with `strata` the log-odds within each."""
        return self._predictors(X, offset, groups, is_within=True)

    def _predictors(self, X: Any, offset: Any, groups: Any, is_within: bool) -> np.ndarray:
        schema, grouping = self.schema, self.schema.grouping
        for name in groups:
            if name != getattr(grouping, "kind", None):
                raise TypeError(f"Unknown option {name!r}: the model has no such groups")
        eta = prediction.linear_predictors(
            schema, self._linear.T, X, offset, self.family.n_predictors
        )
        if grouping is None or (grouping.kind == "strata" and not is_within):
            return eta
        return grouping.applied(
            eta, schema.with_named_columns(X) if grouping.columns else X, groups
        )

    def predict(
        self, X: Any, threshold: float = 0.5, *, offset: Any = None, **groups: Any
    ) -> np.ndarray:
        """The event where its probability is at least `threshold`, or the likeliest class.

        A row that lacks a value gets None.
        """
        eta = self.predictors(X, offset=offset, **groups)
        labels = self.classes.take(self.family.class_indices(eta, threshold))
        return prediction.blank_missing(labels, np.isnan(eta if eta.ndim == 1 else eta[:, 0]))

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

    @checking_keywords
    def table(
        self,
        cov: str | None = None,
        cluster: Any = None,
        ci: str = "wald",
        level: float = 0.95,
        *,
        reference: Any = None,
        data: Any = None,
    ) -> Any:
        """A pandas frame with one row for each term, and beyond two classes for each class.

        Args:
            cov: "classical" or "HC0" to "HC3"; by default "HC0" for sampling weights.
            cluster: A label for each row, for clustered errors.
            ci: "wald" or "profile".
            level: The intervals' coverage.
            reference: The class that softmax's others are compared with; by default the first.
            data: The training data, if the model no longer holds it.
        """
        options = table_options(cov, cluster, ci, level, reference, data)
        return table.as_frame(table.term_table(self, options)[0])

    def rows(self, *options: Any, **named: Any) -> list[dict[str, Any]]:
        """The rows of `table`, with its options, as plain Python values."""
        return table.as_rows(table.term_table(self, table_options(*options, **named))[0])

    def odds_ratios(self, *options: Any, **named: Any) -> Any:
        """`table`, with its options, on the scale of odds."""
        if not self.family.has_odds:
            raise ValueError(f"{self.family.title} gives no odds ratios. Use marginal_effects.")
        columns, _ = table.term_table(self, table_options(*options, **named))
        return table.as_frame(table.odds_ratios(columns))

    def summary(self, *options: Any, **named: Any) -> "Summary":
        """`table`, with its options, and the fit's statistics, to print or show in a notebook."""
        from jaxlogreg.inference.summary import summarise

        return summarise(self, table_options(*options, **named))

    def covariance(
        self, cov: str | None = None, cluster: Any = None, *, data: Any = None
    ) -> np.ndarray:
        """That of the table's estimates, in their order; for one-vs-all, one for each class."""
        from jaxlogreg.inference.hypotheses import covariance_matrix

        return covariance_matrix(self, cov, cluster, data)

    def wald_test(
        self,
        hypotheses: Any,
        value: Any = 0.0,
        *,
        cov: str | None = None,
        cluster: Any = None,
        data: Any = None,
    ) -> "ChiSquare":
        """The joint test that linear combinations of the estimates equal `value`.

        `hypotheses` is a term's name, a dict of factors like `{"x0": 1, "x1": -1}`, a list of
        those, or a matrix with a column for each row of the table.
        """
        from jaxlogreg.inference.hypotheses import wald_test

        return wald_test(self, robust.choose(self, cov, cluster, data), hypotheses, value)

    def drop_terms(self, *, data: Any = None) -> Any:
        """A frame of likelihood-ratio tests, one for each term that is in no interaction."""
        from jaxlogreg.inference.hypotheses import drop_terms

        return table.as_frame(drop_terms(self, data))

    def marginal_effects(
        self, cov: str | None = None, cluster: Any = None, level: float = 0.95, *, data: Any = None
    ) -> Any:
        """A frame of each variable's average effect on the probability.

        That is a slope, or for a category or a 0/1 column the change from its first level.
        """
        from jaxlogreg.inference.effects import marginal_effects

        chosen = robust.choose(self, cov, cluster, data)
        rows = training.training_data(self, data)
        return table.as_frame(marginal_effects(self, rows, chosen, level))

    def residuals(self, kind: str = "deviance", *, data: Any = None) -> np.ndarray:
        """For each fitted row, of the kind "deviance", "pearson" or "response"."""
        from jaxlogreg.inference.influence import residuals

        return residuals(self, kind, data)

    def leverage(self, *, data: Any = None) -> np.ndarray:
        from jaxlogreg.inference.influence import influence

        return influence(self, data)[0]

    def cooks_distance(self, *, data: Any = None) -> np.ndarray:
        from jaxlogreg.inference.influence import influence

        return influence(self, data)[1]

    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        offset: Any = None,
        *,
        cov: str | None = None,
        cluster: Any = None,
        data: Any = None,
    ) -> "Interval":
        """`(probability, low, high)`: (n,) for the event, or (n, K) for softmax."""
        from jaxlogreg.inference.predicted import probability_interval

        refuse_groups(self, "intervals for predictions")
        chosen = robust.choose(self, cov, cluster, data)
        eta = self.decision_function(X, offset=offset)
        return probability_interval(self, chosen, X, eta, level)

    def crossing(
        self,
        feature: str | int,
        threshold: float = 0.5,
        at: Mapping[str, Any] | None = None,
        *,
        within: tuple[float, float] | None = None,
        offset: float | None = None,
        data: Any = None,
    ) -> float:
        """The lowest value of `feature` at which the event's probability passes `threshold`.

        NaN if there is none `within` a range, by default that of the training data. Variables
        that `at` does not set are at their means, or their commonest levels.
        """
        from jaxlogreg.inference.crossing import GRID, crossing

        def predictor(X: Any) -> np.ndarray:
            offsets = None if offset is None else np.full(GRID, offset)
            return self.decision_function(X, offset=offsets)

        return crossing(self, predictor, feature, threshold, at, within, data)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without its training rows, to one file that `load` reads."""
        from jaxlogreg.results.storage.writing import write_model

        write_model(self, path)

    def to_sklearn(self) -> Any:
        """An equivalent fitted scikit-learn `LogisticRegression`."""
        from jaxlogreg.results.export import to_sklearn

        return to_sklearn(self)

    def __repr__(self) -> str:
        return (
            f"Model({len(self.classes)} classes, {self.schema.n_columns} features, "
            f"cost={self.cost:.7g}, status={self.status!r})"
        )
