"""Float32 copies of the rows, or of a sample, whose sums estimate the true ones at less cost.

A sample is every so-manieth row, so it spreads over sorted data. Rows that it would miss or
overweight are counted exactly instead: those of a rare class, with a rare value, or with a very
large weight. A sketch affects only the speed.
"""

from dataclasses import replace

import numpy as np

from jaxlogreg.families import derivatives
from jaxlogreg.objective.objective import Objective
from jaxlogreg.planning.plan import LARGEST_STRIDE
from jaxlogreg.planning.problem import Problem
from jaxlogreg.routes.direct import rows_of

PROBE_ROWS = 256
FOCUS_BELOW_ROWS = 10
"""With fewer rows to a column that have any curvature to speak of, a sample misleads."""


def rounded(problem: Problem, objective: Objective, has_grams: bool = True) -> Objective:
    return replace(objective, rows=rows_of([problem], objective.center, np.float32, has_grams))


class Sample:
    def __init__(self, problem: Problem, objective: Objective, stride: int) -> None:
        self._problem, self._whole, self._stride = problem, objective, stride
        self._n_sampled = problem.n_rows // stride
        self._probe = problem.rows(slice(None, None, max(problem.n_rows // PROBE_ROWS, 1)))
        self._special = np.arange(0)
        found = self._of_rare_classes(), self._with_rare_values(), self._of_large_weight()
        self._add([np.flatnonzero(own) for own in found if own is not None])

    def focus(self, theta: np.ndarray) -> bool:
        """Add the rows of highest loss at `theta`, if so few rows hold nearly all the curvature."""
        problem = self._problem
        if problem.n_models > 1 or problem.family.is_vector or problem.X.dtype.kind != "f":
            return False
        curvature = derivatives.curvature(problem.family, *_predictors(self._probe, theta[0]))
        effective_share = curvature.sum() ** 2 / np.vdot(curvature, curvature) / curvature.size
        if not effective_share * self._n_sampled <= FOCUS_BELOW_ROWS * problem.n_columns:
            return False
        losses = derivatives.loss(problem.family, *_predictors(problem, theta[0])).ravel()
        self._add([np.argpartition(-losses, self._n_sampled // 4)[: self._n_sampled // 4]])
        return True

    def _add(self, candidates: list[np.ndarray]) -> None:
        for rows in candidates:
            if 0 < len(rows) <= self._n_sampled:
                self._special = np.union1d(self._special, rows)
        problem, special, stride = self._problem, self._special, self._stride
        sample = problem.rows(slice(None, None, stride))
        weights = np.full((1, sample.n_rows), problem.n_rows / sample.n_rows)
        weights[0, special[special % stride == 0] // stride] = 0
        if sample.weights is not None:
            weights = weights * sample.weights
        parts = [replace(sample, weights=weights)] + [problem.rows(special)] * (len(special) > 0)
        self.objective = replace(self._whole, rows=rows_of(parts, self._whole.center, np.float32))

    def _of_rare_classes(self) -> np.ndarray | None:
        problem, n_sampled = self._problem, self._n_sampled
        if len(problem.y) > 1 or problem.family.has_vector_labels:
            return None
        labels, enough = problem.y[0], min(max(n_sampled / 50, 1000), n_sampled / 10) * self._stride
        if not problem.family.is_binary or problem.events is not None:
            counts = np.bincount(np.nan_to_num(labels).astype(np.intp, copy=False))
            return np.isin(labels, np.flatnonzero(counts < min(enough, n_sampled / len(counts))))
        if np.count_nonzero(labels) < enough:
            return labels != 0
        return labels != 1 if np.count_nonzero(labels != 1) < enough else None

    def _with_rare_values(self) -> np.ndarray | None:
        X, center = self._problem.X, self._whole.center[0, : self._problem.n_stored]
        is_rare = np.count_nonzero(center != self._probe.X, axis=0) <= 2
        if not is_rare.any() or X.dtype.kind != "f":
            return None
        # One product finds the rows that differ from the usual value in any of those columns.
        mix = (is_rare * np.random.default_rng(0).uniform(1, 2, len(center))).astype(X.dtype)
        rounding = 8 * np.finfo(X.dtype).eps * (abs(center) @ mix)
        return abs(X @ mix - center @ mix) > rounding

    def _of_large_weight(self) -> np.ndarray | None:
        weights = self._problem.weights
        if weights is None or len(weights) > 1:
            return None
        return weights[0] > LARGEST_STRIDE * weights.mean()


def _predictors(problem: Problem, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One model's linear predictors (1, 1, n) and labels, in the precision of X."""
    dtype = problem.X.dtype
    eta = (problem.X @ theta[1:].astype(dtype) + float(theta[0]))[None, None]
    if problem.offset is not None:
        eta += problem.offset
    labels = problem.y if problem.events is None else problem.y == problem.events
    return eta, labels.astype(dtype)
