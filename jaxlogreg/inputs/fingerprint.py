"""A checksum of rows that depends neither on their order nor on how they are cut into chunks."""

import functools
from typing import Any

import numpy as np

from jaxlogreg.inputs.arrays import is_sparse

BLOCK_ELEMENTS = 2**16
_HALF = np.uint64(32)


def fingerprint(X: Any, *per_row: np.ndarray | None) -> int:
    """The sum of a hash of each row. Sums of chunks add up, modulo 2⁶⁴."""
    hashes = _row_hashes(X)
    for values in per_row:
        if values is not None:
            hashes = _mixed(hashes) + _row_hashes(values.reshape(len(values), -1))
    return int(_mixed(hashes).sum())


@functools.lru_cache(4)
def _multipliers(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)


def _folded(bits: np.ndarray) -> np.ndarray:
    """Products carry bits only upwards, so the upper half is copied down first."""
    folded = bits >> _HALF
    folded ^= bits
    return folded


def _mixed(hashes: np.ndarray) -> np.ndarray:
    return _folded(_folded(hashes) * _multipliers(1))


def _bits(values: np.ndarray) -> np.ndarray:
    return _folded(values.astype(np.float64, copy=False).view(np.uint64))


def _row_hashes(X: Any) -> np.ndarray:
    multipliers = _multipliers(X.shape[1])
    if is_sparse(X):
        running = np.zeros(len(X.data) + 1, np.uint64)
        np.cumsum(_bits(X.data) * multipliers[X.indices], out=running[1:])
        return np.diff(running[X.indptr])
    step = max(BLOCK_ELEMENTS // max(X.shape[1], 1), 1)
    blocks = (_bits(X[start : start + step]) for start in range(0, len(X), step))
    return np.concatenate([np.einsum("nd,d->n", bits, multipliers) for bits in blocks])
