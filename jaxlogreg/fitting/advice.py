"""Pointing to the model that the data seems to ask for."""

import numpy as np

from jaxlogreg.fitting.reporting import warn
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.settings import Settings

MANY_DUMMIES, FEW_ROWS = 50, 10


def advised(data: Dataset, settings: Settings) -> Dataset:
    if data.labels.ranked and settings.family is None and settings.multiclass == "softmax":
        warn(
            "The classes of y have an order, which softmax ignores. family='ordinal' uses it, and "
            "family='logit' keeps softmax without this warning.",
            UserWarning,
        )
    if (count := _small_dummies(data, settings)) >= MANY_DUMMIES:
        warn(
            f"{count:,} dummies have at most {FEW_ROWS} rows each, which biases all estimates away "
            "from zero. The conditional logit has no such bias: write strata(group) in a formula "
            "in place of the dummies, or pass strata=.",
            UserWarning,
        )
    return data


def _small_dummies(data: Dataset, settings: Settings) -> int:
    """How many there are, if they cover half the rows of an unpenalised model for two classes."""
    X, (n_rows, n_columns) = data.X, data.X.shape
    if n_columns < MANY_DUMMIES or n_rows > 2 * FEW_ROWS * n_columns or data.labels.event is None:
        return 0
    if np.any(settings.alpha) or settings.firth or data.groups or data.trials is not None:
        return 0
    ones, filled = (np.ravel(marks.sum(0)) for marks in (X == 1, X != 0))
    is_small = (ones == filled) & (ones > 0) & (ones <= FEW_ROWS)
    return int(is_small.sum()) * (2 * ones[is_small].sum() >= n_rows)
