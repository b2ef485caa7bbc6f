"""Firth's penalty for two classes: minus half the log-determinant of the information."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxlogreg.backend import Array, kernel, namespace, pytree
from jaxlogreg.design.rows import Block, Rows
from jaxlogreg.objective import terms
from jaxlogreg.objective.terms import Likelihood

PANEL = 64
"""Leverages are summed over this many directions at a time, which bounds their memory."""


@pytree
class FirthLikelihood(Likelihood):
    """`modelled` (M, 1 + d) marks the parameters in the information, be they fitted or held."""

    modelled: Array = None


def ceiling(rows: Rows, likelihood: FirthLikelihood, center: Array, per_model: Array) -> Array:
    """A bound (M, 1) on the log-determinant, by Hadamard's inequality and p(1 − p) ≤ ¼.

    Measuring from it keeps the cost positive, as the solvers assume. `per_model` is M ones.
    """
    diagonal = rows.sum(_gram_diagonal, center, per_model)
    xp = namespace(diagonal)
    return xp.log(xp.where(likelihood.modelled, diagonal / 4, 1)).sum(-1, keepdims=True)


def _gram_diagonal(block: Block, center: Array, per_model: Array) -> Array:
    weights = block.weights[:, None] * per_model[:, None]
    return jnp.concatenate([weights.sum(-1), block.X.gram_diagonal(weights, center)[:, 0]], -1)


def loss_and_gradient(
    rows: Rows, likelihood: FirthLikelihood, theta: Array, center: Array
) -> tuple[Array, Array]:
    """Σ weight·loss − ½ log det, and its gradient, in two passes."""
    options = terms.GramOptions(center, theta.dtype)
    information = rows.sum(terms.hessian_blocks, likelihood, theta, options)
    log_det, root = _factor(information, likelihood.modelled, center)
    loss, slope = rows.sum(_adjusted_loss_and_gradient, likelihood, theta, root)
    return loss - namespace(loss).asarray(log_det) / 2, slope


@kernel
def _factor(information: Array, modelled: Array, center: Array) -> tuple[Array, Array]:
    """The log-determinant, and R such that RᵀR is the inverse for the raw columns."""
    identity = jnp.eye(information.shape[-1], dtype=information.dtype)
    lower = jnp.linalg.cholesky(
        jnp.where(modelled[:, None] & modelled[:, :, None], information[:, 0], identity)
    )
    root = lax.linalg.triangular_solve(
        lower, jnp.broadcast_to(identity, lower.shape), left_side=True, lower=True
    )
    root *= modelled[:, None]
    root = root.at[..., 0].add(-(root[..., 1:] * center[:, None]).sum(-1))
    return 2 * jnp.log(jnp.diagonal(lower, axis1=1, axis2=2)).sum(-1, keepdims=True), root


def _predictor_variance(block: Block, root: Array) -> Array:
    """zᵀ·information⁻¹·z for each row: (M, n)."""

    def part(panel: Array) -> Array:
        return (terms.times(block, panel) ** 2).sum(1)

    n_models, size, _ = root.shape
    if size <= PANEL:
        return part(root)
    padded = jnp.pad(root, ((0, 0), (0, -size % PANEL), (0, 0)))
    return lax.map(part, padded.reshape(n_models, -1, PANEL, size).swapaxes(0, 1)).sum(0)


def _adjusted_loss_and_gradient(
    block: Block, likelihood: Likelihood, theta: Array, root: Array
) -> tuple[Array, Array]:
    """The plain loss, and the gradient with the penalty: d log det = Σ variance·d curvature."""
    loss, eta = likelihood.loss, terms.linear_predictor(block, theta)
    _, curvature_slope = jax.jvp(
        lambda eta: likelihood.per_row(loss.curvature, block, eta), (eta,), (jnp.ones_like(eta),)
    )
    slopes = likelihood.per_row(loss.slope, block, eta)
    slopes -= _predictor_variance(block, root)[:, None] * curvature_slope / 2
    losses = block.weights * likelihood.per_row(loss.value, block, eta)
    gradient = terms.transpose_times(block, block.weights[:, None] * slopes)
    return losses.sum(-1, keepdims=True), gradient
