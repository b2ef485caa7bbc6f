"""The inverse Cholesky factor of correlation matrices that rounding may have left indefinite."""

import jax.numpy as jnp
from jax import lax

from jaxlogreg.backend import Array

MOST_BY_ELIMINATION = 64
"""Up to this size, a call to LAPACK costs more than its arithmetic, in time and in start-up."""


def inverse_factor(correlation: Array, jitter: float) -> Array:
    """Lower-triangular R (M, P, P) such that RᵀR inverts correlation + jitter·I, or a bit more."""
    size = correlation.shape[-1]
    method = _by_elimination if size <= MOST_BY_ELIMINATION else _by_lapack
    return method(correlation, jnp.eye(size, dtype=correlation.dtype), jitter)


def _by_elimination(correlation: Array, identity: Array, jitter: float) -> Array:
    """Gaussian elimination that keeps its multipliers in the columns it clears, models last."""
    size = len(identity)
    row, column = jnp.arange(size)[:, None, None], jnp.arange(size)[:, None]

    def eliminate(index: Array, work: Array) -> Array:
        pivot_row = lax.dynamic_index_in_dim(work, index, allow_negative_indices=False)
        pivot = lax.dynamic_index_in_dim(pivot_row, index, 1, allow_negative_indices=False)
        multiplier = pivot_row.swapaxes(0, 1) * lax.reciprocal(jnp.maximum(pivot, jitter))
        cleared = jnp.where(column == index, -multiplier, work - multiplier * pivot_row)
        return jnp.where(row > index, cleared, work)

    work = lax.fori_loop(0, size, eliminate, jnp.moveaxis(correlation + jitter * identity, 0, -1))
    work = jnp.moveaxis(work, -1, 0)
    pivots = jnp.maximum((work * identity).sum(-1, keepdims=True), jitter)
    return (jnp.tril(work, -1) + identity) * lax.rsqrt(pivots)


def _by_lapack(correlation: Array, identity: Array, jitter: float) -> Array:
    def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
        jitter, _ = state
        lower = lax.linalg.cholesky(correlation + jitter * identity, symmetrize_input=False)
        return jnp.where(jnp.isnan(lower[:, -1:, -1:]), 100 * jitter, jitter), lower

    def failed(state: tuple[Array, Array]) -> Array:
        jitter, lower = state
        return (jnp.isnan(lower[:, -1:, -1:]) & (jitter < 1)).any()

    first = jnp.full_like(correlation[:, :1, :1], jitter), jnp.full_like(correlation, jnp.nan)
    _, lower = lax.while_loop(failed, attempt, first)
    identities = jnp.broadcast_to(identity, lower.shape)
    return lax.linalg.triangular_solve(lower, identities, left_side=True, lower=True)
