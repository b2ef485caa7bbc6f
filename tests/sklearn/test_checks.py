import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from jaxlogreg.sklearn import LogisticRegression, LogisticRegressionCV


# One check sets three folds on a class of two rows, and scikit-learn's splitter says so.
@pytest.mark.filterwarnings("ignore:The least populated class:UserWarning")
@parametrize_with_checks([LogisticRegression(), LogisticRegressionCV(Cs=[1.0, 10.0], cv=2)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)
