import numpy as np
import pytest
import statsmodels.api as sm

import jaxlogreg as jlr
from tests.reference import simulate


@pytest.mark.parametrize(("n_columns", "n_classes"), [(2, 6), (5, 3)])
def test_slopes_equal_statsmodels_with_more_or_fewer_classes_than_columns(n_columns, n_classes):
    X, y = simulate(600, n_columns, n_classes=n_classes)
    peer = sm.MNLogit(y, sm.add_constant(X)).fit(disp=False, tol=1e-12).get_margeff()
    found = jlr.fit(X, y).marginal_effects()
    np.testing.assert_allclose(found["estimate"], peer.margeff.T.ravel(), atol=1e-7)
    np.testing.assert_allclose(found["std_error"], peer.margeff_se.T.ravel(), rtol=1e-5)
