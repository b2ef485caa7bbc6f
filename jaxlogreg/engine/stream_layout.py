"""Copying chunks of any size into pieces of one shape, so that one program serves a stream."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jaxlogreg.design.dense import Dense
from jaxlogreg.design.rows import Rows, block_rows
from jaxlogreg.engine import layout, memory, policy, sparse_layout
from jaxlogreg.engine.problem import Problem

PIECE_ELEMENTS = 2**21
MOST_PIECE_ROWS = 2**16
NARROW_COLUMNS = 32
"""Up to this width, a piece of a sparse chunk is faster as a dense one."""


class ChunkLayout:
    """Chosen once, from a sample of the rows."""

    def __init__(self, sample: Problem, largest_chunk: int) -> None:
        n_columns = sample.n_columns
        self._is_sparse = sample.is_sparse and n_columns > NARROW_COLUMNS
        if self._is_sparse:
            # A sparse block computes on all its rows, used or not.
            self._capacity = 1024 if largest_chunk <= 4096 else 16_384
            self._segmenting = sparse_layout.Segmenting.of(sample.X)
            self._fewest_segments = self._segmenting.expected(sample.X, self._capacity)
        else:
            block = block_rows(n_columns)
            fitting = min(PIECE_ELEMENTS // max(n_columns, 1), MOST_PIECE_ROWS)
            self._capacity = max(fitting // block, 1) * block
            self._block = self._capacity if policy.current().is_accelerator else block

    def pieces(self, chunk: Problem) -> Iterator[Rows]:
        for start in range(0, chunk.n_rows, self._capacity):
            part = chunk.rows(slice(start, start + self._capacity))
            yield self._sparse(part) if self._is_sparse else self._dense(part)

    def _dense(self, part: Problem) -> Rows:
        X = part.X.toarray() if part.is_sparse else part.X
        # Frames come column by column, and transposing them would cost more than a pass.
        columnar = X.strides[0] < X.strides[1]
        values = X.T[None] if columnar else X[None]
        values = memory.padded(values, self._capacity, self._block, np.float64, 1 + columnar)
        return layout.piece(part, Dense(values, columnar), self._capacity, self._block, np.float64)

    def _sparse(self, part: Problem) -> Rows:
        from scipy import sparse

        part = replace(part, X=sparse.csr_array(part.X))
        return sparse_layout.one_block(
            part, self._segmenting, self._capacity, self._fewest_segments
        )
