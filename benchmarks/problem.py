"""What a contender is given and what it hands back.

Peers import this in their own environments, so it needs only NumPy (1.26 too) and SciPy.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

FLIGHT_FACTORS = ["carrier", "origin", "dest", "month", "hour"]
FLIGHT_FORMULA = "late ~ C(carrier) + C(origin) + C(dest) + C(month) + C(hour) + distance"


@dataclass
class Problem:
    job: str  # a key of `ours.JOBS`
    X: Any
    y: np.ndarray
    alpha: float = 0.0
    alphas: Any = None  # path, cv: the penalties to try, largest first
    labels: Any = None  # each row's group (groups), fold (cv) or factor levels (formula)
    candidates: Any = None  # scan: the columns to test; X holds the covariates
    resamples: int = 0  # bootstrap

    @cached_property
    def n_models(self) -> int:
        match self.job:
            case "many" | "shared":
                return len(self.y)
            case "ovr":
                return int(self.y.max()) + 1
            case "groups":
                return len(self.rows_by_group)
            case "bootstrap":
                return self.resamples
            case "scan":
                return self.candidates.shape[1]
            case "path":
                return len(self.alphas)
        return 1

    @cached_property
    def rows_by_group(self) -> list[np.ndarray]:
        ends = np.bincount(self.labels).cumsum()
        return np.split(np.argsort(self.labels, kind="stable"), ends[:-1])

    def member(self, i: int) -> tuple[Any, np.ndarray]:
        """X and y of the job's model number `i`."""
        X, y = self.X, self.y
        match self.job:
            case "many":
                return X[i], y[i]
            case "shared":
                return X, y[i]
            case "ovr":
                return X, (y == i).astype(float)
            case "scan":
                return np.column_stack([X, self.candidates[:, i]]), y
            case "groups":
                rows = self.rows_by_group[i]
            case "bootstrap":
                rows = np.random.default_rng(i).integers(len(y), size=len(y))
            case _:
                return X, y
        return X[rows], y[rows]

    def frame(self) -> Any:
        """The data of a groups or formula job, as a user would hold it."""
        import pandas as pd

        if self.job == "groups":
            return pd.DataFrame(self.X).add_prefix("x").assign(y=self.y, group=self.labels)
        factors = pd.DataFrame(self.labels, columns=FLIGHT_FACTORS)
        factors = factors.astype({"month": int, "hour": int})
        return factors.assign(distance=self.X[:, [-1]].toarray().ravel(), late=self.y)

    def save(self, folder: Path) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if sparse.issparse(value):
                sparse.save_npz(folder / field.name, value, compressed=False)
            elif value is not None:
                np.save(folder / field.name, value)

    @classmethod
    def load(cls, folder: Path) -> Self:
        arrays = {path.stem: np.load(path) for path in folder.glob("*.npy")}
        values = {name: array if array.ndim else array.item() for name, array in arrays.items()}
        values |= {path.stem: sparse.load_npz(path) for path in folder.glob("*.npz")}
        return cls(**values)


@dataclass
class Answer:
    """A contender's result. Arrays have one row per model, but for softmax one per class."""

    theta: Any = None  # intercept first; of a scan, only the last column is read
    members: range | None = None  # the models that the rows belong to, where not all
    std_error: Any = None  # of the last terms, as many as it has columns
    eta: Any = None  # formula: the linear predictor stands in for theta, as codings differ
    alpha: float | None = None  # cv: the chosen penalty
    counts: Callable[[int], np.ndarray] | None = None  # bootstrap: a contender's own resamples
    seconds: float | None = None  # the warm time of a contender that times itself


class Run(NamedTuple):
    """`call` is timed; `read` turns what it returned into an `Answer`, and is not."""

    call: Callable[[], Any]
    read: Callable[[Any], Answer]


def stack_theta(intercept: Any, coef: Any) -> np.ndarray:
    return np.column_stack([np.ravel(intercept), np.atleast_2d(coef)])
