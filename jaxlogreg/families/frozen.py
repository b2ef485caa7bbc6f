"""A user's function of numbers, fixed as it stands when it is handed over."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxpr_as_fun

from jaxlogreg.backend import Array, default_rules, is_traced


class Frozen:
    """Traces are cached by function, and would miss a change to a variable that it reads."""

    def __init__(self, function: Callable[..., Array], n_arguments: int) -> None:
        self.function, self._n_arguments, self._traces = function, n_arguments, {}
        for dtype in map(np.dtype, "fd"):
            numbers = [jax.ShapeDtypeStruct((), dtype)] * n_arguments
            with jax.enable_x64(dtype == np.float64), default_rules():
                trace = jax.make_jaxpr(lambda *own: jnp.asarray(function(*own), own[0].dtype))
                self._traces[dtype] = found = trace(*numbers)
        if shape := found.out_avals[0].shape:
            raise ValueError(f"{self.name} must give one number for one row, not shape {shape}")
        if any(map(is_traced, found.consts)):
            raise TypeError(
                f"{self.name} reads a value that jit, grad or vmap is tracing. A loss takes only "
                "fixed numbers from outside: make the family first, or vary weights or offset."
            )
        self._key = function, str(found), *(np.asarray(own).tobytes() for own in found.consts)

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "given")

    def __call__(self, eta: Array, *others: Array) -> Array:
        numbers = (jnp.asarray(own, eta.dtype) for own in (eta, *others))
        return jaxpr_as_fun(self._traces[eta.dtype])(*numbers)[0]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frozen) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __reduce__(self) -> tuple[Any, ...]:
        return Frozen, (self.function, self._n_arguments)
