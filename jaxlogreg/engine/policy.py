"""Where a fit runs, and how its work is cut up there.

A CPU wants blocks that stay in a core's cache, small groups of models, and a thread for each core.
An accelerator wants products and groups as large as its memory allows, in one compiled loop.
"""

import contextlib
import functools
import math
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import jax

from jaxlogreg.design.rows import block_rows
from jaxlogreg.solvers.choice import MAX_DENSE_PARAMETERS, Shape

ASSUMED_MEMORY = 2**33
"""For a device that does not report its own."""
WORKING_SHARE = 1 / 4
"""Of an accelerator's memory, for what is computed from the data."""
WORKING_COPIES = 4
"""A product over rows holds about this many float64 arrays of its operand's size."""


@dataclass(frozen=True)
class Policy:
    """`memory` is in bytes."""

    device: Any
    is_accelerator: bool
    memory: int = ASSUMED_MEMORY

    def block_rows(self, shape: Shape, n_rows: int) -> int:
        """How many of a device's `n_rows` rows to compute on at once."""
        if not self.is_accelerator:
            return min(block_rows(shape.n_columns), n_rows)
        width, n_weightings = shape.n_columns + 1, shape.n_sharing * _n_pairs(shape)
        per_row = width * min(n_weightings, width) + shape.n_sharing * shape.n_outputs
        n_blocks = math.ceil(n_rows * per_row / self._working_elements)
        return -(-n_rows // n_blocks)

    def most_models(self, shape: Shape, is_stacked: bool) -> int:
        """How many models an accelerator fits at once."""
        per_row = (shape.n_columns + 1) * _n_pairs(shape) if is_stacked else 1
        size = shape.n_parameters
        per_model = shape.n_rows * per_row + size * (size if size <= MAX_DENSE_PARAMETERS else 16)
        return max(self._working_elements // per_model, 1)

    @property
    def _working_elements(self) -> int:
        return int(self.memory * WORKING_SHARE / WORKING_COPIES / 8)


def _n_pairs(shape: Shape) -> int:
    return shape.n_outputs * (shape.n_outputs + 1) // 2


_applied: ContextVar[Policy | None] = ContextVar("policy", default=None)
_UNCHANGED = contextlib.nullcontext()


@functools.cache
def _policy_for(device: Any) -> Policy:
    if device is None or isinstance(device, str):
        try:
            device = jax.local_devices(backend=device)[0]
        except RuntimeError as error:
            raise ValueError(f"device={device!r} is not available to JAX: {error}") from None
    memory = (device.memory_stats() or {}).get("bytes_limit", ASSUMED_MEMORY)
    return Policy(device, device.platform != "cpu", memory)


def policy_of(device: Any) -> Policy:
    """From a JAX device, a platform's name or a `Policy`. None stands for the one in force."""
    if device is None:
        return current()
    if isinstance(device, Policy):
        return device
    if not isinstance(device, str | jax.Device):
        raise TypeError(f"device must be a JAX device or a name such as 'cpu', not {device!r}")
    return _policy_for(device)


def chosen() -> Any:
    """What `on_device` or `jax.default_device` has set in this thread, if anything."""
    return _applied.get() or jax.config.jax_default_device


def current() -> Policy:
    return _applied.get() or _policy_for(jax.config.jax_default_device)


def on_device(device: Any) -> contextlib.AbstractContextManager[None]:
    """Run on `device`, in this thread and in those that it hands work to."""
    return _UNCHANGED if device is None else _applying(policy_of(device))


@contextlib.contextmanager
def _applying(policy: Policy) -> Iterator[None]:
    token = _applied.set(policy)
    # Setting the default device to what it already is would compile every program again.
    is_default = policy.device == _policy_for(jax.config.jax_default_device).device
    try:
        with _UNCHANGED if is_default else jax.default_device(policy.device):
            yield
    finally:
        _applied.reset(token)
