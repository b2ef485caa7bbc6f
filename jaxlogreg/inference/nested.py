"""The likelihood-ratio test between two models, and the checks that make it valid."""

from typing import Any

import numpy as np

from jaxlogreg.inference.distributions import ChiSquare
from jaxlogreg.inference.fitted import Fitted
from jaxlogreg.inference.likelihood_ratio import require_likelihood
from jaxlogreg.inference.profile import deviance_increase
from jaxlogreg.inference.robust import with_matrices
from jaxlogreg.inference.rowwise import RowFit
from jaxlogreg.inference.training import Training, training_data
from jaxlogreg.inputs import prediction
from jaxlogreg.planning.problem import Problem

_NOT_NESTED = "The models are not nested: the first is no special case of the second"
_OTHER_ROWS = (
    "The models were not fitted to the same rows, labels and weights. If a formula left out rows "
    "with missing values, drop those rows before both fits."
)


def compare(smaller: Fitted, larger: Fitted, data: Any) -> ChiSquare:
    for model in (smaller, larger):
        require_likelihood(model, "likelihood-ratio test")
        if len(model.result.cost) > 1:
            raise ValueError("One-vs-all models have no joint likelihood. Use softmax.")
    small, large = smaller.fit_statistics, larger.fit_statistics
    is_firth = larger.result.is_firth[0]
    if smaller.result.is_firth[0] != is_firth:
        raise ValueError("Either both models or neither must be fitted with firth=True")
    if (df := int(large.n_parameters[0] - small.n_parameters[0])) <= 0:
        raise ValueError(
            f"The second model must have more parameters, but has {large.n_parameters[0]} "
            f"against {small.n_parameters[0]}"
        )
    same_classes = smaller.classes.tolist() == larger.classes.tolist()
    if small.n_obs[0] != large.n_obs[0] or not same_classes:
        raise ValueError(_OTHER_ROWS)
    if smaller.event_index != larger.event_index:
        raise ValueError("The models must have the same event")
    statistic = float(small.deviance[0] - large.deviance[0])
    if is_firth or data is not None or (smaller.data is not None and larger.data is not None):
        first, second = training_data(smaller, data), training_data(larger, data)
        _require_same_rows(first, second)
        _require_nested(smaller, first.problem, larger, second.problem, data)
        if is_firth:
            dropped = _extra_columns(first.problem, second.problem, larger, df)
            statistic = float(deviance_increase(second.problem, larger.result, [dropped])[0])
    elif _null_model(smaller) == _null_model(larger) and not np.allclose(
        small.null_deviance, large.null_deviance, rtol=1e-9
    ):
        raise ValueError(_OTHER_ROWS)
    if statistic < -1e-7 * (1 + large.deviance[0]):
        raise ValueError(_NOT_NESTED)
    return ChiSquare.of(max(statistic, 0), df)


def _null_model(model: Fitted) -> tuple[Any, ...]:
    encoder = model.schema.encoder
    offsets = [] if encoder is None else [offset.source for offset in encoder.offsets]
    return model.settings.fit_intercept, model.schema.has_offset, offsets


def _require_same_rows(first: Training, second: Training) -> None:
    pairs = [(first.problem.y, second.problem.y), (first.copies, second.copies)]
    if not all(np.array_equal(*pair) for pair in [*pairs, (first.unit, second.unit)]):
        raise ValueError(_OTHER_ROWS)


def _require_nested(
    smaller: Fitted, first: Problem, larger: Fitted, second: Problem, data: Any
) -> None:
    """The larger model's columns must reproduce the smaller one's linear predictor.

    That is a weighted regression, whose inverse Gram matrix is the larger model's covariance.
    """

    def predictors(problem: Problem, theta: np.ndarray) -> np.ndarray:
        return prediction.times(problem.X, theta[:, 1:].T) + theta[:, 0]

    known, wanted = with_matrices(larger, data), predictors(first, smaller.result.theta[0])
    assert known.classical is not None
    for sign, problem in ((1, first), (-1, second)):
        wanted += 0 if problem.offset is None else sign * problem.offset[0].T
    weights = RowFit.of(second, larger.result.theta).curvature[0]
    weights *= 1 if second.weights is None else second.weights[0, :, None, None]

    def weighted(values: np.ndarray) -> np.ndarray:
        return np.einsum("nkl,nl->nk", weights, values)

    left, center = wanted.copy(), known.center[0]
    for _ in range(2):  # The second round removes the first one's rounding.
        pull = weighted(left)
        totals = pull.sum(0)[:, None]
        theta = np.tensordot(
            known.classical[0], np.hstack([totals, pull.T @ second.X - totals * center])
        )
        theta[:, 0] -= theta[:, 1:] @ center
        left -= predictors(second, theta)
    if (left * weighted(left)).sum() > 1e-8 * (1 + 1e-4 * (wanted * weighted(wanted)).sum()):
        raise ValueError(_NOT_NESTED)


def _extra_columns(first: Problem, second: Problem, larger: Fitted, count: int) -> np.ndarray:
    """The larger model's columns that the smaller one lacks, told apart by a random projection."""
    probe = np.random.default_rng(0).normal(size=first.n_rows)
    small, large = (np.r_[probe.sum(), probe @ own.X] for own in (first, second))
    is_shared = np.isclose(large[:, None], small[first.free[0]], rtol=1e-9, atol=0).any(1)
    extra = np.flatnonzero(second.free[0] & ~larger.result.aliased[0] & ~is_shared)
    same_offset = np.array_equal(first.offset, second.offset)  # type: ignore[arg-type]
    if len(extra) != count or not same_offset:
        raise ValueError(
            "With firth=True, the first model must be the second with some columns left out"
        )
    return extra
