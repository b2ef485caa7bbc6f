"""Fixed effects, absorbed: the likelihood at its best effects for each theta.

There its gradient, Hessian and scores are those of a plain model on what the dummies leave of the
columns, in a regression weighted by the rows' curvature (Frisch and Waugh).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.design.matrix import grams_of
from jaxlogreg.families import derivatives
from jaxlogreg.groups.grouped import Grouped, GroupFit
from jaxlogreg.groups.levels import SPANNED, Levels, Span, System, rows_with_both_outcomes
from jaxlogreg.groups.tiles import dense_rows
from jaxlogreg.planning import partition
from jaxlogreg.planning.problem import Problem
from jaxlogreg.rows.threads import in_threads

TOLERANCE = 1e-13
"""As a share of the loss for the effects, and of what is left of a column for its projection."""
STEP_TOLERANCE = 1e-4
"""Enough for one of Newton's steps, whose error the next one mends."""
MOST_STEPS, LONGEST_STEP = 200, 4.0


class _Point(NamedTuple):
    """The gradients by `coef` and by `effects`, the second's Hessian `diagonal`, and by row."""

    coef: np.ndarray
    effects: np.ndarray
    loss: float
    gradient: np.ndarray
    pulls: np.ndarray
    diagonal: np.ndarray
    eta: np.ndarray
    slopes: np.ndarray
    curvature: np.ndarray


class Absorbed(Grouped):
    """It works on a sorted copy of the rows that count. Dense columns are centred."""

    def __init__(self, plain: Problem, codes: list[np.ndarray], n_nodes: int = 0) -> None:
        super().__init__(plain, codes)
        rows = rows_with_both_outcomes(codes, plain.y[0], np.flatnonzero(self.is_used))
        if not len(rows):
            raise ValueError("No row is left once the levels with only one outcome are left out")
        self._n_left_out = np.count_nonzero(self.is_used) - len(rows)
        self.levels, self.is_used = Levels(codes, rows), np.zeros_like(self.is_used)
        self.is_used[rows], rows = True, self.levels.rows
        size = partition.span_rows(plain.n_columns, self.levels.n_levels - self.levels.n_first)
        self._spans = self.levels.spans(size)
        self._map: Any = in_threads if len(rows) >= partition.TILE_THREADS_FROM else map
        self.y = plain.y[0, rows]
        self.weights, self._offset = (
            None if own is None else own.ravel()[rows] for own in (plain.weights, plain.offset)
        )
        self.shift = np.zeros(plain.n_columns)
        if not plain.is_sparse:
            self.shift = np.median(plain.X[rows[np.arange(9) * len(rows) // 9]], 0)
        self._blocks = list(self._map(self._block, self._spans))
        self.projection = np.zeros((self.levels.n_levels, plain.n_columns))
        self._is_spanned: Any = None
        self._point: _Point | None = None

    def _block(self, span: Span) -> Any:
        X, rows = self.plain.X, self.levels.rows[span.rows]
        if self.plain.is_sparse:
            return X[rows]
        return np.subtract(dense_rows(X, rows).T, self.shift, order="C")

    def each_span(self, work: Callable[[Span, Any], Any]) -> Iterator[Any]:
        return self._map(lambda pair: work(*pair), zip(self._spans, self._blocks, strict=True))

    def _summed(self, work: Callable[[Span, Any], tuple[Any, ...]]) -> list[Any]:
        """Adds up what `work` gives, and joins each pair in it from `Span.sums`."""
        return [
            np.concatenate([*(first for first, _ in own), sum(others for _, others in own)])
            if isinstance(own[0], tuple)
            else sum(own)
            for own in zip(*self.each_span(work), strict=True)
        ]

    def level_sums(self, values: np.ndarray) -> np.ndarray:
        return self._summed(lambda span, _: (span.sums(values[span.rows]),))[0]

    def _at(self, coef: np.ndarray, effects: np.ndarray) -> _Point:
        eta, slopes, curvature = np.empty((3, len(self.levels.rows)))

        def sums(span: Span, X: Any) -> tuple[Any, ...]:
            rows = span.rows
            own = np.add(X @ coef, span.times(effects), out=eta[rows])
            if self._offset is not None:
                own += self._offset[rows]
            y = self.y[None, rows].astype(float)
            found = derivatives.loss_slope_and_curvature(self.family, own[None, None], y)
            found = [
                a[0, 0] if self.weights is None else a[0, 0] * self.weights[rows] for a in found
            ]
            losses, slopes[rows], curvature[rows] = found
            return losses.sum(), found[1] @ X, span.sums(found[1]), span.sums(found[2])

        loss, gradient, pulls, diagonal = self._summed(sums)
        return _Point(coef, effects, loss, gradient, pulls, diagonal, eta, slopes, curvature)

    def project(self, weights: np.ndarray, diagonal: np.ndarray, tol: float) -> np.ndarray:
        """Regress the columns on the dummies, into `projection`. Returns the Gram matrix of what is
        left, roughly, with exact zeros for the columns that the dummies span."""
        left, is_spanned = self._regress(weights, diagonal, tol)
        if self._is_spanned is None:
            if is_spanned.any():  # uneven weights can make a column seem so
                ones = np.ones(len(weights))
                is_spanned &= self._regress(ones, self.level_sums(ones), tol)[1]
                self._regress(weights, diagonal, tol)
            self._is_spanned = is_spanned
        return left * ~self._is_spanned * ~self._is_spanned[:, None]

    def _regress(
        self, weights: np.ndarray, diagonal: np.ndarray, tol: float
    ) -> tuple[np.ndarray, np.ndarray]:
        def sums(span: Span, X: Any) -> tuple[Any, ...]:
            own = weights[span.rows]
            gram = X.T @ (X * own[:, None])
            return gram if isinstance(gram, np.ndarray) else gram.toarray(), span.sums(own, X)

        gram, by_level = self._summed(sums)
        is_first, system = self._is_spanned is None, System(self.levels, weights, diagonal)
        found = system.solve(by_level, tol, gram.diagonal(), None if is_first else self.projection)
        if np.isfinite(found).all():
            self.projection = found
        left = gram - by_level.T @ self.projection
        return (left + left.T) / 2, left.diagonal() <= 10 * SPANNED * gram.diagonal()

    def left_of(self, span: Span, X: Any) -> np.ndarray:
        """(rows, d): what the latest `projection` leaves of the columns."""
        left = np.asarray(X - span.times(self.projection))
        left[:, self._is_spanned] = 0
        return left

    def gram_under(self, weights: np.ndarray, tol: float = TOLERANCE) -> np.ndarray:
        def gram(span: Span, X: Any) -> np.ndarray:
            return grams_of(self.left_of(span, X).T[None], weights[None, None, span.rows])[0, 0]

        if not self.shape[1]:
            return np.zeros((1, 1))
        self.project(weights, self.level_sums(weights), tol)
        return np.pad(sum(self.each_span(gram)), (1, 0))

    def gram(self) -> np.ndarray:
        return self.gram_under(np.ones(len(self.y)), TOLERANCE**1.5)

    def _newton(self, point: _Point, free: np.ndarray, ridge: Any = 0.0) -> tuple[_Point, Any]:
        """Improve the effects and the `free` coefficients. Returns the point, and its last step."""
        gain, schur = np.inf, None
        for _ in range(MOST_STEPS):
            # A level with little curvature would otherwise be thrown far past its optimum.
            diagonal = np.maximum(point.diagonal, abs(point.pulls) / LONGEST_STEP)
            system = System(self.levels, point.curvature, diagonal)
            step = -system.solve(point.pulls[:, None], STEP_TOLERANCE)[:, 0]
            # The loss of separated rows falls for ever, so one row's weight is the least scale.
            scale = point.loss + (1 if self.weights is None else self.weights.mean())
            before, gain, move = gain, -(step @ point.pulls) / 2, 0 * point.coef
            if free.any():
                if schur is None or gain > 1e-9 * scale:
                    schur = self.project(point.curvature, diagonal, STEP_TOLERANCE)
                gradient = self.gradient_at(point) + ridge * point.coef
                move = -_solved(schur + np.diag(ridge), gradient, free)
                step, gain = step - self.projection @ move, gain - move @ gradient / 2
                # Slow progress this late means that estimates diverge, which the solver must see.
                if before / 10 < gain < 1e-5 * scale:
                    break
            if not gain > TOLERANCE * scale:
                return point, (step, max(gain, 0))
            cost = point.loss + (ridge * point.coef**2).sum() / 2
            # The cost cannot fall below zero, which bounds a step where curvature has vanished.
            for length in min(cost / gain, 1) * 0.5 ** np.arange(30):
                trial = self._at(point.coef + length * move, point.effects + length * step)
                if trial.loss + (ridge * trial.coef**2).sum() / 2 <= cost * (1 + TOLERANCE):
                    break
            else:
                break
            point, self.n_first_steps = trial, self.n_first_steps + bool(free.any())
        return point, None

    def gradient_at(self, point: _Point) -> np.ndarray:
        """By the coefficients, with the effects following them."""
        return point.gradient - point.pulls @ self.projection

    def _first_point(self) -> _Point:
        """Each of the first variable's levels at about its own share of events."""
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        starts, effects = self.levels.starts, np.zeros(self.levels.n_levels)

        def mean(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(weights * values, starts[:-1]) / totals

        totals, sizes = np.add.reduceat(weights, starts[:-1]), np.diff(starts)
        effects[: len(sizes)] = self.family.link((mean(self.y) * sizes + 0.25) / (sizes + 0.5))
        effects[: len(sizes)] -= 0 if self._offset is None else mean(self._offset)
        return self._at(np.zeros(self.shape[1]), effects)

    def start(self, free: np.ndarray, ridge: np.ndarray) -> np.ndarray:
        """Newton's method on all parameters at once is far sooner than on the effects anew for each
        theta, and leaves the solver only to confirm its answer."""
        self._point = self._newton(self._first_point(), free[1:], ridge[1:])[0]
        return np.append(0, self._point.coef)

    def _evaluate(self, theta: np.ndarray) -> _Fit:
        point, coef = self._point or self._first_point(), theta[1:]
        if self._is_spanned is None:
            self.project(point.curvature, point.diagonal, STEP_TOLERANCE)
        if not np.array_equal(coef, point.coef):
            point = self._at(coef, point.effects - self.projection @ (coef - point.coef))
        point, last = self._newton(point, np.zeros(len(coef), bool))
        step, gain = last or (0.0, 0.0)
        self._point = point if last else self._point
        gradient = np.append(0, self.gradient_at(point))
        return _Fit(
            self, theta, point.loss - gain, gradient, point, point.effects + step, bool(last)
        )

    @cached_property
    def n_absorbed(self) -> int:  # type: ignore[override]
        return self.levels.rank()

    def counts(self) -> dict[str, int]:
        return {"rows_left_out": int(self._n_left_out)}


def _solved(matrix: np.ndarray, vector: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Without the directions that a rough matrix cannot vouch for."""
    scale = np.where(free & (matrix.diagonal() > 0), matrix.diagonal(), np.inf) ** -0.5
    scaled = np.nan_to_num(matrix * scale * scale[:, None], posinf=0, neginf=0)
    values, vectors = np.linalg.eigh(scaled)
    vectors = vectors[:, values > 1e-9] * scale[:, None]
    return vectors @ (vector @ vectors / values[values > 1e-9])


@dataclass
class _Fit(GroupFit):
    source: Absorbed
    theta: np.ndarray
    loss: float
    gradient: np.ndarray
    _point: _Point
    _effects: np.ndarray
    _are_effects_found: bool

    @cached_property
    def hessian(self) -> np.ndarray:  # type: ignore[override]
        return self.source.gram_under(self._point.curvature)

    @cached_property
    def _weights(self) -> np.ndarray:
        """The curvature behind the information."""
        source, eta, y = self.source, self._point.eta[None, None], self.source.y[None]
        if (labels := source.family.information_labels(eta, y)) is y:
            return self._point.curvature
        curvature = derivatives.curvature(source.family, eta, labels)[0, 0]
        return curvature if source.weights is None else curvature * source.weights

    @cached_property
    def information(self) -> np.ndarray:  # type: ignore[override]
        is_observed = self._weights is self._point.curvature
        return self.hessian if is_observed else self.source.gram_under(self._weights)

    def largest_move(self, change: np.ndarray) -> float:
        if not self._are_effects_found:  # so the solver can claim nothing
            return np.nan
        following = self.source.projection @ change[1:]

        def largest(span: Span, X: Any) -> float:
            moves = abs(X @ change[1:] - span.times(following))
            return (moves * (self._point.slopes[span.rows] != 0)).max()

        return max(self.source.each_span(largest))

    def scores(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        source = self.source
        source.project(self._weights, source.level_sums(self._weights), TOLERANCE**1.5)

        def of_span(span: Span, X: Any) -> tuple[np.ndarray, np.ndarray]:
            scores = source.left_of(span, X) * self._point.slopes[span.rows, None]
            return source.levels.rows[span.rows], np.pad(scores, ((0, 0), (1, 0)))

        return source.each_span(of_span)

    def effects(self) -> list[np.ndarray]:
        found = self.source.levels.by_variable(self._effects)
        found[0] -= self.source.shift @ self.theta[1:]
        return found

    def offsets(self) -> np.ndarray:
        pairs = zip(self.effects(), self.source.codes, strict=True)
        return np.sum([own[codes] for own, codes in pairs], 0)

    def through_offsets(self, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As in the fit with dummies, the effects follow theta and have errors of their own."""
        source, diagonal = self.source, self.source.level_sums(self._weights)
        sums = np.stack([source.level_sums(own[source.levels.rows]) for own in slopes], 1)
        source.project(self._weights, diagonal, TOLERANCE)
        following = sums.T @ source.projection + slopes.sum(1)[:, None] * source.shift
        solved = System(source.levels, self._weights, diagonal).solve(
            np.nan_to_num(sums), TOLERANCE
        )
        return np.pad(-following, ((0, 0), (1, 0))), (sums * solved).sum(0)
