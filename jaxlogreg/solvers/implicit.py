"""Derivatives of an optimum, by the implicit function theorem.

At the optimum the gradient g(θ, data) is zero, so H·dθ = −∂g. That is one linear solve, however
many iterations the optimum took.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.sparse.linalg import cg

from jaxlogreg.backend import Array
from jaxlogreg.objective.objective import Objective
from jaxlogreg.solvers.loop import Method, Outcome
from jaxlogreg.solvers.metric import metric_at
from jaxlogreg.solvers.status import Status

Inputs = TypeVar("Inputs")


def differentiable_optimum(
    optimise: Callable[[Inputs], Outcome],
    objective_of: Callable[[Inputs], Objective],
    method: Method,
) -> Callable[[Inputs], Outcome]:
    """Give `optimise` derivatives. They are NaN where it did not converge."""
    optimum = jax.custom_jvp(optimise)

    @optimum.defjvp
    def optimum_jvp(primals: tuple[Inputs], tangents: tuple[Inputs]) -> tuple[Outcome, Outcome]:
        outcome = optimum(*primals)
        theta = outcome.theta
        _, change = jax.jvp(lambda inputs: objective_of(inputs).evaluate(theta), primals, tangents)
        objective = objective_of(*primals)
        metric = metric_at(*lax.stop_gradient((objective, theta)), method.metric_kind, theta.dtype)

        def whitened_hessian_times(vector: Array) -> Array:
            return metric.whiten(objective.hessian_times(theta, metric.unwhiten(vector)))

        tolerance = float(jnp.finfo(theta.dtype).eps) ** 0.75
        solved, _ = cg(whitened_hessian_times, metric.whiten(change.gradient), tol=tolerance)
        defined = jnp.where(outcome.status == Status.CONVERGED, 1, jnp.nan).astype(theta.dtype)
        constant: Any = jax.tree.map(jax.custom_derivatives.zero_from_primal, outcome)
        return outcome, constant._replace(
            theta=-defined * metric.unwhiten(solved), cost=defined * change.cost
        )

    return optimum
