"""What is reported of a model's groups."""

from collections.abc import Iterator

import numpy as np

from jaxlogreg.inference.distributions import ChiSquare
from jaxlogreg.inference.fitted import Fitted, require_errors
from jaxlogreg.inference.statistics import has_errors
from jaxlogreg.inputs.grouping import KINDS, Grouping

FEW_ROWS = 10
"""With fewer to an absorbed level, the estimates' bias is worth a note."""


def _random(model: Fitted, wanted: str) -> Grouping:
    if not (model.schema.grouping and model.schema.grouping.is_random):
        raise AttributeError(f"Only a model with a random intercept has {wanted}")
    return model.schema.grouping


def group_sd(model: Fitted) -> float:
    _random(model, "group_sd")
    return float(model.result.theta[0, 0, -1])


def intraclass_correlation(model: Fitted) -> float:
    _random(model, "icc")
    variance = group_sd(model) ** 2
    return variance / (variance + model.family.latent_variance)


def group_test(model: Fitted) -> ChiSquare:
    pooled_loss = _random(model, "group_test").facts["pooled_loss"]
    require_errors(model, "likelihood-ratio test")
    gain = max(pooled_loss - float(model.fit_statistics.loss[0]), 0) if group_sd(model) else 0.0
    return ChiSquare.at_edge(2 * gain, 1)


def title(model: Fitted) -> str:
    if (grouping := model.schema.grouping) is None:
        return model.family.title
    if grouping.kind == "strata":
        return "Conditional logistic regression"
    return f"{model.family.title} with {KINDS[grouping.kind]}"


def about(model: Fitted) -> Iterator[tuple[str, str]]:
    if (grouping := model.schema.grouping) is None:
        return
    facts = grouping.facts
    counts = zip(grouping.names, facts["n_levels"], strict=True)
    if grouping.kind == "strata":
        yield (
            "Strata",
            f"{facts['n_levels'][0]:,}, of which {facts['without_both']:,} lack an outcome",
        )
    elif grouping.is_random:
        yield "Groups", f"{facts['n_levels'][0]:,} of {grouping.names[0]}"
        yield "Quadrature", f"adaptive Gauss-Hermite, {facts['nodes']} points"
    else:
        for (name, count), effects in zip(counts, grouping.effects, strict=True):
            n_left_out = np.count_nonzero(np.isnan(effects))
            yield "Absorbed", f"{name}: {count - n_left_out:,} levels, and {n_left_out:,} left out"
        yield "Left out", f"{facts['rows_left_out']:,} rows of levels with only one outcome"


def measures(model: Fitted) -> Iterator[tuple[str, str]]:
    if model.schema.grouping and model.schema.grouping.is_random:
        yield "Groups' standard deviation", f"{group_sd(model):.6g}"
        yield "Intraclass correlation", f"{intraclass_correlation(model):.4f}"
        if has_errors(model.result, model.fit_statistics.is_penalised)[0]:
            yield "Against no random intercept", group_test(model).in_words()


def notes(model: Fitted) -> Iterator[str]:
    if (grouping := model.schema.grouping) and grouping.kind == "absorb":
        known = model.fit_statistics
        most = max(np.count_nonzero(~np.isnan(own)) for own in grouping.effects)
        if known.total_weight[0] - grouping.facts["rows_left_out"] < FEW_ROWS * most:
            yield (
                "With so few rows to a level, absorbed effects bias the estimates away from zero. "
                "The conditional logit, strata(), has no such bias."
            )
