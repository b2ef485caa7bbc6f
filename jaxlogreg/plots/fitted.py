"""The fitted probability over the data's own columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxlogreg.families.logit import log_sigmoid
from jaxlogreg.inputs.alignment import require_aligned
from jaxlogreg.plots.slices import Slices
from jaxlogreg.plots.style import GUIDE, colour, legend_beside, marker, plain, prepare
from jaxlogreg.results.model import Model
from jaxlogreg.tabular.frames import column_values

MOST_POINTS = 10_000
_RUGS = 1.04, -0.04  # just outside the probabilities, so that they never hide the curve


def sigmoid(*, ax: Axes | None = None) -> Axes:
    """The logistic function."""
    ax = prepare(ax, "Linear predictor $z$", r"Probability $1\,/\,(1 + e^{-z})$")
    z = np.linspace(-8, 8, 401)
    ax.plot(z, np.exp(log_sigmoid(z)), color=colour(0), linewidth=2)
    ax.axhline(0.5, **GUIDE)
    ax.axvline(0, **GUIDE)
    ax.set(xlim=(-8, 8), yticks=np.linspace(0, 1, 5))
    return ax


def decision_boundary(
    model: Model,
    X: Any,
    y: Any,
    features: Sequence[str] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The rows by class over two columns, on the regions where each class is predicted.

    Other columns are held at their median or commonest level, an offset and a random effect at 0.
    """
    require_aligned(X=X, y=y)
    slices = Slices(model, X)
    names = slices.choose(features, 2)
    ax = prepare(ax, *map(plain, names))
    points = [slices.columns[name].astype(float) for name in names]
    grid = np.meshgrid(*(np.linspace(*_span(values), 200) for values in points))
    varied = {name: axis.ravel() for name, axis in zip(names, grid, strict=True)}
    scores = slices.log_probabilities(varied).reshape(*grid[0].shape, -1)
    second, first = np.moveaxis(np.partition(scores, -2)[..., -2:], -1, 0)

    labels = column_values(y)[0][slices.is_complete]
    shown = _some_rows(len(labels))
    for index, label in enumerate(model.classes.tolist()):
        own = scores[..., index]
        lead = own - np.where(own == first, second, first)
        if lead.max() > 0:
            ax.contourf(*grid, lead, [0, np.inf], colors=[colour(index)], alpha=0.09)
        if lead.min() < 0 < lead.max():
            ax.contour(*grid, lead, [0], colors="0.15", linewidths=1.2, zorder=3)
        members = shown[labels[shown] == label]
        ax.scatter(
            points[0][members],
            points[1][members],
            s=np.clip(300 / np.sqrt(len(members) + 1), 5, 24),  # so that a rare class shows
            color=colour(index),
            marker=marker(index),
            alpha=0.9 if len(members) < 1000 else 0.5,
            linewidths=0,
            label=plain(label, 20),
            rasterized=len(shown) > 1000,
            zorder=3 - len(members) / len(shown),  # rare classes on top
        )
    legend_beside(ax, model.schema.target and plain(model.schema.target, 20))
    return ax


def probability_curve(
    model: Model,
    X: Any,
    y: Any = None,
    feature: str | None = None,
    *,
    level: float | None = 0.95,
    ax: Axes | None = None,
    **errors: Any,
) -> Axes:
    """The event's probability along one column, with its confidence band and where it is 0.5.

    `y` holds labels, or each row's share of events. Other columns are held at their median or
    commonest level, an offset and a random effect at 0. `errors` are `cov` and `cluster` of
    `table`. There is no band if `level` is None, or if the fit is penalised, has groups or did
    not converge.
    """
    if model.event_index is None:
        raise ValueError("probability_curve needs a model of two classes, one of them the event")
    require_aligned(X=X, y=y)
    slices = Slices(model, X)
    (name,) = slices.choose(None if feature is None else [feature], 1)
    ax = prepare(ax, plain(name), f"Probability of {plain(event_name(model))}")
    values = slices.columns[name].astype(float)
    along = np.linspace(values.min(), values.max(), 400)
    logs = slices.log_probabilities({name: along}).T
    log_odds = logs[model.event_index] - logs[1 - model.event_index]
    label = "Fit at group effect 0" if model.schema.grouping else "Fit"
    ax.plot(along, np.exp(logs[model.event_index]), color=colour(0), linewidth=2, label=label)
    has_band = model.converged and not model.schema.grouping
    if level is not None and has_band and not model.fit_statistics.is_penalised.any():
        rows, offset = slices.rows({name: along})
        _, low, high = model.predict_interval(rows, level, offset, **errors)
        band = f"{100 * level:g}% band"
        ax.fill_between(along, low, high, color=colour(0), alpha=0.2, linewidth=0, label=band)
    if y is not None:
        observed = column_values(y)[0][slices.is_complete]
        is_share = observed.dtype.kind == "f" and ((observed > 0) & (observed < 1)).any()
        shown = _some_rows(len(values))
        ax.scatter(
            values[shown],
            observed[shown] if is_share else np.where(observed[shown] == model.event, *_RUGS),
            s=14 if is_share else 40,
            marker="o" if is_share else "|",
            color="0.25",
            alpha=0.8 if len(shown) < 300 else 0.3,
            linewidths=0.7,
            label="Observed",
            rasterized=len(shown) > 1000,
        )
    ax.axhline(0.5, **GUIDE)
    for before in np.flatnonzero(np.diff(log_odds >= 0)):
        step = along[before + 1] - along[before]
        left, right = log_odds[before : before + 2]
        crossing = along[before] + step * left / (left - right)
        # As many places as tell a thousandth of the range apart.
        places = max(0, int(np.ceil(3 - np.log10(np.ptp(along)))))
        ax.plot(crossing, 0.5, "o", color=colour(1), label=f"0.5 at {crossing:,.{places}f}")
    ax.set_ylim(-0.08, 1.08)
    ax.locator_params(axis="x", nbins=6)
    ax.legend(
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=4,
        fontsize="small",
        frameon=False,
        handlelength=1.2,
        handletextpad=0.5,
        columnspacing=1.2,
    )
    return ax


def event_name(model: Model) -> str:
    target = model.schema.target
    if target and model.data is not None and model.data.trials is not None:
        return target
    return f"{target} = {model.event}" if target else str(model.event)


def _span(values: np.ndarray) -> tuple[float, float]:
    """The range and a margin, which stops short of 0 so that a logarithm stays defined."""
    low, high = values.min(), values.max()
    margin = 0.04 * (high - low) or 0.5
    return max(low - margin, low / 2) if low >= 0 else low - margin, high + margin


def _some_rows(n_rows: int) -> np.ndarray:
    return np.random.default_rng(0).choice(n_rows, min(n_rows, MOST_POINTS), replace=False)
