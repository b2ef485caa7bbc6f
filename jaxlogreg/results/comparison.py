"""Comparing fitted models."""

from typing import Any

from jaxlogreg.inference.distributions import ChiSquare
from jaxlogreg.results.model import Model
lazy from jaxlogreg.inference.nested import compare


def lr_test(smaller: Model, larger: Model, *, data: Any = None) -> ChiSquare:
    """The likelihood-ratio test of two nested models that were fitted to the same rows.

    Firth's estimates are compared by the larger model's penalised likelihood. That needs their
    data, which for saved formula models `data=` supplies.
    """
    return compare(smaller, larger, data)
