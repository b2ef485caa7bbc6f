"""What lets one piece of code run inside a compiled program or be driven from the host.

Arrays have the model axis first, of length 1 where models share them, and `namespace` gives their
functions. A number that each model has is a column (M, 1), and `Each` gives its functions and the
loops that depend on it.
"""

import contextlib
import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, dataclass_transform

import numpy as np
lazy import jax
lazy from jax import numpy as jnp

type Array = Any
"""A NumPy array on the host, or a JAX array."""

_NUMPY = np.ndarray, np.generic

# TF32, the default on recent NVIDIA cards, has three digits.
EXACT = "highest"


def static(**options: Any) -> Any:
    """Mark a field of a `pytree` as part of the compiled program, not one of its inputs."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree[T](cls: type[T]) -> type[T]:
    """Make a frozen dataclass that JAX can pass in and out of programs."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))


@contextlib.contextmanager
def default_rules() -> Iterator[None]:
    """JAX's stricter modes are for the caller's code. Ours broadcasts, and masks NaN."""
    with (
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        jax.debug_nans(False),
        jax.debug_infs(False),
    ):
        yield


def is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


def namespace(array: Array) -> ModuleType:
    """NumPy on the host, `jax.numpy` inside a program."""
    return np if isinstance(array, np.ndarray) else jnp


def matmul(left: Array, right: Array) -> Array:
    """At the full precision of the operands' dtype."""
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        # Unlike `@`, `dot` frees Python's lock for a small result, but it copies a strided matrix.
        return left.dot(right) if right.ndim < 3 and right.flags.forc else left @ right
    # Asking for precision takes XLA off its fastest path on a CPU, where it changes nothing.
    if left.dtype == np.float64:
        return jnp.matmul(left, right)
    exact = functools.partial(jnp.matmul, precision=EXACT)
    if min(left.ndim, right.ndim) > 1:
        return exact(left, right)
    return jax.lax.platform_dependent(left, right, cpu=jnp.matmul, default=exact)


def dot(left: Array, right: Array) -> Array:
    """Inner products along the last axis, which stays."""
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return np.vecdot(left, right)[..., None]
    return (left * right).sum(-1, keepdims=True)


@functools.lru_cache(64)
def pairs(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows and columns of a symmetric matrix's upper half, and each entry's place in it."""
    rows, columns = np.array(np.triu_indices(size), np.int32)
    places = np.zeros((size, size), np.int32)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return rows, columns, places


class Each:
    """Columns as NumPy arrays. Functions that are not defined here are NumPy's."""

    is_traced = False
    module: ModuleType = np
    dot = staticmethod(dot)

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, getattr(self.module, name))
        return getattr(self, name)

    def column(self, array: Array) -> Array:
        """From an array (M, 1) to the form that the other functions take."""
        return array

    def array(self, column: Array) -> Array:
        return column

    def filled(self, like: Array, value: float) -> Array:
        return self.module.full_like(like, value)

    def integers(self, column: Array) -> Array:
        return self.module.asarray(column).astype(np.int32)

    def ratio(self, top: Array, bottom: Array, otherwise: float) -> Array:
        """top / bottom where bottom is positive, as it is for any step that showed curvature."""
        return self.where(bottom > 0, top / self.where(bottom > 0, bottom, 1), otherwise)

    def select[T](self, chosen: Array, new: T, old: T) -> T:
        """`new` for the chosen models and `old` for the rest, leaf by leaf."""
        return jax.tree.map(lambda a, b: self.where(chosen, a, b), new, old)

    def while_loop[T](self, going: Callable[[T], Array], body: Callable[[T], T], state: T) -> T:
        while going(state):
            state = body(state)
        return state

    def either[T](self, condition: Array, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
        return if_true() if condition else if_false()

    def when[T](self, needed: Array, compute: Callable[[], T], otherwise: T) -> T:
        return self.either(needed, compute, lambda: otherwise)


class _Traced(Each):
    is_traced = True
    module = property(lambda _: jnp)  # type: ignore[assignment]
    while_loop = property(lambda _: jax.lax.while_loop)  # type: ignore[assignment]
    either = property(lambda _: jax.lax.cond)  # type: ignore[assignment]


class _Lone(Each):
    """One model's numbers as Python's own, on which a step's bookkeeping is 30 times faster.

    Code that takes them must use `divide` and `logical_not` in place of / and ~.
    """

    any = staticmethod(bool)
    integers = staticmethod(int)  # type: ignore[assignment]
    isfinite = staticmethod(math.isfinite)
    logical_not = staticmethod(operator.not_)

    def column(self, array: Array) -> Array:
        return array.item() if isinstance(array, _NUMPY) else array

    def array(self, column: Array) -> Array:
        return np.array([[column]])

    def filled(self, like: Array, value: float) -> float:
        return float(value)

    def dot(self, left: Array, right: Array) -> float:  # type: ignore[override]
        return left.dot(right.T).item()

    def where[T](self, condition: bool, if_true: T, if_false: T) -> T:
        return if_true if condition else if_false

    select = where  # type: ignore[assignment]

    def max(self, column: float) -> float:
        return column

    def maximum(self, a: float, b: float) -> float:
        return a if a >= b or a != a else b

    def minimum(self, a: float, b: float) -> float:
        return a if a <= b or a != a else b

    def divide(self, top: float, bottom: float) -> float:
        return top / bottom if bottom else top * math.inf

    def ratio(self, top: float, bottom: float, otherwise: float) -> float:
        return top / bottom if bottom > 0 else otherwise

    def log(self, value: float) -> float:
        return math.log(value) if value > 0 else -math.inf if value == 0 else math.nan

    def sqrt(self, value: float) -> float:
        return math.sqrt(value) if value >= 0 else math.nan


_BATCH, _TRACED, _LONE = Each(), _Traced(), _Lone()


def each_of(array: Array) -> Each:
    """For the models along the first axis of `array`."""
    if not isinstance(array, np.ndarray):
        return _TRACED
    return _LONE if len(array) == 1 else _BATCH
