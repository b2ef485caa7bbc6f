"""Newton's method, and the quasi-Newton steps that make one Hessian last."""

from typing import Any, ClassVar

from jaxlogreg.backend import Array, dot, pytree
from jaxlogreg.solvers.rule import Rule, View, ratio


@pytree
class Newton(Rule):
    """Under a metric that is the current Hessian, Newton's step is the negative gradient."""

    ends_with_newton_step: ClassVar[bool] = True
    max_iter: ClassVar[int] = 200

    def direction(self, view: View, memory: Any) -> tuple[Array, Any]:
        return -view.gradient, memory


@pytree
class QuasiNewton(Rule):
    """Newton's step under an earlier Hessian, with a BFGS correction for the last step."""

    ends_with_newton_step: ClassVar[bool] = True
    opens_with_discriminant: ClassVar[bool] = True

    def direction(self, view: View, memory: Any) -> tuple[Array, Any]:
        gradient, step, change = view.gradient, view.step, view.change
        weight = ratio(1, dot(step, change), otherwise=0)
        along_step = weight * dot(step, gradient)
        rest = (gradient - along_step * change) * ratio(
            1, weight * dot(change, change), otherwise=1
        )
        return -(rest + (along_step - weight * dot(change, rest)) * step), memory
