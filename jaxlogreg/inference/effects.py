"""Average marginal effects, with errors by the delta method through autodiff.

A quantity travels with its gradient, in an array (M, C, 1 + P): C probabilities for each model,
each followed by its derivatives by the P entries of theta.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from jaxlogreg.backend import Array
from jaxlogreg.families import Family, derivatives
from jaxlogreg.inference.covariance import Covariance
from jaxlogreg.inference.fitted import Fitted
from jaxlogreg.inference.table import Columns, wald_columns
from jaxlogreg.inference.training import Training
from jaxlogreg.inference.variables import (
    columns_with,
    is_smooth_in,
    own_columns,
    variable_levels,
    variable_values,
)
from jaxlogreg.inputs.arrays import as_matrix
from jaxlogreg.objective import terms
from jaxlogreg.planning.problem import dense_if_cheap
from jaxlogreg.routes.direct import objective_of
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.threads import Arithmetic

STEP = 1e-5
"""For central differences through a formula's transforms, relative to a variable's spread."""


def _probability_sums(block: Block, family: Family, theta: Array) -> Array:
    eta = terms.linear_predictor(block, theta)
    return _with_gradients(block, *derivatives.mean_and_slopes(family, eta, block.y))


def _slope_sums(block: Block, family: Family, theta: Array, output: int) -> Array:
    """The derivative of `_probability_sums` by one output's intercept."""
    eta = terms.linear_predictor(block, theta)
    change = np.broadcast_to(np.eye(eta.shape[1])[output, :, None], eta.shape)
    return _with_gradients(
        block, *derivatives.change_of_mean_and_slopes(family, eta, block.y, change)
    )


def _with_gradients(block: Block, values: Array, slopes: Array) -> Array:
    gradients = block.X.transpose_times(block.weighted(slopes)).reshape(*values.shape[:2], -1)
    return np.concatenate([block.total(values)[..., None], gradients], -1)


class _Averages:
    """Mean probabilities over the training rows, with one variable changed."""

    def __init__(self, model: Fitted, training: Training) -> None:
        self._schema, self._theta, self._training = model.schema, model.result.theta, training

    def _mean(self, term: Any, *args: Any, objective: Any = None) -> np.ndarray:
        objective = objective or self._training.objective
        with Arithmetic():
            return objective.sum(term, *args) / objective.total_weight[..., None]

    def _gradient(self, quantity: np.ndarray) -> np.ndarray:
        """A view (M, C, K, 1 + d)."""
        return quantity[..., 1:].reshape(*quantity.shape[:2], *self._theta.shape[1:])

    def with_columns(self, columns: list[int], values: np.ndarray) -> np.ndarray:
        """Columns that are the same in every row only move the intercept."""
        theta, columns = self._theta.copy(), [1 + column for column in columns]
        theta[..., 0] += theta[..., columns] @ values
        theta[..., columns] = 0
        mean = self._mean(_probability_sums, theta)
        gradient = self._gradient(mean)
        gradient[..., columns] = gradient[..., :1] * values
        return mean

    @cached_property
    def _intercept_slopes(self) -> np.ndarray:
        outputs = range(self._theta.shape[1])
        return np.stack([self._mean(_slope_sums, self._theta, own) for own in outputs], -1)

    def column_slope(self, column: int) -> np.ndarray:
        """A column moves each linear predictor as its coefficient times the intercept would."""
        slope = np.einsum("mcpk,mk->mcp", self._intercept_slopes, self._theta[..., 1 + column])
        self._gradient(slope)[..., 1 + column] += self._intercept_slopes[:, :, 0]
        return slope

    @cached_property
    def _variables(self) -> dict[str, np.ndarray]:
        names = variable_levels(self._schema)
        return {name: variable_values(self._schema, self._training, name) for name in names}

    def _matrix(self, name: str, values: np.ndarray) -> Any:
        return dense_if_cheap(self._schema.matrix(self._variables | {name: values})[0])

    def _with_matrix(self, X: Any) -> np.ndarray:
        with Arithmetic():
            objective, _ = objective_of(replace(self._training.problem, X=X))
        return self._mean(_probability_sums, self._theta, objective=objective)

    def with_variable(self, name: str, values: np.ndarray) -> np.ndarray:
        return self._with_matrix(self._matrix(name, values))

    def variable_slope(self, name: str, values: np.ndarray) -> np.ndarray:
        """Central differences, first for X by the variable and then along that tangent."""
        X, spread = self._training.problem.X, values.std() or 1.0
        # Steps within a share of each value stay inside the domain of a logarithm or a root.
        up = values + STEP * np.where(values != 0, np.minimum(abs(values), spread), STEP * spread)
        down = np.where(values != 0, 2 * values - up, 0)
        change = self._matrix(name, up) - self._matrix(name, down)
        change = change * (STEP * spread / (up - down))[:, None]
        above, below = (self._with_matrix(as_matrix(X + own)) for own in (change, -change))
        return (above - below) / (2 * STEP * spread)


def _effects(
    model: Fitted, training: Training, averages: _Averages, name: str
) -> Iterator[tuple[str, np.ndarray]]:
    """Each contrast's name, and its quantity."""
    schema, n_rows = model.schema, training.problem.n_rows
    levels, (columns, is_alone) = variable_levels(schema)[name], own_columns(schema, name)
    if levels is None:
        values = variable_values(schema, training, name).astype(np.float64)
        counted = values[training.copies * training.unit > 0]
        if not ((counted == 0) | (counted == 1)).all():
            if is_alone:
                yield "slope", averages.column_slope(columns[0])
            elif is_smooth_in(schema, name):
                yield "slope", averages.variable_slope(name, values)
            else:
                yield "slope", np.nan * averages.column_slope(0)
            return
        levels = (0, 1)

    def at_level(index: int) -> np.ndarray:
        if is_alone:
            codes = np.arange(len(levels) - len(columns), len(levels))
            return averages.with_columns(list(columns), 1.0 * (codes == index))
        return averages.with_variable(name, np.full(n_rows, levels[index]))

    first = at_level(0)
    for index in range(1, len(levels)):
        yield f"{levels[index]} - {levels[0]}", at_level(index) - first


def marginal_effects(
    model: Fitted, training: Training, covariance: Covariance, level: float
) -> Columns:
    averages, result = _Averages(model, training), model.result
    found = [
        (name, *effect)
        for name in variable_levels(model.schema)
        for effect in _effects(model, training, averages, name)
    ]
    if not found:
        raise ValueError("The model has no variables, and so no marginal effects")
    names, contrasts, parts = zip(*found, strict=True)
    quantities = np.stack(parts, 2)
    n_models, n_outputs, width = result.theta.shape
    gradients = quantities[..., 1:].reshape(n_models, -1, n_outputs, width)
    estimate, std_error = quantities[..., 0], np.sqrt(covariance.of_gradients(gradients))
    std_error = std_error.reshape(estimate.shape)
    diverges = (result.divergence != 0).any(1)
    for index, name in enumerate(names):
        columns = 1 + columns_with(model.schema, name)
        std_error[diverges[:, columns].any(1), :, index] = np.nan
        estimate[result.aliased[:, columns].all(1), :, index] = np.nan
    count = n_models * n_outputs
    labels = {"class": model.classes.repeat(len(names))} if count > 1 else {}
    labels["term"] = np.tile(np.array(names, object), count)
    labels["contrast"] = np.tile(np.array(contrasts, object), count)
    return labels | wald_columns(estimate.ravel(), std_error.ravel(), level)
