"""Problems whose rows the host cannot index: they are on devices, or come by in a stream."""

from dataclasses import dataclass, fields, replace
from typing import Any, Protocol

import numpy as np

from jaxlogreg.design.rows import Rows
from jaxlogreg.engine.problem import Problem


class Source(Protocol):
    """Stands in for X, and holds the values per row as well. `nnz` is None unless it is sparse."""

    @property
    def ndim(self) -> int: ...

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def nnz(self) -> int | None: ...

    @property
    def center(self) -> np.ndarray:
        """A point among the rows: (1, d)."""

    def host_rows(self, problem: Problem) -> Rows:
        """Rows whose sums come back as NumPy arrays."""

    def compiled_rows(self, problem: Problem) -> Rows | None:
        """Rows that a program can take as its input, if there are such."""

    def columns(self, index: np.ndarray, width: int) -> "Source":
        """The columns in `index`, then empty ones up to `width`."""

    def model(self, index: int) -> "Source":
        """What belongs to one of the one-vs-all models."""


@dataclass(frozen=True)
class DetachedProblem(Problem):
    """`X` is a `Source`. `y` and `offset` are None, and `weights` (1, 1) is their total."""

    @classmethod
    def like(cls, problem: Problem, source: Source, total_weight: float) -> "DetachedProblem":
        weights = np.full((1, 1), total_weight)
        return cls(**_fields(problem, X=source, y=None, offset=None, weights=weights))

    @property
    def is_sparse(self) -> bool:
        return self.X.nnz is not None

    def single(self, index: int) -> "Problem":
        if self.n_models == 1:
            return self
        return replace(self.models(slice(index, index + 1)), X=self.X.model(index))

    def columns(self, index: np.ndarray, width: int) -> "Problem":
        if width == len(index) == self.n_columns:
            return self
        empty = Problem(**_fields(self, X=np.empty((0, self.n_columns))))
        narrow = _fields(empty.columns(index, width), X=self.X.columns(index, width))
        return DetachedProblem(**narrow)


@dataclass(frozen=True)
class StackOnDevice(Problem):
    """`X` (M, n, d) is a JAX array. A model that needs a closer look comes to the host alone."""

    @classmethod
    def like(cls, problem: Problem) -> "StackOnDevice":
        return cls(**_fields(problem))

    @property
    def is_sparse(self) -> bool:
        return False

    def single(self, index: int) -> Problem:
        one = self.models(slice(index, index + 1))
        return Problem(**_fields(one, X=np.asarray(one.X))).single(0)


def _fields(problem: Problem, **changes: Any) -> dict[str, Any]:
    return {field.name: getattr(problem, field.name) for field in fields(problem)} | changes
