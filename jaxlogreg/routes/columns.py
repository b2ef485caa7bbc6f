"""A working set of one model's columns: the loss over them, and its curvature."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from jaxlogreg.cholesky import rounding_level
from jaxlogreg.design.dense import columns_of
from jaxlogreg.objective import terms
from jaxlogreg.objective.reach import POWER, reach_powers
from jaxlogreg.penalties.nonsmooth import Nonsmooth
from jaxlogreg.planning import partition
from jaxlogreg.planning.problem import Problem
from jaxlogreg.planning.rounds import Round
from jaxlogreg.routes import compiled, direct
from jaxlogreg.routes.all_columns import AllColumns
from jaxlogreg.rows.block import Block, Rows
from jaxlogreg.rows.memory import MemoryRows
from jaxlogreg.solvers.descent import Descent
from jaxlogreg.solvers.faces import Diagonal, Faces
from jaxlogreg.solvers.front import Front
from jaxlogreg.solvers.metric import DiagonalMetric, diagonal_metric, for_raw, joined_hessian
from jaxlogreg.solvers.stopping import DIAGONAL_SLACK, MAX_STRAIN

LEAST_DAMPING = 3e-8
"""With less, a face's inverse would lose too many digits on its way to another face."""


class Columns:
    """Parameters here are (M, P) over the columns in `index` alone, less `center` (K, 1 + d)."""

    def __init__(self, every: AllColumns, index: np.ndarray, how: Round) -> None:
        self.index, self.how, self._every = index, how, every
        problem, whole, penalty = every.problem, every.objective, every.penalty
        self._problem, self._whole = problem, whole
        self._family, self._weight = problem.family, whole.total_weight.item()
        width, own = 1 + problem.n_columns, np.append(0, 1 + index)
        self.places = (width * np.arange(problem.n_outputs)[:, None] + own).ravel()
        self._center = whole.center[:, index]
        self.center = np.append(0, self._center)[None]
        lasso, lower, upper, ridge, free = (
            own.take(self.places, 1) for own in (*penalty, whole.ridge, whole.free)
        )
        self.ridge = ridge / self._weight
        bounds = np.where(free, lower, 0), np.where(free, upper, 0)
        self.penalty = Nonsmooth(lasso / self._weight, *bounds)
        self._rows: dict[Any, Rows] = {}

    def centred(self, theta: np.ndarray) -> np.ndarray:
        return self._shifted(theta, self.center)

    def raw(self, theta: np.ndarray) -> np.ndarray:
        return self._shifted(theta, -self.center)

    def widened(self, theta: np.ndarray) -> np.ndarray:
        wide = np.zeros((*theta.shape[:-1], self._whole.ridge.size))
        wide[..., self.places] = theta
        return wide

    def starts(self, front: Front, multiples: np.ndarray) -> np.ndarray:
        """Uncentred. They are predicted for centred columns, whose intercept needs no repair."""
        lasso, lower, upper = self.penalty
        own = front._replace(theta=self.centred(front.theta.take(self.places, 1)))
        return self.raw(own.starts(multiples, lasso > 0).clip(lower, upper))

    def _shifted(self, theta: np.ndarray, center: np.ndarray) -> np.ndarray:
        moved = self._whole.by_output(theta).copy()
        moved[..., 0] += np.vecdot(moved, center)
        return moved.reshape(theta.shape)

    def loss(self, dtype: Any, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.how.is_copied:
            return self.whole_loss(theta)
        return self._means(*self._sum(terms.loss_and_gradient, dtype, self.raw(theta)))

    def whole_loss(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In float64. It leaves all columns' `pulls`."""
        losses, slopes = self._every.sum(terms.loss_and_gradient, self.widened(self.raw(theta)))
        self.pulls = self._every.pulls(slopes)
        return self._means(losses, slopes.reshape(len(theta), -1).take(self.places, 1))

    def _means(self, losses: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slopes = self._whole.by_output(slopes)
        slopes = (slopes - self.center * slopes[..., :1]).reshape(len(slopes), -1)
        return losses[:, 0] / self._weight, slopes / self._weight

    def hides_nothing(self, descent: Descent, multiples: np.ndarray, tol: float) -> np.ndarray:
        """Whether each small gap can be believed, by the test in `objective.reach`.

        Some rows' curvature may have changed too much for that. Then the diagonal is measured anew.
        """
        theta, step = descent.theta, descent.proposal - descent.theta
        is_calm = np.zeros(len(theta), bool)
        if self.how.metric == "exact":
            stretched = step * descent.stiffness[:, None]
            is_calm = self._is_calm(theta, theta - self._measured_at, self.raw(stretched))
        if len(own := (~is_calm & descent.is_within(tol)).nonzero()[0]):
            theta, by = theta[own], multiples[own, None]
            metric = self._diagonal(self.raw(theta), by)
            model = Diagonal(metric.scale.reshape(theta.shape), self.penalty)
            found = model.minimise(theta, descent.gradient[own], by * self.penalty.lasso)
            step = for_raw(self._whole.by_output(found.theta - theta), metric.center)
            is_small = found.gain <= DIAGONAL_SLACK * tol * descent.cost[own]
            is_calm[own] = is_small & self._is_calm(theta, 0 * theta, step.reshape(theta.shape))
        return is_calm

    def _is_calm(
        self, theta: np.ndarray, travelled: np.ndarray, raw_step: np.ndarray
    ) -> np.ndarray:
        thetas = self.raw(theta), self.raw(travelled), raw_step
        return self._sum(reach_powers, self.how.dtype, *thetas).strain[:, 0] <= MAX_STRAIN**POWER

    def _diagonal(self, theta: np.ndarray, multiples: np.ndarray) -> DiagonalMetric:
        ridge, free = (own.take(self.places, 1) for own in (self._whole.ridge, self._whole.free))
        rows = self._own_rows(self.how.dtype)
        own = replace(
            self._whole, rows=rows, ridge=multiples * ridge, free=free, center=self._center
        )
        return diagonal_metric(own, theta)

    def measure(self, theta: np.ndarray, multiple: float) -> None:
        """The curvature at one `theta` (1, P) of uncentred columns, which may move the centre."""
        family = self._family
        if self.how.metric == "diagonal":
            metric = self._diagonal(theta, np.array(multiple))
            self.center = np.pad(np.nan_to_num(metric.center[0]), ((0, 0), (1, 0)))
            self._curvature = metric.scale.ravel()
            return
        rows, at = self._own_rows(self.how.dtype), self._whole.by_output(theta)
        hessian = joined_hessian(rows.sum(terms.hessian_blocks, family, at), family)[0]
        if family.has_shift:  # any curvature will do where nothing resists or favours a shift
            lasso, lower, upper = self.penalty
            is_bare = (lasso + self.ridge == 0) & np.isinf(lower) & np.isinf(upper)
            bare = self._whole.by_output(is_bare)[0, 0].nonzero()[0]
            typical = np.einsum("kpkp->p", hessian)[bare] / family.n_outputs**2
            hessian[:, bare, :, bare] += typical[:, None, None]
        self._curvature = hessian.reshape(theta.size, -1) / self._weight
        self._measured_at = self.centred(theta)

    def model(self, front: Front, multiple: float) -> Faces | Diagonal:
        if self.how.metric == "diagonal":
            return Diagonal(self._curvature, self.penalty)
        ridge = multiple * self.ridge[0]
        damping = max(rounding_level(self.how.dtype, len(ridge)), LEAST_DAMPING)
        entries = front._replace(pulls=front.pulls.take(self.index, 1)).entries(doubt=0)
        is_likely = np.tile(np.append(True, entries > multiple), self._family.n_outputs)
        return Faces(self._curvature, ridge, self.penalty, damping, is_likely)

    def _sum(self, term: Any, dtype: Any, *thetas: np.ndarray) -> Any:
        if not self.how.is_copied:
            return self._every.sum(term, *map(self.widened, thetas))
        return self._own_rows(dtype).sum(term, self._family, *map(self._whole.by_output, thetas))

    @cached_property
    def narrow(self) -> Problem:
        return self._problem.columns(self.index)

    def _own_rows(self, dtype: Any) -> Rows:
        if dtype not in self._rows:
            self._rows = {dtype: self._new_rows(dtype)}
        return self._rows[dtype]

    def _new_rows(self, dtype: Any) -> Rows:
        problem, how = self._problem, self.how
        if problem.has_source:
            return self.narrow.X.rows(self.narrow)
        if self._every.is_compiled:
            return compiled.rows_on_device(self.narrow, self._center)
        if problem.is_sparse:
            many = _with_weight(self.narrow).repeated(how.n_penalties)
            return direct.rows_of([many], self._center, dtype)

        stored = self.index[self.index < problem.n_stored]

        def block(rows: slice) -> Block:
            part = replace(problem.rows(rows), X=columns_of(problem.X[rows], stored))
            return direct.block_of(_with_weight(part), self._center, dtype, True, slice(None))

        job = problem.job.with_models(how.n_penalties)
        shape = job.shape.with_columns(len(self.index))
        size, is_threaded = partition.host_blocks(job._replace(shape=shape), has_grams=True)
        starts = range(0, problem.n_rows, size)
        makers: Any = [partial(block, slice(start, start + size)) for start in starts]
        return MemoryRows(makers, how.is_copied, is_threaded)


def _with_weight(problem: Problem) -> Problem:
    """Without the rows of weight zero, such as those that a fold holds out, unless all are."""
    if problem.weights is None or problem.weights.all() or not problem.weights.any():
        return problem
    return problem.rows(np.flatnonzero(problem.weights[0]))
