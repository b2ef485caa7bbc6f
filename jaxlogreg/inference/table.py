"""The table of terms, as plain columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import pandas as pd

from jaxlogreg.families import Family
from jaxlogreg.inference import robust
from jaxlogreg.inference.distributions import critical_value, t_p_values
from jaxlogreg.inference.fitted import Fitted, shown_columns, term_names
from jaxlogreg.inference.statistics import has_errors
from jaxlogreg.inputs.keywords import checking_keywords
from jaxlogreg.planning.result import Result
from jaxlogreg.solvers.status import Status
lazy from jaxlogreg.inference.likelihood_ratio import profile_columns

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class TableOptions:
    cov: str | None = None
    cluster: Any = None
    ci: str = "wald"
    level: float = 0.95
    reference: Any = None
    data: Any = None
    survey_strata: Any = None

    def __post_init__(self) -> None:
        robust.check_kind(self.cov, self.cluster, self.survey_strata)
        critical_value(self.level)
        if self.ci not in ("wald", "profile"):
            raise ValueError(f"ci must be 'wald' or 'profile', not {self.ci!r}")

    @property
    def has_design(self) -> bool:
        return self.cluster is not None or self.survey_strata is not None


table_options = checking_keywords(TableOptions)


def reference_index(model: Fitted, reference: Any) -> int:
    if reference is None:
        return 0
    if not model.family.has_shift:
        raise ValueError("reference applies to softmax models; for two classes, fit with event=")
    if reference not in (classes := model.classes.tolist()):
        raise ValueError(f"reference is {reference!r}, but the classes are {classes}")
    if classes.index(reference) and (model.result.divergence != 0).any():
        raise ValueError(
            "Separated terms are known only against the first class. Make y a categorical "
            f"that starts with {reference!r}, and fit again."
        )
    return classes.index(reference)


def estimates(result: Result, family: Family, reference: int | None = 0) -> np.ndarray:
    """(M, K, 1 + d): ±inf where separated, NaN where aliased; softmax's against a class."""
    theta = family.reported(result.theta)
    theta = theta if reference is None else family.against_reference(theta, reference)
    with np.errstate(invalid="ignore"):
        theta = np.where(result.divergence == 0, theta, result.divergence * np.inf)
    has_none = (result.status == Status.INVALID) | (result.status == Status.ONE_CLASS)
    return np.where(result.aliased[:, None] | has_none[:, None, None], np.nan, theta)


def found_estimates(result: Result, family: Family) -> np.ndarray:
    """As `estimates`, against no class, and NaN for a fit that did not finish."""
    return np.where(
        has_errors(result, False)[:, None, None], estimates(result, family, None), np.nan
    )


def wald_columns(
    estimate: np.ndarray, std_error: np.ndarray, level: float, df: float = np.inf
) -> Columns:
    with np.errstate(all="ignore"):
        std_error = np.where(np.isfinite(estimate), std_error, np.nan)
        z, reach = estimate / std_error, critical_value(level, df) * std_error
        return {
            "estimate": estimate,
            "std_error": std_error,
            "statistic": z,
            "p_value": t_p_values(z, df),
            "conf_low": estimate - reach,
            "conf_high": estimate + reach,
        }


def arranged(numbers: Columns, model: Any, reference: int | None) -> Columns:
    """Arrays (M, K, 1 + d) as columns, by model, then class, then term."""
    shape, shown, family = numbers["estimate"].shape, shown_columns(model), model.family
    classes = model.classes.reshape(-1, family.n_classes)
    names = [term_names(model, own) for own in (classes if family.is_ordered else [None])]
    labels = {"term": np.broadcast_to(np.array(names, object).reshape(-1, 1, shape[2]), shape)}
    if family.n_predictors > 1:
        labels = {"class": np.broadcast_to(classes.reshape(*shape[:2], 1), shape), **labels}
    outputs = np.arange(shape[1]) != (reference if family.has_shift else None)
    return {name: own[:, outputs][..., shown].ravel() for name, own in (labels | numbers).items()}


def term_table(
    model: Fitted, options: TableOptions, with_errors: bool = True
) -> tuple[Columns, str, float]:
    """The columns, what kind of standard errors they hold, and the degrees of freedom of those."""
    numbers, kind, df = term_numbers(model, options, with_errors)
    return arranged(numbers, model, reference_index(model, options.reference)), kind, df


def term_numbers(
    model: Fitted, options: TableOptions, with_errors: bool = True
) -> tuple[Columns, str, float]:
    """As `term_table`, with each column still (M, K, 1 + d)."""
    known, reference = model.fit_statistics, reference_index(model, options.reference)
    std_error, kind, df = known.std_errors, robust.default_kind(known), known.error_df
    is_other = options.cov not in (None, kind) or options.has_design
    is_ordinary = has_errors(model.result, known.is_penalised) & with_errors
    if is_other or (known.lacks_errors & is_ordinary).any() or (reference and is_ordinary.all()):
        covariance, kind, _, df = robust.choose(
            model, options.cov, options.cluster, options.data, options.survey_strata
        )
        std_error = covariance.std_errors(model.family, reference)
    estimate = estimates(model.result, model.family, reference)
    numbers = wald_columns(estimate, std_error, options.level, df)
    if options.ci == "profile":
        if kind != "classical" or reference:
            raise ValueError(
                "ci='profile' rests on the likelihood against the first class, so it does not go "
                "with robust errors, clusters, sampling weights or another reference"
            )
        numbers |= profile_columns(model, numbers, options.level, options.data)
    return numbers, kind, df


def odds_ratios(columns: Columns) -> Columns:
    labels = {name: columns[name] for name in ("model", "class", "term") if name in columns}
    with np.errstate(over="ignore", under="ignore"):
        low, high = np.exp(columns["conf_low"]), np.exp(columns["conf_high"])
        numbers = {"odds_ratio": np.exp(columns["estimate"]), "conf_low": low, "conf_high": high}
    return labels | numbers | {"p_value": columns["p_value"]}


def as_rows(columns: Columns) -> list[dict[str, Any]]:
    lists = [values.tolist() for values in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def as_frame(columns: Columns) -> Any:
    return pd.DataFrame(columns)
