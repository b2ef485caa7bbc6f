"""The bootstrap: resamples are row weights over one X."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
lazy import pandas as pd

from jaxlogreg.fitting.many import fit_members
from jaxlogreg.fitting.single import fit_dataset
from jaxlogreg.inference.clusters import read_design
from jaxlogreg.inference.table import arranged, as_frame, found_estimates
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.member_labels import MemberLabels
from jaxlogreg.inputs.members import OFFSET_NEEDS_TWO_CLASSES, Members
from jaxlogreg.inputs.problem import check_total_size
from jaxlogreg.inputs.reading import read_data
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.inputs.weights import require_weight_kind
from jaxlogreg.results.model import Model
from jaxlogreg.results.models import Models
from jaxlogreg.tabular.codes import coded

MOST_RESAMPLES = 1_000_000


@dataclass(frozen=True)
class _Resamples:
    """The weights of each resample, drawn anew from its own seed whenever they are needed."""

    n_resamples: int
    n_rows: int
    seed: int
    frequencies: np.ndarray | None
    fixed_weights: np.ndarray | None
    clusters: np.ndarray | None = None

    def __len__(self) -> int:
        return self.n_resamples

    def counts(self, index: int) -> np.ndarray:
        generator = np.random.default_rng([self.seed, range(len(self))[index]])
        if self.clusters is not None:
            count = self.clusters.max() + 1
            draws = generator.integers(count, size=count)
            return np.bincount(draws, minlength=count)[self.clusters]
        if self.frequencies is None:
            draws = generator.integers(self.n_rows, size=self.n_rows)
            return np.bincount(draws, minlength=self.n_rows)
        total = self.frequencies.sum()
        return generator.multinomial(int(total), self.frequencies / total)

    def __getitem__(self, index: Any) -> np.ndarray:
        if isinstance(index, Integral):
            return self[[index]][0]
        chosen = np.arange(len(self))[index]
        weights = np.empty((len(chosen), self.n_rows))
        for row, own in zip(weights, chosen.tolist(), strict=True):
            row[:] = self.counts(own)
        return weights if self.fixed_weights is None else weights * self.fixed_weights


@dataclass(frozen=True)
class Bootstrap:
    """`model` is the fit to the data as it is, and `models` are the fits to its resamples."""

    model: Model
    models: Models
    _resamples: _Resamples

    def counts(self, index: int) -> np.ndarray:
        """How often each row was drawn for one resample."""
        return self._resamples.counts(index)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Estimates with the resamples' standard deviations and percentile intervals.

        An infinite estimate counts as infinite, so separated resamples widen the interval. Those
        in which a term has no estimate are left out, and `n_resamples` says how many remain.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, not {level!r}")
        estimates = found_estimates(self.model.result, self.model.family)
        draws = found_estimates(self.models.result, self.model.family).reshape(len(self.models), -1)
        counts = np.count_nonzero(~np.isnan(draws), axis=0)
        ordered, tail = np.sort(draws, axis=0), (1 - level) / 2
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = np.nansum(draws, 0) / counts
            variance = np.nansum((draws - mean) ** 2, 0) / np.where(counts > 1, counts - 1, np.nan)
            numbers = {
                "estimate": estimates,
                "std_error": np.where(np.isinf(draws).any(0), np.inf, np.sqrt(variance)),
                "conf_low": _percentile(ordered, counts, tail),
                "conf_high": _percentile(ordered, counts, 1 - tail),
                "n_resamples": counts,
            }
        numbers = {name: own.reshape(estimates.shape) for name, own in numbers.items()}
        return as_frame(arranged(numbers, self.model, None))


def _percentile(ordered: np.ndarray, counts: np.ndarray, share: float) -> np.ndarray:
    """As `np.nanquantile`, which gives NaN next to an infinite value."""
    position, columns = share * np.maximum(counts - 1, 0), np.arange(ordered.shape[1])
    below = ordered[np.floor(position).astype(int), columns]
    above = ordered[np.ceil(position).astype(int), columns]
    between = below + (above - below) * (position % 1)
    return np.where(np.isinf(below), below, np.where(np.isinf(above), above, between))


def bootstrap(
    X: Any,
    y: Any,
    *,
    resamples: int = 1000,
    seed: int = 0,
    cluster: Any = None,
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    **options: Any,
) -> Bootstrap:
    """Refit on rows drawn with replacement. `X` and `y` may also be a formula and a data frame.

    Frequency weights are resampled as the rows that they stand for. With `cluster`, a column's name
    or a label for each row, whole clusters are drawn. The options are those of `fit`.
    """
    if not isinstance(resamples, Integral) or not 2 <= resamples <= MOST_RESAMPLES:
        raise ValueError(
            f"resamples must be a whole number, at least 2 and at most {MOST_RESAMPLES:,}, "
            f"not {resamples!r}"
        )
    if not isinstance(seed, Integral) or seed < 0:
        raise ValueError(f"seed must be a whole number, zero or more, not {seed!r}")
    settings = Settings.from_keywords(options)
    settings.refuse_soft_labels("bootstrap")
    data, settings = read_data(X, y, settings, weights, offset, trials)
    require_weight_kind(kind := data.weight_kind(settings))
    check_total_size(resamples, len(data.labels.classes), data.schema.n_columns, settings)
    clusters = None if cluster is None else _cluster_codes(data, cluster)
    model = fit_dataset(data, settings)
    data, settings = model.data or data, replace(settings, weight_kind=kind or "frequency")
    is_drawn = kind == "frequency" and clusters is None
    frequencies, fixed = (data.weights, None) if is_drawn else (None, data.weights)
    drawn = _Resamples(resamples, data.X.shape[0], seed, frequencies, fixed, clusters)
    start = model.theta if model.converged else None
    models = fit_members(_members(data, drawn, settings), settings, start, is_trusted=True)
    return Bootstrap(model, models, drawn)


def _cluster_codes(data: Dataset, cluster: Any) -> np.ndarray:
    parts = read_design(data, cluster, None, data.weights).parts
    if len(parts) > 1:
        raise ValueError("bootstrap draws the clusters of one variable, not of several")
    return coded(parts[0][0])[0]


def _members(data: Dataset, weights: _Resamples, settings: Settings) -> Members:
    if data.offset is not None and data.offset.ndim > 1:
        raise ValueError(OFFSET_NEEDS_TWO_CLASSES)
    labels = MemberLabels(data.labels.y[None], data.labels.classes[None], data.labels.event)
    offset, trials = (None if a is None else a[None] for a in (data.offset, data.trials))
    alpha = np.full(len(weights), float(settings.alpha))
    return Members(data.X, labels, data.schema, alpha, weights, offset, trials)
