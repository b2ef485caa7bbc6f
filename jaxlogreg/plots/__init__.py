"""Pictures of models. Each function draws on `ax`, or on a new figure, and returns the axes."""

import jaxlogreg.public  # noqa: F401  First, so that threads load the library in one order.
from jaxlogreg.extras import import_extra

import_extra("matplotlib", "Drawing")

from jaxlogreg.plots.estimates import (  # noqa: E402
    cross_validation,
    odds_ratios,
    regularisation_path,
)
from jaxlogreg.plots.fitted import decision_boundary, probability_curve, sigmoid  # noqa: E402
from jaxlogreg.plots.quality import calibration, roc  # noqa: E402
from jaxlogreg.plots.solvers import convergence, cost_surface  # noqa: E402

__all__ = [
    "calibration",
    "convergence",
    "cost_surface",
    "cross_validation",
    "decision_boundary",
    "odds_ratios",
    "probability_curve",
    "regularisation_path",
    "roc",
    "sigmoid",
]
