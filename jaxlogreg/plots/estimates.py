"""Coefficients: with their intervals, and along a range of penalties."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from jaxlogreg.inference.contrasts import change_between
from jaxlogreg.inference.labels import readable_labels
from jaxlogreg.inference.scores import CrossValidation
from jaxlogreg.inference.statistics import has_errors
from jaxlogreg.plots import sizes
from jaxlogreg.plots.style import COLOURS, GUIDE, colour, legend_beside, plain, prepare
from jaxlogreg.results.model import Model
from jaxlogreg.results.models import Models
from jaxlogreg.results.outcomes import SCORES
from jaxlogreg.tabular.levels import suggest

_NUMBERS = ("estimate", "conf_low", "conf_high", "statistic")


class _Row(NamedTuple):
    """On the scale of log-odds. `strength` is its size in the data, discounted if in doubt."""

    column: int
    term: str
    name: str
    estimate: float
    low: float
    high: float
    strength: float


def odds_ratios(
    model: Model,
    *,
    per: Mapping[str, float] | None = None,
    most: int = 25,
    level: float = 0.95,
    ax: Axes | None = None,
    **errors: Any,
) -> Axes:
    """Odds ratios with their intervals; of many, the `most` that matter most.

    `per` gives terms a step other than one unit, as in `{"income": 1000}`. By default each number
    gets a power of ten near its spread. A spline or polynomial is shown by its variable's 10th and
    90th percentile against its median. Aliased and separated terms are left out, as are thresholds.
    `errors` are `cov`, `cluster`, `survey_strata` and `ci` of `table`.
    """
    if reason := why_no_odds(model):
        raise ValueError(f"odds_ratios {reason}")
    for term in (per or {}).keys() - set(model.feature_names):
        raise ValueError(f"The model has no term {term!r}. {suggest(term, model.feature_names)}")
    rows = [own for own in _rows(model, per, errors | {"level": level}) if abs(own.estimate) < 100]
    if not rows:
        raise ValueError("No term has a finite odds ratio to draw")
    shown = _strongest(rows, most)
    estimate, low, high = np.array([own[3:6] for own in shown]).T
    has_intervals = bool(np.isfinite(low).any())
    label = "Odds ratio" + " of a higher class" * model.family.is_ordered
    label += f" with {100 * level:g}% interval" * has_intervals
    ax = prepare(
        ax, label + f"\n{len(shown)} of {len(rows):,} shown" * (len(shown) < len(rows)), ""
    )
    heights = np.arange(len(shown))
    ax.hlines(heights, *np.exp(np.clip([low, high], -100, 100)), color=colour(0))
    ax.plot(np.exp(estimate), heights, "o", color=colour(0), markersize=5)
    ax.axvline(1, **GUIDE)
    ax.set(xscale="log", ylim=(len(shown) - 0.4, -0.6))
    if has_intervals:
        _cut_vague(ax, estimate, low, high)
    ax.set_yticks(heights, [own.name for own in shown], fontsize="small")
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


def _rows(model: Model, per: Mapping[str, float] | None, options: dict[str, Any]) -> Iterator[_Row]:
    first, names = model.family.n_cuts or int(model.settings.fit_intercept), model.feature_names
    X, labels, basis = (
        sizes.some_rows(model),
        readable_labels(model)[1:],
        sizes.basis_columns(model),
    )
    spread = np.ones(len(names)) if X is None else sizes.spread(X)
    if per is None and X is not None:
        per = dict(zip(names, sizes.round_steps(X), strict=True))

    def row(column: int, name: str, found: Any, step: float, unit: float) -> _Row:
        estimate, low, high, z = (found[own] for own in _NUMBERS)
        strength = abs(estimate) * unit
        if np.isfinite(z):  # At the interval's nearer end. Those that reach 0 go by z.
            sure = strength * (1 - 2 / max(abs(z), 2)) + 1e-9 * abs(z)
            strength = abs(z) if X is None else sure
        low, high = sorted([step * low, step * high])
        return _Row(column, labels[column].term, name, step * estimate, low, high, strength)

    for column, found in enumerate(model.rows(**options)[first : first + len(names)]):
        if column not in basis:
            step, name = (per or {}).get(names[column], 1), plain(labels[column].text, 36)
            yield row(
                column, name + f" per {step:,.12g}" * int(step != 1), found, step, spread[column]
            )
    options.pop("ci", None)
    has_any = has_errors(model.result, model.fit_statistics.is_penalised).all()
    has_any &= not model.fit_statistics.is_ambiguous.any()
    for name, (column, (middle, *others)) in sizes.curve_points(
        model, basis, options.get("data")
    ).items():
        for value in others:
            sides = {name: value}, {name: middle}
            if has_any:
                found = model.contrast(*sides, **options).iloc[0]
            else:
                change, shift = change_between(model.schema, *sides)
                found = dict.fromkeys(_NUMBERS, np.nan) | {"estimate": model.coef @ change + shift}
            # As for a level that holds a fifth of the rows.
            yield row(column, f"{plain(name, 24)}: {value:,.12g} vs {middle:,.12g}", found, 1, 0.4)


def _strongest(rows: list[_Row], most: int) -> list[_Row]:
    """In the table's order. Each further row of a term counts for less, so that one category's
    levels do not crowd out the other variables."""
    seen, worth = Counter[str](), {}
    for own in sorted(rows, key=lambda own: -own.strength):
        seen[own.term] += 1
        worth[id(own)] = own.strength / np.sqrt(seen[own.term])
    kept = {id(own) for own in sorted(rows, key=lambda own: -worth[id(own)])[:most]}
    return sorted((own for own in rows if id(own) in kept), key=lambda own: own.column)


def _cut_vague(ax: Axes, estimate: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """A rare level's wide interval gets an arrow at the edge, and does not squeeze the others."""
    widths = high - low
    is_firm = widths <= 4 * np.nanmedian(widths)
    ends = np.r_[0, low[is_firm], high[is_firm], estimate]
    edges = np.array([ends.min(), ends.max()]) + 0.06 * np.ptp(ends) * np.array([-1, 1])
    ax.set_xlim(*np.exp(edges.clip(-100, 100)))
    for edge, is_cut, arrow in zip(
        ax.get_xlim(), (low < edges[0], high > edges[1]), "<>", strict=True
    ):
        if len(rows := np.flatnonzero(is_cut)):
            ax.plot([edge] * len(rows), rows, arrow, color=colour(0), markersize=4, clip_on=False)


def why_no_odds(model: Model) -> str | None:
    if not model.family.has_odds:
        return f"needs the logit: {model.family.title} gives no odds ratios"
    if not (model.is_binary or model.family.is_ordered):
        return "needs a model of two classes, or an ordinal one"
    return None


def regularisation_path(
    path: Models, cv: CrossValidation | None = None, *, scale: Any = None, ax: Axes | None = None
) -> Axes:
    """Each term of `fit_path` against alpha, and with `cv` the chosen alpha.

    A term is drawn as the standard deviation of its part of the log-odds, so a category or a spline
    is one line. With `scale`, each coefficient is drawn instead, multiplied by that.
    """
    if path.event_index is None:
        raise ValueError("regularisation_path needs models of two classes")
    if scale is None and (X := sizes.some_rows(path)) is not None:
        label, (names, coef) = (
            "Log-odds per standard deviation",
            sizes.by_term(path, X),
        )
    else:
        label = "Coefficient" + " × standard deviation" * bool(np.ndim(scale))
        names = [own.text for own in readable_labels(path)[1:]]
        coef = path.coef * (1 if scale is None else scale)
    ax = prepare(ax, "Penalty (alpha)", label)
    order = np.argsort(-abs(coef).mean(0))
    rest = order[len(COLOURS) : 500]
    if len(rest):
        ax.plot(path.alpha, coef[:, rest], color="0.8", linewidth=0.7)
    for rank, column in enumerate(order[: len(COLOURS)]):
        ax.plot(path.alpha, coef[:, column], color=colour(rank), label=plain(names[column], 24))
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
