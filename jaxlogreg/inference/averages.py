"""Mean probabilities over the training rows, with variables changed, and their gradients.

A quantity travels with its gradient, in an array (M, C, 1 + P): C probabilities for each model,
each followed by its derivatives by the P entries of theta.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from jaxlogreg.backend import Array
from jaxlogreg.families import Family, Logit, derivatives
from jaxlogreg.inference.fitted import Fitted
from jaxlogreg.inference.moves import Moves, density
from jaxlogreg.inference.rowwise import RowFit
from jaxlogreg.inference.shifts import nodes_for
from jaxlogreg.inference.variables import TrainingVariables
from jaxlogreg.inputs.arrays import as_matrix
from jaxlogreg.objective import terms
from jaxlogreg.objective.objective import Objective
from jaxlogreg.planning.problem import Problem
from jaxlogreg.routes.direct import block_of, objective_of
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.threads import Arithmetic

STEP = 1e-5
"""For central differences through a formula's transforms, relative to a variable's spread."""
BATCH_ELEMENTS = 2**22
"""How many entries of quantities are found at a time."""
RARE_FLAGS = 1 / 20
"""Below this share of entries, only the rows that hold a 1 are visited for a 0/1 column."""

Entries = list[tuple[int, float]]


def _probability_sums(block: Block, family: Family, theta: Array) -> Array:
    eta = terms.linear_predictor(block, family, theta)
    return _with_gradients(block, *derivatives.mean_and_slopes(family, eta, block.y))


def _slope_sums(block: Block, family: Family, theta: Array, direction: Array) -> Array:
    """The derivative of `_probability_sums` as the intercepts move in a `direction` (M, K)."""
    eta = terms.linear_predictor(block, family, theta)
    change = np.broadcast_to(direction[..., None], eta.shape)
    found = derivatives.change_of_mean_and_slopes(family, eta, block.y, change)
    return _with_gradients(block, *found)


def _with_gradients(block: Block, values: Array, slopes: Array) -> Array:
    gradients = block.X.transpose_times(block.weighted(slopes)).reshape(*values.shape[:2], -1)
    by_row = [block.weighted(slopes)] * isinstance(block, _WholeBlock)
    return np.concatenate([block.total(values)[..., None], gradients, *by_row], -1)


class _WholeBlock(Block):
    """All rows of a model with groups. Its quantities end with their slopes by the offsets."""


class Averages:
    """Over the rows that are `chosen`, by default all, with some variables held `at` values.

    They are those of a plain problem: groups become an offset, and ordered classes a logit for
    lying above each threshold.
    """

    def __init__(
        self, model: Fitted, variables: TrainingVariables, at: Mapping[str, Any], chosen: Any
    ) -> None:
        if chosen is not None and not variables.training.problem.is_grouped:
            some = variables.training.within(np.flatnonzero(chosen))
            variables, chosen = TrainingVariables(model.schema, some), None
        self._variables, self._at, self._fitted = variables, dict(at), model.result.theta
        self._whole = problem = variables.training.problem
        width = 1 + model.schema.n_columns
        self._theta = self._fitted[..., :width]
        self._has_one_shift = self._fitted.shape[:2] == (1, 1)
        if problem.is_grouped:
            with Arithmetic():
                problem = problem.X.used_problem(self._fitted[0, 0])
        elif problem.family.is_ordered:
            self._theta = self._theta.repeat(problem.family.n_classes - 1, 0)
            self._theta[1:, 0, 0] -= self._fitted[0, 0, width:]
            problem = replace(problem.with_family(Logit()), y=0 * problem.y)
            problem = problem.repeated(len(self._theta))
        self._weights = variables.training.weights * (1 if chosen is None else chosen)
        self.counts = self._weights > 0
        if chosen is not None:
            problem = replace(problem, weights=self._weights[None])
        self._fitted_X, self._fitted_offset = problem.X, problem.offset
        self._problem, self._shift = problem, 0
        if at:
            X, self._shift = variables.design(at)
            self._problem = self._moved(X, self._shift)
        self._objective = self._objective_of(self._problem)

    def _moved(self, X: Any, shift: Any) -> Problem:
        offset = None if self._fitted_offset is None else self._fitted_offset + shift
        return replace(self._problem, X=X, offset=offset)

    def _objective_of(self, problem: Problem) -> Objective:
        with Arithmetic():
            objective = objective_of(problem.with_penalty(firth=False))[0]
            if not self._whole.is_grouped:
                return objective
            whole = block_of(problem, objective.center, np.float64, False, slice(None))
        return replace(objective, rows=_WholeBlock(*whole))

    def by_class(self, quantity: np.ndarray, total: float) -> np.ndarray:
        """For an ordinal model's own classes, whose values add up to `total`."""
        if not self._whole.family.is_ordered:
            return quantity
        above = np.hstack([quantity[:, 0], -np.diag(quantity[:, 0, 1])[:, 1:]])
        found = -np.diff(above, axis=0, prepend=0, append=0)[None]
        found[0, 0, 0] += total
        return found

    def through_groups(self, quantity: np.ndarray) -> tuple[np.ndarray, float]:
        """With the gradient by the model's own theta, and any variance that is not theta's."""
        if not self._whole.is_grouped:
            return quantity, 0.0
        width = self._theta.shape[2]
        own, by_row = np.split(quantity[0], [1 + width], -1)
        with Arithmetic():
            gradient, variance = self._whole.X.near(self._fitted[0, 0]).through_offsets(by_row)
        gradient[:, :width] += own[:, 1:]
        return np.hstack([own[:, :1], gradient])[None], variance[0]

    def _mean(self, term: Any, *args: Any, objective: Any = None) -> np.ndarray:
        objective = objective or self._objective
        with Arithmetic():
            return objective.sum(term, *args) / objective.total_weight[..., None]

    def _gradient(self, quantity: np.ndarray) -> np.ndarray:
        """A view (M, C, K, 1 + d)."""
        own = quantity[..., 1 : 1 + self._theta[0].size]
        return own.reshape(*quantity.shape[:2], *self._theta.shape[1:])

    @cached_property
    def unchanged(self) -> np.ndarray:
        return self._mean(_probability_sums, self._theta)

    @cached_property
    def _moves(self) -> Moves:
        eta, shares = RowFit.of(self._problem, self._theta).eta, self._weights / self._weights.sum()
        return Moves(self._problem.family, self.X, self._theta, eta, shares)

    def with_entries(self, wanted: list[tuple[tuple[int, ...], Entries]]) -> Iterator[np.ndarray]:
        """The mean for each entry in turn: its columns are 0 in every row, and then its value is
        added to one column. What every row gains alike only moves the intercept."""
        batch: list[Any] = []
        for index, (columns, entries) in enumerate(wanted, 1):
            places, values = map(np.array, zip(*entries, strict=True))
            shifts, weights = np.moveaxis(self._theta[..., 1 + places] * values, -1, 0), None
            if self._has_one_shift:
                nodes, weights = nodes_for(shifts[:, 0, 0])
                shifts = nodes[:, None, None]
            batch.append((columns, shifts, weights, entries))
            size = sum(len(own[1]) for own in batch) * self.unchanged.size
            if size >= BATCH_ELEMENTS or index == len(wanted):
                yield from self._with_batch(*zip(*batch, strict=True))
                batch = []

    def _with_batch(self, sets: Any, shifts: Any, weights: Any, entries: Any) -> Iterator[Any]:
        sizes = list(map(len, shifts))
        found = self._replaced(sets, np.repeat(np.arange(len(sets)), sizes), np.concatenate(shifts))
        parts = zip(np.split(found, np.cumsum(sizes)[:-1]), sets, weights, entries, strict=True)
        for means, columns, mixes, own in parts:
            for mean in means:
                self._gradient(mean)[..., 1 + np.array(columns, int)] = 0
            step = max(BATCH_ELEMENTS // (16 * means[0].size), 1)
            for part in (slice(first, first + step) for first in range(0, len(own), step)):
                with Arithmetic():
                    mixed = means[part] if mixes is None else np.tensordot(mixes[part], means, 1)
                for mean, (column, value) in zip(mixed, own[part], strict=True):
                    gradient = self._gradient(mean)
                    gradient[..., 1 + column] += gradient[..., 0] * value
                    yield mean

    def _replaced(self, sets: Any, which: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        if not self._whole.is_grouped:
            return self.unchanged + self._moves.replaced(sets, which, shifts)
        thetas = np.array([self._theta] * len(which))
        thetas[..., 0] += shifts
        for theta, own in zip(thetas, which, strict=True):
            theta[..., 1 + np.array(sets[own], int)] = 0
        return np.array([self._mean(_probability_sums, own) for own in thetas])

    def with_flags(self, columns: list[int], is_difference: bool) -> Iterator[Any]:
        """For each column of 0 and 1, the means with it 0 and with it 1 in every row.

        Where only their difference matters, both may be off by the same amount.
        """
        if self._whole.is_grouped:
            means = self.with_entries([((own,), [(own, 0), (own, 1)]) for own in columns])
            yield from zip(means, means, strict=True)
            return
        is_rare = self._has_one_shift and density(self.X) < RARE_FLAGS
        raised = self.with_entries([((), [(own, 1) for own in columns])])
        step = max(BATCH_ELEMENTS // (2 * self.unchanged.size), 1)
        for part in np.split(np.array(columns), range(step, len(columns), step)):
            found = (
                self._moves.on_ones(part, is_difference)
                if is_rare
                else self._moves.flipped(part, is_difference)
            )
            for column, sides in zip(part, found, strict=True):
                # With rare ones: a shift for all rows, put right for those that hold a 1.
                high = sides[-1] + (next(raised) if is_rare else self.unchanged)
                low = self.unchanged + (sides[0] if len(sides) > 1 else 0)
                ones = self._gradient(high)[..., 0]
                if len(sides) == 1:  # Take out what the rows that hold a 1 added.
                    ones = ones - self._gradient(sides[0])[..., 1 + column]
                self._gradient(low)[..., 1 + column] = 0
                self._gradient(high)[..., 1 + column] = ones
                yield low, high

    @cached_property
    def _intercept_slopes(self) -> np.ndarray:
        units = np.eye(self._theta.shape[1])[:, None]
        return np.stack([self._mean(_slope_sums, self._theta, own) for own in units], -1)

    def column_slope(self, column: int) -> np.ndarray:
        """A column moves each linear predictor as its coefficient times the intercept would."""
        coef, (n_outputs, width) = self._theta[..., 1 + column], self._theta.shape[1:]
        if n_outputs < width:  # a pass for each output, or else one for each column
            slope = np.einsum("mcpk,mk->mcp", self._intercept_slopes, coef)
            by_intercept = self._intercept_slopes[:, :, 0]
        else:
            slope = self._mean(_slope_sums, self._theta, coef)
            by_intercept = self._gradient(self.unchanged)[..., 0]
        self._gradient(slope)[..., 1 + column] += by_intercept
        return slope

    @property
    def X(self) -> Any:
        return self._problem.X

    def change_by_at(self) -> Any:
        """How holding variables changes the rows of X that count."""
        return as_matrix(self.X - self._fitted_X)[self.counts]

    def values(self, name: str) -> np.ndarray:
        own = np.full(len(self.counts), self._at[name]) if name in self._at else None
        return (self._variables.values(name) if own is None else own).astype(np.float64)

    def with_values(self, name: str, values: Any) -> tuple[np.ndarray, Any]:
        """The mean, and its X."""
        X, shift = self._variables.design(self._at | {name: values})
        return self._with_design(X, shift), X

    def _with_design(self, X: Any, shift: Any) -> np.ndarray:
        objective = self._objective_of(self._moved(X, shift))
        return self._mean(_probability_sums, self._theta, objective=objective)

    def variable_slope(self, name: str) -> tuple[np.ndarray, Any]:
        """Central differences, first for X by the variable and then along that tangent."""
        values, spread = self.values(name), float(np.nanstd(self._variables.values(name))) or 1.0
        # Steps within a share of each value stay inside the domain of a logarithm or a root.
        up = values + STEP * np.where(values != 0, np.minimum(abs(values), spread), STEP * spread)
        down = np.where(values != 0, 2 * values - up, 0)
        (high, rise), (low, fall) = (
            self._variables.design(self._at | {name: own}) for own in (up, down)
        )
        scale = np.nan_to_num(STEP * spread / (up - down))  # A gap stays as it is.
        change, shift = as_matrix((high - low) * scale[:, None]), (rise - fall) * scale
        above, below = (
            self._with_design(as_matrix(self.X + s * change), self._shift + s * shift)
            for s in (1, -1)
        )
        return (above - below) / (2 * STEP * spread), change
