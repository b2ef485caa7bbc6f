"""Exact separation among suspects, and the problem that is left without it.

Directions are flat, and for softmax leave out the first class, which is the others' reference.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
lazy from scipy import linalg, sparse

from jaxlogreg.degenerate import aliasing
from jaxlogreg.degenerate.cells import IMPOSSIBLE, Cells
from jaxlogreg.degenerate.cone import Cone
from jaxlogreg.degenerate.far_rows import tamed_sum
from jaxlogreg.objective import terms
from jaxlogreg.planning.problem import Problem
from jaxlogreg.routes.direct import objective_of

FAR = 40.0
"""A margin at which a probability is lost in rounding."""


@dataclass(frozen=True)
class Opening:
    """Some cells, and the directions that move no others.

    `basis` (parameters, r) is triangular in its rows `held`. `margins` has a row for each cell, in
    the order of `np.nonzero`, and then one for each of the bounded parameters in `bounds`.
    `dropped`, if given, are the cells to leave out of `overlap`: these and some that do not move.
    """

    data: Cells
    cells: np.ndarray
    basis: np.ndarray
    held: np.ndarray
    margins: np.ndarray
    bounds: np.ndarray
    dropped: np.ndarray | None = None

    @classmethod
    def of(cls, data: Cells, suspects: np.ndarray) -> Opening:
        problem, width = data.problem, 1 + data.problem.n_columns
        held, centred, center = _open_directions(data, suspects)
        by_class = centred.reshape(len(suspects) - 1, width, -1 if len(held) else 0)
        raw = by_class.copy()
        raw[:, 0] = aliasing.clean_product(np.append(1, -center), by_class)
        basis = raw.reshape(centred.shape)

        moved = np.flatnonzero(by_class[:, 1:].any((0, 2)))
        classes, rows = np.nonzero(suspects & bool(len(held)))
        Z = np.column_stack([np.ones(len(rows)), data.values(classes, rows, moved) - center[moved]])
        by_class = np.pad(by_class[:, np.append(0, 1 + moved)], ((1, 0), (0, 0), (0, 0)))
        margins, pairs = (
            np.empty((len(rows), len(held))),
            data.own(classes, rows) * len(suspects) + classes,
        )
        for pair in np.unique(pairs):
            own, other = by_class[list(divmod(pair, len(suspects)))]
            contrast = np.where(abs(own - other) > aliasing.NEGLIGIBLE * abs(own), own - other, 0)
            margins[pairs == pair] = aliasing.clean_product(Z[pairs == pair], contrast)
        cells, moves = np.zeros_like(suspects), margins.any(1)
        cells[classes[moves], rows[moves]] = True

        # Softmax can shift all classes together, so a bound on one side does not restrain it.
        side = _open_side(problem) * (not problem.family.has_shift)
        bounds = np.flatnonzero((side != 0) & basis[:width].any(1))
        margins = np.vstack([margins[moves], side[bounds, None] * basis[bounds]])
        return cls(data, cells, basis, held, margins, bounds)

    def separation(self, theta: np.ndarray) -> tuple[Opening, np.ndarray] | None:
        """The part that is separated and a direction that shows it, or None. `theta` is a hint."""
        if not self.cells.any():
            return None
        is_strict, direction = self.cone.interior(self._coordinates(theta))
        n_cells = len(is_strict) - len(self.bounds)
        if not is_strict[:n_cells].any():
            return None
        if is_strict.all():
            return self, direction
        tied = self.cone.rows[~is_strict] * self.cone.unit
        stays, within = aliasing.null_space(tied.T @ tied, np.ones(len(self.held), bool))
        cells = np.zeros_like(self.cells)
        cells[self.cells] = is_strict[:n_cells]
        margins = aliasing.clean_product(self.margins[is_strict], within)
        if not (margins @ direction[stays] > 0).all():
            return None  # what looked like a gain was rounding
        basis, bounds = aliasing.clean_product(self.basis, within), self.bounds[is_strict[n_cells:]]
        return Opening(self.data, cells, basis, self.held[stays], margins, bounds), direction[stays]

    @cached_property
    def cone(self) -> Cone:
        return Cone(self.margins)

    def overlap(self, theta: np.ndarray) -> tuple[Problem, np.ndarray]:
        """The problem without these cells, bounds and directions; and `theta` as a start for it."""
        theta = theta - self._as_theta(self.basis @ self._coordinates(theta))
        problem = self.data.without(self.cells if self.dropped is None else self.dropped)
        if problem.penalty.lower is not None:
            is_lifted = _open_side(problem) * problem.family.has_shift != 0
            is_lifted[self.bounds] = True
            lower, upper = problem.penalty.bounds(problem.n_columns)
            lower, upper = (
                np.where(is_lifted[1:], -np.inf, lower),
                np.where(is_lifted[1:], np.inf, upper),
            )
            problem = problem.with_penalty(lower=lower, upper=upper)
        if self.data.has_one_output:
            return replace(problem, free=problem.free & ~self.held_mask()), theta
        return self._pinned(problem, theta) if len(self.held) else problem, theta

    def held_mask(self) -> np.ndarray:
        """(K, 1 + d)."""
        return self._shaped(np.isin(np.arange(len(self.basis)), self.held))

    def divergence(self, direction: np.ndarray) -> np.ndarray:
        basis = self.data.reported(self.basis)
        signs, diverges = np.zeros(len(basis)), basis.any(1)
        signs[diverges] = self.cone.signs(basis[diverges], direction)
        return self._shaped(signs)

    def far_along(self, theta: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """`theta`, moved until the cells vanish and the bounds hold again."""
        problem, side = self.data.problem, _open_side(self.data.problem)
        lower, upper = problem.penalty.bounds(problem.n_columns)
        edge = np.append(0, np.where(side[1:] > 0, lower, np.where(side[1:], upper, 0)))
        lacking = FAR - self.data.margins(theta)[self.cells]
        lacking = np.append(lacking, (1 + side * (edge - theta[0]))[self.bounds])
        length = (lacking / (self.margins @ direction)).max(initial=0)
        theta = theta + length * self._as_theta(self.basis @ direction)
        return theta + side * (side * (edge - theta)).max(0).clip(0)

    def _pinned(self, problem: Problem, theta: np.ndarray) -> Problem:
        """Softmax cannot hold one class's parameter, so each direction gets a tied pair of rows.

        They are fitted exactly, and so tell nothing about any other direction.
        """
        chosen = linalg.qr(self.cone.rows.T, mode="r", pivoting=True)[1][: len(self.held)]
        classes, rows = (np.tile(index[chosen], 2) for index in np.nonzero(self.cells))
        own, X = self.data.own(classes, rows), problem.X[rows]
        each = np.arange(len(theta))[:, None]
        eta = (X @ theta[:, 1:].T).T + theta[:, :1]
        offset = np.where((each == own) | (each == classes), -eta, IMPOSSIBLE)
        labels = np.where(np.arange(len(rows)) < len(chosen), own, classes)
        labels = labels == each if problem.family.has_vector_labels else labels
        assert problem.weights is not None and problem.offset is not None
        weight = problem.weights.max() or 1.0
        return replace(
            problem,
            X=sparse.vstack([problem.X, X], "csr")
            if problem.is_sparse
            else np.vstack([problem.X, X]),
            y=np.concatenate([problem.y, labels.astype(problem.y.dtype)[None]], -1),
            weights=np.append(problem.weights, np.full(len(rows), weight))[None],
            offset=np.concatenate([problem.offset, offset[None]], -1),
        )

    def _coordinates(self, theta: np.ndarray) -> np.ndarray:
        contrasts = theta if self.data.has_one_output else theta[1:] - theta[0]
        return np.linalg.solve(self.basis[self.held], contrasts.ravel()[self.held])

    def _shaped(self, flat: np.ndarray) -> np.ndarray:
        rows = flat.reshape(len(self.cells) - 1, -1)
        return rows if self.data.has_one_output else np.vstack([np.zeros_like(rows[0]), rows])

    def _as_theta(self, flat: np.ndarray) -> np.ndarray:
        return self.data.problem.family.without_shift(self._shaped(flat), axis=0)


def _open_side(problem: Problem) -> np.ndarray:
    """(1 + d,): +1 with only a lower bound, −1 with only an upper one, and otherwise 0."""
    lower, upper = problem.penalty.bounds(problem.n_columns)
    side = np.append(0.0, 1.0 * np.isfinite(lower) - np.isfinite(upper))
    return side * problem.unrestrained


def _open_directions(data: Cells, suspects: np.ndarray) -> tuple[np.ndarray, ...]:
    """The null space of the other cells: its pivots, a basis for centred columns, the centre."""
    problem = data.problem
    (plain, places), n_contrasts = problem.without_penalised_columns(), len(suspects) - 1
    # Weights and offsets do not change which directions are open.
    plain = replace(plain, weights=1.0 * data.is_used[None], offset=None)
    rest = type(data)(plain).without(suspects)
    assert rest.weights is not None
    has_rows = rest.weights.any()
    objective, _ = objective_of(rest if has_rows else replace(rest, weights=plain.weights))
    free = np.tile(problem.unrestrained[places], n_contrasts)

    def null_space(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hessian = terms.join_blocks(blocks, data.n_outputs)[0, -n_contrasts:, :, -n_contrasts:]
        return aliasing.null_space(has_rows * hessian.reshape(len(free), -1), free)

    even = np.zeros((1, data.n_outputs, len(places)))
    even[..., 1 + plain.n_stored :] = np.linspace(0, 1, 1 + plain.penalty.n_own)[1:]
    hessian = terms.hessian_blocks, objective.family, even
    is_held, narrow = null_space(objective.rows.sum(*hessian))
    if (tamed := tamed_sum(objective, np.flatnonzero(is_held) % len(places), *hessian)) is not None:
        is_held, narrow = null_space(tamed)
    width = 1 + problem.n_columns
    index = (width * np.arange(n_contrasts)[:, None] + places).ravel()
    basis, center = np.zeros((n_contrasts * width, narrow.shape[1])), np.zeros(width - 1)
    basis[index], center[places[1:] - 1] = narrow, objective.center[0]
    return index[is_held], basis, center
