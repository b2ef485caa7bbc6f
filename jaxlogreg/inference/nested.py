"""The likelihood-ratio test between two models, and the checks that make it valid."""

import warnings
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from jaxlogreg.inference.covariance import inverse
from jaxlogreg.inference.distributions import ChiSquare
from jaxlogreg.inference.fitted import Fitted
from jaxlogreg.inference.likelihood_ratio import require_likelihood
from jaxlogreg.inference.profile import deviance_increase
from jaxlogreg.inference.robust import default_kind
from jaxlogreg.inference.training import Training, training_data
from jaxlogreg.inputs import prediction
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.objective import terms
from jaxlogreg.planning.problem import Problem
from jaxlogreg.routes.direct import objective_of
from jaxlogreg.rows.threads import Arithmetic
from jaxlogreg.tabular.levels import Categorical

_NOT_NESTED = "The models are not nested: the first is no special case of the second"
_OTHER_ROWS = (
    "The models were not fitted to the same rows, labels and weights. If a formula left out rows "
    "with missing values, or absorbed levels with one outcome, drop those rows before both fits."
)


def compare(smaller: Fitted, larger: Fitted, data: Any) -> ChiSquare:
    for model in (smaller, larger):
        require_likelihood(model, "likelihood-ratio test")
        if len(model.result.cost) > 1:
            raise ValueError("One-vs-all models have no joint likelihood. Use softmax.")
    _require_like_kinds(smaller, larger)
    if any("cluster" in default_kind(own.fit_statistics) for own in (smaller, larger)):
        warnings.warn(
            "A likelihood-ratio test takes the rows as independent, and ignores the model's "
            "clusters. Use wald_test.",
            stacklevel=3,
        )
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
    has_rows = data is not None or (smaller.data is not None and larger.data is not None)
    if is_firth or has_rows or not _known_groups(smaller) <= _known_groups(larger):
        first, second = training_data(smaller, data), training_data(larger, data)
        _require_same_rows(first, second)
        _require_nested_groups(first.dataset, second.dataset)
        _require_nested(smaller, first.dataset, larger, second.dataset)
        if is_firth:
            dropped = _extra_columns(first.problem, second.problem, larger, df)
            statistic = float(deviance_increase(second.problem, larger.result, [dropped])[0])
    elif _null_model(smaller) == _null_model(larger) and not np.allclose(
        small.null_deviance, large.null_deviance, rtol=1e-9
    ):
        raise ValueError(_OTHER_ROWS)
    if statistic < -1e-7 * (1 + large.deviance[0]):
        raise ValueError(_NOT_NESTED)
    grouping = larger.schema.grouping
    is_at_edge = bool(grouping and grouping.is_random and not smaller.schema.grouping)
    return (ChiSquare.at_edge if is_at_edge else ChiSquare.of)(max(statistic, 0), df)


def _known_groups(model: Fitted) -> set[tuple[str, Any]]:
    grouping = model.schema.grouping
    return set(zip_longest(grouping.names, grouping.levels)) if grouping else set()


def _null_model(model: Fitted) -> tuple[Any, ...]:
    encoder = model.schema.encoder
    offsets = [] if encoder is None else [offset.source for offset in encoder.offsets]
    return model.settings.fit_intercept, model.schema.has_offset, offsets


def _require_same_rows(first: Training, second: Training) -> None:
    pairs = [(first.dataset.labels.y, second.dataset.labels.y), (first.copies, second.copies)]
    if not all(np.array_equal(*pair) for pair in [*pairs, (first.unit, second.unit)]):
        raise ValueError(_OTHER_ROWS)


def _require_like_kinds(smaller: Fitted, larger: Fitted) -> None:
    if smaller.family.kind != larger.family.kind:
        raise ValueError("The models must be of the same family")
    first, second = (own.schema.grouping and own.schema.grouping.kind for own in (smaller, larger))
    if first != second and (first or second == "strata"):
        raise ValueError(f"{_NOT_NESTED}, as they treat their groups in different ways")


def _require_nested_groups(first: Dataset, second: Dataset) -> None:
    """Absorbed effects may be finer in the larger model. Other groups must be the same."""

    def splits(fine: Categorical, coarse: Categorical) -> bool:
        of_level = np.zeros(len(fine.levels), np.intp)
        of_level[fine.codes] = coarse.codes
        return bool((of_level[fine.codes] == coarse.codes).all())

    may_be_finer = first.schema.grouping and first.schema.grouping.kind == "absorb"
    for own in first.groups:
        if not any(splits(b, own) and (may_be_finer or splits(own, b)) for b in second.groups):
            raise ValueError(f"{_NOT_NESTED}, as their groups differ")


def _require_nested(smaller: Fitted, first: Dataset, larger: Fitted, second: Dataset) -> None:
    """The larger model's columns must reproduce the smaller one's linear predictor."""

    def predictors(X: Any, theta: np.ndarray) -> np.ndarray:
        return prediction.times(X, theta[:, 1 : 1 + X.shape[1]].T) + theta[:, 0]

    wanted = predictors(first.X, smaller.result.theta[0])
    for sign, own in ((1, first), (-1, second)):
        wanted += 0 if own.offset is None else sign * own.offset.reshape(len(wanted), -1)
    wanted = larger.family.against_reference(wanted)
    plain = second.unstandardized(replace(larger.settings, firth=False))
    # Groups that hold the intercept can take up any constant.
    plain.free[0, 0] |= bool(second.groups and not larger.schema.grouping.is_random)  # type: ignore[union-attr]
    is_fitted = (plain.free & ~larger.result.aliased[:, : plain.free.shape[1]])[:, None]
    weights = np.ones((plain.n_rows, 1)) if plain.weights is None else plain.weights.T
    with Arithmetic():
        objective, width = objective_of(plain)[0], 1 + plain.n_stored
        gram = objective.rows.sum(terms.gram)[:, None, :, None]
        inverted, center = inverse(gram, is_fitted[..., :width])[0, 0, :, 0], objective.center[0]
    left, center = wanted.copy(), center[: width - 1]
    for _ in range(2):  # The second round removes the first one's rounding.
        totals = (pull := weights * left).sum(0)[:, None]
        theta = np.hstack([totals, pull.T @ second.X - totals * center]) @ inverted
        theta[:, 0] -= theta[:, 1:] @ center
        left -= predictors(second.X, theta)
    if (weights * left**2).sum() > 4e-8 * (1 + 1e-4 * (weights * wanted**2).sum()):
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
