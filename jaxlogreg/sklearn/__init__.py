"""Drop-in replacements for scikit-learn's logistic regressions."""

from jaxlogreg.sklearn.cross_validated import LogisticRegressionCV
from jaxlogreg.sklearn.single import LogisticRegression

__all__ = ["LogisticRegression", "LogisticRegressionCV"]
