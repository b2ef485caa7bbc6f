"""Gradient descent."""

from typing import Any, ClassVar

from jaxlogreg.backend import Array, pytree
from jaxlogreg.solvers.rule import Rule, View


@pytree
class GradientDescent(Rule):
    """Steps against the whitened gradient, of Barzilai and Borwein's length."""

    def direction(self, view: View, memory: Any) -> tuple[Array, Any]:
        each, step = view.each, view.step
        length = each.ratio(each.dot(step, step), each.dot(step, view.change), otherwise=1)
        return -length * view.gradient, memory


@pytree
class FixedRate(Rule):
    """The textbook iteration θ ← θ − rate·∇, on the raw columns."""

    rate: Array

    searches: ClassVar[bool] = False
    whitened: ClassVar[bool] = False
    max_iter: ClassVar[int] = 10_000

    def direction(self, view: View, memory: Any) -> tuple[Array, Any]:
        return -self.rate * view.point.gradient, memory
