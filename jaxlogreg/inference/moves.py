"""How a mean probability and its gradient change under many moves of the linear predictors.

All moves share one product with each block of X. Quantities are as in `averages`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from jaxlogreg.families import Family, derivatives
from jaxlogreg.rows.threads import Arithmetic, in_threads

CACHED = 2**15
"""How many numbers of a temporary array stay in the cache."""
BLOCK_ELEMENTS = 2**21
DENSE_FROM = 1 / 32
"""The share of entries from which BLAS on a dense copy beats a sparse product."""
SINGLE_FROM = 2**15
"""Moves times columns. From here on, each row's change is in float32, as are its products with
0/1 columns. In those with other columns, near collinearity would magnify the rounding."""


def density(X: Any) -> float:
    return X.nnz / max(X.shape[0] * X.shape[1], 1) if sparse.issparse(X) else 1.0


def _dense(X: Any) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X


@dataclass(frozen=True)
class Moves:
    """`theta` is (M, K, 1 + d) and `eta` (M, K, n). The rows' `shares` add up to 1."""

    family: Family
    X: Any
    theta: np.ndarray
    eta: np.ndarray
    shares: np.ndarray

    def replaced(self, sets: list[Any], which: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """Each move drops one of the `sets` of columns, and adds its shift (M, K) to every row."""
        columns, size = np.concatenate(sets).astype(int), self.theta[..., 0].size
        owner = np.repeat(np.arange(len(sets)), list(map(len, sets)))
        places = (size * owner + np.arange(size)[:, None]).ravel(), np.tile(columns, size)
        coef = sparse.csr_array(
            (self.theta[..., 1 + columns].ravel(), places), (len(sets) * size, self.X.shape[1])
        )

        def on_block(X: Any, dtype: Any) -> Any:
            dropped = _dense(coef @ X.T).astype(dtype, order="C")
            dropped, own = (
                dropped.reshape(len(sets), *self.theta.shape[:2], -1),
                shifts.astype(dtype),
            )
            return lambda part: (own[part, ..., None] - dropped[which[part]], None)

        return self._sums(len(which), 1, on_block)[:, 0]

    def flipped(self, columns: np.ndarray, is_difference: bool) -> np.ndarray:
        """(Q, 2, ...): with each 0/1 column 0 and 1 in all rows. Or (Q, 1, ...): the difference."""
        coef = np.moveaxis(self.theta[..., 1 + columns], -1, 0)[..., None]

        def on_block(X: Any, dtype: Any) -> Any:
            flags = np.ascontiguousarray(_dense((X != 0)[:, columns]).T)

            def move(part: slice) -> tuple[np.ndarray, np.ndarray]:
                sign = (1 - 2 * flags[part].view(np.int8)).astype(dtype)
                counted = sign[:, None] if is_difference else np.stack([sign < 0, sign > 0], 1)
                return coef[part].astype(dtype) * sign[:, None, None], counted

            return move

        return self._sums(len(columns), 2 - is_difference, on_block)

    def on_ones(self, columns: np.ndarray, is_difference: bool) -> np.ndarray:
        """(Q, 2, ...): what the rows that hold a 1 gain by dropping a sparse 0/1 column's
        coefficient, and what they lose by adding it again. For one set of coefficients.

        For a difference, the second side holds both sides' gradients by the columns.
        """
        ones = sparse.csr_array(self.X[:, columns].T)
        eta, weights = self.eta[..., ones.indices], self.shares[ones.indices] * ones.data
        coef = self.theta[..., 1 + np.repeat(columns, np.diff(ones.indptr))]
        with Arithmetic():
            less, same, more = (
                np.stack(self._by_row(eta + sign * coef)) * weights for sign in (-1, 0, 1)
            )
        found = np.zeros((len(columns), 2, len(self.theta), 1, 2 + self.X.shape[1]))
        changes = np.stack([less - same, same - more])[:, :, :, 0]

        def by_column(values: np.ndarray) -> Any:
            return sparse.csr_array((values, ones.indices, ones.indptr), ones.shape)

        for side, part, index in np.ndindex(changes.shape[:3]):
            found[:, side, index, 0, part] = by_column(changes[side, part, index]).sum(1)
        slopes = (
            {1: changes[1, 1] - changes[0, 1]} if is_difference else dict(enumerate(changes[:, 1]))
        )
        for side, by_model in slopes.items():
            for index, own in enumerate(by_model):
                found[:, side, index, 0, 2:] = (by_column(own) @ self.X).toarray()
        return found

    def _by_row(self, eta: np.ndarray) -> list[np.ndarray]:
        """Values (..., C, n) and slopes (..., C·K, n), for `eta` (..., K, n)."""
        flat = eta.reshape(-1, *eta.shape[-2:])
        found = derivatives.mean_and_slopes(self.family, flat, np.zeros((1, 1)))
        return [own.reshape(*eta.shape[:-2], *own.shape[1:]) for own in found]

    def _sums(self, n_moves: int, n_sides: int, on_block: Callable[..., Any]) -> np.ndarray:
        """`on_block(X, dtype)(part)` gives moves (q, M, K, n) and any factors (q, sides, n)."""
        (n_models, n_outputs), width = self.theta.shape[:2], self.X.shape[1]
        shape, size = (n_moves, n_sides, n_models, n_outputs), n_models * n_outputs**2
        is_dense, count = density(self.X) >= DENSE_FROM, n_moves * n_sides * size
        dtype = np.float32 if count * width >= SINGLE_FROM else np.float64
        n_rows = int(np.clip(BLOCK_ELEMENTS // max(count, width * is_dense), 1024, CACHED))
        counted = np.flatnonzero(self.shares)

        def of_block(start: int) -> tuple[np.ndarray, np.ndarray]:
            rows = counted[start : start + n_rows]
            X, eta = self.X[rows], self.eta[..., rows].astype(dtype, order="C")
            shares = self.shares[rows].astype(dtype)
            move, before = on_block(X, dtype), self._by_row(eta)
            totals = np.empty((*shape, 1 + n_outputs))
            slopes = np.empty((*shape[:3], n_outputs**2, len(rows)), dtype)
            step = max(CACHED // (size * len(rows)), 1)
            for part in (slice(first, first + step) for first in range(0, n_moves, step)):
                change, factors = move(part)
                weights = shares if factors is None else (shares * factors)[:, :, None, None]
                value, slope = (
                    (after - own)[:, None]
                    for after, own in zip(self._by_row(eta + change), before, strict=True)
                )
                totals[part, ..., 0] = np.vecdot(value, weights)
                rounded = np.multiply(slope, weights, out=slopes[part])
                # Centring takes a multiple of this from the products, so it must round as they do.
                sums = np.vecdot(rounded.astype(np.float64, copy=False), np.ones(len(rows)))
                totals[part, ..., 1:] = sums.reshape(-1, *shape[1:], n_outputs)
            return totals, _product(slopes.reshape(count, -1), _dense(X) if is_dense else X)

        totals, products = np.zeros((*shape, 1 + n_outputs)), np.zeros((count, width))
        with Arithmetic():
            for own, more in in_threads(of_block, range(0, len(counted), n_rows)):
                totals += own
                products += more
        gradients = np.concatenate([totals[..., 1:, None], products.reshape(*shape, -1, width)], -1)
        return np.concatenate([totals[..., :1], gradients.reshape(*shape, -1)], -1)


def _product(slopes: np.ndarray, X: Any) -> np.ndarray:
    if slopes.dtype == np.float64 or sparse.issparse(X):
        return slopes @ X
    found, is_other = slopes @ X.astype(np.float32), ((X != 0) & (X != 1)).any(0)
    if is_other.any():
        found = found.astype(np.float64)
        found[:, is_other] = slopes @ X[:, is_other].astype(np.float64)
    return found
