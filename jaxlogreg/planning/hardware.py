"""The device that a fit runs on."""

import contextlib
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import jax

from jaxlogreg.rows.programs import hardware_process

ASSUMED_MEMORY = 2**33
"""For an accelerator that does not report its own."""


@dataclass(frozen=True)
class Hardware:
    """`memory` is an accelerator's, in bytes, or None for a CPU."""

    device: Any
    memory: int | None = None


_applied: ContextVar[Hardware | None] = ContextVar("hardware", default=None)
_UNCHANGED = contextlib.nullcontext()


@functools.cache
def _hardware_for(device: Any) -> Hardware:
    hardware_process()
    if device is None or isinstance(device, str):
        try:
            device = jax.local_devices(backend=device)[0]
        except RuntimeError as error:
            raise ValueError(f"device={device!r} is not available to JAX: {error}") from None
    memory = (device.memory_stats() or {}).get("bytes_limit", ASSUMED_MEMORY)
    return Hardware(device, None if device.platform == "cpu" else memory)


def hardware_of(device: Any) -> Hardware:
    """From a JAX device, a platform's name or a `Hardware`. None stands for the one in force."""
    if device is None:
        return current()
    if isinstance(device, Hardware):
        return device
    if not isinstance(device, str | jax.Device):
        raise TypeError(f"device must be a JAX device or a name such as 'cpu', not {device!r}")
    return _hardware_for(device)


def chosen() -> Any:
    """What `on_device` or `jax.default_device` has set in this thread, if anything."""
    return _applied.get() or jax.config.jax_default_device


def current() -> Hardware:
    return _applied.get() or _hardware_for(jax.config.jax_default_device)


def on_device(device: Any) -> contextlib.AbstractContextManager[None]:
    """Run on `device`, in this thread."""
    return _UNCHANGED if device is None else _applying(hardware_of(device))


@contextlib.contextmanager
def _applying(hardware: Hardware) -> Iterator[None]:
    token = _applied.set(hardware)
    # Setting the default device to what it already is would compile every program again.
    is_default = hardware.device == _hardware_for(jax.config.jax_default_device).device
    try:
        with _UNCHANGED if is_default else jax.default_device(hardware.device):
            yield
    finally:
        _applied.reset(token)
