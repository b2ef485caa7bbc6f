"""From a solver's name and the shape of a problem to a rule and a metric."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxlogreg.solvers.rule import Rule
from jaxlogreg.solvers.rules.bfgs import BFGS
from jaxlogreg.solvers.rules.conjugate_gradient import ConjugateGradient
from jaxlogreg.solvers.rules.gradient_descent import FixedRate, GradientDescent
from jaxlogreg.solvers.rules.lbfgs import LBFGS
from jaxlogreg.solvers.rules.newton import Newton, QuasiNewton
from jaxlogreg.solvers.rules.newton_cg import NewtonCG
from jaxlogreg.solvers.rules.optax_optimiser import OptaxOptimiser

RULES: dict[str, type[Rule]] = {
    "gd": GradientDescent,
    "newton": Newton,
    "cg": ConjugateGradient,
    "newton-cg": NewtonCG,
    "bfgs": BFGS,
    "lbfgs": LBFGS,
}
SOLVERS = ("auto", *RULES)

MAX_DENSE_PARAMETERS = 5000
"""Beyond this, a dense Hessian is refused: with its factors it would take gigabytes."""

HEAD_PASSES = 3


@dataclass(frozen=True)
class Shape:
    """The size of a problem. `row_entries` is how many numbers a row of X stores."""

    n_rows: int
    n_columns: int
    row_entries: float
    n_outputs: int = 1
    n_sharing: int = 1
    is_sparse: bool = False

    @property
    def n_parameters(self) -> int:
        return self.n_outputs * (self.n_columns + 1)

    def metric_cost(self, kind: str) -> float:
        """Roughly what measuring a metric costs, in passes over the rows."""
        width = self.n_columns + 1
        if kind == "diagonal":
            return 2.0
        if kind == "pooled":
            return 1 + (self.n_rows * self._gram_work(1) + 15 * width**3) / self._pass_work
        work = self.n_rows * self._gram_work(self._n_grams)
        return 1 + (work + 4 * self.n_sharing * self.n_parameters**3) / self._pass_work

    @property
    def whitening_cost(self) -> float:
        """What a pooled metric adds to each iteration, in passes."""
        return 2 * self.n_outputs * self.n_sharing * self.n_columns**2 / self._pass_work

    @property
    def head_size(self) -> int:
        """How many directions a pooled metric can measure exactly in about `HEAD_PASSES`."""
        by_rows = (HEAD_PASSES * self._pass_work / self.n_rows / (self._n_grams / 2 + 6)) ** (1 / 2)
        by_factor = (HEAD_PASSES * self._pass_work / 4 / self.n_sharing) ** (1 / 3) / self.n_outputs
        return max(min(int(min(by_rows, by_factor)) // 8 * 8 - 1, self.n_columns), 1)

    @property
    def _n_grams(self) -> float:
        return self.n_sharing * self.n_outputs * (self.n_outputs + 1) / 2

    # Work is counted in multiply-adds of a matrix product. Reading X costs more than using it.
    @property
    def _pass_work(self) -> float:
        vectors = self.n_outputs * self.n_sharing
        per_entry = 90 + 30 * vectors if self.is_sparse else 20 + 8 * vectors
        return self.n_rows * (self.row_entries * per_entry + 250 * vectors)

    def _gram_work(self, n_grams: float) -> float:
        """For each row."""
        if self.is_sparse:
            return n_grams * 50 * self.row_entries**2
        width = self.n_columns + 1
        if n_grams > 1 and 4 * n_grams >= width:  # by pairs of columns
            return n_grams * 60 + (n_grams + 12) * width**2 / 2
        return n_grams * (width**2 + 60 + 30 * width)


def check_solver(solver: Any, learning_rate: Any) -> None:
    is_optimiser = hasattr(solver, "init") and hasattr(solver, "update")
    if not is_optimiser and not (isinstance(solver, str) and solver in SOLVERS):
        raise ValueError(
            f"solver must be one of {', '.join(map(repr, SOLVERS))} or an optax optimiser, "
            f"not {solver!r}"
        )
    if learning_rate is not None and solver != "gd":
        raise ValueError("learning_rate applies only to solver='gd'")


def check_nonsmooth_solver(solver: Any) -> None:
    if not (isinstance(solver, str) and solver in ("auto", "newton")):
        raise ValueError(
            "An L1 penalty or bounds need solver='auto' or 'newton', which give exact zeros; "
            "the other solvers are for smooth costs"
        )


def choose_metric(solver: Any, shape: Shape, may_diverge: bool) -> str:
    """Without a penalty only each model's own Hessian can vouch that an optimum exists."""
    too_wide = shape.n_parameters > MAX_DENSE_PARAMETERS
    if too_wide and solver in ("newton", "bfgs"):
        raise ValueError(
            f"solver={solver!r} keeps a dense matrix over all {shape.n_parameters:,} parameters, "
            f"and the limit is {MAX_DENSE_PARAMETERS:,}. Use solver='auto'."
        )
    if solver == "newton" or (may_diverge and not too_wide):
        return "exact"
    if shape.metric_cost("exact") <= (25 if shape.n_sharing == 1 else 4) and not too_wide:
        return "exact"
    if shape.n_outputs * shape.n_sharing == 1:
        return "exact" if shape.metric_cost("exact") <= 150 and not too_wide else "diagonal"
    fits = shape.n_columns <= MAX_DENSE_PARAMETERS and shape.metric_cost("pooled") <= 60
    return "pooled" if fits and shape.whitening_cost <= 1 / 4 else "diagonal"


def choose_rule(solver: Any, metric_kind: str, learning_rate: Any, keep_iterates: bool) -> Rule:
    if not isinstance(solver, str):
        return OptaxOptimiser(solver)
    if learning_rate is not None:
        return FixedRate(learning_rate)
    if solver == "auto":
        return QuasiNewton() if metric_kind == "exact" else LBFGS(pairs=6)
    return BFGS(replay=keep_iterates) if solver == "bfgs" else RULES[solver]()


def choose_patience(rule: Rule, shape: Shape, metric_kind: str) -> float:
    """How many more iterations are worth a new metric."""
    if isinstance(rule, Newton):
        return 0.0
    if not rule.searches:
        return np.inf  # a new metric would restart the optimiser
    if metric_kind == "pooled" and isinstance(rule, LBFGS):
        # With many rows to a column, the models' Hessians are all close to the Gram matrix.
        return 20.0 if shape.n_rows > 50 * shape.n_columns else 7.0
    cost = 2 * HEAD_PASSES if metric_kind == "pooled" else shape.metric_cost(metric_kind)
    if isinstance(rule, QuasiNewton):
        return cost + 1
    if isinstance(rule, NewtonCG) or (isinstance(rule, BFGS) and not rule.replay):
        return 4.0 if isinstance(rule, NewtonCG) else 0.0  # each step is many passes
    return 2 * cost + 16
