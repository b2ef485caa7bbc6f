"""Coefficients: with their intervals, and along a range of penalties."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from jaxlogreg.inference.scores import CrossValidation
from jaxlogreg.plots.style import COLOURS, GUIDE, colour, legend_beside, plain, prepare
from jaxlogreg.results.model import Model
from jaxlogreg.results.models import Models
from jaxlogreg.results.outcomes import SCORES
from jaxlogreg.tabular.levels import suggest


def odds_ratios(
    model: Model,
    *,
    per: Mapping[str, float] | None = None,
    most: int = 25,
    level: float = 0.95,
    ax: Axes | None = None,
    **errors: Any,
) -> Axes:
    """Each term's odds ratio and its interval; of many terms, the `most` significant.

    `per` gives a term a step other than one unit, as in `{"income": 1000}`. Aliased and separated
    terms are left out, as are thresholds. `errors` are `cov`, `cluster` and `ci` of `table`.
    """
    if reason := why_no_odds(model):
        raise ValueError(f"odds_ratios {reason}")
    first = model.family.n_cuts or int(model.settings.fit_intercept)
    rows = model.rows(level=level, **errors)[first : first + len(model.feature_names)]
    for term in (per or {}).keys() - set(model.feature_names):
        raise ValueError(f"The model has no term {term!r}. {suggest(term, model.feature_names)}")
    steps = np.array([(per or {}).get(row["term"], 1) for row in rows])
    names = np.array(
        [
            plain(row["term"], 28) + f" per {step:,.12g}" * int(step != 1)
            for row, step in zip(rows, steps, strict=True)
        ]
    )
    keys = ("estimate", "conf_low", "conf_high", "statistic")
    estimate, low, high, statistic = (np.array([r[key] for r in rows], float) for key in keys)
    estimate, low, high = estimate * steps, low * steps, high * steps
    usable = np.flatnonzero(abs(estimate) < 100)
    if not len(usable):
        raise ValueError("No term has a finite odds ratio to draw")
    strength = np.where(np.isfinite(statistic), abs(statistic), abs(estimate))
    shown = np.sort(usable[np.argsort(-strength[usable])[:most]])
    has_intervals = bool(np.isfinite(low[shown]).any())
    label = "Odds ratio" + " of a higher class" * model.family.is_ordered
    ax = prepare(ax, label + f" with {100 * level:g}% interval" * has_intervals, "")
    heights = np.arange(len(shown))
    ax.hlines(heights, *np.exp(np.clip([low[shown], high[shown]], -100, 100)), color=colour(0))
    ax.plot(np.exp(estimate[shown]), heights, "o", color=colour(0), markersize=5)
    ax.axvline(1, **GUIDE)
    ax.set(xscale="log", ylim=(len(shown) - 0.4, -0.6))
    ax.set_yticks(heights, names[shown], fontsize="small")
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="y", color="0.93")
    ax.set_axisbelow(True)
    decades = np.ptp(np.log10(ax.get_xlim()))
    if decades < 0.6:
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    elif decades < 2.5:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.7g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    return ax


def why_no_odds(model: Model) -> str | None:
    if not model.family.has_odds:
        return f"needs the logit: {model.family.title} gives no odds ratios"
    if not (model.is_binary or model.family.is_ordered):
        return "needs a model of two classes, or an ordinal one"
    return None


def regularisation_path(
    path: Models, cv: CrossValidation | None = None, *, scale: Any = 1.0, ax: Axes | None = None
) -> Axes:
    """Each coefficient of `fit_path` against alpha, and with `cv` the chosen alpha.

    `scale` multiplies the coefficients: pass the columns' standard deviations to compare them.
    """
    if path.event_index is None:
        raise ValueError("regularisation_path needs models of two classes")
    unit = " × standard deviation" if np.ndim(scale) else ""
    ax = prepare(ax, "Penalty (alpha)", "Coefficient" + unit)
    coef, names = path.coef * scale, path.feature_names
    order = np.argsort(-abs(coef).max(0))
    rest = order[len(COLOURS) : 500]
    if len(rest):
        ax.plot(path.alpha, coef[:, rest], color="0.8", linewidth=0.7)
    for rank, column in enumerate(order[: len(COLOURS)]):
        ax.plot(path.alpha, coef[:, column], color=colour(rank), label=plain(names[column], 20))
    if cv is not None:
        ax.axvline(cv.best_alpha, **GUIDE, label="Best alpha")
    ax.set_xscale("log")
    legend_beside(ax)
    return ax


def cross_validation(cv: CrossValidation, *, ax: Axes | None = None) -> Axes:
    """The held-out score against alpha, from `fit_cv(...).cv`."""
    ax = prepare(ax, "Penalty (alpha)", f"Held-out {SCORES[cv.scoring]}")
    low, high = cv.mean - cv.standard_error, cv.mean + cv.standard_error
    ax.plot(cv.alphas, cv.mean, color=colour(0), linewidth=2, label="Mean of the folds")
    band: dict[str, Any] = {"color": colour(0), "alpha": 0.2, "linewidth": 0}
    ax.fill_between(cv.alphas, low, high, label="± 1 standard error", **band)
    ax.axvline(cv.best_alpha, **GUIDE, label=f"Best alpha: {cv.best_alpha:.3g}")
    largest = cv.one_standard_error_alpha
    ax.axvline(largest, color="0.55", linestyle=":", label=f"Within 1 s.e.: {largest:.3g}")
    ax.set_xscale("log")
    ax.legend(fontsize="small", edgecolor="none")
    return ax
