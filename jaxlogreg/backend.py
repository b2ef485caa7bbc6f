"""What lets one piece of code run inside a compiled program or be driven from the host.

Solver code is written against `namespace(x)` and the two control-flow functions here. On traced
values it becomes part of a program. On NumPy values it runs at once, and only the `kernel`s that
it calls are compiled.

Every array with two or more axes has the model axis first, of length 1 where models share it.
"""

import dataclasses
import functools
from collections.abc import Callable
from contextvars import ContextVar
from types import ModuleType
from typing import Any, TypeAlias, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata

Array: TypeAlias = Any
"""A NumPy array on the host, or a JAX array."""

T = TypeVar("T")

# TF32, the default on recent NVIDIA cards, has three digits.
EXACT = jax.lax.Precision.HIGHEST


def static(**options: Any) -> Any:
    """Mark a field of a `pytree` as part of the compiled program, not one of its inputs."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree(cls: type[T]) -> type[T]:
    """Make a frozen dataclass that JAX can pass in and out of programs."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))


@functools.cache
def _is_tracer(kind: type) -> bool:
    return issubclass(kind, jax.core.Tracer)


def is_traced(tree: Any) -> bool:
    return any(map(_is_tracer, map(type, jax.tree_util.tree_leaves(tree))))


def namespace(tree: Any) -> ModuleType:
    """`jax.numpy` inside a program, NumPy on the host."""
    return jnp if is_traced(tree) else np


def while_loop(going: Callable[[T], Array], body: Callable[[T], T], state: T) -> T:
    if is_traced(state):
        return jax.lax.while_loop(going, body, state)
    while going(state):
        state = body(state)
    return state


def either(condition: Array, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
    if is_traced(condition):
        return jax.lax.cond(condition, if_true, if_false)
    return if_true() if condition else if_false()


def when(needed: Array, compute: Callable[[], T], otherwise: T) -> T:
    return either(needed, compute, lambda: otherwise)


def contract(pattern: str, left: Array, right: Array) -> Array:
    """`einsum` at the full precision of the operands' dtype."""
    if not is_traced((left, right)):
        return np.einsum(pattern, left, right)
    usual = functools.partial(jnp.einsum, pattern)
    # Asking for precision takes XLA off its fastest path on a CPU, where it changes nothing.
    if left.dtype == np.float64:
        return usual(left, right)
    exact = functools.partial(usual, precision=EXACT)
    if min(left.ndim, right.ndim) > 1:
        return exact(left, right)
    return jax.lax.platform_dependent(left, right, cpu=usual, default=exact)


IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def take(table: Array, index: Array) -> Array:
    """The rows of `table` at an `index` that needs no checking."""
    return table.at[index].get(**IN_BOUNDS)


def pair_numbers(size: int) -> np.ndarray:
    """For each entry of a symmetric matrix, its place among `np.triu_indices`."""
    upper, numbers = np.triu_indices(size), np.zeros((size, size), np.int32)
    numbers[upper] = numbers[upper[::-1]] = np.arange(len(upper[0]))
    return numbers


def dot(left: Array, right: Array) -> Array:
    """One inner product per model, as a column."""
    return (left * right).sum(-1, keepdims=True)


def select(chosen: Array, new: T, old: T) -> T:
    """`new` for the chosen models and `old` for the rest, leaf by leaf."""
    xp = namespace(chosen)
    return jax.tree.map(lambda a, b: xp.where(chosen, a, b), new, old)


def one_model(tree: T, index: Array) -> T:
    """The part of `tree` that belongs to one model, as a batch of one."""
    return jax.tree.map(lambda a: a[index][None] if a.ndim > 1 and len(a) > 1 else a, tree)


def to_host(tree: T) -> T:
    return jax.tree.map(np.asarray, tree)


@functools.cache
def _compiler_options() -> dict[str, Any]:
    # XLA's own code beats its YNN library on blocks that fit the cache, and fuses gathers.
    # Its trees of partial sums gain nothing on such blocks, and double the kernels to compile.
    # Threads are ours to start: splitting a kernel that small only takes a core from another.
    options = {
        "xla_cpu_experimental_ynn_fusion_type": "",
        "xla_disable_hlo_passes": "tree_reduction_rewriter,cpu-parallel-task-assigner",
    }
    try:
        jax.jit(lambda: (), compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:  # an experimental option: a later XLA may not know it
        return {}
    return options


_is_tracing_kernel = ContextVar("is_tracing_kernel", default=False)


def kernel(function: Callable[..., T], static_argnums: tuple[int, ...] = ()) -> Callable[..., T]:
    """Compile `function` when the host calls it, and inline it when a program does."""

    @functools.wraps(function)
    def trace(*args: Any) -> T:
        token = _is_tracing_kernel.set(True)
        try:
            return function(*args)
        finally:
            _is_tracing_kernel.reset(token)

    @functools.cache
    def compiled() -> Callable[..., T]:
        return jax.jit(trace, static_argnums=static_argnums, compiler_options=_compiler_options())

    @functools.wraps(function)
    def call(*args: Any) -> T:
        return function(*args) if is_traced(args) else compiled()(*args)

    return call


def in_cpu_kernel() -> bool:
    """Whether the program being traced is for a CPU, and beyond the reach of users' transforms."""
    return _is_tracing_kernel.get() and jax.default_backend() == "cpu"


def as_native_loop(loop: Callable[[], T]) -> T:
    """Compile a loop of tiny steps as one function, which a CPU runs ten times faster.

    XLA does this only to loops that it can see are small. It cannot do it to those with scatters,
    sorts or calls to libraries, which rules out `vmap`.
    """
    if not in_cpu_kernel():
        return loop()
    (first, *rest), structure = jax.tree.flatten(jax.jit(loop)())
    first = set_xla_metadata(first, xla_cpu_small_call="true", inlineable="false")
    return jax.tree.unflatten(structure, [first, *rest])
