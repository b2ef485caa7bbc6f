"""What one block of rows adds to the sums that inference needs. See `objective.terms`."""

from typing import NamedTuple

from jaxlogreg.backend import Array, namespace, pairs, pytree, static
from jaxlogreg.families import Family, derivatives
from jaxlogreg.objective import terms
from jaxlogreg.rows.block import Block


@pytree
class Wanted:
    """Which matrices to add up."""

    information: bool = static()
    meat: bool = static()


class FitSums(NamedTuple):
    loss: Array
    saturated_loss: Array
    class_weights: Array
    offset: Array
    n_offsets: Array
    n_rows: Array
    information: Array | None
    meat: Array | None


def fit_sums(block: Block, family: Family, theta: Array, wanted: Wanted) -> FitSums:
    """Everything that the ordinary table needs, in one reading of X."""
    xp, totals, eta = (
        namespace(theta),
        terms.totals(block, family),
        terms.linear_predictor(block, theta),
    )
    losses, slopes = derivatives.loss_and_slope(family, eta, block.y)
    return FitSums(
        block.total(losses)[:, 0],
        block.total(family.saturated_loss(block.y)[:, None])[:, 0],
        totals.class_weights,
        totals.offset,
        xp.zeros((), int) if block.offset is None else (block.offset != 0).sum(),
        (terms.row_weights(block)[:, 0] > 0).sum(-1),
        block.X.gram(terms.curvature_by_pair(block, family, eta)) if wanted.information else None,
        _outer_products(block, block.weighted(slopes)) if wanted.meat else None,
    )


def score_products(block: Block) -> Array:
    """The meat of a sandwich, for scores that travel in the offset's place."""
    return _outer_products(block, block.weighted(block.offset))


def _outer_products(block: Block, scores: Array) -> Array:
    left, right, _ = pairs(scores.shape[1])
    return block.X.gram(scores[:, left] * scores[:, right])


def intercept_sums(block: Block, family: Family, intercept: Array) -> tuple[Array, ...]:
    """The loss, gradient and pairwise curvature of the model with only an intercept (M, K)."""
    eta = intercept[..., None] + block.offset
    losses, slopes = derivatives.loss_and_slope(family, eta, block.y)
    curvature = terms.curvature_by_pair(block, family, eta).sum(-1)
    return block.total(losses)[:, 0], block.total(slopes), curvature
