"""Derivatives of an optimum, by the implicit function theorem.

At the optimum the gradient g(θ, data) is zero, so H·dθ = −∂g. That is one linear solve, however
many iterations the optimum took.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.sparse.linalg import cg

from jaxlogreg.backend import Array, default_rules, dot
from jaxlogreg.objective.objective import Objective
from jaxlogreg.solvers.loop import Method, Outcome
from jaxlogreg.solvers.status import Status


def differentiable_optimum[Inputs](
    optimise: Callable[[Inputs], Outcome],
    objective_of: Callable[[Inputs], tuple[Objective, Array | None]],
    method: Method,
) -> Callable[[Inputs], Outcome]:
    """Give `optimise` derivatives. They are NaN where it did not converge.

    `objective_of` gives the smooth part of the cost, and the L1 strengths if there are any.
    """
    optimum = jax.custom_jvp(optimise)

    @optimum.defjvp
    @default_rules()
    def optimum_jvp(primals: tuple[Inputs], tangents: tuple[Inputs]) -> tuple[Outcome, Outcome]:
        outcome = optimum(*primals)
        theta = outcome.theta

        def cost_and_gradient(inputs: Inputs) -> tuple[Array, Array]:
            objective, lasso = objective_of(inputs)
            _, cost, gradient = objective.evaluate(theta)
            pull = 0 if lasso is None else lasso * jnp.sign(theta) / objective.total_weight
            return cost + dot(pull, theta), gradient + pull

        _, (cost_change, gradient_change) = jax.jvp(cost_and_gradient, primals, tangents)
        objective, lasso = objective_of(*primals)
        # On both sides of the linear solve, which would swallow NaN in either mode.
        defined = jnp.where(outcome.status == Status.CONVERGED, 1, jnp.nan).astype(theta.dtype)
        gradient_change *= defined
        if lasso is None:
            step = _newton_step(objective, theta, gradient_change, method)
        else:
            step = _step_on_support(objective, theta, gradient_change, (theta != 0) | (lasso == 0))
        constant: Any = jax.tree.map(jax.custom_derivatives.zero_from_primal, outcome)
        return outcome, constant._replace(theta=defined * step, cost=defined * cost_change)

    return optimum


def _newton_step(objective: Objective, theta: Array, gradient: Array, method: Method) -> Array:
    """−H⁻¹·gradient, by conjugate gradients under a metric: one or two products if it is exact."""
    metric = method.meter(lax.stop_gradient(objective), theta.dtype)(lax.stop_gradient(theta), True)

    def whitened_hessian_times(vector: Array) -> Array:
        return metric.whiten(objective.hessian_times(theta, metric.unwhiten(vector)))

    tolerance = float(jnp.finfo(theta.dtype).eps) ** 0.75
    # Calling `cg` directly cannot be transposed on JAX 0.10.
    solved = lax.custom_linear_solve(
        whitened_hessian_times,
        metric.whiten(gradient),
        lambda times, vector: cg(times, vector, tol=tolerance)[0],
        symmetric=True,
    )
    return -metric.unwhiten(solved)


def _step_on_support(objective: Objective, theta: Array, gradient: Array, moves: Array) -> Array:
    """The same for the parameters that move. Those that an L1 penalty holds at zero stay there."""
    moves = (moves & objective.free)[0]
    hessian = jax.jacfwd(lambda flat: objective.evaluate(flat[None]).gradient[0])(theta[0])
    if objective.family.has_shift:  # keeps the sum of the intercepts, which the loss ignores
        is_intercept = jnp.arange(len(moves)) % objective.by_output(theta).shape[2] == 0
        hessian += is_intercept & is_intercept[:, None]
    hessian = jnp.where(moves & moves[:, None], hessian, jnp.eye(len(moves), dtype=theta.dtype))
    return -jnp.linalg.solve(hessian, moves * gradient[0])[None]
