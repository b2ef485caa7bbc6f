"""Average marginal effects, with errors by the delta method through autodiff.

A quantity travels with its gradient, in an array (M, C, 1 + P): C probabilities for each model,
each followed by its derivatives by the P entries of theta.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from jaxlogreg.backend import Array
from jaxlogreg.families import Family, Logit, derivatives
from jaxlogreg.inference.estimable import moves_along
from jaxlogreg.inference.fitted import Fitted
from jaxlogreg.inference.robust import Chosen
from jaxlogreg.inference.table import Columns, wald_columns
from jaxlogreg.inference.training import Training
from jaxlogreg.inference.variables import (
    columns_with,
    is_smooth_in,
    offset_variables,
    own_columns,
    variable_levels,
    variable_values,
)
from jaxlogreg.inputs.arrays import as_matrix
from jaxlogreg.objective import terms
from jaxlogreg.objective.objective import Objective
from jaxlogreg.planning.problem import Problem, dense_if_cheap
from jaxlogreg.routes.direct import block_of, objective_of
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.threads import Arithmetic

STEP = 1e-5
"""For central differences through a formula's transforms, relative to a variable's spread."""


def _probability_sums(block: Block, family: Family, theta: Array) -> Array:
    eta = terms.linear_predictor(block, family, theta)
    return _with_gradients(block, *derivatives.mean_and_slopes(family, eta, block.y))


def _slope_sums(block: Block, family: Family, theta: Array, output: int) -> Array:
    """The derivative of `_probability_sums` by one output's intercept."""
    eta = terms.linear_predictor(block, family, theta)
    change = np.broadcast_to(np.eye(eta.shape[1])[output, :, None], eta.shape)
    return _with_gradients(
        block, *derivatives.change_of_mean_and_slopes(family, eta, block.y, change)
    )


def _with_gradients(block: Block, values: Array, slopes: Array) -> Array:
    gradients = block.X.transpose_times(block.weighted(slopes)).reshape(*values.shape[:2], -1)
    by_row = [block.weighted(slopes)] * isinstance(block, _WholeBlock)
    return np.concatenate([block.total(values)[..., None], gradients, *by_row], -1)


class _WholeBlock(Block):
    """All rows of a model with groups. Its quantities end with their slopes by the offsets."""


class _Averages:
    """Mean probabilities over the training rows, with one variable changed.

    They are those of a plain `problem`: groups become an offset, and ordered classes a logit for
    lying above each threshold.
    """

    def __init__(self, model: Fitted, training: Training) -> None:
        self._schema, self._training, self._fitted = model.schema, training, model.result.theta
        problem, width = training.problem, 1 + model.schema.n_columns
        self._theta = self._fitted[..., :width]
        if problem.is_grouped:
            with Arithmetic():
                problem = problem.X.used_problem(self._fitted[0, 0])
        elif problem.family.is_ordered:
            self._theta = self._theta.repeat(problem.family.n_classes - 1, 0)
            self._theta[1:, 0, 0] -= self._fitted[0, 0, width:]
            problem = replace(problem.with_family(Logit()), y=0 * problem.y)
            problem = problem.repeated(len(self._theta))
        self._problem, self._objective = problem, self._objective_of(problem)

    def _objective_of(self, problem: Problem) -> Objective:
        with Arithmetic():
            objective = objective_of(problem.with_penalty(firth=False))[0]
            if not self._training.problem.is_grouped:
                return objective
            whole = block_of(problem, objective.center, np.float64, False, slice(None))
        return replace(objective, rows=_WholeBlock(*whole))

    def finished(self, quantity: np.ndarray) -> tuple[np.ndarray, float]:
        """A difference or a slope for the model itself, and any variance that is not theta's."""
        problem, width = self._training.problem, self._theta.shape[2]
        if problem.is_grouped:
            own, by_row = np.split(quantity[0], [1 + width], -1)
            with Arithmetic():
                gradient, variance = problem.X.near(self._fitted[0, 0]).through_offsets(by_row)
            gradient[:, :width] += own[:, 1:]
            return np.hstack([own[:, :1], gradient])[None], variance[0]
        if not problem.family.is_ordered:
            return quantity, 0.0
        above = np.hstack([quantity[:, 0], -np.diag(quantity[:, 0, 1])[:, 1:]])
        return -np.diff(above, axis=0, prepend=0, append=0)[None], 0.0

    def _mean(self, term: Any, *args: Any, objective: Any = None) -> np.ndarray:
        objective = objective or self._objective
        with Arithmetic():
            return objective.sum(term, *args) / objective.total_weight[..., None]

    def _gradient(self, quantity: np.ndarray) -> np.ndarray:
        """A view (M, C, K, 1 + d)."""
        own = quantity[..., 1 : 1 + self._theta[0].size]
        return own.reshape(*quantity.shape[:2], *self._theta.shape[1:])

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

    def design(self, name: str, values: np.ndarray) -> tuple[Any, Any]:
        """X with other values of a variable, and how far they move the offset."""
        schema, shift = self._schema, 0
        if name in offset_variables(schema):
            rows = self._training.variables
            is_given = name == schema.columns.get("offset")
            moved, fitted = (
                schema.offset(rows | {name: own}, own if is_given else 0, len(own), 1)
                for own in (values, rows[name])
            )
            shift = moved - fitted  # type: ignore[operator]
        return dense_if_cheap(schema.matrix(self._variables | {name: values})[0]), shift

    def with_design(self, X: Any, shift: Any) -> np.ndarray:
        offset = None if self._problem.offset is None else self._problem.offset + shift
        objective = self._objective_of(replace(self._problem, X=X, offset=offset))
        return self._mean(_probability_sums, self._theta, objective=objective)

    def variable_slope(self, name: str, values: np.ndarray) -> tuple[np.ndarray, Any]:
        """Central differences, first for X by the variable and then along that tangent."""
        X, spread = self._problem.X, values.std() or 1.0
        # Steps within a share of each value stay inside the domain of a logarithm or a root.
        up = values + STEP * np.where(values != 0, np.minimum(abs(values), spread), STEP * spread)
        down = np.where(values != 0, 2 * values - up, 0)
        (high, rise), (low, fall) = self.design(name, up), self.design(name, down)
        scale = STEP * spread / (up - down)
        change, shift = as_matrix((high - low) * scale[:, None]), (rise - fall) * scale
        above, below = (self.with_design(as_matrix(X + s * change), s * shift) for s in (1, -1))
        return (above - below) / (2 * STEP * spread), change


def _effects(
    model: Fitted, training: Training, averages: _Averages, name: str
) -> Iterator[tuple[str, np.ndarray, Any]]:
    """Each contrast's name, its quantity, and how it changes the rows of X that count."""
    schema, counts = model.schema, training.weights > 0
    levels, (columns, is_alone) = variable_levels(schema)[name], own_columns(schema, name)
    is_alone &= name not in offset_variables(schema)

    def row(values: Any) -> np.ndarray:
        found = np.zeros((1, schema.n_columns))
        found[0, list(columns)] = values
        return found

    if levels is None:
        values = variable_values(schema, training, name).astype(np.float64)
        if not np.isin(values[counts], (0, 1)).all():
            if is_alone:
                yield "slope", averages.column_slope(columns[0]), row(1)
            elif is_smooth_in(schema, name):
                slope, change = averages.variable_slope(name, values)
                yield "slope", slope, change[counts]
            else:
                yield "slope", np.nan * averages.column_slope(0), row(0)
            return
        levels = (0, 1)

    def at_level(index: int) -> tuple[np.ndarray, Any]:
        if is_alone:
            values = 1.0 * (np.arange(len(levels) - len(columns), len(levels)) == index)
            return averages.with_columns(list(columns), values), row(values)
        X, shift = averages.design(name, np.full(len(counts), levels[index]))
        return averages.with_design(X, shift), X[counts]

    first, base = at_level(0)
    for index in range(1, len(levels)):
        mean, X = at_level(index)
        yield f"{levels[index]} - {levels[0]}", mean - first, as_matrix(X - base)


def _aliasing(model: Fitted, chosen: Chosen) -> tuple[set[str], np.ndarray | None]:
    """A variable whose every column is aliased is as if absent. The others' directions remain."""
    directions, absent = chosen.known.aliasing[0], set()
    for name in variable_levels(model.schema) if model.result.aliased.any() else ():
        if model.result.aliased[0, columns := 1 + columns_with(model.schema, name)].all():
            absent.add(name)
            if directions is not None:
                directions = directions[~directions[:, columns].any(1)]
    return absent, directions


def marginal_effects(model: Fitted, training: Training, chosen: Chosen, level: float) -> Columns:
    averages, (absent, aliasing) = _Averages(model, training), _aliasing(model, chosen)
    found, unknown = [], []
    for name in variable_levels(model.schema):
        for contrast, quantity, change in _effects(model, training, averages, name):
            quantity, variance = averages.finished(quantity)
            if name in absent:
                quantity[:] = np.nan
            elif moves_along(aliasing, change, 0).any():
                quantity[:] = np.nan
                unknown.append(f"{name} ({contrast})")
            for own, directions in zip(quantity, chosen.known.diverging, strict=True):
                if moves_along(directions, change, 0).any():
                    own[:, 1:] = np.nan
            found.append((name, contrast, quantity, variance))
    if not found:
        raise ValueError("The model has no variables, and so no marginal effects")
    if unknown:
        warnings.warn(
            f"{len(unknown):,} effects cannot be estimated, and are NaN: {', '.join(unknown[:8])}. "
            "They depend on aliased terms, such as a combination of levels that the data lacks.",
            stacklevel=3,
        )
    names, contrasts, parts, variances = zip(*found, strict=True)
    quantities = np.stack(parts, 2)
    n_models, n_outputs, width = model.result.theta.shape
    gradients = quantities[..., 1:].reshape(n_models, -1, n_outputs, width)
    count = n_models * quantities.shape[1]
    std_error = np.sqrt(chosen.covariance.of_gradients(gradients).reshape(count, -1) + variances)
    labels = {"class": model.classes.repeat(len(names))} if count > 1 else {}
    labels["term"] = np.tile(np.array(names, object), count)
    labels["contrast"] = np.tile(np.array(contrasts, object), count)
    return labels | wald_columns(quantities[..., 0].ravel(), std_error.ravel(), level)
