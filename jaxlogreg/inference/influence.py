"""Residuals, leverage and Cook's distance, for each fitted row.

A row with a frequency weight gets the value that each of its copies would have.
"""

from typing import Any

import numpy as np

from jaxlogreg.inference.covariance import Covariance
from jaxlogreg.inference.fitted import Fitted, require_errors
from jaxlogreg.inference.robust import with_matrices
from jaxlogreg.inference.rowwise import RowFit, discounted
from jaxlogreg.inference.training import training_data
from jaxlogreg.inputs.dataset import require_weight_kind

RESIDUALS = ("deviance", "pearson", "response")


def _by_row(values: np.ndarray) -> np.ndarray:
    """(M, n) or (M, n, K) as (n,), or (n, classes)."""
    values = values.swapaxes(0, 1).reshape(values.shape[1], -1)
    return values[:, 0] if values.shape[1] == 1 else values


def residuals(model: Fitted, kind: str, data: Any) -> np.ndarray:
    if kind not in RESIDUALS:
        raise ValueError(f"kind must be one of {', '.join(map(repr, RESIDUALS))}, not {kind!r}")
    training = training_data(model, data)
    rows, unit = RowFit.of(training.problem, model.result.theta), training.unit[:, None]
    if kind == "response":
        return _by_row(rows.residual)
    require_weight_kind(model.fit_statistics.weight_kind[0])
    with np.errstate(all="ignore"):
        if kind == "pearson":
            scaled = rows.residual * np.sqrt(unit / rows.variance)
            return _by_row(np.where(rows.residual * unit == 0, 0, scaled))
        # A row of several outputs has one deviance, and no side.
        sign = 1 if model.family.is_vector else np.sign(rows.residual)
        return _by_row(sign * np.sqrt(2 * unit * np.maximum(rows.excess_loss, 0)))


def influence(model: Fitted, data: Any) -> tuple[np.ndarray, np.ndarray]:
    """Leverage and Cook's distance. Softmax sums each over a row's linear predictors."""
    require_errors(model, "leverage or Cook's distance")
    training, known = training_data(model, data), with_matrices(model, data)
    assert known.classical is not None
    spread = Covariance(known.classical, known.center).of_predictors(training.problem.X)
    rows = RowFit.of(training.problem, model.result.theta)
    unit = (training.unit * (training.copies > 0))[:, None]
    hat = unit[..., None] * rows.curvature @ spread
    pull = discounted(unit * rows.residual, hat, 1)
    distance = np.einsum("mnk,mnkl,mnl->mn", pull, spread, pull) / known.n_parameters[:, None]
    return _by_row(np.einsum("mnkk->mn", hat)), _by_row(distance)
