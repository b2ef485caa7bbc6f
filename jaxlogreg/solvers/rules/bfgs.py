"""BFGS, through `jax.scipy.optimize`.

Its status cannot be trusted and it gives up on unscaled columns. So it runs in whitened
coordinates, its result is only a proposal to the line search, and the shared loop restarts it
until the shared stopping rule holds.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.optimize import minimize

from jaxlogreg.backend import Array, dot, pytree, static
from jaxlogreg.solvers.rule import Rule, View

RESTART_AFTER = 30


class _Run(NamedTuple):
    travelled: Array
    n_replayed: Array
    n_iterations: Array


@pytree
class BFGS(Rule):
    """With `replay`, iteration k reruns the first k steps: `minimize` has no callback."""

    replay: bool = static(default=False)

    needs_program = True

    def init(self, gradient: Array) -> Any:
        count = jnp.zeros_like(gradient[:, :1], jnp.int32)
        return _Run(jnp.zeros_like(gradient), count, count)

    def direction(self, view: View, memory: _Run) -> tuple[Array, Any]:
        if self.replay:
            travelled, allowed = memory.travelled + view.step, memory.n_replayed + 1
        else:
            travelled, allowed = memory.travelled, jnp.minimum(view.budget, RESTART_AFTER)

        def run(model: Array, start: Array, allowed: Array, gtol: Array) -> tuple[Array, Array]:
            options = {"maxiter": allowed, "gtol": gtol, "norm": 2}
            result = minimize(view.cost_function(model), start, method="BFGS", options=options)
            return result.x, result.nit

        found, n_iterations = jax.vmap(run)(
            jnp.arange(len(travelled)),
            -travelled,
            jnp.where(view.active, allowed, 0)[:, 0],
            jnp.sqrt(view.target)[:, 0],
        )
        n_new = n_iterations[:, None].astype(jnp.int32) - memory.n_replayed
        worked = (dot(found, view.gradient) < 0) & (n_new > 0)
        memory = _Run(travelled, memory.n_replayed + self.replay, jnp.where(worked, n_new, 1))
        return jnp.where(worked, found, -view.gradient), memory

    def iterations(self, memory: _Run) -> Array:
        return memory.n_iterations
