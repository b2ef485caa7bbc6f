"""What an update rule is given, and what it has to provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from jaxlogreg.backend import Array, namespace, one_model
from jaxlogreg.objective.objective import Objective, Point
from jaxlogreg.solvers.metric import Metric


@dataclass(frozen=True)
class View:
    """The objective around the current point, in whitened coordinates.

    `step` is the last step and `change` what it did to `gradient`; both are zero under a new
    metric. Only the `active` models' directions are used. `target` is the value of
    ½‖gradient‖² at which the solve may stop, and `budget` the number of iterations left.
    """

    objective: Objective
    metric: Metric
    point: Point
    gradient: Array
    step: Array
    change: Array
    active: Array
    target: Array
    budget: Array

    def hessian_times(self, vector: Array) -> Array:
        product = self.objective.hessian_times(self.point.theta, self.metric.unwhiten(vector))
        return self.metric.whiten(product)

    def cost_function(self, model: Array) -> Callable[[Array], Array]:
        """One model's cost as a differentiable function of a whitened step (P,)."""
        objective, metric, theta = one_model((self.objective, self.metric, self.point.theta), model)

        # Reverse mode cannot enter the loop over blocks, so it is handed the gradient.
        def cost_and_gradient(step: Array) -> tuple[Array, Array]:
            point = objective.evaluate(theta + metric.unwhiten(step[None]))
            return point.cost[0, 0], metric.whiten(point.gradient)[0]

        @jax.custom_jvp
        def cost(step: Array) -> Array:
            return cost_and_gradient(step)[0]

        @cost.defjvp
        def cost_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
            value, gradient = cost_and_gradient(primals[0])
            return value, jnp.sum(gradient * tangents[0])

        return cost


class Rule(ABC):
    """Chooses directions. The shared loop finds step lengths and decides when to stop."""

    searches: ClassVar[bool] = True
    """Whether steps go through the line search, or are taken as given."""
    slope_tolerance: ClassVar[float | None] = None
    """If set, a first trial that leaves more than this share of the slope is refined once."""
    whitened: ClassVar[bool] = True
    """Whether directions are in whitened coordinates, or in the user's own."""
    needs_program: ClassVar[bool] = False
    """Whether the rule calls `View.cost_function`, which the host cannot drive."""
    ends_with_newton_step: ClassVar[bool] = False
    """Whether to add the Newton step that the stopping rule has computed anyway."""
    opens_with_discriminant: ClassVar[bool] = False
    """Whether the first step is `start.opening_step`, which needs the exact metric."""
    max_iter: ClassVar[int] = 1000

    def init(self, gradient: Array) -> Any:
        """The rule's memory under a new metric."""
        return ()

    @abstractmethod
    def direction(self, view: View, memory: Any) -> tuple[Array, Any]: ...

    def iterations(self, memory: Any) -> Array:
        """How many iterations the last direction stands for."""
        return 1


def ratio(top: Array, bottom: Array, otherwise: float) -> Array:
    """top / bottom where bottom is positive, as it is for any step that showed curvature."""
    xp = namespace(bottom)
    return xp.where(bottom > 0, top / xp.where(bottom > 0, bottom, 1), otherwise)
