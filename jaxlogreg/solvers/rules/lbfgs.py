"""L-BFGS, with optax's two-loop recursion."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxlogreg.backend import Array, is_traced, kernel, pytree, static
from jaxlogreg.solvers.rule import Rule, View


@pytree
class LBFGS(Rule):
    pairs: int = static(default=10)

    max_iter: ClassVar[int] = 10_000

    def init(self, gradient: Array) -> Any:
        return _init(self, gradient)

    def direction(self, view: View, memory: Any) -> tuple[Array, Any]:
        direction, memory = _update(self, view.gradient, view.step, memory)
        return (direction if is_traced(direction) else np.asarray(direction)), memory

    def transformation(self) -> Any:
        import optax  # slow to import, and most fits do not need it

        return optax.scale_by_lbfgs(memory_size=self.pairs)


def _axes(state: Any) -> Any:
    """All models share the step count, so that they write to the same slot of their memory."""
    return jax.tree.map(lambda _: 0, state)._replace(count=None)


@kernel
def _init(rule: LBFGS, gradient: Array) -> Any:
    init = rule.transformation().init
    state = jax.vmap(init, out_axes=_axes(jax.eval_shape(init, gradient[0])))(gradient)
    return jax.tree.map(lambda a: a.astype(gradient.dtype) if a.ndim else a, state)


@kernel
def _update(rule: LBFGS, gradient: Array, step: Array, state: Any) -> tuple[Array, Any]:
    def update(gradient: Array, step: Array, state: Any) -> tuple[Array, Any]:
        return rule.transformation().update(gradient, state, state.params + step)

    axes = _axes(state)
    scaled, new_state = jax.vmap(update, (0, 0, axes), (0, axes))(gradient, step, state)
    descends = (scaled * gradient).sum(-1, keepdims=True) > 0
    return -jnp.where(descends, scaled, gradient), new_state
