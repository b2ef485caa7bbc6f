"""One model's checked training data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxlogreg.inputs import arrays
from jaxlogreg.inputs.labels import Labels
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.inputs.weights import weight_kind
from jaxlogreg.tabular.levels import Categorical
lazy from jaxlogreg.groups import GROUPED
lazy from jaxlogreg.inputs.problem import build_problem, standardized
lazy from jaxlogreg.planning.problem import Problem, dense_if_cheap
lazy from jaxlogreg.tabular.columns import Table
lazy from jaxlogreg.tabular.gaps import Excerpt
lazy from jaxlogreg.tabular.learning import relearn


@dataclass(frozen=True)
class Dataset:
    """X is the caller's own array where it can be. `weights` include any class weights.

    X has not been searched for NaN: a fit meets any that there is in its first pass.
    `kept` lists the rows of the caller's `frame` that are here, if `n_dropped` were left out.
    `index` is that of the caller's pandas objects. `groups` holds the grouping's variables.
    """

    X: Any
    labels: Labels
    schema: Schema
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    trials: np.ndarray | None = None
    kept: np.ndarray | None = None
    n_dropped: int = 0
    frame: Any = None
    index: Any = None
    groups: tuple[Categorical, ...] = ()

    def weight_kind(self, settings: Settings) -> str | None:
        """One of `WEIGHT_KINDS`, or None without weights."""
        return None if self.weights is None else str(weight_kind(settings, self.weights))

    def row_weights(self) -> np.ndarray:
        """A new array of each row's weight times its trials."""
        weights = np.ones(self.X.shape[0])
        for factor in (self.weights, self.trials):
            weights = weights if factor is None else weights * factor
        return weights

    def column_means(self) -> np.ndarray:
        weights = self.row_weights()
        weights /= weights.sum()
        with np.errstate(all="ignore"):  # A row without weight may hold anything.
            if arrays.is_sparse(self.X):
                return np.nan_to_num(weights @ self.X)
            return np.nan_to_num(np.einsum("n,nd->d", weights, self.X))  # which copies no float32 X

    def relearned(self, rows: np.ndarray, settings: Settings) -> Dataset:
        """All rows, in the columns that a fit to these `rows` alone would have."""
        assert self.schema.encoder is not None
        table, kept = Table(self.frame), self.kept
        own = rows if kept is None else kept[rows]
        encoder = relearn(self.schema.encoder, table, own, settings.handling)
        X = dense_if_cheap(
            encoder.encode(Excerpt.of(table, encoder.variables, kept), None, "missing")
        )
        return replace(
            self, X=X, schema=replace(self.schema, n_columns=X.shape[1], encoder=encoder)
        )

    def problem(self, settings: Settings) -> Problem:
        """One model, or for one-vs-all a model for each class."""
        plain = standardized(self.unstandardized(settings), settings)
        if (grouping := self.schema.grouping) is None:
            return plain
        codes = [own.codes for own in self.groups]
        return GROUPED[grouping.kind](plain, codes, grouping.facts.get("nodes", 0)).problem()

    def unstandardized(self, settings: Settings) -> Problem:
        family = settings.family_for(len(self.labels.classes))
        weights, trials = (
            None if own is None else own[None] for own in (self.weights, self.trials)
        )
        offset = self.offset
        if offset is not None:
            offset = offset.T.reshape(family.n_fits, family.n_outputs, -1)
        alpha, per_row = (
            np.full((family.n_fits, 1), float(settings.alpha)),
            (weights, offset, trials),
        )
        return build_problem(
            self.X, self.labels.y[None], family, settings, alpha, per_row, family.events
        )
