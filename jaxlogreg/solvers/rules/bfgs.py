"""BFGS, on a dense estimate of the inverse Hessian."""

from typing import Any

from jaxlogreg.backend import Array, Each, dot, namespace, pytree
from jaxlogreg.solvers.rule import Rule, View


@pytree
class BFGS(Rule):
    def init(self, each: Each, zero: Array) -> Any:
        return zero[:, None] + namespace(zero).eye(zero.shape[1], dtype=zero.dtype)

    def direction(self, view: View, memory: Array) -> tuple[Array, Any]:
        each, step, change = view.each, view.step, view.change
        weight = each.ratio(1, each.dot(step, change), otherwise=0)
        expected = dot(memory, change[:, None])[..., 0]
        other = weight * ((1 + weight * each.dot(change, expected)) / 2 * step - expected)
        half = step[:, :, None] * other[:, None]
        inverse = memory + half + half.swapaxes(1, 2)
        return -dot(inverse, view.gradient[:, None])[..., 0], inverse
