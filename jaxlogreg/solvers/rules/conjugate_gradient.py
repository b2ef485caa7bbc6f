"""Nonlinear conjugate gradient."""

from typing import Any, ClassVar

from jaxlogreg.backend import Array, pytree
from jaxlogreg.solvers.rule import Rule, View


@pytree
class ConjugateGradient(Rule):
    """Hestenes and Stiefel's directions, restarted where they would not descend."""

    slope_tolerance: ClassVar[float | None] = 0.2

    def direction(self, view: View, memory: Any) -> tuple[Array, Any]:
        each, dot, ratio = view.each, view.each.dot, view.each.ratio
        gradient, step, curvature = view.gradient, view.step, dot(view.step, view.change)
        carried = each.maximum(ratio(dot(gradient, view.change), curvature, otherwise=0), 0)
        direction = carried * step - gradient
        direction = each.where(dot(direction, gradient) < 0, direction, -gradient)
        # The first trial assumes the curvature that the last step met.
        length = ratio(-dot(direction, gradient), dot(direction, direction), otherwise=1)
        return length * ratio(dot(step, step), curvature, otherwise=1) * direction, memory
