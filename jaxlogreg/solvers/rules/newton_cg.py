"""Newton's step by linear conjugate gradient on Hessian-vector products."""

from typing import Any, ClassVar, NamedTuple

from jaxlogreg.backend import Array, dot, namespace, pytree, while_loop
from jaxlogreg.solvers.rule import Rule, View, ratio

MAX_PRODUCTS = 250


class _Progress(NamedTuple):
    solution: Array
    residual: Array
    search: Array
    going: Array
    n_products: Array


@pytree
class NewtonCG(Rule):
    max_iter: ClassVar[int] = 200

    def direction(self, view: View, memory: Any) -> tuple[Array, Any]:
        xp = namespace(view.gradient)
        size = dot(view.gradient, view.gradient)
        # Solve more exactly as the optimum nears, but not beyond what stopping needs.
        forcing = xp.minimum(0.1, xp.sqrt(size / view.point.cost))
        enough = xp.maximum(forcing * size, xp.minimum(view.target, size) / 4)

        def improve(old: _Progress) -> _Progress:
            product = view.hessian_times(old.search)
            size = dot(old.residual, old.residual)
            length = xp.where(old.going, ratio(size, dot(old.search, product), otherwise=1), 0)
            residual = old.residual - length * product
            left = dot(residual, residual)
            return _Progress(
                old.solution + length * old.search,
                residual,
                residual + ratio(left, size, otherwise=0) * old.search,
                old.going & (left > enough),
                old.n_products + 1,
            )

        downhill = -view.gradient
        found = while_loop(
            lambda progress: progress.going.any() & (progress.n_products < MAX_PRODUCTS),
            improve,
            _Progress(xp.zeros_like(downhill), downhill, downhill, view.active, 0),
        )
        return found.solution, memory
