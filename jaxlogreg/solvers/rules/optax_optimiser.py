"""Any optax optimiser as the solver. It runs only inside a compiled program."""

import contextlib
import dataclasses
import functools
import types
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
lazy import optax

from jaxlogreg.backend import Array, Each, pytree, static
from jaxlogreg.solvers.rule import Rule, View

DEEPEST_RECIPE = 24


@pytree
class OptaxOptimiser(Rule):
    """Runs in whitened coordinates, so that its learning rate does not depend on units."""

    optimiser: Any = static()

    searches: ClassVar[bool] = False
    max_iter: ClassVar[int] = 10_000

    @classmethod
    def of(cls, optimiser: Any) -> OptaxOptimiser:
        """With the first optimiser that was built alike, whose programs then serve this one too."""
        return cls(_slot(_recipe(optimiser, 0)).setdefault("first", optimiser))

    def init(self, each: Each, zero: Array) -> Any:
        return zero, jax.vmap(self.optimiser.init)(zero)

    def direction(self, view: View, memory: Any) -> tuple[Array, Any]:
        optimiser = optax.with_extra_args_support(self.optimiser)

        def update(model: Array, position: Array, gradient: Array, cost: Array, state: Any) -> Any:
            cost_of_step = _cost_function(view, model)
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


@functools.lru_cache(64)
def _slot(recipe: Any) -> dict[str, Any]:
    return {}


@dataclasses.dataclass(frozen=True, eq=False)
class _Same:
    """Equal only for the very same object, which it keeps alive."""

    part: Any

    def __hash__(self) -> int:
        return id(self.part)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self.part is other.part


def _recipe(part: Any, depth: int) -> Any:
    """An optimiser is closures over numbers. Two with the same code and numbers do the same."""
    if isinstance(part, bool | int | float | str | np.generic):
        return type(part), part
    if depth > DEEPEST_RECIPE:
        return _Same(part)
    if isinstance(part, types.FunctionType):
        inner = [part.__defaults__, part.__kwdefaults__]
        with contextlib.suppress(ValueError):  # a variable that was never set
            inner += [cell.cell_contents for cell in part.__closure__ or ()]
            is_optax = part.__module__.startswith("optax")
            # A user's function may read global variables that have changed.
            return (part.__code__, _recipe(inner, depth + 1)) if is_optax else _Same(part)
    elif isinstance(part, functools.partial):
        return _recipe((functools.partial, part.func, part.args, part.keywords), depth + 1)
    elif isinstance(part, dict | list | tuple):
        items = part.items() if isinstance(part, dict) else part
        return type(part), *(_recipe(own, depth + 1) for own in items)
    return _Same(part)


def _cost_function(view: View, model: Array) -> Callable[[Array], Array]:
    """One model's cost as a differentiable function of a whitened step (P,)."""
    objective, metric, theta = jax.tree.map(
        lambda own: own[model][None] if own.ndim > 1 and len(own) > 1 else own,
        (view.objective, view.metric, view.point.theta),
    )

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
