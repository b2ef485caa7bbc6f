"""L-BFGS, by the two-loop recursion."""

from typing import Any, ClassVar

from jaxlogreg.backend import Array, Each, pytree
from jaxlogreg.solvers.rule import Rule, View


@pytree
class LBFGS(Rule):
    """Its memory holds the latest steps, each with its change and the inverse of their product."""

    n_pairs: ClassVar[int] = 10
    max_iter: ClassVar[int] = 10_000

    def init(self, each: Each, zero: Array) -> Any:
        return ((zero, zero, zero[:, :1]),) * (self.n_pairs if each.is_traced else 0)

    def direction(self, view: View, memory: Any) -> tuple[Array, Any]:
        each, direction = view.each, -view.gradient
        latest = each.ratio(1, each.dot(view.step, view.change), otherwise=0)
        if not each.is_traced and not memory and not each.any(latest):
            return direction, memory
        memory = ((view.step, view.change, latest), *memory)[: self.n_pairs]
        amounts = []
        for step, change, weight in memory:
            amounts.append(weight * each.dot(step, direction))
            direction = direction - amounts[-1] * change
        direction *= each.ratio(1, latest * each.dot(view.change, view.change), otherwise=1)
        for (step, change, weight), amount in zip(memory[::-1], amounts[::-1], strict=True):
            direction += (amount - weight * each.dot(change, direction)) * step
        return direction, memory


@pytree
class ShortLBFGS(LBFGS):
    """For many models or parameters, where each pair takes much memory."""

    n_pairs: ClassVar[int] = 6
