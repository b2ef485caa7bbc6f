"""What a model predicted for a file's rows, beside what happened."""

from typing import Any

import numpy as np
import polars as pl

from jaxlogreg.cli.new_rows import predictors
from jaxlogreg.families.within import log_odds_within
from jaxlogreg.results.model import Model
from jaxlogreg.results.outcomes import Outcomes, class_shares
from jaxlogreg.results.truth import read_outcomes


def of_training(model: Model, weights: np.ndarray | None) -> Outcomes:
    """`weights` are the file's: the model's own include any class weights."""
    data = model.data
    assert data is not None
    eta = data.X @ model.coef.T + model.intercept + (0 if data.offset is None else data.offset)
    if grouping := model.schema.grouping:
        if grouping.kind == "strata":
            eta = log_odds_within(eta, data.groups[0].codes)
        for effects, labels in zip(grouping.effects, data.groups, strict=False):
            eta = eta + effects[labels.codes]
    kept = ~np.isnan(eta) if grouping else slice(None)  # An absorbed level may have no effect.
    weights = np.ones(len(eta)) if weights is None else weights
    weights = weights if data.trials is None else weights * data.trials
    shares = class_shares(data.labels.y, model.family)
    return Outcomes(model.family, eta[kept], shares[kept], weights[kept])


def of_rows(
    model: Model, X: Any, frame: pl.DataFrame, target: str | None, unseen: str = "error"
) -> Outcomes:
    """`frame` holds the truth and any weights."""
    name = model.schema.columns.get("offset")
    eta = predictors(model, X, frame, unseen, frame[name] if name in frame.columns else None)
    return read_outcomes(model, eta, frame, target)
