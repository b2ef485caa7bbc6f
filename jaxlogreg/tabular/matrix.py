"""Building X from the values of its terms, without ever making a large one-hot block."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array


@dataclass(frozen=True)
class Block:
    """`width` columns, in which row i holds `values[i, k]` at column `positions[i, k]`.

    Positions ascend within a row. Either array has a single row if all rows are alike.
    """

    width: int
    positions: np.ndarray
    values: np.ndarray

    @classmethod
    def of_numbers(cls, values: np.ndarray) -> Block:
        values = values[:, None] if values.ndim == 1 else values
        return cls(values.shape[1], np.arange(values.shape[1], dtype=np.int32)[None], values)

    @classmethod
    def of_codes(cls, codes: np.ndarray, n_levels: int, *, full: bool) -> Block:
        if full:
            return cls(n_levels, codes[:, None], np.ones((1, 1), dtype=bool))
        # The first level's entry is a zero, and zeros are not stored.
        return cls(n_levels - 1, codes[:, None] - 1, codes[:, None] > 0)

    def __mul__(self, other: Block) -> Block:
        """The interaction, in which this block's columns vary fastest, as in R."""
        positions = other.positions[:, :, None] * self.width + self.positions[:, None, :]
        values = np.multiply(other.values[:, :, None], self.values[:, None, :], dtype=np.float64)
        slots = self.positions.shape[1] * other.positions.shape[1]
        return Block(
            self.width * other.width, positions.reshape(-1, slots), values.reshape(-1, slots)
        )


def dense_matrix(
    blocks: Iterable[Block], shape: tuple[int, int], rows: np.ndarray | None
) -> np.ndarray:
    """The blocks side by side, in the given `rows` (None: all); other rows are zero."""
    X = np.zeros(shape, order="F")
    for block, start in _with_starts(blocks):
        if np.array_equal(block.positions, [range(block.width)]):
            X[slice(None) if rows is None else rows, start : start + block.width] = block.values
        else:
            row = np.arange(shape[0]) if rows is None else rows
            np.add.at(X, (row[:, None], start + block.positions.clip(0)), block.values)
    return X


def sparse_matrix(blocks: Sequence[Block], shape: tuple[int, int], rows: np.ndarray | None) -> Any:
    """The same as a canonical CSR array."""
    n_rows = shape[0] if rows is None else len(rows)
    slots = sum(block.positions.shape[1] for block in blocks)
    if n_rows * slots >= 2**31:
        raise ValueError(f"{n_rows:,} rows of {slots:,} entries pass the limit of 2^31 entries.")
    values = np.empty((n_rows, slots))
    positions = np.empty((n_rows, slots), dtype=np.int32)
    slot = 0
    for block, start in _with_starts(blocks):
        here = slice(slot, slot := slot + block.positions.shape[1])
        values[:, here] = block.values
        np.add(block.positions, start, out=positions[:, here])
    pointers = np.zeros(shape[0] + 1, dtype=np.int32)
    pointers[1:][slice(None) if rows is None else rows] = slots
    np.cumsum(pointers, out=pointers)
    X = csr_array((values.ravel(), positions.ravel(), pointers), shape=shape)
    X.eliminate_zeros()
    return X


def _with_starts(blocks: Iterable[Block]) -> Iterator[tuple[Block, int]]:
    start = 0
    for block in blocks:
        yield block, start
        start += block.width
