"""The sums behind the errors of a model with groups."""

from dataclasses import replace
from typing import Any

import numpy as np
lazy from scipy import sparse

from jaxlogreg.backend import Array
from jaxlogreg.families import Family
from jaxlogreg.groups import Grouped
from jaxlogreg.inference.null_model import null_loss
from jaxlogreg.inference.sums import FitSums, Wanted
from jaxlogreg.objective import terms
from jaxlogreg.routes.direct import objective_of
from jaxlogreg.rows.block import Block


def grouped_sums(source: Grouped, theta: np.ndarray, wanted: Wanted) -> FitSums:
    """As `fit_sums`, for one model."""
    fit, plain, used = source.near(theta), source.plain, source.is_used
    labels = Block(None, plain.y.astype(float), source.used_weights[None], plain.offset)  # type: ignore[arg-type]
    totals, saturated = terms.totals(labels, source.family), _saturated(labels, source.family)
    return FitSums(
        np.array([fit.loss]),
        saturated,
        totals.class_weights,
        totals.offset,
        plain.offset is not None and plain.offset.any(),
        np.count_nonzero(used),
        fit.information[None, None] if wanted.information else None,
        score_products(source, theta)[None, None] if wanted.meat else None,
    )


def grouped_null_loss(source: Grouped, sums: FitSums) -> np.ndarray:
    if (own := source.null_loss()) is not None:
        return np.array([own])
    has_intercept = source.plain.free[:, :1] | (source.n_absorbed > 0)
    plain = replace(source.plain, weights=source.used_weights[None]) if sums.n_offsets else None
    objective = plain and objective_of(plain)[0]
    return null_loss(source.family, objective and objective.rows, sums, has_intercept)


def _saturated(labels: Block, family: Family) -> Array:
    return labels.total(family.saturated_loss(labels.y)[:, None])[:, 0]


def score_products(source: Grouped, theta: np.ndarray, copies: Any = None) -> np.ndarray:
    """(P, P), over the independent units. A row stands for so many `copies` of itself."""
    total = np.zeros((len(theta),) * 2)
    for rows, scores in source.near(theta).scores():
        is_copied = copies is not None and source.units is None
        total += scores.T @ (scores / copies[rows, None] if is_copied else scores)
    return total


def cluster_products(
    source: Grouped, theta: np.ndarray, codes: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    if (units := source.units) is not None:
        of_unit = np.zeros(units.max() + 1, codes.dtype)
        of_unit[units] = codes
        if (of_unit[units] != codes).any():
            raise ValueError("Each group of the model must lie within one cluster")
    sums = np.zeros((codes.max() + 1, len(theta)))
    for rows, scores in source.near(theta).scores():
        clusters, places = np.unique(codes[rows], return_inverse=True)
        adder = sparse.csc_array((np.ones(len(rows)), places, np.arange(len(rows) + 1)))
        sums[clusters] += adder @ scores
    return sums.T @ (sums * factors[: len(sums), None])
