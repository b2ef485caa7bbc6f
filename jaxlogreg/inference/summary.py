"""What a model's summary says."""

import math
from collections.abc import Iterator

import numpy as np

from jaxlogreg.families import Family
from jaxlogreg.inference import group_summary
from jaxlogreg.inference.display import Summary
from jaxlogreg.inference.distributions import ChiSquare
from jaxlogreg.inference.fitted import Fitted, shown_columns
from jaxlogreg.inference.labels import readable_labels
from jaxlogreg.inference.statistics import has_errors
from jaxlogreg.inference.table import (
    Columns,
    TableOptions,
    odds_ratios,
    reference_index,
    term_table,
)
from jaxlogreg.inference.training import ChangedData
from jaxlogreg.inputs.weights import AMBIGUOUS_WEIGHTS
from jaxlogreg.solvers.status import Status

MOST_PENALISED_ROWS = 200

_WEIGHTS = {
    "": "none",
    "frequency": "frequency (each counts as that many rows)",
    "sampling": "sampling",
    "ambiguous": "whole numbers of an unstated kind",
}
_ENDINGS = {
    Status.CONVERGED: "converged in {}",
    Status.MAX_ITER: "NOT CONVERGED: stopped at the limit of {}",
    Status.STALLED: "NOT CONVERGED: stalled after {}",
    Status.SEPARATED: "separated: no finite optimum, found in {}",
    Status.ONE_CLASS: "NOT FITTED: a class has no rows",
    Status.INVALID: "NOT FITTED: the data is invalid",
}


def summarise(model: Fitted, options: TableOptions) -> Summary:
    known = model.fit_statistics
    if (known.is_lost & np.isnan(known.loss)).any():
        raise ChangedData
    is_plain = options.cov is None and not options.has_design and options.ci == "wald"
    is_ordinary = bool(has_errors(model.result, known.is_penalised).any())
    has_any = is_ordinary and not known.is_ambiguous[0]
    columns, kind, df = term_table(model, options, with_errors=has_any or not is_plain)
    labels = np.array([own.text for own in readable_labels(model)], object)
    columns["term"] = np.resize(labels[shown_columns(model)], len(columns["term"]))
    notes = list(_notes(model, options, labels))
    if not is_ordinary and len(columns["term"]) > MOST_PENALISED_ROWS:
        sizes = abs(columns["estimate"])
        sizes[: model.family.n_cuts] = np.inf
        shown = np.sort(np.argsort(-sizes, kind="stable")[:MOST_PENALISED_ROWS])
        columns = {name: values[shown[sizes[shown] != 0]] for name, values in columns.items()}
        notes.append(
            f"Shown are the {len(columns['term'])} largest of {len(sizes):,} estimates, of which "
            f"{np.count_nonzero(sizes):,} are not zero. The table holds them all."
        )
    about = list(_about(model, options))
    if has_any:
        about.append(("Standard errors", kind if kind == "classical" else f"sandwich ({kind})"))
        method = "Wald" if options.ci == "wald" else "profile likelihood"
        method += ", of the log-odds and of the odds ratio (OR)" * model.family.has_odds
        about.append(("Intervals", f"{100 * options.level:g}% {method}"))
    cells = _cells(columns, options.level, has_any, model.family, "z" if df == np.inf else "t")
    measures = list(_measures(model, kind))
    title = group_summary.title(model) + " with Firth's bias reduction" * bool(
        model.result.is_firth[0]
    )
    return Summary(title, about, cells, 1 + ("class" in columns), measures, notes)


def _about(model: Fitted, options: TableOptions) -> Iterator[tuple[str, str]]:
    known, settings, labels = model.fit_statistics, model.settings, model.classes.tolist()
    if model.schema.formula is not None:
        yield "Formula", model.schema.formula
    if model.event_index is not None:
        yield "Event", f"{labels[model.event_index]} (against {labels[1 - model.event_index]})"
    elif model.family.has_shift:
        yield "Reference class", str(labels[reference_index(model, options.reference)])
    n_dropped = int(known.n_dropped[0])
    left_out = f" ({_count(n_dropped, 'row')} with missing values left out)" * bool(n_dropped)
    yield "Observations", f"{known.n_obs[0]:,.0f}{left_out}"
    yield from group_summary.about(model)
    yield "Weights", _WEIGHTS[str(known.weight_kind[0])]
    if settings.alpha:
        chosen = ", chosen by cross-validation" * (model.cv is not None)
        yield "Penalty", f"alpha {settings.alpha:.6g}{chosen}; l1_ratio {settings.l1_ratio:g}"
    ending = _ENDINGS.get(Status(model.result.status.max()), "NOT CONVERGED after {}")
    if not model.family.is_convex:
        ending = ending.replace("converged in", "a local optimum, found in")
    yield "Solver", ending.format(_count(int(model.result.n_iter.max()), "iteration"))
    yield "Cost", f"{model.result.cost.sum():.7g}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def _ratios(values: np.ndarray, digits: int) -> list[str]:
    """With more digits for a ratio that would look like 1, as that for one dollar does."""

    def shown(value: float) -> str:
        texts = (format(value, f".{own}g") for own in range(digits, 10))
        return next((own for own in texts if own != "1"), "1")

    return ["" if math.isnan(value) else shown(value) for value in values.tolist()]


def _cells(
    columns: Columns, level: float, has_any_errors: bool, family: Family, statistic: str
) -> list[list[str]]:
    def shown(values: np.ndarray, form: str) -> list[str]:
        return ["" if math.isnan(value) else format(value, form) for value in values.tolist()]

    cells: dict[str, list[str]] = {
        name: list(map(str, columns[name])) for name in columns if name in ("class", "term")
    }
    estimates = [cell or "NA" for cell in shown(columns["estimate"], ".6g")]
    cells["log-odds" if family.has_odds else "estimate"] = estimates
    ends = {f"{50 - 50 * level:g}%": "conf_low", f"{50 + 50 * level:g}%": "conf_high"}
    if has_any_errors:
        cells["std. error"] = shown(columns["std_error"], ".6g")
        cells[statistic] = shown(columns["statistic"], ".2f")
        cells["p"] = [
            "<1e-300" if cell == "0" else cell for cell in shown(columns["p_value"], ".3g")
        ]
        cells |= {name: shown(columns[own], ".4g") for name, own in ends.items()}
    if family.has_odds:
        odds, is_cut = odds_ratios(columns), np.arange(len(estimates)) < family.n_cuts
        for name in ("odds_ratio", "conf_low", "conf_high"):
            odds[name] = np.where(is_cut, np.nan, odds[name])
        cells["odds ratio"] = _ratios(odds["odds_ratio"], 5)
        if has_any_errors:
            cells |= {f"OR {name}": _ratios(odds[own], 4) for name, own in ends.items()}
    return [list(cells), *map(list, zip(*cells.values(), strict=True))]


def _measures(model: Fitted, kind: str) -> Iterator[tuple[str, str]]:
    known = model.fit_statistics
    if len(known.deviance) > 1:
        pairs = zip(model.classes.tolist(), known.deviance, known.null_deviance, strict=True)
        for label, deviance, null in pairs:
            yield f"Deviance, {label} against the rest", f"{deviance:.2f} (null {null:.2f})"
        return
    deviance, null, n_parameters = known.deviance[0], known.null_deviance[0], known.n_parameters[0]
    if not model.family.is_likelihood:
        yield "Summed loss", f"{deviance / 2:.3f} (without the columns, {null / 2:.3f})"
        return
    n_outputs, kind_of_groups = model.family.n_contrasts, getattr(model.schema.grouping, "kind", "")
    n_null = (len(model.classes) - 1) * (model.settings.fit_intercept or kind_of_groups == "absorb")

    def freedom(used: int) -> str:
        left = n_outputs * known.n_obs[0] - used
        return (
            ""
            if known.is_penalised[0] or known.is_ambiguous[0]
            else f" on {left:,.0f} degrees of freedom"
        )

    if has_likelihood := not model.family.has_soft_labels:
        yield "Log-likelihood", f"{known.log_likelihood[0]:.3f}"
    yield "Deviance", f"{deviance:.3f}{freedom(n_parameters)}"
    yield "Null deviance", f"{null:.3f}{freedom(n_null)}"
    if has_likelihood and not known.is_penalised[0]:
        yield "AIC", f"{known.aic[0]:.3f}"
        if not known.is_ambiguous[0]:
            yield "BIC", f"{known.bic[0]:.3f}"
    yield "Pseudo-R² (McFadden)", f"{known.pseudo_r2[0]:.4f}"
    is_maximum = has_errors(model.result, known.is_penalised)[0] and not model.result.is_firth[0]
    is_likelihood = kind == "classical" and not (known.is_sampling | known.is_ambiguous)[0]
    yield from group_summary.measures(model)
    is_likelihood &= kind_of_groups != "random_intercept" and not model.family.needs_sandwich
    if is_maximum and is_likelihood and (df := int(n_parameters - n_null)):
        yield "Likelihood-ratio test", ChiSquare.of(max(null - deviance, 0), df).in_words()


def _notes(model: Fitted, options: TableOptions, labels: np.ndarray) -> Iterator[str]:
    result, known = model.result, model.fit_statistics

    def named(chosen: np.ndarray) -> str:
        return ", ".join(labels[chosen])

    if result.aliased.any():
        yield f"Aliased, as a combination of earlier terms: {named(result.aliased.any(0))}."
    if (diverges := (result.divergence != 0).any((0, 1))).any():
        yield (
            f"Separated, with infinite estimates: {named(diverges)}. The other terms come from "
            "the rows that overlap. Firth's method or a penalty gives finite estimates."
        )
    if known.is_penalised.any():
        yield "A penalty or bounds bias the estimates, so there are no errors or p-values."
    elif not has_errors(result, known.is_penalised).all():
        yield "A fit that did not converge has no standard errors or p-values."
    elif known.is_ambiguous.any():
        yield AMBIGUOUS_WEIGHTS
    yield from group_summary.notes(model)
    if known.is_sampling.any():
        yield "The likelihood and the deviances use the sampling weights as given."
    if result.is_firth.any():
        yield (
            "The intervals and p-values come from the penalised likelihood."
            if options.ci == "profile"
            else "With few events, profile intervals and their p-values are better than these."
        )
