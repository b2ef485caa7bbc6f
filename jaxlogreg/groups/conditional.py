"""The conditional logit: which of a stratum's rows are the events, given how many there are.

The likelihood divides by a sum over all ways to choose that many rows. That sum grows row by row,
and each step is a choice between taking a row and passing it, whose loss is the logit's. So
autodiff gives each step's derivatives, and the chain rule joins them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaln

from jaxlogreg.design.matrix import grams_of
from jaxlogreg.families import Logit, derivatives
from jaxlogreg.families.within import log_odds_within
from jaxlogreg.groups.grouped import Grouped, GroupFit
from jaxlogreg.groups.tiles import Layout, Tiles, dense_rows, lay_out
from jaxlogreg.planning.problem import Problem

MOST_CHOICES = 2 * 10**7
"""A stratum's rows times its events, or its other rows if those are fewer."""
IMPOSSIBLE = -1e30
ROUNDING = 32 * np.finfo(float).eps
DECIDED = 1e-9
"""A row with a smaller slope may be separated from the rest of its stratum."""


class _Tile(NamedTuple):
    """X is (d, width, strata), less each stratum's first row. `needed` counts its events."""

    X: np.ndarray
    is_event: np.ndarray
    offset: np.ndarray
    needed: np.ndarray

    def predictors(self, coef: np.ndarray) -> np.ndarray:
        return np.tensordot(coef, self.X, 1)


def _tile_sums(tile: _Tile, coef: np.ndarray) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
    """Each row's slope, the loss, its gradient and its Hessian."""
    eta, (n_columns, width, n_strata) = tile.predictors(coef) + tile.offset, tile.X.shape
    depth = int(tile.needed.max())
    # Against the choice that came about, so that a loss near zero keeps its digits.
    passing, taking = np.where(tile.is_event, -eta, 0), np.where(tile.is_event, 0, eta)
    # By how many rows are taken. A stratum that needs fewer starts further on.
    log_sums = np.where(np.arange(depth + 1)[:, None] == depth - tile.needed, 0, IMPOSSIBLE)
    steps = []
    for row in range(width):
        taken = log_sums[:-1] + taking[row]
        log_sums += passing[row]
        gain = (taken - log_sums[1:]).reshape(1, 1, -1)
        is_better = (gain[0] > 0).astype(float)
        found = derivatives.loss_slope_and_curvature(Logit(), gain, is_better)
        excess, slope, curvature, is_better = (a.reshape(depth, -1) for a in (*found, is_better))
        log_sums[1:] = np.maximum(taken, log_sums[1:]) + excess
        steps.append((is_better + slope, (1 - is_better) - slope, curvature))

    slopes, chances = np.empty_like(eta), np.zeros_like(log_sums)
    chances[-1] = 1
    for row, (takes, passes, curvature) in reversed(list(enumerate(steps))):
        curvature *= chances[1:]
        taken = chances[1:] * takes
        chances[1:] *= passes
        slopes[row] = np.where(tile.is_event[row], -chances.sum(0), taken.sum(0))
        chances[:-1] += taken

    X = tile.X
    if abs(slopes[0]).min() < DECIDED:
        # Against a row that is still in doubt, those tied with it add no rounding to the sums.
        X = X - np.take_along_axis(X, abs(slopes).argmax(0)[None, None], 1)
    hessian, means = np.zeros((n_columns, n_columns)), np.zeros((n_columns, depth + 1, n_strata))
    for row, (takes, _, curvature) in enumerate(steps if n_columns else ()):
        change = means[:, :-1] - means[:, 1:]
        change += X[:, row, None]
        hessian += grams_of(change.reshape(1, n_columns, -1), curvature.reshape(1, 1, -1))[0, 0]
        change *= takes
        means[:, 1:] += change
    return slopes, log_sums[-1].sum(), np.tensordot(X, slopes), hessian


@dataclass
class _Fit(GroupFit):
    source: Conditional
    theta: np.ndarray
    loss: float
    gradient: np.ndarray
    slopes: list[np.ndarray]
    _information: np.ndarray

    @property
    def information(self) -> np.ndarray:
        return self._information

    def largest_move(self, change: np.ndarray) -> float:
        def largest(index: int, tile: _Tile) -> float:
            moves, has_slope = tile.predictors(change[1:]), self.slopes[index] != 0
            highest = moves.max(0, where=has_slope, initial=-np.inf)
            return (highest - moves.min(0, where=has_slope, initial=np.inf)).max(initial=0)

        return max(self.source.tiles.map(largest))

    def scores(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        def of_tile(index: int, tile: _Tile) -> tuple[np.ndarray, np.ndarray]:
            scores = np.einsum("dws,ws->sd", tile.X, self.slopes[index])
            return self.source.tiles.layouts[index].rows[:, 0], np.pad(scores, ((0, 0), (1, 0)))

        return self.source.tiles.map(of_tile)

    @cached_property
    def _shares(self) -> tuple[np.ndarray, np.ndarray]:
        plain = self.source.plain
        eta = plain.X @ self.theta[1:] + (0 if plain.offset is None else plain.offset[0, 0])
        return eta, log_odds_within(eta, self.source.codes[0]).clip(-700, 700)

    def offsets(self) -> np.ndarray:
        """Those that give each row's probability of being its stratum's one event."""
        eta, log_odds = self._shares
        return log_odds - eta

    def through_offsets(self, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (against, share), codes = Logit().probabilities(self._shares[1]).T, self.source.codes[0]
        pulls = np.array([own - np.bincount(codes, own)[codes] for own in slopes / against]) * share
        return np.pad(pulls @ self.source.plain.X, ((0, 0), (1, 0))), np.zeros(len(slopes))


class Conditional(Grouped):
    def __init__(self, plain: Problem, codes: list[np.ndarray], n_nodes: int = 0) -> None:
        super().__init__(plain, codes)
        self.units = strata = codes[0]
        self._sizes, events = np.bincount(strata), np.bincount(strata, plain.y[0]).astype(int)
        # Choosing the events is the same as choosing the other rows, with all signs changed.
        self._is_flipped = 2 * events > self._sizes
        self._needed = np.minimum(events, self._sizes - events)
        if not self._needed.any():
            raise ValueError("No stratum has both outcomes, so there is nothing to compare")
        if (self._sizes * self._needed).max() > MOST_CHOICES:
            worst = (self._sizes * self._needed).argmax()
            raise ValueError(
                f"A stratum has {events[worst]:,} events in {self._sizes[worst]:,} rows, and the "
                f"limit of their product is {MOST_CHOICES:,}. Strata this large can be absorbed "
                "with next to no bias: write y ~ x | stratum, or pass absorb=."
            )
        layouts = list(lay_out(strata, self._needed, plain.n_columns + 4))
        self.tiles = Tiles(layouts, self._tile, plain.n_columns)

    def _tile(self, layout: Layout) -> _Tile:
        plain, rows, is_flipped = self.plain, layout.rows.T, self._is_flipped[layout.groups]
        X, sign = dense_rows(plain.X, rows), 1.0 - 2 * is_flipped
        first = X[:, :1].copy()
        X -= first
        X[abs(X) <= ROUNDING * abs(first)] = 0
        if is_flipped.any():
            X *= sign
        offset: Any = 0.0 if plain.offset is None else plain.offset[0, 0, rows] * sign
        is_event = ((plain.y[0, rows] > 0) != is_flipped) & layout.is_row.T
        offset = np.where(layout.is_row.T, offset, IMPOSSIBLE)
        return _Tile(X, is_event, offset, self._needed[layout.groups])

    def _evaluate(self, theta: np.ndarray) -> _Fit:
        sums = self.tiles.map(lambda _, tile: _tile_sums(tile, theta[1:]))
        fit = _Fit(self, theta, 0.0, np.zeros(len(theta)), [], np.zeros((len(theta),) * 2))
        for slopes, loss, gradient, hessian in sums:
            fit.slopes.append(slopes)
            fit.loss += loss
            fit.gradient[1:] += gradient
            fit.information[1:, 1:] += hessian
        # Curvature that is mere rounding would make a diverging step look short.
        is_lost = fit.information.diagonal() < ROUNDING**2 * self._squares
        fit.information[is_lost] = fit.information[:, is_lost] = 0
        return fit

    @cached_property
    def _squares(self) -> np.ndarray:
        squares = self.tiles.map(lambda _, tile: np.einsum("dws,dws->d", tile.X, tile.X))
        return np.pad(sum(squares), (1, 0))

    def gram(self) -> np.ndarray:
        grams = self.tiles.map(lambda _, tile: np.tensordot(tile.X, tile.X, ((1, 2), (1, 2))))
        return np.pad(sum(grams), (1, 0))

    def null_loss(self) -> float:
        if self.plain.offset is not None:
            return self._evaluate(np.zeros(1 + self.shape[1])).loss
        sizes, needed = self._sizes, self._needed
        return -(np.log1p(sizes) + betaln(sizes - needed + 1, needed + 1)).sum()

    def counts(self) -> dict[str, int]:
        return {"without_both": int(np.count_nonzero((self._needed == 0) & (self._sizes > 0)))}
