"""The comparisons that a model can get ever more right, and so the parts that can be separated.

A cell is a row and a class that the row does not have; masks of cells are (classes, n). A cell's
margin is the linear predictor of the row's own class less that of the cell's. It is separated if
some direction widens that margin and narrows no other.
"""

from dataclasses import replace

import numpy as np

from jaxlogreg.degenerate.aliasing import clean_product
from jaxlogreg.families import derivatives
from jaxlogreg.planning.problem import Problem

IMPOSSIBLE = -1e30
"""An offset that rules a class out of a row."""
BLOCK_ROWS = 2**14


class Cells:
    """The cells of a single model."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.n_outputs = problem, problem.n_outputs
        self.has_one_output, self._y = self.n_outputs == 1, problem.y[0]
        weights = problem.weights
        self.is_used = np.ones(problem.n_rows, bool) if weights is None else weights[0] > 0
        self.all = self._lacked() & self.is_used
        self._own = self._y.argmax(0) if self._y.ndim > 1 else self._y.round().astype(np.intp)

    def _lacked(self) -> np.ndarray:
        """A row with a share in a class always overlaps with it."""
        if self.has_one_output:
            return np.array([self._y == 1, self._y == 0])
        return self._y == 0 if self._y.ndim > 1 else np.arange(self.n_outputs)[:, None] != self._y

    def own(self, classes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The class that each cell is compared with."""
        return 1 - classes if self.has_one_output else self._own[rows]

    def values(self, classes: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        X = self.problem.X
        return X[rows][:, columns].toarray() if self.problem.is_sparse else X[np.ix_(rows, columns)]

    def reported(self, basis: np.ndarray) -> np.ndarray:
        """Directions (parameters, r), as changes of the estimates that users see."""
        return basis

    def suspects(self, theta: np.ndarray) -> np.ndarray:
        """Those so sure where a fit ends that they may be separated. It affects only the speed."""
        return self.all & (self.margins(theta) > self.problem.family.sure_margin)

    def margins(self, theta: np.ndarray) -> np.ndarray:
        """(classes, n), for `theta` (K, 1 + d)."""
        X, coef = self.problem.X, theta[:, 1 : 1 + self.problem.n_stored].T
        if self.problem.is_sparse:
            products = X @ coef
        else:  # in blocks, so that a narrow dtype is not widened all at once
            products = np.vstack(
                [X[at : at + BLOCK_ROWS] @ coef for at in range(0, len(X), BLOCK_ROWS)]
            )
        eta = products.T + theta[:, :1]
        if self.problem.offset is not None:
            eta += self.problem.offset[0]
        if self.has_one_output:
            return np.vstack([eta, -eta])
        return np.take_along_axis(eta, self._own[None], 0) - eta

    def losses(self, theta: np.ndarray) -> np.ndarray:
        """(classes, n): about what each cell adds to its row's loss, where that is small."""
        family, margins = self.problem.family, self.margins(theta)
        if family.is_vector:
            return np.exp(-margins)
        return derivatives.loss(family, margins[None, :1], 1.0 * self._y[None])[0] * self.all

    def without(self, cells: np.ndarray) -> Problem:
        """The problem in which those cells have probability zero."""
        problem = self._keeping(cells.sum(0) < len(cells) - 1)
        if self.has_one_output:
            return problem
        offset = 0.0 if problem.offset is None else problem.offset
        return replace(problem, offset=np.where(cells[None], IMPOSSIBLE, offset))

    def _keeping(self, is_kept: np.ndarray | np.bool) -> Problem:
        problem = self.problem
        weights = np.ones((1, problem.n_rows)) if problem.weights is None else problem.weights
        return replace(problem, weights=weights * is_kept)


class OrderedCells(Cells):
    """A row's two cells are all the classes below its own, and all those above."""

    def _lacked(self) -> np.ndarray:
        return np.array([self._y > 0, self._y < self.problem.family.n_classes - 1])

    def values(self, classes: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        is_stored, cut = columns < self.problem.n_stored, self._own[rows] - 1 + classes
        at_cut = cut[:, None] == 1 + columns[~is_stored] - self.problem.n_stored
        return np.hstack([super().values(classes, rows, columns[is_stored]), -1.0 * at_cut])

    def reported(self, basis: np.ndarray) -> np.ndarray:
        return clean_product(self.problem.family.reported(np.eye(len(basis))).T, basis)

    def margins(self, theta: np.ndarray) -> np.ndarray:
        cuts = np.r_[0, 0, theta[0, 1 + self.problem.n_stored :], 0]
        return super().margins(theta) + np.array([-cuts[self._own], cuts[self._own + 1]])

    def without(self, cells: np.ndarray) -> Problem:
        # Rows without cells keep their weight, or their class might seem to be absent.
        problem = self._keeping((self.all & ~cells).any())
        offset = 0.0 if problem.offset is None else problem.offset
        far = np.array([[IMPOSSIBLE], [-IMPOSSIBLE]])
        return replace(problem, offset=np.where(cells[None, ::-1], far, offset))


def cells_of(problem: Problem) -> Cells:
    return (OrderedCells if problem.family.is_ordered else Cells)(problem)
