"""A model's methods for tables, tests and effects."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxlogreg.inputs.keywords import checking_keywords
lazy from jaxlogreg.inference import robust, table, training
lazy from jaxlogreg.inference.contrasts import contrast
lazy from jaxlogreg.inference.crossing import GRID, crossing
lazy from jaxlogreg.inference.display import Summary
lazy from jaxlogreg.inference.distributions import ChiSquare
lazy from jaxlogreg.inference.effects import Asked, marginal_effects
lazy from jaxlogreg.inference.fitted import refuse_groups, require_odds
lazy from jaxlogreg.inference.hypotheses import covariance_matrix, wald_test
lazy from jaxlogreg.inference.influence import influence, residuals
lazy from jaxlogreg.inference.predicted import Interval, probability_interval
lazy from jaxlogreg.inference.summary import summarise
lazy from jaxlogreg.inference.table import table_options
lazy from jaxlogreg.inference.term_tests import drop_terms
lazy from jaxlogreg.results.evaluation import Evaluation, evaluate
lazy from jaxlogreg.results.outcomes import Outcomes
lazy from jaxlogreg.results.truth import read_outcomes


class Inferring:
    """Part of `Model`."""

    @checking_keywords
    def table(
        self: Any,
        cov: str | None = None,
        cluster: Any = None,
        ci: str = "wald",
        level: float = 0.95,
        *,
        reference: Any = None,
        survey_strata: Any = None,
        data: Any = None,
    ) -> Any:
        """A pandas frame with one row for each term, and beyond two classes for each class.

        Args:
            cov: "classical" or "HC0" to "HC3"; by default "HC0" for sampling weights.
            cluster: A column's name or a label for each row; a list of two clusters both ways.
            ci: "wald" or "profile".
            level: The intervals' coverage.
            reference: The class that softmax's others are compared with; by default the first.
            survey_strata: Likewise, the strata within which a survey drew its clusters.
            data: The training data, if the model no longer holds it.
        """
        options = table_options(cov, cluster, ci, level, reference, data, survey_strata)
        return table.as_frame(table.term_table(self, options)[0])

    def rows(self: Any, *options: Any, **named: Any) -> list[dict[str, Any]]:
        """The rows of `table`, with its options, as plain Python values."""
        return table.as_rows(table.term_table(self, table_options(*options, **named))[0])

    def odds_ratios(self: Any, *options: Any, **named: Any) -> Any:
        """`table`, with its options, on the scale of odds. A threshold has no row."""
        require_odds(self)
        columns = table.term_table(self, table_options(*options, **named))[0]
        ratios = table.odds_ratios(columns)
        return table.as_frame({name: own[self.family.n_cuts :] for name, own in ratios.items()})

    def summary(self: Any, *options: Any, **named: Any) -> Summary:
        """`table`, with its options, and the fit's statistics, to print or show in a notebook."""
        return summarise(self, table_options(*options, **named))

    def covariance(
        self: Any,
        cov: str | None = None,
        cluster: Any = None,
        *,
        survey_strata: Any = None,
        data: Any = None,
    ) -> np.ndarray:
        """That of the table's estimates, in their order; for one-vs-all, one for each class."""
        return covariance_matrix(self, robust.choose(self, cov, cluster, data, survey_strata))

    def wald_test(
        self: Any,
        hypotheses: Any,
        value: Any = 0.0,
        *,
        cov: str | None = None,
        cluster: Any = None,
        survey_strata: Any = None,
        data: Any = None,
    ) -> ChiSquare:
        """The joint test that linear combinations of the estimates equal `value`.

        `hypotheses` is a term's name, a dict of factors like `{"x0": 1, "x1": -1}`, a list of
        those, or a matrix with a column for each row of the table.
        """
        return wald_test(
            self, robust.choose(self, cov, cluster, data, survey_strata), hypotheses, value
        )

    @checking_keywords
    def contrast(
        self: Any,
        first: Mapping[str, Any],
        second: Mapping[str, Any],
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        *,
        cov: str | None = None,
        cluster: Any = None,
        survey_strata: Any = None,
        reference: Any = None,
        data: Any = None,
    ) -> Any:
        """A frame with the log odds ratio, and the odds ratio, of `first` against `second`.

        Both are values by variable. `at` sets the variables that those interact with, and a list
        of values there gives a row for each.
        """
        require_odds(self)
        chosen = robust.choose(self, cov, cluster, data, survey_strata)
        against = table.reference_index(self, reference)
        return table.as_frame(contrast(self, chosen, (first, second), at, level, against))

    def drop_terms(
        self: Any, type: int | None = None, *, test: str | None = None, data: Any = None
    ) -> Any:
        """A frame of tests, one for each term that is in no interaction.

        Args:
            type: With 2, every term is tested, in the model without its interactions.
            test: "lr" for likelihood ratios, or "wald", which is the default for a model that
                was fitted with robust errors.
        """
        return table.as_frame(drop_terms(self, type, test, data))

    @checking_keywords
    def marginal_effects(
        self: Any,
        cov: str | None = None,
        cluster: Any = None,
        level: float = 0.95,
        *,
        variables: Any = None,
        at: Mapping[str, Any] | None = None,
        by: Any = None,
        scale: str = "difference",
        survey_strata: Any = None,
        data: Any = None,
    ) -> Any:
        """A frame of each variable's average effect on the probability.

        That is a slope, or for a category or a 0/1 column the change from its first level.

        Args:
            variables: Names, or a dict that gives each a step, a pair (from, to), or None.
            at: Values that every row is given. A list gives effects for each value.
            by: Columns' names, or a label for each row, for an average within each group.
            scale: "difference", or the "ratio" or "odds_ratio" of the average probabilities. For
                those, a step of 1 stands in for a slope.
        """
        chosen = robust.choose(self, cov, cluster, data, survey_strata)
        rows = training.training_data(self, data)
        asked = Asked(variables, at, by, scale, level)
        return table.as_frame(marginal_effects(self, rows, chosen, asked))

    def evaluate(
        self: Any,
        X: Any,
        y: Any = None,
        *,
        weights: Any = None,
        trials: Any = None,
        threshold: float = 0.5,
        costs: Mapping[str, float] | None = None,
        bins: int = 10,
        **predicting: Any,
    ) -> Evaluation:
        """Scores on rows whose classes are known. Rows that lack a value are left out.

        `y`, `weights` and `trials` are values or columns' names, by default those that the fit
        named. The other options are those of `predict_proba`.

        Args:
            threshold: The event is predicted from this probability upwards.
            costs: Like `{"false_positive": 1, "false_negative": 5}`, to find the best threshold.
            bins: How many groups of equal weight show the calibration.
        """
        eta = self.predictors(X, **predicting)
        found = Outcomes.joined([read_outcomes(self, eta, X, y, weights, trials)])
        return evaluate(found, self.classes, threshold, costs, bins, len(eta))

    def residuals(self: Any, kind: str = "deviance", *, data: Any = None) -> np.ndarray:
        """For each fitted row, of the kind "deviance", "pearson" or "response"."""
        return residuals(self, kind, data)

    def leverage(self: Any, *, data: Any = None) -> np.ndarray:
        return influence(self, data)[0]

    def cooks_distance(self: Any, *, data: Any = None) -> np.ndarray:
        return influence(self, data)[1]

    def predict_interval(
        self: Any,
        X: Any,
        level: float = 0.95,
        offset: Any = None,
        *,
        cov: str | None = None,
        cluster: Any = None,
        survey_strata: Any = None,
        data: Any = None,
    ) -> Interval:
        """`(probability, low, high)`: (n,) for the event, or (n, K) for softmax."""
        refuse_groups(self, "intervals for predictions")
        chosen = robust.choose(self, cov, cluster, data, survey_strata)
        eta = self.decision_function(X, offset=offset)
        return probability_interval(self, chosen, X, eta, level)

    def crossing(
        self: Any,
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

        def predictor(X: Any) -> np.ndarray:
            offsets = None if offset is None else np.full(GRID, offset)
            return self.decision_function(X, offset=offsets)

        return crossing(self, predictor, feature, threshold, at, within, data)
