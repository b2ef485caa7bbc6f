"""Several models in one table, as a paper shows them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
lazy import pandas as pd

from jaxlogreg.inference import display, group_summary
from jaxlogreg.inference.fitted import shown_columns
from jaxlogreg.inference.labels import readable_labels
from jaxlogreg.inference.table import TableOptions, odds_ratios, term_numbers
from jaxlogreg.inputs.keywords import checking_keywords
from jaxlogreg.results.model import Model

_SCALES = ("odds_ratio", "estimate")


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` returns. Every row has a label, and then a text for each model."""

    header: list[str]
    rows: list[list[str]]
    statistics: list[list[str]]

    @property
    def _cells(self) -> list[list[str]]:
        return [self.header, *self.rows, *self.statistics]

    def __str__(self) -> str:
        lines = display.text_table(self._cells, 1)
        lines.insert(1 + len(self.rows), "")
        return "\n".join(lines)

    __repr__ = __str__

    def to_markdown(self) -> str:
        return display.markdown_table(self._cells, 1)

    def to_html(self) -> str:
        return display.html_table(self._cells, 1)

    _repr_html_ = to_html

    def to_latex(self) -> str:
        """A `tabular`, which needs no package."""
        return display.latex_table([[self.header], self.rows, self.statistics], 1)

    def to_frame(self) -> Any:
        """The same texts in a pandas frame, with the labels as its index."""
        body = self._cells[1:]
        labels = pd.Index([row[0] for row in body], name="term")
        return pd.DataFrame([row[1:] for row in body], labels, self.header[1:])


@checking_keywords
def compare(
    models: Mapping[Any, Model], *, scale: str | None = None, level: float = 0.95, digits: int = 2
) -> Comparison:
    """Models side by side, each with its own default errors.

    Args:
        models: By the names that head their columns.
        scale: "odds_ratio" with intervals, or "estimate" with standard errors. By default the
            first, if every model has odds ratios.
        level: The intervals' coverage.
        digits: Decimals. A number that they would show as 0 gets two significant digits.
    """
    if not isinstance(models, Mapping) or not all(isinstance(m, Model) for m in models.values()):
        raise TypeError("models must be a dict of models by name, like {'crude': a, 'adjusted': b}")
    if not models:
        raise ValueError("There are no models to compare")
    if scale not in (None, *_SCALES):
        raise ValueError(f"scale must be 'odds_ratio' or 'estimate', not {scale!r}")
    if not isinstance(digits, Integral) or not 0 <= digits <= 15:
        raise ValueError(f"digits must be a whole number from 0 to 15, not {digits!r}")
    without = [name for name, model in models.items() if not model.family.has_odds]
    if without and scale == "odds_ratio":
        raise ValueError(f"The model {without[0]!r} has no odds ratios. Use scale='estimate'.")
    as_odds = not without and scale != "estimate"
    terms: dict[tuple[str, str], dict[str, list[str]]] = {}
    statistics: dict[str, list[str]] = {}
    for place, model in enumerate(models.values()):
        numbers, kind, _ = term_numbers(model, TableOptions(level=level))
        for key, label, cell in _entries(model, numbers, as_odds, digits):
            terms.setdefault(key, {}).setdefault(label, [""] * len(models))[place] = cell
        for label, cell in _statistics(model, kind):
            statistics.setdefault(label, [""] * len(models))[place] = cell
    classes = list(dict.fromkeys(own for own, _ in terms))
    rows = [["", *[f"OR ({100 * level:g}% CI)" if as_odds else "Estimate (SE)"] * len(models)]]
    for key in sorted(terms, key=lambda key: classes.index(key[0])):
        rows += [[key[0] + label, *cells] for label, cells in terms[key].items()]
    below = [[label, *cells] for label, cells in statistics.items() if any(cells)]
    return Comparison(["", *map(str, models)], rows, below)


def _entries(
    model: Model, numbers: dict[str, np.ndarray], as_odds: bool, digits: int
) -> Iterator[tuple[tuple[str, str], str, str]]:
    """Each row's class and term, its label and its cell."""
    family, labels, classes = model.family, readable_labels(model), model.classes.tolist()
    if as_odds:
        numbers = odds_ratios(numbers)
    names = ("odds_ratio", "conf_low", "conf_high") if as_odds else ("estimate", "std_error")
    by_class = np.stack([numbers[name].reshape(-1, len(labels)) for name in names], -1)
    for index in range(family.has_shift, len(by_class)):
        against = classes[0] if family.has_shift else "the rest"
        prefix = f"{classes[index]} vs {against}, " if len(by_class) > 1 else ""
        for column in shown_columns(model):
            if as_odds and not 0 < column <= model.schema.n_columns:
                continue  # an intercept or a threshold is no ratio
            label, values = labels[column], by_class[index, column].tolist()
            if label.reference is not None:
                yield (prefix, label.term), label.reference, "1 (ref.)" if as_odds else "0 (ref.)"
            first, *rest = (_number(own, digits) for own in values)
            spread = "" if set(rest) == {"NA"} else f" ({', '.join(rest)})"
            yield (prefix, label.term), label.text, first + spread


def _number(value: float, digits: int) -> str:
    if math.isnan(value):
        return "NA"
    is_plain = value == 0 or 0.5 * 10.0**-digits <= abs(value) < 1e6
    return format(value, f".{digits}f" if is_plain else ".2g")


def _statistics(model: Model, kind: str) -> Iterator[tuple[str, str]]:
    known = model.fit_statistics
    yield "Observations", f"{model.n_obs:,}"
    for label, values, form in (
        ("Log-likelihood", known.log_likelihood, ".2f"),
        ("AIC", known.aic, ".2f"),
        ("BIC", known.bic, ".2f"),
        ("Pseudo-R² (McFadden)", known.pseudo_r2, ".3f"),
    ):
        yield label, "" if np.isnan(values).all() else ", ".join(format(v, form) for v in values)
    yield "Standard errors", "none" if np.isnan(known.std_errors).all() else kind
    # What a reader would not assume.
    title = group_summary.title(model)
    yield "Model", title if title != "Logistic regression" else ""
    yield (
        "Penalty",
        "Firth" if model.result.is_firth.any() else "yes" * bool(known.is_penalised.any()),
    )
    yield "Status", "" if model.converged else model.status
    if model.schema.grouping and model.schema.grouping.is_random:
        yield "Groups' standard deviation", f"{model.group_sd:.3g}"
