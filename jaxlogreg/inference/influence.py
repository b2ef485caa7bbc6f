"""Residuals, leverage and Cook's distance, for each fitted row.

A row with a frequency weight gets the value that each of its copies would have.
"""

from typing import Any

import numpy as np

from jaxlogreg.inference.covariance import Covariance
from jaxlogreg.inference.fitted import Fitted, refuse_groups, require_errors
from jaxlogreg.inference.robust import with_matrices
from jaxlogreg.inference.rowwise import RowFit, discounted
from jaxlogreg.inference.training import training_data
from jaxlogreg.inputs.weights import require_weight_kind
from jaxlogreg.rows.threads import Arithmetic

RESIDUALS = ("deviance", "pearson", "response")


def _by_row(values: np.ndarray) -> np.ndarray:
    """(M, n) or (M, n, K) as (n,), or (n, classes)."""
    values = values.swapaxes(0, 1).reshape(values.shape[1], -1)
    return values[:, 0] if values.shape[1] == 1 else values


def residuals(model: Fitted, kind: str, data: Any) -> np.ndarray:
    if kind not in RESIDUALS:
        raise ValueError(f"kind must be one of {', '.join(map(repr, RESIDUALS))}, not {kind!r}")
    if (grouping := model.schema.grouping) and grouping.kind == "strata":
        refuse_groups(model, "residuals")
    training = training_data(model, data)
    problem, theta, unit = training.problem, model.result.theta, training.unit[:, None]
    if problem.is_grouped:
        with Arithmetic():
            plain = problem.X.used_problem(theta[0, 0])
        used = problem.X.is_used | (training.copies * training.unit == 0)
        problem, theta, unit = plain.rows(used), theta[..., : 1 + plain.n_columns], unit[used]
    rows = RowFit.of(problem, theta)
    residual, variance = rows.residuals_and_variances()
    if kind == "response":
        return _by_row(residual)
    require_weight_kind(model.fit_statistics.weight_kind[0])
    with np.errstate(all="ignore"):
        if kind == "pearson":
            return _by_row(np.where(residual * unit == 0, 0, residual * np.sqrt(unit / variance)))
        # A row of several outputs has one deviance, and no side.
        sign = 1 if model.family.is_vector else np.sign(residual)
        return _by_row(sign * np.sqrt(2 * unit * np.maximum(rows.excess_loss, 0)))


def influence(model: Fitted, data: Any) -> tuple[np.ndarray, np.ndarray]:
    """Leverage and Cook's distance. Softmax sums each over a row's linear predictors."""
    refuse_groups(model, "leverage or Cook's distance")
    require_errors(model, "leverage or Cook's distance")
    training, known = training_data(model, data), with_matrices(model, data)
    assert known.classical is not None
    covariance, problem = Covariance(known.classical, known.center), training.problem
    spread = covariance.of_rows(problem.family, problem.X)(problem.y[0])
    rows = RowFit.of(training.problem, model.result.theta)
    unit = (training.unit * (training.copies > 0))[:, None]
    hat = unit[..., None] * rows.information @ spread
    pull = discounted(unit * rows.scores, hat, 1)
    distance = np.einsum("mnk,mnkl,mnl->mn", pull, spread, pull) / known.n_parameters[:, None]
    return _by_row(np.einsum("mnkk->mn", hat)), _by_row(distance)
