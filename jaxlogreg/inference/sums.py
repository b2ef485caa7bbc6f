"""What one block of rows adds to the sums that inference needs. See `objective.terms`."""

from typing import NamedTuple

from jaxlogreg.backend import Array, namespace, pairs, pytree, static
from jaxlogreg.families import Family, derivatives
from jaxlogreg.objective import terms
from jaxlogreg.rows.block import Block


@pytree
class Wanted:
    """Which matrices to add up. In the `meat`, weights that `count_rows` (M, 1) are not squared."""

    information: bool = static()
    meat: bool = static()
    count_rows: Array = False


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
    xp, totals = namespace(theta), terms.totals(block, family)
    eta, meat = terms.linear_predictor(block, family, theta), None
    losses, slopes = derivatives.loss_and_slope(family, eta, block.y)
    if wanted.meat:
        weights = terms.row_weights(block)
        weights = xp.where(wanted.count_rows[..., None], weights**0.5, weights)
        meat = _outer_products(block, family, slopes * weights)
    return FitSums(
        block.total(losses)[:, 0],
        block.total(family.saturated_loss(block.y)[:, None])[:, 0],
        totals.class_weights,
        totals.offset,
        xp.zeros((), int) if block.offset is None else (block.offset != 0).sum(),
        (terms.row_weights(block)[:, 0] > 0).sum(-1),
        _information(block, family, eta) if wanted.information else None,
        meat,
    )


def information(block: Block, family: Family, theta: Array) -> Array:
    """As `terms.hessian_blocks`, with the curvature that standard errors rest on."""
    return _information(block, family, terms.linear_predictor(block, family, theta))


def _information(block: Block, family: Family, eta: Array) -> Array:
    if family.is_vector:
        curvature = terms.curvature_by_pair(block, family, eta)
    else:
        labels = family.information_labels(eta, block.y)
        curvature = block.weighted(derivatives.curvature(family, eta, labels))
    return family.design(block.X, block.y).gram(curvature)


def score_products(block: Block, family: Family) -> Array:
    """The meat of a sandwich, for scores that travel in the offset's place."""
    return _outer_products(block, family, block.weighted(block.offset))


def _outer_products(block: Block, family: Family, scores: Array) -> Array:
    left, right, _ = pairs(scores.shape[1])
    return family.design(block.X, block.y).gram(scores[:, left] * scores[:, right])
