"""The contract between a storage format and everything above it.

With M models, K linear predictors per model, n rows and d columns, parameters are (M, K, 1 + d),
intercept first, and values per row are (M, K, n).
"""

from typing import Protocol

import numpy as np

from jaxlogreg.backend import Array, matmul, namespace, pairs

SYMMETRY_PAYS_FROM = 24
"""From this width, BLAS's symmetric product is faster than the general one."""
PAIR_ELEMENTS = 2**18
"""Products of pairs of columns are made this many at a time, which stay in the cache."""


class Matrix(Protocol):
    """Some rows of X. It has a `center` (M, d), about which Gram matrices lose no digits."""

    @property
    def center(self) -> Array: ...

    def times(self, theta: Array) -> Array:
        """[1, X]·theta."""

    def transpose_times(self, values: Array) -> Array:
        """[1, X]ᵀ·values."""

    def gram(self, weights: Array) -> Array:
        """ZᵀWZ for Z = [1, X − center]: (M, K, 1 + d, 1 + d)."""

    def gram_diagonal(self, weights: Array) -> Array:
        """The diagonal of `gram`."""


def rounding_noise(center: Array) -> Array:
    """(M, 1 + d): the mean square of a centred column that is constant but for its last digits."""
    xp = namespace(center)
    limits = xp.finfo(center.dtype)
    noise = xp.minimum((32 * limits.eps * center) ** 2, limits.max / 8)
    return xp.concatenate([xp.zeros((len(center), 1), center.dtype), noise], -1)


def product(vectors: Array, matrices: Array) -> Array:
    """(M, K, p) times (M, p, q). A matrix that all models share is read once for all of them."""
    if len(matrices) > 1:
        return matmul(vectors, matrices)
    n_models, n_vectors, length = vectors.shape
    if n_models * n_vectors == 1:
        return matmul(vectors[0, 0], matrices[0])[None, None]
    flat = matmul(vectors.reshape(n_models * n_vectors, length), matrices[0])
    return flat.reshape(n_models, n_vectors, matrices.shape[2])


def with_total(values: Array, products: Array) -> Array:
    """Puts the intercept's entry, the sum of `values`, before the `products` with the columns."""
    return namespace(products).concatenate([values.sum(-1, keepdims=True), products], -1)


def grams_of(columns: Array, weights: Array) -> Array:
    """(M, K, p, p): the Gram matrix of `columns` (M, p, n) under each of `weights` (M, K, n)."""
    size, each = columns.shape[1], weights.reshape(-1, weights.shape[-1])
    if len(columns) == 1 and len(each) > 1 and 4 * len(each) >= size:
        return _grams_by_pairs(columns[0], each).reshape(*weights.shape[:2], size, size)
    if len(columns) > 1 or not isinstance(weights, np.ndarray):
        return matmul(columns[:, None] * weights[:, :, None], columns[:, None].swapaxes(2, 3))
    grams = np.empty((len(each), size, size), columns.dtype)
    for gram, own in zip(grams, each, strict=True):
        if size >= SYMMETRY_PAYS_FROM and own.min() >= 0:
            scaled = columns[0] * np.sqrt(own)
            np.dot(scaled, scaled.T, out=gram)
        else:
            np.dot(columns[0] * own, columns[0].T, out=gram)
    return grams.reshape(*weights.shape[:2], size, size)


def _grams_by_pairs(columns: Array, weights: Array) -> Array:
    """Many weightings (W, n) of narrow `columns` (p, n): one product with each pair of them."""
    (left, right, places), n_rows = pairs(len(columns)), columns.shape[1]
    step = max(PAIR_ELEMENTS // len(left), 64) if isinstance(weights, np.ndarray) else n_rows

    def part(rows: slice) -> Array:
        own = columns[:, rows].copy()
        return matmul(weights[:, rows], (own[left] * own[right]).T)

    total: Array = sum(part(slice(first, first + step)) for first in range(0, n_rows, step))
    return total[:, places]
