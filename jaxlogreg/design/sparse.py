"""Sparse rows on the host, whose products are SciPy's."""

from typing import Any

import numpy as np

from jaxlogreg.design.dense import Centred
from jaxlogreg.design.matrix import with_total

DENSE_ELEMENTS = 2**18
"""Rows are made dense this many numbers at a time, which stay in the cache."""


class Sparse:
    """CSR rows. With a `dense_dtype`, Gram matrices come from dense copies in that precision."""

    def __init__(self, rows: Any, center: np.ndarray, dense_dtype: Any) -> None:
        self._rows, self._columns = rows, rows.T
        self.center, self._dense_dtype = center, dense_dtype
        self._is_full: np.ndarray | None = None

    def times(self, theta: np.ndarray) -> np.ndarray:
        eta = _product(self._rows, theta[..., 1:])
        eta += theta[..., :1]
        return eta

    def transpose_times(self, values: np.ndarray) -> np.ndarray:
        return with_total(values, _product(self._columns, values))

    def gram(self, weights: np.ndarray) -> np.ndarray:
        if self._dense_dtype is not None:
            return self._dense_gram(weights)
        rows, rest = self._centred()
        columns, size = rows.T.tocsr(), 1 + rows.shape[1]
        grams = np.empty((*weights.shape[:2], size, size))
        sums = with_total(weights, _product(columns, weights))
        for index in np.ndindex(weights.shape[:2]):
            weighted = _with_data(columns, columns.data * weights[index][columns.indices])
            grams[index][1:, 1:] = (weighted @ rows).toarray()
        grams[..., 0, :] = grams[..., 0] = sums
        if rest.any():
            grams[..., 1:] -= grams[..., :1] * rest
            grams[..., 1:, :] -= grams[..., :1, :] * rest[:, None]
        return grams

    def gram_diagonal(self, weights: np.ndarray) -> np.ndarray:
        rows, rest = self._centred()
        squares = _product(_with_data(rows, rows.data**2).T, weights)
        if rest.any():
            squares -= rest * (
                2 * _product(rows.T, weights) - rest * weights.sum(-1, keepdims=True)
            )
        return with_total(weights, squares)

    def _dense_gram(self, weights: np.ndarray) -> np.ndarray:
        (n_rows, n_columns), dtype = self._rows.shape, self._dense_dtype
        step, total = max(DENSE_ELEMENTS // max(n_columns, 1), 512), np.zeros(1)
        for first in range(0, n_rows, step):
            part = Centred(
                csr_rows(self._rows, slice(first, first + step)).toarray()[None], self.center, dtype
            )
            total = total + part.gram(weights[..., first : first + step].astype(dtype))
        return total

    def _centred(self) -> tuple[Any, np.ndarray]:
        """The rows with their full columns centred, and what is left of the centre.

        A column with zeros in it spreads over its centre's size, so it loses no digits.
        """
        rows, center = self._rows, self.center[0]
        if self._is_full is None:
            self._is_full = np.bincount(rows.indices, minlength=len(center)) == rows.shape[0]
        if (taken := center * self._is_full).any():
            rows = _with_data(rows, rows.data - taken[rows.indices])
        return rows, center - taken


def csr_rows(X: Any, rows: slice) -> Any:
    """Consecutive rows, which share the memory of X."""
    start, stop, _ = rows.indices(X.shape[0])
    if stop - start == X.shape[0]:
        return X
    pointers = X.indptr[start : stop + 1]
    part = type(X)((stop - start, X.shape[1]), dtype=X.dtype)
    part.data, part.indices = (own[pointers[0] : pointers[-1]] for own in (X.data, X.indices))
    part.indptr = pointers - pointers[0]
    return part


def _with_data(rows: Any, data: np.ndarray) -> Any:
    return type(rows)((data, rows.indices, rows.indptr), rows.shape)


def _product(matrix: Any, vectors: np.ndarray) -> np.ndarray:
    flat = vectors.reshape(vectors.shape[0] * vectors.shape[1], -1)
    found = matrix @ flat[0] if len(flat) == 1 else np.ascontiguousarray((matrix @ flat.T).T)
    return found.reshape(*vectors.shape[:2], -1)
