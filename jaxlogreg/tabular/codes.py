"""Labels as integer codes, and the combinations of several variables' codes."""

from collections.abc import Sequence

import numpy as np


def coded(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's place among the distinct ones, and those in ascending order."""
    if values.dtype.kind in "ib" and values.size:
        low, high = int(values.min()), int(values.max())
        if high - low <= values.size:  # Counting needs no sort.
            shifted = values.astype(np.int64, copy=False)
            shifted = shifted - low if low else shifted
            present = np.bincount(shifted) > 0
            codes = (np.cumsum(present, dtype=np.int32) - 1)[shifted]
            return codes, (np.flatnonzero(present) + low).astype(values.dtype)
    levels, places = np.unique(values, return_inverse=True)
    return places, levels


def crossed(parts: Sequence[np.ndarray]) -> np.ndarray:
    """A code for each combination that occurs, in ascending order. No code may be negative."""
    joined = parts[0]
    for own in parts[1:]:
        joined = coded(joined.astype(np.int64) * (int(own.max(initial=0)) + 1) + own)[0]
    return joined


def example_rows(codes: np.ndarray) -> np.ndarray:
    """A row with each code, where all of them occur."""
    rows = np.empty(codes.max(initial=-1) + 1, np.intp)
    rows[codes] = np.arange(len(codes))
    return rows
