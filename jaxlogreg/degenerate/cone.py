"""The cone of directions b with A·b ≥ 0, where each row of A is a margin that must not shrink.

By Farkas' lemma each question about it is one about non-negative combinations of the rows, which
non-negative least squares answers to rounding error, and with a direction as its witness.
"""

import numpy as np
lazy from scipy.optimize import nnls

from jaxlogreg.degenerate.aliasing import NEGLIGIBLE

RANK_TOLERANCE = 1e-10
ROUNDING = 1e-13
PRICE = 3e-13
"""Of each unit in a combination of rows. One that cancels to less than this counts as zero."""
FAR_FROM = 1e4
"""A column's largest entry over its typical one."""
SIGN_BUDGET = 1e10
"""Multiply-adds to spend on signs. One that is not proved by then counts as unknown."""


class Cone:
    """`margins` has no row of zeros. Directions are in the units of its columns."""

    def __init__(self, margins: np.ndarray) -> None:
        # Unlike a norm, the geometric mean is not ruled by one far row.
        is_set = margins != 0
        logs = np.log(abs(margins), out=np.zeros_like(margins), where=is_set)
        self.unit = np.exp(logs.sum(0) / np.maximum(is_set.sum(0), 1))
        self.rows = _normalised(margins / self.unit)
        self._largest = abs(margins).max(0, initial=0).clip(self.unit) / self.unit

    def interior(self, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which margins some direction makes positive, and one direction that does so for all."""
        rows, every = self.rows, np.ones(len(self.rows), bool)
        if self._widens_all(guess * self.unit):
            return every, guess
        is_strict, direction = _search(rows)
        if not is_strict.all() and (self._largest > FAR_FROM).any():
            # A far row between two cuts leaves a cone that is wide only in units of its own size.
            other = _search(_normalised(rows / self._largest))[1] / self._largest
            if self._widens_all(other):
                return every, other / self.unit
        return is_strict, direction / self.unit

    def _widens_all(self, direction: np.ndarray) -> bool:
        # Between two cuts, a far row has margins that are tiny beside its size, but not its terms.
        by_terms = NEGLIGIBLE * abs(self.rows) @ abs(direction)
        noise = np.minimum(ROUNDING * np.linalg.norm(direction), by_terms)
        return bool((self.rows @ direction > noise).all())

    def signs(self, functions: np.ndarray, interior: np.ndarray) -> np.ndarray:
        """The sign that each row of `functions` keeps all over the cone, or NaN."""
        rows, interior = self.rows, interior * self.unit
        signs = np.sign(functions / self.unit @ interior)
        signs[signs == 0] = np.nan
        positive = _normalised(functions / self.unit) * signs[:, None]
        # A margin with one entry fixes that coordinate's sign, as an indicator column does.
        fixed = np.sign(rows[np.count_nonzero(rows, axis=1) == 1].sum(0))
        is_open = ~((positive == 0) | (positive * fixed > 0)).all(1) & ~np.isnan(signs)

        # Few rows shape the cone: start with the tightest, and add those that a witness breaks.
        batch, budget = 4 * rows.shape[1] + 64, SIGN_BUDGET
        used = np.argsort(rows @ interior)[:batch]
        while is_open.any() and budget > 0:
            index = is_open.argmax()
            budget -= len(used) * rows.shape[1] ** 2
            witness, noise = _shortfall(rows[used], positive[index])
            if np.linalg.norm(witness) <= RANK_TOLERANCE + noise:
                is_open[index] = False
                continue
            slack = rows @ witness
            slack[used], budget = 0, budget - rows.size
            broken = np.flatnonzero(slack < -noise)
            if len(broken):
                used = np.append(used, broken[np.argsort(slack[broken])[:batch]])
                continue
            is_refuted = is_open & (positive @ witness < -RANK_TOLERANCE - noise)
            is_refuted[index] = True
            signs[is_refuted], is_open[is_refuted] = np.nan, False
        return np.where(is_open, np.nan, signs)


def _normalised(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _search(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `Cone.interior`, for rows of length 1."""
    is_strict, direction = np.zeros(len(rows), bool), np.zeros(rows.shape[1])
    while not is_strict.all():
        rest = np.flatnonzero(~is_strict)
        gains, step = _widening(rows[rest])
        if not gains.any():
            break
        # The earlier direction leaves these rows alone, so enough of it protects the others.
        harm = -(rows[is_strict] @ step) / (rows[is_strict] @ direction)
        direction = step + (1 + 2 * harm.max(initial=0)) * direction
        direction /= np.linalg.norm(direction)
        is_strict[rest[gains]] = True
    return is_strict, direction


def _shortfall(rows: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, float]:
    """The nearest non-negative combination of the rows, less `target`; and its rounding error.

    It lies in the cone, and its product with `target` is minus its squared length.
    """
    # Rows that overlap cancel but for rounding, of which vast amounts would reach any target.
    priced = np.vstack([rows.T, np.full(len(rows), PRICE)])
    amounts, _ = nnls(priced, np.append(target, 0), maxiter=30 * sum(rows.shape))
    return amounts @ rows - target, PRICE * amounts.sum() + ROUNDING * np.linalg.norm(target)


def _widening(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A direction in the cone and the rows that gain by it, which are none only if none can."""
    left, sizes, right = np.linalg.svd(rows, full_matrices=False)
    rank = np.count_nonzero(sizes > RANK_TOLERANCE * sizes[0])
    # In an orthonormal basis, a thin cone is as easy to find as a wide one.
    whitened = _normalised(left[:, :rank])
    step, noise = _shortfall(whitened, -whitened.sum(0))
    noise += ROUNDING * len(rows) * sizes[0] / sizes[rank - 1] / 100
    return whitened @ step > noise, step / sizes[:rank] @ right[:rank]
