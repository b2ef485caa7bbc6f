"""Newton's step by linear conjugate gradient on Hessian-vector products."""

from typing import Any, ClassVar, NamedTuple

from jaxlogreg.backend import Array, namespace, pytree
from jaxlogreg.solvers.rule import Rule, View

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
        each, dot, ratio, metric = view.each, view.each.dot, view.each.ratio, view.metric
        size = dot(view.gradient, view.gradient)
        # Solve more exactly as the optimum nears, but not beyond what stopping needs.
        forcing = each.minimum(0.1, each.sqrt(each.divide(size, view.point.cost)))
        enough = each.maximum(forcing * size, each.minimum(view.target, size) / 4)

        def improve(old: _Progress) -> _Progress:
            product = view.objective.hessian_times(view.point.theta, metric.unwhiten(old.search))
            product = metric.whiten(product)
            size = dot(old.residual, old.residual)
            length = each.where(old.going, ratio(size, dot(old.search, product), otherwise=1), 0)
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
        found = each.while_loop(
            lambda progress: each.any(progress.going) & (progress.n_products < MAX_PRODUCTS),
            improve,
            _Progress(namespace(downhill).zeros_like(downhill), downhill, downhill, view.active, 0),
        )
        return found.solution, memory
