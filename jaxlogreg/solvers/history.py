"""A record of the iterations, of bounded size."""

import math
from typing import NamedTuple

import numpy as np
lazy from jax import lax
lazy from jax import numpy as jnp

from jaxlogreg.backend import Array, Each, namespace
lazy from jaxlogreg.objective.objective import Point

SLOTS = 1536
"""For a single model: the first 1,024 iterations, then 32 for each doubling of the count."""
BATCH_SLOTS = 24


class History(NamedTuple):
    """Cost and Euclidean length of the gradient by iteration, and on request the iterates.

    From `solve`, the arrays have a fixed length, and the slots that were not used hold NaN.
    """

    iteration: Array
    cost: Array
    gradient_norm: Array
    theta: Array | None


def empty_record(theta: Array, slots: int, keep_iterates: bool) -> Array:
    width = 3 + keep_iterates * theta.shape[1]
    return namespace(theta).full((len(theta), slots, width), np.nan, theta.dtype)


def record_point(each: Each, record: Array, n_iter: Array, point: Point) -> Array:
    """Write into the slot of the model that is furthest on. The last iteration is always kept."""
    slots, count = record.shape[1], each.max(n_iter)
    complete = 2 * slots // 3
    doublings = each.log(each.maximum(count / complete, 1)) / math.log(2)
    thinned = each.integers(complete + (slots - complete) / 16 * doublings + 0.999)
    slot = each.minimum(each.minimum(count, thinned), slots - 1)
    length = each.sqrt(each.dot(point.gradient, point.gradient))
    entry = [n_iter, point.cost, length] + [point.theta] * (record.shape[2] > 3)
    if each.is_traced:
        return lax.dynamic_update_index_in_dim(record, jnp.hstack(entry, record.dtype), slot, 1)
    own = record[:, slot]
    own[:, :1], own[:, 1:2], own[:, 2:3] = entry[:3]
    if len(entry) > 3:
        own[:, 3:] = point.theta
    return record


def of_trail(trail: list[np.ndarray], record: np.ndarray) -> np.ndarray:
    """Fill an empty `record` from each step's (3, M) count, cost and squared gradient."""
    entries = np.array(trail).transpose(2, 0, 1)
    np.sqrt(entries[..., 2], out=entries[..., 2])
    count = min(len(trail), record.shape[1])
    record[:, :count, :3] = entries[:, np.arange(count) * (len(trail) - 1) // max(count - 1, 1)]
    return record


def as_history(record: Array, theta_shape: tuple[int, ...]) -> History:
    """One model's record (slots, columns), by name."""
    theta = record[:, 3:].reshape(len(record), *theta_shape) if record.shape[1] > 3 else None
    return History(record[:, 0], record[:, 1], record[:, 2], theta)


def used_entries(record: np.ndarray) -> np.ndarray:
    """One model's record on the host, with one entry for each iteration that it holds."""
    entries = record[np.isfinite(record[:, 1])]
    return entries[np.diff(entries[:, 0], append=np.inf) > 0]


def join_records(earlier: np.ndarray, later: np.ndarray, n_earlier: np.ndarray) -> np.ndarray:
    """The records of two attempts in a row, thinned to the size of one."""
    later = later.copy()
    later[:, :, 0] += n_earlier
    return resized(np.concatenate([earlier, later], 1), earlier.shape[1])


def resized(records: np.ndarray, slots: int) -> np.ndarray:
    """Thin the records evenly where they hold more entries than `slots`."""
    fitted = np.full((len(records), slots, records.shape[2]), np.nan)
    for target, record in zip(fitted, records, strict=True):
        entries = used_entries(record)
        count = min(len(entries), slots)
        target[:count] = entries[np.linspace(0, len(entries) - 1, count).round().astype(int)]
    return fitted
