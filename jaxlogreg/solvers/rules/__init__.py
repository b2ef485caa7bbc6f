"""Update rules, one to a file."""

from typing import Any

from jaxlogreg.solvers.rule import Rule
from jaxlogreg.solvers.rules.bfgs import BFGS
from jaxlogreg.solvers.rules.conjugate_gradient import ConjugateGradient
from jaxlogreg.solvers.rules.gradient_descent import FixedRate, GradientDescent
from jaxlogreg.solvers.rules.lbfgs import LBFGS, ShortLBFGS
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


def rule_for(solver: Any, metric: str, learning_rate: Any = None) -> Rule:
    if not isinstance(solver, str):
        return OptaxOptimiser.of(solver)
    if learning_rate is not None:
        return FixedRate(learning_rate)
    if solver == "auto":
        return QuasiNewton() if metric == "exact" else ShortLBFGS()
    return RULES[solver]()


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
