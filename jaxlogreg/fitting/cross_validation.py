"""Choosing the penalty by cross-validation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from jaxlogreg.engine.leave_one_out import LeaveOneOut
from jaxlogreg.engine.paths import bands, solve_path, telling_alphas
from jaxlogreg.fitting import reporting
from jaxlogreg.fitting.folds import FoldPaths
from jaxlogreg.fitting.path import choose_alphas, path_settings
from jaxlogreg.fitting.scoring import (
    as_loss,
    choose,
    held_out_scores,
    mean_and_error,
    outcomes,
    predictors,
)
from jaxlogreg.fitting.single import fit_dataset
from jaxlogreg.inference.scores import CrossValidation
from jaxlogreg.inputs.alignment import require_aligned
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.folds import Fold, read_folds
from jaxlogreg.inputs.reading import read_data
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.planning.hardware import on_device
from jaxlogreg.planning.problem import Problem
from jaxlogreg.results.model import Model
from jaxlogreg.results.outcomes import BEST_LOW, ROW_SCORES, SCORES, class_shares
from jaxlogreg.rows.threads import Arithmetic
from jaxlogreg.tabular.frames import collected, column_names

FURTHER_DECADES = (1, 2, 4, 8)
"""How far each run of at most 10 more alphas goes, while the last alpha is the best."""
NEGLIGIBLE_LOSS = 1e-3
"""As a share of the first alpha's. On separated classes the held-out loss falls for ever."""


def fit_cv(
    X: Any,
    y: Any,
    *,
    alphas: Any = 100,
    l1_ratio: Any = 1.0,
    cv: Any = 5,
    scoring: str = "log_loss",
    one_standard_error: bool = False,
    groups: Any = None,
    seed: int = 0,
    min_ratio: float | None = None,
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    **options: Any,
) -> Model:
    """The model at the alpha that predicts held-out rows best. Its `cv` holds the scores.

    `X` and `y` may also be a formula and a data frame. The other options are those of `fit_path`.
    Unless `min_ratio` or the values of `alphas` are given, the grid goes on until the best alpha
    is inside it.

    Args:
        l1_ratio: One, or several to try on the same folds, each with a grid of its own.
        cv: A number of stratified folds, a scikit-learn splitter, (train, test) pairs of row
            indices, or "alo" for approximate leave-one-out, which needs `l1_ratio=0`.
        scoring: A score of `Model.evaluate`, such as "log_loss", "brier" or "auc".
        one_standard_error: Take the largest alpha within a standard error of the best score.
        groups: A label for each row, or a column's name. A group's rows stay in one fold.
        seed: Decides which rows go to which fold, where `cv` is a number.
    """
    if scoring not in SCORES:
        raise ValueError(f"scoring must be one of {', '.join(map(repr, SCORES))}, not {scoring!r}")
    ratios = _l1_ratios(l1_ratio, options)
    if isinstance(groups, str):
        if not isinstance(X, str) or groups not in column_names(y):
            raise ValueError(f"groups names {groups!r}, which is no column of a formula's data")
        y = collected(y)
        groups = y[groups]
    require_aligned(**({"data": y} if isinstance(X, str) else {"X": X, "y": y}), groups=groups)
    data, settings = read_data(X, y, path_settings(ratios[0], options), weights, offset, trials)
    settings.refuse_soft_labels("fit_cv")
    is_alo = isinstance(cv, str) and cv == "alo"
    if is_alo and settings.has_handling:
        raise ValueError(
            "cv='alo' cannot learn missing= or min_level_count= without the row that it leaves "
            "out: use folds"
        )
    folds, tried = None if is_alo else read_folds(cv, data, groups, seed), {}
    with on_device(settings.device):
        for ratio in ratios:
            own = replace(settings, l1_ratio=ratio)
            problem = data.problem(own)
            if is_alo:
                _check_leave_one_out(problem, scoring, groups)
            score = partial(_score, data, problem, own, folds, scoring)
            grid = choose_alphas(data, problem, own, alphas, min_ratio)
            is_open = isinstance(alphas, Integral) and len(grid) > 1 and min_ratio is None
            tried[ratio] = _search(score, grid, problem) if is_open else score(grid)
    # A tie goes to the sparser model.
    ratio = min(tried, key=lambda own: (np.nanmin(as_loss(tried[own].mean, scoring)), -own))
    found = replace(tried[ratio], by_l1_ratio=tried if len(tried) > 1 else None)
    alpha = found.one_standard_error_alpha if one_standard_error else found.best_alpha
    return replace(fit_dataset(data, replace(settings, alpha=alpha, l1_ratio=ratio)), cv=found)


def _l1_ratios(given: Any, options: dict[str, Any]) -> list[float]:
    ratios = list(given) if np.ndim(given) == 1 else [given]
    if not ratios:
        raise ValueError("l1_ratio must hold at least one number")
    return list(dict.fromkeys(float(path_settings(own, options).l1_ratio) for own in ratios))


def _score(
    data: Dataset,
    problem: Problem,
    settings: Settings,
    folds: list[Fold] | None,
    scoring: str,
    grid: np.ndarray,
) -> CrossValidation:
    if folds is None:
        return _leave_one_out(data, problem, settings, grid, scoring)
    return _over_folds(FoldPaths(data, problem, settings, folds, grid, True), scoring)


def _search(
    score: Callable[[np.ndarray], CrossValidation], grid: np.ndarray, problem: Problem
) -> CrossValidation:
    """Widen the descending `grid` to the telling alphas, and then until its end is not the best."""

    def steps(ratio: float) -> np.ndarray:
        count = min(np.log(max(ratio, 1)) / np.log(grid[0] / grid[1]), 2 * len(grid))
        return np.geomspace(1, max(ratio, 1), int(np.ceil(count)) + 1)[1:]

    low, high = telling_alphas(problem)
    above, below = grid[0] * steps(high / grid[0])[::-1], grid[-1] / steps(grid[-1] / low)
    whole = np.concatenate([above, grid, below])
    runs = bands(whole) if problem.job.is_smooth else [slice(None)]
    found = _joined([score(whole[run]) for run in runs])
    for decades in FURTHER_DECADES:
        is_spent = found.scoring in BEST_LOW and found.mean[-1] < NEGLIGIBLE_LOSS * found.mean[0]
        if found.best_alpha > found.alphas[-1] or is_spent:
            break
        further = found.best_alpha * np.logspace(0, -decades, min(len(grid), 10) + 1)[1:]
        found = _joined([found, score(further)])
    return found


def _joined(runs: list[CrossValidation]) -> CrossValidation:
    alphas, scores, mean, error = (
        np.hstack([getattr(run, name) for run in runs])
        for name in ("alphas", "scores", "mean", "standard_error")
    )
    return choose(alphas, scores, mean, error, runs[0].scoring)


def _row_weights(problem: Problem) -> np.ndarray:
    return np.ones(problem.n_rows) if problem.weights is None else problem.weights[0]


def _over_folds(paths: FoldPaths, scoring: str) -> CrossValidation:
    data, alphas, all_weights = paths.data, paths.alphas, _row_weights(paths.problem)
    family = paths.settings.family_for(len(data.labels.classes))
    scores, sizes = np.full((len(paths.folds), len(alphas)), np.nan), np.zeros(len(paths.folds))
    for index, result, own in paths.solve_with_data():
        rows, present = paths.folds[index].test, paths.present[index]
        if present.sum() < 2:
            continue
        weights = all_weights[rows]
        if not present.all():  # a class that the fold never saw says nothing about alpha
            weights = weights * present[data.labels.y[rows]]
        theta = result.theta.reshape(len(alphas), -1, result.theta.shape[-1])
        with Arithmetic():  # or BLAS's own threads would spin while the next fold is fitted
            scores[index] = held_out_scores(own, rows, weights, theta, scoring, family)
        sizes[index] = weights.sum()
    scored = ~np.isnan(scores).all(1)
    if not scored.any():
        needs_both = scoring in ("auc", "average_precision")
        raise ValueError(
            "No fold can be scored. Each needs two classes to train on, and rows to hold out"
            + (f", of two classes for {SCORES[scoring]}. Use fewer folds." if needs_both else ".")
        )
    mean, error = mean_and_error(scores[scored], sizes[scored], int(scored.sum()))
    return choose(alphas, scores, mean, error, scoring)


def _check_leave_one_out(problem: Problem, scoring: str, groups: Any) -> None:
    if not problem.job.is_smooth:
        raise ValueError("cv='alo' needs an L2 penalty and no bounds: pass l1_ratio=0")
    if problem.family.is_ordered:
        raise ValueError("cv='alo' does not apply to an ordinal model: use folds")
    if groups is not None:
        raise ValueError("cv='alo' leaves out single rows, so groups does not apply")
    if scoring not in ROW_SCORES:
        raise ValueError(
            f"The {SCORES[scoring]} is biased when each row has a model of its own: use folds"
        )


def _leave_one_out(
    data: Dataset, problem: Problem, settings: Settings, alphas: np.ndarray, scoring: str
) -> CrossValidation:
    weights, y = _row_weights(problem), data.labels.y
    removed, count = weights, float(np.count_nonzero(weights))
    if data.weights is not None and data.weight_kind(settings) != "sampling":
        # One copy leaves at a time, as it would if the rows were repeated.
        removed = weights / np.maximum(data.weights, 1)
        count = data.weights[weights > 0].sum()
    with Arithmetic():
        leave_one_out = LeaveOneOut(problem, removed)
    result = solve_path(problem, settings, alphas)
    reporting.raise_for_bad_data(result.status, data)
    reporting.warn_about_batch(result.status.reshape(len(alphas), -1).max(1))
    thetas = result.theta.reshape(len(alphas), 1, -1, result.theta.shape[-1])
    summaries, family = [], settings.family_for(len(data.labels.classes))
    shares = class_shares(y, family)
    for alpha, theta in zip(alphas, thetas, strict=True):
        with Arithmetic():
            eta = predictors(data.X, theta, data.offset)
            for index, own in enumerate(np.split(np.arange(eta.shape[2]), problem.n_models)):
                labels = problem.single(index).y
                eta[:, 0, own] = leave_one_out.predictors(eta[:, 0, own], labels, alpha)
        scores = outcomes(family, eta[:, 0], shares, weights).by_row(scoring)[:, None]
        summaries.append(mean_and_error(scores, weights, count))
    mean, error = np.hstack(summaries)
    return choose(alphas, mean[None], mean, error, scoring)
