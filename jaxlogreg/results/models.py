"""A batch of fitted models."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np

from jaxlogreg.inference import table, training
from jaxlogreg.inference.statistics import Statistics, has_errors
from jaxlogreg.inputs import prediction
from jaxlogreg.inputs.custody import Loan
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.keywords import checking_keywords
from jaxlogreg.inputs.members import Members
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.planning.result import Result
from jaxlogreg.results.model import Model
from jaxlogreg.results.model_base import ModelBase
from jaxlogreg.results.selection import chosen_places
from jaxlogreg.solvers.history import History
from jaxlogreg.solvers.status import Status
from jaxlogreg.tabular.frames import is_frame
lazy from jaxlogreg.inference.batched import measure_batch

STATUS_NAMES = np.array([status.name.lower() for status in Status])


@dataclass(frozen=True, eq=False, repr=False)
class Models(ModelBase):
    """The fields of `Model` with a leading model axis. `models[i]` is a `Model`.

    A slice, a list of positions or a boolean mask gives a `Models` that shares the whole `data`.
    `result` has one entry for each model, or for one-vs-all one for each class of each model.
    `names` labels the models where they came from groups or from a frame's columns. Once
    pickled, a batch carries `statistics` in place of its data.
    """

    result: Result
    alpha: np.ndarray
    classes: np.ndarray
    event_index: int | None
    schema: Schema
    settings: Settings
    data: Members | Dataset | None = None
    names: list[Any] | None = None
    statistics: Statistics | None = None
    _loan: Loan | None = None
    _positions: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.alpha)

    @property
    def positions(self) -> np.ndarray:
        """Each model's place in the batch that was fitted."""
        return np.arange(len(self)) if self._positions is None else self._positions

    @overload
    def __getitem__(self, index: int | np.integer) -> Model: ...

    @overload
    def __getitem__(self, index: Any) -> Models: ...

    def __getitem__(self, index: Any) -> Model | Models:
        places = chosen_places(index, len(self), self.names)
        return self._model(places) if isinstance(places, int) else self._selection(places)

    @property
    def _known_statistics(self) -> Statistics | None:
        return self.statistics or vars(self).get("fit_statistics")

    def _selection(self, places: np.ndarray) -> Models:
        n_fits, known = self.family.n_fits, self._known_statistics
        own = (n_fits * places[:, None] + np.arange(n_fits)).ravel()
        if known is None and not len(places):  # only a model can show the statistics' shapes
            known = self[:1].fit_statistics
        return replace(
            self,
            result=self.result[own],
            alpha=self.alpha[places],
            classes=self.classes[places],
            names=None if self.names is None else [self.names[place] for place in places],
            statistics=None if known is None else known[own],
            _positions=self.positions[places],
        )

    def _model(self, index: int) -> Model:
        n_fits, known = self.family.n_fits, self._known_statistics
        own = slice(index * n_fits, (index + 1) * n_fits)
        position = index if self._positions is None else int(self._positions[index])
        return Model(
            self.result[own],
            self.classes[index],
            self.event_index,
            self.schema,
            replace(self.settings, alpha=float(self.alpha[index])),
            self.data.dataset(position) if isinstance(self.data, Members) else self.data,
            statistics=None if known is None else known[own],
            _loan=self._loan,
        )

    def __iter__(self) -> Iterator[Model]:
        return map(self._model, range(len(self)))

    def _by_model(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(len(self), self.family.n_fits * math.prod(values.shape[1:]))

    @property
    def _solved(self) -> np.ndarray:
        theta = self.result.theta
        if self.family.n_predictors == 1:
            return theta[:, 0]
        return theta.reshape(*self.classes.shape, 1 + self.schema.n_columns)

    @property
    def cost(self) -> np.ndarray:
        return self._by_model(self.result.cost).sum(1)

    @property
    def n_iter(self) -> np.ndarray:
        return self._by_model(self.result.n_iter).max(1)

    @property
    def status_codes(self) -> np.ndarray:
        return self._by_model(self.result.status).max(1)

    @property
    def status(self) -> np.ndarray:
        return STATUS_NAMES[self._shown_status(self.status_codes)]

    @property
    def converged(self) -> np.ndarray:
        return self.status_codes == Status.CONVERGED

    @property
    def history(self) -> list[History]:
        return [model.history for model in self]

    @property
    def aliased(self) -> list[list[str]]:
        return self._where(self.result.aliased, lambda model: model.aliased)

    @property
    def separated(self) -> list[list[str]]:
        return self._where(self.result.divergence != 0, lambda model: model.separated)

    def _where(self, flags: np.ndarray, terms: Callable[[Model], list[str]]) -> list[list[str]]:
        flagged = self._by_model(flags).any(1)
        return [terms(self[index]) if flag else [] for index, flag in enumerate(flagged)]

    def decision_function(self, X: Any, *, offset: Any = None, unseen: str = "error") -> np.ndarray:
        """(k, n), or (k, n, K) beyond two classes, for a shared X or a stack (k, n, d).

        `offset` is shared, or has the model axis first.
        """
        theta = self._linear
        has_own_offsets = offset is not None and np.ndim(offset) == theta.ndim
        is_stack = not is_frame(X) and np.ndim(X) == 3  # `ndim` would copy a Polars frame
        if is_stack or has_own_offsets:
            matrices = X if is_stack else [X] * len(self)
            offsets = offset if has_own_offsets else [offset] * len(self)
            if not len(matrices) == len(offsets) == len(self):
                raise ValueError(f"X and offset must be shared, or hold all {len(self)} models")
            if not len(self):
                return np.empty((0, np.shape(X)[is_stack], *theta.shape[1:-1]))
            parts = zip(self, matrices, offsets, strict=True)
            return np.stack(
                [model.decision_function(X, offset=own, unseen=unseen) for model, X, own in parts]
            )
        columns = theta.reshape(-1, theta.shape[-1]).T
        n_outputs = math.prod(theta.shape[1:-1])
        eta = prediction.linear_predictors(self.schema, columns, X, offset, n_outputs, unseen)
        return eta.reshape(len(eta), *theta.shape[:-1]).swapaxes(0, 1)

    predictors = decision_function

    def predict(
        self, X: Any, threshold: float = 0.5, *, offset: Any = None, unseen: str = "error"
    ) -> np.ndarray:
        eta = self.decision_function(X, offset=offset, unseen=unseen)
        indices = self.family.class_indices(eta, threshold)
        missing = np.isnan(eta if eta.ndim == 2 else eta[..., 0])
        return prediction.blank_missing(np.take_along_axis(self.classes, indices, 1), missing)

    def _measure(self, data: Members | Dataset) -> Statistics:
        is_intact = training.is_intact(self)
        return measure_batch(
            data, self.positions, self.result, self.alpha, self.settings, is_intact
        )

    def _as_public(self, values: np.ndarray) -> np.ndarray:
        values = self._by_model(values)
        return values[:, 0] if values.shape[1] == 1 else values

    @property
    def n_obs(self) -> np.ndarray:
        return np.nan_to_num(self._by_model(self.fit_statistics.n_obs)[:, 0]).astype(np.int64)

    @checking_keywords
    def table(
        self,
        cov: str | None = None,
        cluster: Any = None,
        ci: str = "wald",
        level: float = 0.95,
        *,
        survey_strata: Any = None,
    ) -> Any:
        """Each model's `table`, one below the other, after a `model` column of names or positions.

        `cluster` is shared, or has the model axis first; a frame gives several ways to cluster.
        `survey_strata` is shared.
        """
        options = table.TableOptions(cov, cluster, ci, level, survey_strata=survey_strata)
        if isinstance(cluster, str) and not isinstance(self.data, Dataset):
            raise ValueError(
                f"A batch cannot look up cluster={cluster!r}. Pass the labels, shared or as a list "
                "with those of each model."
            )
        known, n_fits = self.fit_statistics, self.family.n_fits
        numbers = table.wald_columns(
            table.estimates(self.result, self.family), known.std_errors, level
        )
        is_other = (cov is not None) & (np.where(known.is_robust, "HC0", "classical") != cov)
        is_other |= known.lacks_errors | (options.has_design or ci != "wald")
        is_shared = cluster is None or is_frame(cluster)
        has_own_clusters = not is_shared and np.ndim(next(iter(cluster), 0)) > 0
        if has_own_clusters and len(cluster) != len(self):
            raise ValueError(f"cluster must be shared, or hold all {len(self)} models")
        is_wanted = self._by_model(is_other & has_errors(self.result, known.is_penalised)).all(1)
        for index in np.flatnonzero(is_wanted).tolist():
            own = replace(options, cluster=cluster[index] if has_own_clusters else cluster)
            for name, values in table.term_numbers(self[index], own)[0].items():
                numbers[name][index * n_fits : (index + 1) * n_fits] = values
        # A one-vs-all model with an unfinished class must not keep errors of the wrong kind.
        for name in numbers.keys() - {"estimate"}:
            numbers[name][is_other & ~is_wanted.repeat(n_fits)] = np.nan
        columns = table.arranged(numbers, self, 0)
        names = self.positions if self.names is None else np.fromiter(self.names, object)
        n_terms = len(columns["term"]) // max(len(self), 1)
        return table.as_frame({"model": names.repeat(n_terms), **columns})

    def __repr__(self) -> str:
        return (
            f"Models({len(self):,} models, {self.schema.n_columns} features, "
            f"{self.converged.sum():,} converged)"
        )
