"""The pictures that suit a fit or a comparison, for a report."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
lazy import matplotlib
lazy from matplotlib.figure import Figure

from jaxlogreg import plots
from jaxlogreg.cli import terminal
from jaxlogreg.cli.findings import Findings
from jaxlogreg.inputs.arrays import is_sparse
from jaxlogreg.plots.estimates import why_no_odds
from jaxlogreg.plots.slices import number_columns, why_no_slices
from jaxlogreg.plots.solvers import why_no_surface
from jaxlogreg.plots.style import COLOURS, SIZE
from jaxlogreg.results.model import Model

MOST_CURVES = 4
_HELD = " Other columns are at their median or commonest level."


class Picture(NamedTuple):
    caption: str
    draw: Callable[..., Any]
    height: float = SIZE[1]


def of_fit(found: Findings) -> Iterator[Picture]:
    model, rows = found.model, found.rows
    grouping = model.schema.grouping
    if rows is not None and not is_sparse(rows.X) and not why_no_slices(model):
        yield from _of_columns(found, rows.X, rows.labels)
    n_finite = len(set(model.feature_names) - {*model.separated, *model.aliased})
    if n_finite > 1 and not why_no_odds(model):
        yield Picture(
            "Odds ratios per unit or per the step shown, or against the reference level.",
            partial(plots.odds_ratios, model, **found.errors),
            max(SIZE[1], 1 + 0.19 * min(len(model.feature_names), 25)),
        )
    if model.is_binary and (outcomes := found.test or found.training):
        which = "held-out" if found.test else "fitted"
        ranking = outcomes.by_probability[0]
        is_event = np.repeat([True, False], len(ranking.scores))
        observed = is_event, np.tile(ranking.scores, 2), np.r_[ranking.events, ranking.others]
        yield Picture(f"ROC curve on the {which} rows.", partial(plots.roc, *observed))
        # A stratum's probabilities add up to 1, however many events it has.
        if not (grouping and grouping.kind == "strata"):
            yield Picture(
                f"Calibration on the {which} rows, in up to ten groups, with 95% intervals.",
                partial(plots.calibration, *observed),
            )
    if found.path:
        draw = partial(plots.regularisation_path, found.path, model.cv)
        yield Picture("The terms as the penalty grows.", draw)
    if model.cv:
        yield Picture("Cross-validation of the penalty.", partial(plots.cross_validation, model.cv))
    if not (model.converged and model.is_binary):
        draw = partial(plots.convergence, {model.settings.solver: model})
        yield Picture("How the solver went.", draw)


def _of_columns(found: Findings, X: Any, labels: Any) -> Iterator[Picture]:
    model, encoder = found.model, found.model.schema.encoder
    assert encoder is not None and model.data is not None
    names = [name for name in number_columns(model) if X[name].n_unique() > 2]
    group = " The group's effect is 0." * bool(model.schema.grouping)
    if labels is None and model.data.trials is None and found.training:
        labels = model.classes[found.training.shares.argmax(1)]
    if len(names) == 2 and labels is not None and len(model.classes) <= len(COLOURS):
        yield Picture(
            "The rows by class, and the decision boundary."
            + _HELD * (len(encoder.variables) > 2)
            + group,
            partial(plots.decision_boundary, model, X, labels, names),
        )
    if model.is_binary and len(names) <= MOST_CURVES:
        errors = {name: value for name, value in found.errors.items() if name != "ci"}
        observed = model.data.labels.y if labels is None else labels
        for name in names:
            yield Picture(
                f"The fitted probability along {name}."
                + _HELD * (len(encoder.variables) > 1)
                + group,
                partial(plots.probability_curve, model, X, observed, name, **errors),
            )


def of_comparison(models: dict[str, Model]) -> Iterator[Picture]:
    if not models:
        return
    yield Picture("Convergence by iteration.", partial(plots.convergence, models))
    if not why_no_surface(next(iter(models.values()))):
        yield Picture(
            "Each solver's path over two coefficients. The contours show the cost with any other "
            "coefficients at their best.",
            partial(plots.cost_surface, models),
        )


def as_images(pictures: Iterator[Picture]) -> Iterator[tuple[str, str]]:
    """Each caption, with its picture as base64 SVG."""
    for caption, draw, height in pictures:
        figure, svg = Figure((SIZE[0], height), layout="constrained"), io.BytesIO()
        # Text stays text, so the browser's fonts supply any script.
        with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            try:
                draw(ax=figure.add_subplot())
            except ValueError as error:
                terminal.tell(f"The report lacks a picture. {caption} {error}")
                continue
            figure.savefig(svg, format="svg", dpi=200, metadata={"Date": None})
        yield caption, base64.b64encode(svg.getvalue()).decode()
