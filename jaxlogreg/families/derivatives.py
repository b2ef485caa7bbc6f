"""A family's loss and mean, and their derivatives by autodiff, for every row of a block.

Each function is written for one row. `by_row` makes it take `eta` (M, K, n), `y` (M, n) and any
changes of `eta`, and give arrays (M, entries, n).
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlogreg.backend import Array, default_rules, namespace
from jaxlogreg.families import FAMILIES, MULTICLASS, Family, SoftSoftmax
from jaxlogreg.families.row_program import RowProgram, UnknownOperation

KERNEL_ROWS = 2**13
"""A function that NumPy cannot run is compiled once, for this many rows."""

# Not where they are defined, since a saved model predicts without JAX. All that traces comes here.
for _kind in (*map(type, FAMILIES.values()), *MULTICLASS.values(), SoftSoftmax):
    if _kind.__module__.startswith("jaxlogreg."):
        jax.tree_util.register_dataclass(_kind)


def by_row(function: Callable[..., Any]) -> Callable[..., Any]:
    """Inside a program this is `vmap`. The host runs the row's few operations with NumPy."""

    @functools.lru_cache(64)
    def traced(model: Family, n_changes: int) -> Any:
        shape = jax.export.symbolic_shape("K") if model.is_vector else ()
        eta = jax.ShapeDtypeStruct(shape, np.float64)
        y = eta if model.has_vector_labels else jax.ShapeDtypeStruct((), np.float64)
        with jax.enable_x64(True), default_rules():
            return jax.make_jaxpr(functools.partial(function, model))(eta, y, *[eta] * n_changes)

    @functools.lru_cache(64)
    def programs(model: Family, n_changes: int, size: int) -> dict[str, Any]:
        try:
            return {own: RowProgram(traced(model, n_changes), size, np.dtype(own)) for own in "fd"}
        except UnknownOperation:
            return dict.fromkeys("fd", _kernel(functools.partial(function, model)))

    @functools.wraps(function)
    def for_block(family: Family, eta: Array, y: Array, *changes: Array) -> Any:
        model, (n_models, size, n_rows) = family.row_model, eta.shape
        if not isinstance(eta, np.ndarray):
            eta, *rest = (own if model.is_vector else own[:, 0] for own in (eta, *changes))
            mapped = jax.vmap(jax.vmap(functools.partial(function, model), -1, -1))
            found = mapped(eta, jnp.broadcast_to(y, (n_models, *y.shape[1:-1], n_rows)), *rest)
            return jax.tree.map(lambda own: own.reshape(n_models, -1, n_rows), found)
        run = programs(model, len(changes), size)[eta.dtype.char]
        if model.is_vector:
            y = y.swapaxes(0, 1) if model.has_vector_labels else y
            found = run(eta.swapaxes(0, 1), y, *[own.swapaxes(0, 1) for own in changes])
            found = [own.reshape(-1, n_models, n_rows).swapaxes(0, 1) for own in found]
        else:
            found = run(eta, y[:, None], *changes)
            if not model.is_likelihood:  # a user's loss may have a derivative that is constant
                found = [np.broadcast_to(own, eta.shape).astype(eta.dtype) for own in found]
        return found if len(found) > 1 else found[0]

    return for_block


def _kernel(function: Callable[..., Any]) -> Callable[..., list[np.ndarray]]:
    """As a `RowProgram`, for a function of numbers."""
    program = jax.jit(jax.vmap(lambda row: jnp.stack(jax.tree.leaves(function(*row))), 1, 1))

    def run(*given: np.ndarray) -> list[np.ndarray]:
        rows = np.array(np.broadcast_arrays(*given), np.float64)
        flat = np.pad(rows.reshape(len(rows), -1), ((0, 0), (0, -rows[0].size % KERNEL_ROWS)))
        with jax.enable_x64(True), default_rules(), jax.ensure_compile_time_eval():
            parts = list(map(program, np.hsplit(flat, flat.shape[1] // KERNEL_ROWS)))
        return list(np.hstack(parts)[:, : rows[0].size].reshape(-1, *rows.shape[1:]))

    return run


@by_row
def loss(family: Family, eta: Array, y: Array) -> Array:
    return family.loss(eta, y)


@by_row
def loss_and_slope(family: Family, eta: Array, y: Array) -> tuple[Array, Array]:
    return jax.value_and_grad(lambda eta: family.loss(family.against_own(eta, y), y))(eta)


@by_row
def curvature(family: Family, eta: Array, y: Array) -> Array:
    """All K·K second derivatives."""
    return _jacobian(lambda eta: jax.grad(family.loss)(eta, y), eta)


@by_row
def curvature_diagonal(family: Family, eta: Array, y: Array) -> Array:
    return family.curvature_diagonal(eta, y)


@by_row
def leeway(family: Family, eta: Array, y: Array) -> Array:
    return family.leeway(eta, y)


@by_row
def mean(family: Family, eta: Array, y: Array) -> Array:
    return family.mean(eta)


def steering(kind: Callable[..., Array], family: Family, eta: Array, y: Array) -> Array:
    """`curvature` or its diagonal, made positive where the loss is not convex."""
    found = kind(family, eta, y)
    if family.is_convex:
        return found
    return namespace(eta).maximum(abs(found), loss_and_slope(family, eta, y)[1] ** 2 / 100)


@by_row
def _change_of_slope(family: Family, eta: Array, y: Array, change: Array) -> Array:
    return jax.jvp(lambda eta: jax.grad(family.loss)(eta, y), (eta,), (change,))[1]


def curvature_times(family: Family, eta: Array, y: Array, change: Array) -> Array:
    """With one output, `curvature` serves, which spares a fit the tracing of another function."""
    if family.is_vector:
        return _change_of_slope(family, eta, y, change)
    return curvature(family, eta, y) * change


@by_row
def loss_slope_and_curvature(family: Family, eta: Array, y: Array) -> tuple[Array, Array, Array]:
    """For a family with one output."""
    return *jax.value_and_grad(family.loss)(eta, y), jax.grad(jax.grad(family.loss))(eta, y)


@by_row
def loss_slope_and_skew(family: Family, eta: Array, y: Array) -> tuple[Array, Array, Array]:
    """With the third derivative, for a family with one output."""
    skew = jax.grad(jax.grad(jax.grad(family.loss)))(eta, y)
    return *jax.value_and_grad(family.loss)(eta, y), skew


def _mean_and_slopes(family: Family, eta: Array) -> tuple[Array, Array]:
    return family.mean(eta), _jacobian(family.mean, eta)


@by_row
def mean_and_slopes(family: Family, eta: Array, y: Array) -> tuple[Array, Array]:
    """The K probabilities, and the K·K derivatives of each by each linear predictor."""
    return _mean_and_slopes(family, eta)


@by_row
def change_of_mean_and_slopes(family: Family, eta: Array, y: Array, change: Array) -> Any:
    return jax.jvp(functools.partial(_mean_and_slopes, family), (eta,), (change,))[1]


def _jacobian(function: Callable[[Array], Array], eta: Array) -> Array:
    """As `jax.jacfwd`, which needs to know K."""
    if not eta.ndim:
        return jax.grad(function)(eta)
    index = jax.lax.iota(eta.dtype, eta.shape[0])
    units = (index[:, None] == index).astype(eta.dtype)
    return jax.vmap(lambda unit: jax.jvp(function, (eta,), (unit,))[1], out_axes=1)(units)
