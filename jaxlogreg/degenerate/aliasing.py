"""Finding columns that are linear combinations of earlier ones."""

import numpy as np

DEPENDENT_BELOW = 1e-13
"""What is left of a column, squared, per unit of the combination that cancels it."""

NEGLIGIBLE = 1e-9
"""A part of a combination this much smaller than the rest is rounding."""
DOUBTFUL = 1e-4
"""One this much smaller may be, for a column that nearly depends on others."""

PANEL = 64


def dependent_columns(gram: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Which free columns depend on the free ones before them, as in R.

    This is Cholesky's elimination in the given order, skipping empty pivots. It carries along the
    combination behind each pivot, because rounding in a pivot grows with that combination's size.
    """
    size, diagonal = len(gram), np.diag(gram)
    scale = np.where(free & (diagonal > 0), diagonal, np.inf) ** -0.5
    work = np.hstack([gram * scale * scale[:, None], np.eye(size)])
    dependent = np.zeros(size, bool)
    for start in range(0, size, PANEL):
        stop = min(start + PANEL, size)
        panel = work[start:stop, start : size + stop]
        for index, row in enumerate(panel):
            pivot, combination = row[index], row[size - start :]
            dependent[start + index] = not pivot > DEPENDENT_BELOW * (combination @ combination)
            row *= 0 if dependent[start + index] else pivot**-0.5
            panel[index + 1 :] -= np.outer(row[index + 1 : stop - start], row)
        below = panel[:, stop - start : size - start]
        work[stop:, stop : size + stop] -= below.T @ panel[:, stop - start :]
    return dependent & free


def null_space(gram: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The dependent columns, and for each a combination that vanishes and has 1 for it."""
    dependent = dependent_columns(gram, free)
    kept, basis = free & ~dependent, np.eye(len(gram))[:, dependent]
    if kept.any() and dependent.any():
        size = np.sqrt(np.diag(gram)[kept])[:, None]
        rows = gram[kept] / size
        parts = np.linalg.solve(correlation := rows[:, kept] / size.T, rows[:, dependent])
        noise = NEGLIGIBLE * (largest := abs(parts).max(0))
        if ((abs(parts) > noise) & (abs(parts) < DOUBTFUL * largest)).any():
            inflation = np.linalg.inv(correlation).diagonal()[:, None]
            noise = np.clip(1e-14 * inflation, NEGLIGIBLE, DOUBTFUL) * largest
        basis[kept] = np.where(abs(parts) > noise, -parts / size, 0)
    return dependent, basis


def clean_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The matrix product, with exact zeros where its terms cancel."""
    product = left @ right
    return np.where(abs(product) > NEGLIGIBLE * (abs(left) @ abs(right)), product, 0)
