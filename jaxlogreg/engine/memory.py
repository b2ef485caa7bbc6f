"""Buffers that JAX can use in place: on a CPU it shares only memory aligned to 64 bytes."""

import math
import mmap
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

ALIGNMENT = 64


def rounded_up(count: int, steps_per_doubling: int) -> int:
    """A capacity from a short list, so that few programs serve all counts."""
    step = max((1 << count.bit_length() - 1) // steps_per_doubling, 64)
    return -(-count // step) * step


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Pages that are never written cost nothing, so a generous capacity is free."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(n_bytes + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % ALIGNMENT)


def lazy_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """For a few scattered writes to a huge buffer, each of which NumPy would give a 2 MB page."""
    pages = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize)
    return np.ndarray(shape, dtype, pages)


def padded(values: np.ndarray, capacity: int, filled: int, dtype: Any, axis: int) -> np.ndarray:
    """An aligned copy with `capacity` entries along `axis`, zero from its end up to `filled`."""
    shape = list(values.shape)
    length, shape[axis] = shape[axis], capacity
    buffer = aligned_empty(tuple(shape), dtype)
    leading = (slice(None),) * (axis % values.ndim)
    buffer[(*leading, slice(length))] = values
    if filled > length:
        buffer[(*leading, slice(length, filled))] = 0
    return buffer


def whole_cache_lines(contiguous: np.ndarray) -> tuple[np.ndarray, int]:
    """A flat read-only view of the 64-byte lines that hold an array, and where the array starts.

    The few extra elements at either end share a line, and so a page, with the array's own first
    and last. They are therefore mapped, and nothing ever reads them.
    """
    flat = contiguous.ravel(order="K")
    per_line = ALIGNMENT // flat.itemsize
    skip = flat.ctypes.data % ALIGNMENT // flat.itemsize
    line_start = as_strided(flat, (skip + 1,), (-flat.itemsize,), writeable=False)[skip:]
    length = -(-(skip + flat.size) // per_line) * per_line
    return as_strided(line_start, (length,), (flat.itemsize,), writeable=False), skip
