import numpy as np

import jaxlogreg as jlr
from tests.reference import assert_at_optimum, simulate


def test_small_fits_of_different_shapes_share_one_program(compilations):
    jlr.fit(*simulate(200, 3))
    compilations.clear()
    for n_rows, n_columns, weight in [(90, 1, None), (256, 7, None), (150, 5, 2.0)]:
        X, y = simulate(n_rows, n_columns)
        assert_at_optimum(jlr.fit(X, y, weights=weight).theta, X, y)
    assert not compilations


def test_recorded_iterates_have_the_true_width():
    model = jlr.fit(*simulate(200, 3, n_classes=3), alpha=1.0, keep_iterates=True)
    assert model.history.theta.shape[1:] == (3, 4)
    np.testing.assert_allclose(model.history.theta[-1], model.theta, atol=1e-3)
