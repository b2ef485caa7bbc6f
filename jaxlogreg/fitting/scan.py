"""Testing each of many candidate columns beside the same covariates."""

from dataclasses import replace
from typing import Any

import numpy as np
lazy import pandas as pd

from jaxlogreg.engine.batches import Batch, as_slice, map_groups, solve_batch, solve_together
from jaxlogreg.fitting import reporting
from jaxlogreg.fitting.single import fit_dataset
from jaxlogreg.inference.distributions import normal_p_values
from jaxlogreg.inference.profile import summed_cost
from jaxlogreg.inference.sums import information
from jaxlogreg.inference.table import found_estimates
from jaxlogreg.inputs.alignment import require_aligned
from jaxlogreg.inputs.arrays import as_matrix, is_sparse
from jaxlogreg.inputs.reading import read_arrays, refuse_tracers
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.inputs.weights import require_weight_kind
from jaxlogreg.planning.hardware import on_device
from jaxlogreg.planning.problem import Problem
from jaxlogreg.planning.result import Result
from jaxlogreg.results.models import STATUS_NAMES
from jaxlogreg.routes.direct import objective_of
from jaxlogreg.solvers.metric import exact_metric
from jaxlogreg.tabular.frames import column_names, is_frame

TILE_ROWS = 128
"""Candidates are transposed this many rows at a time, which stay in the cache."""


def scan(
    candidates: Any,
    y: Any,
    *,
    covariates: Any = None,
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    **options: Any,
) -> pd.DataFrame:
    """Fit `y` on the covariates and one column of `candidates` (n, m), for each column in turn.

    Returns one row for each candidate: `term`, `estimate`, `std_error`, `statistic`, the Wald
    `p_value` and `status`. A candidate that is constant or depends on the covariates is "aliased".
    With `firth=True`, or `firth="separated"` for the separated fits alone, a column `firth` marks
    Firth's estimates. Their `p_value` is the penalised likelihood-ratio test's, and `statistic`
    the signed root of its chi-square.
    """
    settings = Settings.from_keywords(options)
    refuse_tracers(candidates)
    per_row = {"weights": weights, "offset": offset, "trials": trials}
    require_aligned(candidates=candidates, y=y, covariates=covariates, **per_row)
    with on_device(settings.device):
        return _scan(candidates, y, covariates, settings, per_row)


def _scan(
    candidates: Any, y: Any, covariates: Any, settings: Settings, per_row: dict[str, Any]
) -> pd.DataFrame:
    if np.any(settings.alpha) or settings.lower is not None or settings.upper is not None:
        raise ValueError("A scan gives p-values, so it takes no penalty and no bounds")
    names = column_names(candidates) if is_frame(candidates) else None
    candidates = as_matrix(candidates, "candidates")
    n_rows, n_candidates = candidates.shape
    covariates = np.empty((n_rows, 0)) if covariates is None else covariates
    data = read_arrays(covariates, y, settings, **per_row)
    if data.X.shape[0] != n_rows or not n_candidates:
        raise ValueError(
            f"candidates must have shape ({data.X.shape[0]}, m), not {candidates.shape}"
        )
    if data.labels.event is None:
        raise ValueError(
            f"A scan needs two unordered classes, but y has {len(data.labels.classes)}"
        )
    if settings.family_for(2).needs_sandwich:
        raise ValueError(
            "A scan needs a likelihood, so it takes no soft labels or loss of your own"
        )
    require_weight_kind(kind := data.weight_kind(settings))
    if kind == "sampling":
        raise ValueError("A scan takes only weights that count rows; for others, use fit_many")

    null, base = fit_dataset(data, settings), data.problem(settings)
    shared = np.column_stack([base.X.toarray() if is_sparse(base.X) else base.X, np.zeros(n_rows)])
    free = np.append(base.free & ~null.result.aliased, True)[None]
    candidates = candidates.tocsc() if is_sparse(candidates) else candidates

    def problem(members: np.ndarray) -> Problem:
        return replace(
            base.repeated(len(members)),
            X=shared,
            last_column=_columns(candidates, members),
            free=free,
        )

    batch = Batch(np.broadcast_to(n_rows, n_candidates), problem)
    start = np.append(null.theta, 0)[None] if null.converged else None

    def fit_group(group: Problem, members: np.ndarray) -> tuple[Result, np.ndarray]:
        found = solve_together(group, settings, start)
        return found, _last_variance(group, found.theta[:, 0])

    members, fits = zip(*map_groups(batch, fit_group, settings), strict=True)
    places = np.unique(np.concatenate(members), return_index=True)[1]
    result = Result.concatenate([found for found, _ in fits])[places]
    reporting.warn_about_batch(result.status)
    estimate = found_estimates(result, base.family)[:, 0, -1]
    std_error = np.sqrt(np.concatenate([variance for _, variance in fits])[places])
    std_error[~np.isfinite(estimate)] = np.nan
    statistic = estimate / std_error
    if len(penalised := np.flatnonzero(result.is_firth & np.isfinite(estimate))):
        chi_square = _penalised_ratios(batch, result, penalised, settings)
        statistic[penalised] = np.sign(estimate[penalised]) * np.sqrt(chi_square)
    return pd.DataFrame(
        {
            "term": names or [f"x{index}" for index in range(n_candidates)],
            "estimate": estimate,
            "std_error": std_error,
            "statistic": statistic,
            "p_value": normal_p_values(statistic),
            "status": np.where(result.aliased[:, -1], "aliased", STATUS_NAMES[result.status]),
        }
        | ({"firth": result.is_firth} if settings.firth else {})
    )


def _columns(candidates: Any, members: np.ndarray) -> np.ndarray:
    """(models, n)."""
    if is_sparse(candidates):
        return candidates[:, members].T.toarray()
    chosen = candidates[:, as_slice(members)]
    columns = np.empty(chosen.shape[::-1], chosen.dtype)
    for first in range(0, len(chosen), TILE_ROWS):
        columns[:, first : first + TILE_ROWS] = chosen[first : first + TILE_ROWS].copy().T
    return columns


def _last_variance(group: Problem, theta: np.ndarray) -> np.ndarray:
    objective, _ = objective_of(group)
    last = np.zeros_like(theta)
    last[:, -1] = 1
    whitened = exact_metric(objective, theta, np.float64, term=information).whiten(last)
    return (whitened**2).sum(1) / objective.total_weight[:, 0]


def _penalised_ratios(
    batch: Batch, result: Result, chosen: np.ndarray, settings: Settings
) -> np.ndarray:
    """Twice the rise in Firth's cost when the candidate is held at 0 but stays in the penalty."""

    def held(members: np.ndarray) -> Problem:
        full = batch.problem(chosen[members])
        free = np.append(full.free[0, :-1], False)[None]
        return replace(full, free=free).with_penalty(firth=True, modelled=full.free)

    def rise(group: Problem, members: np.ndarray) -> np.ndarray:
        return summed_cost(group, reduced[members]) - summed_cost(group, result[chosen[members]])

    restricted = Batch(batch.sizes[chosen], held)
    reduced, ratios = solve_batch(restricted, settings), np.empty(len(chosen))
    for members, found in map_groups(restricted, rise, settings):
        ratios[members] = 2 * found
    return ratios.clip(0)
