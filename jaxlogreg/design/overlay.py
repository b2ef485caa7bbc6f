"""A matrix with some columns held apart, densely.

This serves the numeric columns of a mostly categorical X, and a column that differs between
models that share all the others.
"""

from typing import Any

import jax.numpy as jnp

from jaxlogreg.backend import Array, pytree
from jaxlogreg.design.dense import Dense


@pytree
class Overlay:
    """`base` is zero in `columns`, whose values are in `top`, a columnar `Dense`."""

    base: Any
    top: Dense
    columns: Array

    def window(self, start: Array, size: int, dtype: Any) -> "Overlay":
        base, top = self.base.window(start, size, dtype), self.top.window(start, size, dtype)
        return Overlay(base, top, self.columns)

    def times(self, coef: Array) -> Array:
        return self.base.times(coef) + self.top.times(coef[..., self.columns])

    def transpose_times(self, values: Array) -> Array:
        return self._with_top(self.base.transpose_times(values), self.top.transpose_times(values))

    def gram_diagonal(self, weights: Array, center: Array) -> Array:
        squares = self.base.gram_diagonal(weights, center)
        own = self.top.gram_diagonal(weights, center[:, self.columns])
        return self._with_top(squares, own)

    def _with_top(self, of_base: Array, of_top: Array) -> Array:
        of_base = jnp.broadcast_to(of_base, (len(of_top), *of_base.shape[1:]))
        return of_base.at[..., self.columns].set(of_top)

    def gram(self, weights: Array, center: Array, dtype: Any) -> Array:
        n_models, n_weights, n_rows = weights.shape
        own_center, at = center[:, self.columns], 1 + self.columns
        centered = self.top.values - own_center[:, :, None]
        weighted = (weights[:, :, None] * centered[:, None]).reshape(n_models, -1, n_rows)
        totals = weighted.sum(-1, keepdims=True)
        across = self.base.transpose_times(weighted) - totals * center[:, None]
        across = jnp.concatenate([totals, across], -1).reshape(n_models, n_weights, len(at), -1)
        own = Dense(centered, columnar=True).transpose_times(weighted)
        across = across.at[..., at].set(own.reshape(n_models, n_weights, len(at), -1))
        gram = self.base.gram(weights, center[:1], dtype).astype(weights.dtype)
        return gram.at[:, :, at].set(across).at[..., at].set(across.swapaxes(-1, -2))
