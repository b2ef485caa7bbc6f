"""Intervals and tests that compare likelihoods. The refitting is in `profile`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxlogreg.inference.distributions import normal_p_values
from jaxlogreg.inference.fitted import Fitted, refuse_groups, require_errors
from jaxlogreg.inference.profile import deviance_increase, profile_intervals
from jaxlogreg.inference.training import training_data
from jaxlogreg.planning.problem import Problem
from jaxlogreg.planning.result import Result


def require_likelihood(model: Fitted, wanted: str) -> None:
    require_errors(model, wanted)
    if model.family.needs_sandwich:
        raise ValueError(
            f"Soft labels or a loss of your own give no true likelihood, and so no {wanted}. "
            "Use Wald intervals and wald_test."
        )
    if model.fit_statistics.is_sampling.any():
        raise ValueError(
            f"Sampling or class weights give no true likelihood, and so no {wanted}. "
            "Use Wald intervals and wald_test."
        )


def single_fits(model: Fitted, data: Any) -> Iterator[tuple[Problem, Result]]:
    """The one fit of a model, or for one-vs-all that of each class."""
    problem = training_data(model, data).problem
    for index in range(problem.n_models):
        yield problem.single(index), model.result[index : index + 1]


def profile_columns(
    model: Fitted, wald: dict[str, np.ndarray], level: float, data: Any
) -> dict[str, np.ndarray]:
    """What replaces Wald's columns: the intervals, and for Firth's estimates the tests too."""
    require_likelihood(model, "profile intervals")
    if model.schema.grouping and model.schema.grouping.is_random:
        refuse_groups(model, "profile intervals")
    found = {name: values.copy() for name, values in wald.items()}
    outputs = slice(1, None) if model.family.has_shift else 0
    for index, (problem, result) in enumerate(single_fits(model, data)):
        ends = profile_intervals(problem, result, wald["std_error"][index, outputs], level)
        found["conf_low"][index, outputs], found["conf_high"][index, outputs] = ends
        if result.is_firth[0]:
            fitted = np.flatnonzero(problem.free[0] & ~result.aliased[0])
            increase = deviance_increase(problem, result, list(fitted[:, None]))
            root = np.copysign(np.sqrt(increase), result.theta[0, 0, fitted])
            found["statistic"][index, 0, fitted] = root
            found["p_value"][index, 0, fitted] = normal_p_values(root)
    return found
