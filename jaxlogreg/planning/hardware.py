"""The device that a fit runs on."""

import contextlib
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import jax

from jaxlogreg.planning.plan import Job, Options, needs_device
from jaxlogreg.rows.programs import hardware_process

ASSUMED_MEMORY = 2**33
"""For an accelerator that does not report its own."""


@dataclass(frozen=True)
class Hardware:
    """`memory` is an accelerator's, in bytes, or None for a CPU."""

    device: Any
    memory: int | None = None


HOST = Hardware(None)
"""For work that runs no program, and so needs none of JAX's devices."""
ON_HOST = Options(device=HOST, compile=False)
"""For the passes and refits that a fitted model makes later, wherever it was fitted."""

_applied: ContextVar[Hardware | None] = ContextVar("hardware", default=None)
_UNCHANGED = contextlib.nullcontext()


@functools.cache
def _device_for(device: Any) -> Any:
    hardware_process()
    if device is None:
        return jax.local_devices()[0]
    if not isinstance(device, str):
        return device
    platform, _, number = device.partition(":")
    try:
        devices = jax.local_devices(backend=platform)
    except RuntimeError as error:
        raise ValueError(f"device={device!r} is not available to JAX: {error}") from None
    if number and not (number.isdecimal() and int(number) < len(devices)):
        raise ValueError(f"device={device!r} must end in a number below {len(devices)}")
    return devices[int(number or 0)]


def name_of(device: Any) -> Any:
    """A JAX device cannot be copied or pickled, but its name can."""
    if not isinstance(device, jax.Device):
        return device
    return f"{device.platform}:{jax.local_devices(backend=device.platform).index(device)}"


@functools.cache
def _hardware_for(device: Any) -> Hardware:
    device = _device_for(device)
    memory = (device.memory_stats() or {}).get("bytes_limit", ASSUMED_MEMORY)
    return Hardware(device, None if device.platform == "cpu" else memory)


def hardware_of(device: Any) -> Hardware:
    """From a JAX device, a name such as "gpu:1" or a `Hardware`. None is the one in force."""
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


def for_job(job: Job, options: Options) -> Hardware:
    """A short job does not even start JAX's devices, which would take most of a card's memory."""
    return current() if chosen() or needs_device(job, options) else HOST


def on_device(device: Any) -> contextlib.AbstractContextManager[None]:
    """Run on `device`, in this thread."""
    return _UNCHANGED if device is None else _applying(hardware_of(device))


@contextlib.contextmanager
def _applying(hardware: Hardware) -> Iterator[None]:
    token = _applied.set(hardware)
    # Setting the default device to what it already is would compile every program again.
    is_default = hardware is HOST or hardware.device == _device_for(jax.config.jax_default_device)
    try:
        with _UNCHANGED if is_default else jax.default_device(hardware.device):
            yield
    finally:
        _applied.reset(token)
