"""Newton's method, and the quasi-Newton steps that make one Hessian last."""

from typing import Any, ClassVar

from jaxlogreg.backend import Array, pytree
from jaxlogreg.solvers.rule import Rule, View
from jaxlogreg.solvers.rules.lbfgs import LBFGS


@pytree
class Newton(Rule):
    """Under a metric that is the current Hessian, Newton's step is the negative gradient."""

    ends_with_newton_step: ClassVar[bool] = True
    max_iter: ClassVar[int] = 200

    def direction(self, view: View, memory: Any) -> tuple[Array, Any]:
        return -view.gradient, memory


@pytree
class QuasiNewton(LBFGS):
    """Newton's step under an earlier Hessian, with BFGS corrections for the last steps."""

    n_pairs: ClassVar[int] = 3
    ends_with_newton_step: ClassVar[bool] = True
    takes_opening_step: ClassVar[bool] = True
    max_iter: ClassVar[int] = 1000
