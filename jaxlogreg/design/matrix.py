"""The contract between a storage format and everything above it.

With M models, K linear predictors per model, n rows and d columns, coefficients are (M, K, d)
and values per row are (M, K, n).
"""

from typing import Any, Protocol

from jaxlogreg.backend import Array


class Matrix(Protocol):
    """Some rows of X, without the intercept's column."""

    def times(self, coef: Array) -> Array:
        """X·coef."""

    def transpose_times(self, values: Array) -> Array:
        """Xᵀ·values."""

    def gram(self, weights: Array, center: Array, dtype: Any) -> Array:
        """ZᵀWZ for Z = [1, X − center], computed in `dtype`: (M, K, 1 + d, 1 + d)."""

    def gram_diagonal(self, weights: Array, center: Array) -> Array:
        """The diagonal of `gram`, less the intercept's entry: (M, K, d)."""


class Storage(Protocol):
    """Rows of X from which a loop can take one block at a time."""

    def window(self, start: Array, size: int, dtype: Any) -> Matrix: ...
