"""Any optax optimiser as the solver."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from jaxlogreg.backend import Array, pytree, static
from jaxlogreg.solvers.rule import Rule, View


@pytree
class OptaxOptimiser(Rule):
    """Runs in whitened coordinates, so that its learning rate does not depend on units."""

    optimiser: Any = static()

    searches: ClassVar[bool] = False
    needs_program: ClassVar[bool] = True
    max_iter: ClassVar[int] = 10_000

    def init(self, gradient: Array) -> Any:
        position = jnp.zeros_like(gradient)
        return position, jax.vmap(self.optimiser.init)(position)

    def direction(self, view: View, memory: Any) -> tuple[Array, Any]:
        import optax

        optimiser = optax.with_extra_args_support(self.optimiser)

        def update(model: Array, position: Array, gradient: Array, cost: Array, state: Any) -> Any:
            cost_of_step = view.cost_function(model)
            return optimiser.update(
                gradient,
                state,
                position,
                value=cost,
                grad=gradient,
                value_fn=lambda other: cost_of_step(other - position),
            )

        position, state = memory[0] + view.step, memory[1]
        models = jnp.arange(len(position))
        step, new = jax.vmap(update)(models, position, view.gradient, view.point.cost[:, 0], state)
        # A loop must get back the types that it put in, which not every optimiser sees to.
        new = jax.tree.map(lambda a, b: a.astype(b.dtype), new, state)
        return step.astype(position.dtype), (position, new)
