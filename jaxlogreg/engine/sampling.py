"""Rows whose sums estimate those over all rows, at a fraction of the cost.

The sample is every so-manieth block, so it needs no copy and spreads over sorted data. Rows that
such a sample would miss or overweight are counted exactly instead: those of a rare class, with a
rare or extreme value, or with a very large weight.
"""

from dataclasses import dataclass, replace

import numpy as np

from jaxlogreg.design.rows import Piece
from jaxlogreg.engine import layout, policy
from jaxlogreg.engine.problem import Problem
from jaxlogreg.engine.threads import ThreadedRows

ROWS_PER_COLUMN = 50
FEWEST_ROWS = 16_384
LARGEST_STRIDE = 16
PROBE_ROWS = 1024
FOCUS_BELOW_ROWS = 10
"""With fewer rows to a column that have any curvature to speak of, a sample misleads."""


@dataclass(frozen=True)
class Sample:
    """Every `stride`-th block of the `pieces`, and the rows that are `special`."""

    problem: Problem
    pieces: list[Piece]
    stride: int
    special: np.ndarray

    @classmethod
    def of(cls, problem: Problem, pieces: list[Piece], center: np.ndarray) -> "Sample | None":
        """None where a useful sample would be too much of the data to save time."""
        wanted = max(ROWS_PER_COLUMN * problem.n_columns, FEWEST_ROWS)
        stride = min(round(problem.n_rows / wanted), LARGEST_STRIDE)
        if (
            stride < 3
            or not problem.n_columns
            or problem.is_sparse
            or policy.current().is_accelerator
        ):
            return None
        is_special = _special_rows(problem, center[0], problem.n_rows // stride)
        return cls(problem, pieces, stride, np.flatnonzero(is_special))

    def rows(self) -> ThreadedRows:
        problem, stride, special, block = (
            self.problem,
            self.stride,
            self.special,
            self.pieces[0].block_rows,
        )
        counts = np.array([piece.n_rows for piece in self.pieces])
        n_whole, n_left = np.divmod(counts, block * stride)
        scale = problem.n_rows / float((n_whole * block + np.minimum(n_left, block)).sum())
        sample = [replace(piece, stride=stride, weight_scale=scale) for piece in self.pieces]

        # Special rows get weight 1, so those that the blocks hold are taken back out of them.
        starts = counts.cumsum() - counts
        within_piece = special - starts[np.searchsorted(starts, special, side="right") - 1]
        for rows, weight in [
            (special, 1.0),
            (special[within_piece // block % stride == 0], -scale),
        ]:
            if len(rows):
                copies = layout.pieces_like(self.pieces[0], problem.rows(rows))
                sample += [replace(piece, weight_scale=weight) for piece in copies]
        return ThreadedRows(sample)

    def focused(self, theta: np.ndarray) -> "Sample | None":
        """With the rows nearest the boundary as well, if they hold nearly all the curvature."""
        problem, n_sampled = self.problem, self.problem.n_rows // self.stride
        is_binary = theta.shape == (1, 1 + problem.n_columns) and problem.events is None
        if not (is_binary and problem.X.dtype.kind == "f" and np.isfinite(theta).all()):
            return None
        probe = problem.rows(slice(None, None, max(problem.n_rows // PROBE_ROWS, 1)))
        curvature = np.cosh(_margins(probe, theta[0]) / 2) ** -2
        effective_share = curvature.mean() ** 2 / (curvature**2).mean()
        if effective_share * n_sampled > FOCUS_BELOW_ROWS * problem.n_columns:
            return None
        count = n_sampled // 4
        nearest = np.argpartition(_margins(problem, theta[0]), count)[:count]
        return replace(self, special=np.union1d(self.special, nearest))


def _margins(problem: Problem, theta: np.ndarray) -> np.ndarray:
    eta = problem.X @ theta[1:].astype(problem.X.dtype) + theta[0]
    if problem.offset is not None:
        eta += problem.offset[0, 0]
    return np.where(problem.y[0] > 0.5, eta, -eta)


def _special_rows(problem: Problem, center: np.ndarray, n_sampled: int) -> np.ndarray:
    is_special = np.zeros(problem.n_rows, bool)
    for candidates in (
        _of_rare_classes(problem, n_sampled),
        _with_rare_values(problem, center),
        _of_large_weight(problem),
    ):
        if candidates is not None and np.count_nonzero(candidates) <= n_sampled:
            is_special |= candidates
    return is_special


def _of_rare_classes(problem: Problem, n_sampled: int) -> np.ndarray | None:
    if len(problem.y) > 1:
        return None
    labels = problem.y[0]
    enough = max(n_sampled / 50, 1000) * problem.n_rows / n_sampled
    if problem.loss.n_outputs > 1 or problem.events is not None:
        counts = np.bincount(labels)
        return (counts < min(enough, n_sampled / len(counts)))[labels]
    if np.count_nonzero(labels) < enough:
        return labels != 0
    return labels != 1 if np.count_nonzero(labels != 1) < enough else None


def _with_rare_values(problem: Problem, center: np.ndarray) -> np.ndarray | None:
    X = problem.X
    probe = X[:: max(problem.n_rows // PROBE_ROWS, 1)]
    is_rare = (probe != center).sum(0) <= PROBE_ROWS // 200
    if not is_rare.any() or X.dtype.kind != "f":
        return None
    # One product finds the rows that differ from the usual value in any of those columns.
    mix = (is_rare * np.random.default_rng(0).uniform(1, 2, len(center))).astype(X.dtype)
    rounding = 8 * np.finfo(X.dtype).eps * (abs(center) @ mix)
    return abs(X @ mix - center @ mix) > rounding


def _of_large_weight(problem: Problem) -> np.ndarray | None:
    if problem.weights is None or len(problem.weights) > 1:
        return None
    return problem.weights[0] > LARGEST_STRIDE * problem.weights.mean()
