"""Drop-in replacements for scikit-learn's logistic regressions."""
# ruff: noqa: E402

import jaxlogreg.public  # noqa: F401  First, so that threads load the library in one order.
from jaxlogreg.extras import import_extra

import_extra("sklearn", "jaxlogreg.sklearn")

from jaxlogreg.sklearn.cross_validated import LogisticRegressionCV
from jaxlogreg.sklearn.single import LogisticRegression

__all__ = ["LogisticRegression", "LogisticRegressionCV"]
