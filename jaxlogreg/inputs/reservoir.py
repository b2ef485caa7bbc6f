"""A random sample of bounded size from a stream, with an equal share for each class."""

from dataclasses import replace
from typing import Any

import numpy as np
lazy from scipy import sparse

from jaxlogreg.inputs.arrays import is_sparse
from jaxlogreg.inputs.chunks import Chunk

SAMPLE_ELEMENTS = 2**23
MOST_ROWS = 2**18
FEWEST_PER_CLASS = 20


class Reservoir:
    """Each row draws a key, and stays while that is below its class's chance, which only falls."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._parts: list[tuple[Chunk, np.ndarray]] = []
        self._counts, self._chances = np.zeros(0), np.zeros(0)
        self._n_rows = self._n_entries = self._n_held = 0

    @property
    def is_complete(self) -> bool:
        """Whether every row that has weight is in the sample."""
        return bool((self._chances == 1).all())

    def add(self, chunk: Chunk, n_classes: int) -> None:
        has_weight = None if chunk.weights is None else chunk.weights > 0
        self._counts = np.pad(self._counts, (0, n_classes - len(self._counts)))
        self._counts += np.bincount(chunk.y, has_weight, n_classes)
        self._n_rows += len(chunk)
        self._n_entries += chunk.X.size + 4 * len(chunk)
        room = min(SAMPLE_ELEMENTS * self._n_rows / self._n_entries, MOST_ROWS)
        chances = max(room / n_classes, FEWEST_PER_CLASS) / np.maximum(self._counts, 1)
        earlier = np.pad(self._chances, (0, n_classes - len(self._chances)), constant_values=1)
        self._chances = np.minimum(chances, earlier)

        keys = self._random.random(len(chunk))
        self._parts.append(
            self._thinned(chunk, keys if has_weight is None else np.where(has_weight, keys, 1))
        )
        self._n_held += len(self._parts[-1][1])
        if self._n_held > 1.5 * (self._counts @ self._chances) + 100:
            self._thin_all()

    def sample(self) -> Chunk:
        """With weights that make it stand for all rows. This empties the reservoir."""
        self._thin_all()
        parts, self._parts = [part for part, _ in self._parts], []
        X, y, weights, offset = (
            _joined([getattr(part, name) for part in parts])
            for name in ("X", "y", "weights", "offset")
        )
        sample = Chunk(X, y, weights, offset)
        return replace(sample, weights=(1 if weights is None else weights) / self._chances[y])

    def _thin_all(self) -> None:
        for index, part in enumerate(self._parts):
            self._parts[index] = self._thinned(*part)
        self._parts = [part for part in self._parts if len(part[1])]
        self._n_held = sum(len(keys) for _, keys in self._parts)

    def _thinned(self, chunk: Chunk, keys: np.ndarray) -> tuple[Chunk, np.ndarray]:
        kept = np.flatnonzero(keys < self._chances[chunk.y])
        return chunk[kept], keys[kept]


def _joined(parts: list[Any]) -> Any:
    if any(map(is_sparse, parts)):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return None if parts[0] is None else np.concatenate(parts)
