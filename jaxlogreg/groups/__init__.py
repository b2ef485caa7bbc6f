"""Likelihoods that take each group's rows together. Solvers see them as any other rows."""

from jaxlogreg.groups.absorbed import Absorbed
from jaxlogreg.groups.conditional import Conditional
from jaxlogreg.groups.grouped import Grouped
from jaxlogreg.groups.random_intercept import RandomIntercept

GROUPED: dict[str, type[Grouped]] = {
    "strata": Conditional,
    "absorb": Absorbed,
    "random_intercept": RandomIntercept,
}
"""By the option that asks for each."""
