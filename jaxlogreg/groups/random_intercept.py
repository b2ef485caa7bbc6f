"""A normal effect for each group, integrated out by adaptive Gauss-Hermite quadrature.

The effect is sd·z for a standard normal z, and sd is the last parameter. The likelihood is smooth
and even in sd, so 0 is a value like any other. Its gradient is the posterior mean of the rows' own
gradient, and its Hessian that of theirs less the gradient's variance (Louis, 1982).
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from jaxlogreg.design.matrix import grams_of
from jaxlogreg.families import Family, derivatives
from jaxlogreg.groups.grouped import Grouped, GroupFit
from jaxlogreg.groups.tiles import Layout, Tiles, dense_rows, lay_out
from jaxlogreg.objective import terms
from jaxlogreg.planning.partition import TILE_ELEMENTS
from jaxlogreg.planning.problem import Problem
from jaxlogreg.solvers.metric import for_centred, for_raw

NODES = (5, 9, 15, 25, 50, 100, 200, 400)
AGREED_LOSS, AGREED_SHARE, AGREED_GAP = 1e-4, 1e-7, 2e-5
"""Two rules agree if their losses differ by the first plus the second's share, and their optima by
the third, which is under a hundredth of a standard error. The finer rule then gives the answer."""
MODE_TOLERANCE, MOST_MODE_STEPS = 1e-3, 100
"""In posterior standard deviations, before a last step."""
LEAST_START = 0.3
FAR = 200.0
"""A steep loss overflows not far beyond this, at nodes that have no weight in any case."""


class _Tile(NamedTuple):
    """Z is (1 + d, groups, width), for [1, x − center]. The others lack its first axis."""

    Z: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    offset: Any

    def predictors(self, centred: np.ndarray) -> np.ndarray:
        return np.tensordot(centred, self.Z, 1)

    def part(self, groups: Any) -> _Tile:
        weights = None if self.weights is None else self.weights[groups]
        return _Tile(self.Z[:, groups], self.y[groups], weights, None)

    def derivatives(self, family: Family, eta: np.ndarray) -> list[np.ndarray]:
        """The weighted losses, slopes and curvatures, for `eta` (nodes, groups, width)."""
        flat = eta.reshape(len(eta), 1, -1), self.y.reshape(1, -1)
        found = [a.reshape(eta.shape) for a in derivatives.loss_slope_and_curvature(family, *flat)]
        if np.isfinite(found[2].sum()) or not abs(eta).max() > FAR:
            return found if self.weights is None else [own * self.weights for own in found]
        return self.derivatives(family, eta.clip(-FAR, FAR))


def _totals(by_row: np.ndarray) -> np.ndarray:
    width = by_row.shape[-1]
    return by_row.reshape(-1, width).dot(np.ones(width)).reshape(by_row.shape[:-1])


@functools.cache
def _rule(n_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes, and the logarithms of their weights over the normal density."""
    nodes, weights = special.roots_hermitenorm(n_nodes)
    nodes, weights = nodes[weights > 1e-280, None], weights[weights > 1e-280, None]
    return nodes, np.log(weights / weights.sum()) + nodes**2 / 2


def _modes(
    tile: _Tile, family: Family, eta: np.ndarray, sd: float, z: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each posterior's mode and its spread there, by Newton's method within a bracket."""
    low, high = np.full_like(z, -np.inf), np.full_like(z, np.inf)
    last = high
    for _ in range(MOST_MODE_STEPS):
        _, slopes, curvature = tile.derivatives(family, (eta + sd * z[:, None])[None])
        pull, spread = sd * _totals(slopes[0]) + z, (1 + sd**2 * _totals(curvature[0])) ** -0.5
        step = -pull * spread**2
        if not (is_open := abs(step) > MODE_TOLERANCE * spread).any():
            return z + step, spread
        # The prior alone has curvature 1, so the mode lies within `pull` of z.
        low, high = np.fmax(low, np.fmin(z, z - pull)), np.fmin(high, np.fmax(z, z - pull))
        is_astray = (z + step < low) | (z + step > high) | (abs(step) > abs(last) / 1.5)
        last = np.where(is_open & is_astray, (low + high) / 2 - z, step)
        z = z + last
    return z, spread


def _integrated(
    tile: _Tile, family: Family, eta: np.ndarray, sd: float, z: np.ndarray, log_weights: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """For nodes `z` (nodes, groups): the loss, the Hessian, each group's score, and which rows have
    a slope."""
    losses, slopes, curvature = tile.derivatives(family, eta + (sd * z)[..., None])
    logs = log_weights - z**2 / 2 - _totals(losses)
    highest = logs.max(0)
    posterior = np.exp(logs - highest)
    total = posterior.sum(0)
    posterior /= total

    by_node = slopes.swapaxes(0, 1) @ tile.Z.transpose(1, 2, 0)
    by_node = np.concatenate([by_node, by_node[..., :1] * z.T[..., None]], -1)
    scores = np.einsum("qs,sqp->sp", posterior, by_node)
    by_node -= scores[:, None]
    by_node *= np.sqrt(posterior.T)[..., None]
    spread = by_node.reshape(-1, scores.shape[1])
    powers = np.stack([posterior, posterior * z, posterior * z**2])
    by_row = (powers.transpose(2, 0, 1) @ curvature.swapaxes(0, 1)).swapaxes(0, 1).reshape(3, -1)
    Z, hessian = tile.Z.reshape(len(tile.Z), -1), np.empty((scores.shape[1],) * 2)
    hessian[:-1, :-1] = grams_of(Z[None], by_row[None, :1])[0, 0]
    hessian[-1] = hessian[:, -1] = np.append(Z @ by_row[1], by_row[2].sum())
    loss = -(highest + np.log(total)).sum()
    return loss, hessian - spread.T @ spread, scores, slopes[len(z) // 2] != 0


@dataclass
class _Fit(GroupFit):
    """The lists have an entry for each tile."""

    source: RandomIntercept
    theta: np.ndarray
    loss: float
    gradient: np.ndarray
    _information: np.ndarray
    modes: list[np.ndarray]
    _scores: list[np.ndarray]
    _has_slope: list[np.ndarray]

    @property
    def information(self) -> np.ndarray:
        return self._information

    @cached_property
    def hessian(self) -> np.ndarray:  # type: ignore[override]
        if not np.isfinite(self.information).all():
            return self.information
        size = np.sqrt(abs(self.information.diagonal())) + 1e-150
        values, vectors = np.linalg.eigh(self.information / size / size[:, None])
        if values[0] > -1e-9:
            return self.information
        return (vectors * abs(values)) @ vectors.T * size * size[:, None]

    def largest_move(self, change: np.ndarray) -> float:
        centred = for_raw(change, -self.source.padded_center)

        def largest(index: int, tile: _Tile) -> float:
            return (abs(tile.predictors(centred[:-1])) * self._has_slope[index]).max()

        return max(self.source.tiles.map(largest)) + 3 * abs(change[-1])

    def scores(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        firsts = (layout.rows[:, 0] for layout in self.source.tiles.layouts)
        return zip(firsts, self._scores, strict=True)

    def effects(self) -> list[np.ndarray]:
        """The posterior modes, as lme4 gives them."""
        effects = np.zeros(self.source.codes[0].max() + 1)
        for layout, modes in zip(self.source.tiles.layouts, self.modes, strict=True):
            effects[layout.groups] = self.theta[-1] * modes
        return [effects]

    def offsets(self) -> np.ndarray:
        return self.effects()[0][self.source.codes[0]]


class RandomIntercept(Grouped):
    """Given `n_nodes`, it keeps to that rule."""

    n_own: ClassVar[int] = 1
    has_intercept: ClassVar[bool] = True

    def __init__(self, plain: Problem, codes: list[np.ndarray], n_nodes: int = 0) -> None:
        super().__init__(plain, codes)
        self.units, self.n_nodes, self.is_exact = codes[0], n_nodes or NODES[0], bool(n_nodes)
        trials = np.bincount(codes[0], None if plain.weights is None else plain.weights[0])
        if np.count_nonzero(trials) < 2 or trials.max() <= 1:
            raise ValueError(
                "A random intercept needs at least two groups, and some group with more than one "
                "observation"
            )
        layouts = list(lay_out(codes[0], 1 * (trials > 0), plain.n_columns + NODES[0]))
        self.tiles = Tiles(layouts, self._tile, plain.n_columns)
        self._modes = [np.zeros(len(own.groups)) for own in layouts]

    def _tile(self, layout: Layout) -> _Tile:
        plain, rows = self.plain, layout.rows
        Z = np.ones((1 + plain.n_columns, *rows.shape))
        np.subtract(dense_rows(plain.X, rows), self.center[0, :, None, None], out=Z[1:])
        weights = None if layout.is_row.all() else layout.is_row.astype(float)
        if plain.weights is not None:
            weights = plain.weights[0, rows] * layout.is_row
        offset = 0.0 if plain.offset is None else plain.offset[0, 0, rows]
        return _Tile(Z, plain.y[0, rows].astype(float), weights, offset)

    def _evaluate(self, theta: np.ndarray) -> _Fit:
        centred, sd = for_raw(theta, -self.padded_center)[:-1], theta[-1]
        nodes, log_weights = _rule(self.n_nodes)

        def sums(index: int, tile: _Tile) -> tuple[Any, ...]:
            eta = tile.predictors(centred) + tile.offset
            modes, spread = _modes(tile, self.family, eta, sd, self._modes[index])
            step = max(TILE_ELEMENTS // (len(nodes) * eta.shape[1]), 1)
            parts = [
                _integrated(
                    tile.part(own),
                    self.family,
                    eta[own],
                    sd,
                    modes[own] + spread[own] * nodes,
                    log_weights + np.log(spread[own]),
                )
                for own in (slice(at, at + step) for at in range(0, len(eta), step))
            ]
            losses, hessians, scores, has_slope = zip(*parts, strict=True)
            return sum(losses), sum(hessians), modes, np.vstack(scores), np.vstack(has_slope)

        fit = _Fit(self, theta, 0.0, 0 * theta, np.zeros((len(theta),) * 2), [], [], [])
        for loss, hessian, *by_group in self.tiles.map(sums):
            fit.loss += loss
            fit.information[:] += hessian
            for kept, own in zip((fit.modes, fit._scores, fit._has_slope), by_group, strict=True):
                kept.append(own)
        fit.gradient = for_centred(sum(own.sum(0) for own in fit._scores), -self.padded_center)
        if np.isfinite(fit.loss):
            self._modes = fit.modes
        return fit

    def gram(self) -> np.ndarray:
        return self._plain_rows.sum(terms.gram)[0]

    def start(self, free: np.ndarray, ridge: np.ndarray) -> np.ndarray:
        totals, theta = self.sum(terms.totals, self.family), np.zeros(len(free) - 1)
        weight = totals.class_weights.sum()
        intercept = (
            self.family.intercept_for(totals.class_weights / weight) - totals.offset / weight
        )
        theta[0] = free[0] * intercept.item()
        return self.start_from(theta)

    def start_from(self, pooled: np.ndarray) -> np.ndarray:
        """From a fit without the effect, and how much too widely its groups' residuals vary."""
        centred = for_raw(pooled, -self.center[0])

        def sums(_: int, tile: _Tile) -> np.ndarray:
            eta = tile.predictors(centred) + tile.offset
            slope, curvature = map(_totals, tile.derivatives(self.family, eta[None])[1:])
            weight = 1 / (1 + curvature) ** 2
            return np.array([(slope**2 - curvature) * weight, curvature**2 * weight]).sum((1, 2))

        excess, scale = np.sum(list(self.tiles.map(sums)), 0)
        variance = np.clip(np.nan_to_num(excess / scale), LEAST_START**2, 4)
        # Averaging over the effect flattens the curve, which shrinks the pooled coefficients.
        stretch = (1 + variance / 3) ** 0.5
        return np.append(pooled, variance**0.5) * stretch

    def refine(self, theta: np.ndarray) -> bool:
        if self.n_nodes == NODES[-1]:
            return False
        coarse, self._latest, center = self._latest[0], [], self.padded_center
        self.n_nodes = NODES[NODES.index(self.n_nodes) + 1]
        fine, closing = self.at(theta), theta - coarse.theta
        # The coarse rule was last used before the solver's closing step.
        pull = for_centred(fine.gradient - coarse.gradient, center)
        pull -= coarse.information @ for_raw(closing, -center)
        rise = fine.loss - coarse.loss - coarse.gradient @ closing / 2
        if abs(rise) <= AGREED_LOSS + AGREED_SHARE * fine.loss:
            size = np.sqrt(fine.hessian.diagonal()) + 1e-150
            inverse = np.linalg.pinv(fine.hessian / size / size[:, None], 1e-12, hermitian=True)
            self.is_exact = (pull / size) @ inverse @ (pull / size) / 2 <= AGREED_GAP
        return True

    def counts(self) -> dict[str, int]:
        return {"nodes": self.n_nodes}
