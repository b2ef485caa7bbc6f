import numpy as np
import pytest

from jaxlogreg.backend import each_of
from jaxlogreg.penalties.nonsmooth import Nonsmooth
from jaxlogreg.solvers.quadratic import solve_quadratic


@pytest.mark.parametrize("seed", range(3))
def test_a_hessian_that_rounding_has_left_indefinite_does_not_let_the_step_run_away(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(20, 150))
    hessian, gradient = rows.T @ rows - 1e-11 * np.eye(150), rng.normal(size=(1, 150))
    zero = np.zeros((1, 150))
    penalty = Nonsmooth(zero, np.where(np.arange(150) % 2, zero, -np.inf), zero + np.inf)
    with np.errstate(all="ignore"):
        step, gain = solve_quadratic(each_of(zero), hessian[None], gradient, zero, penalty, 1e-12)
    assert 0 < gain < 10 * np.vecdot(gradient, gradient) / 1e-11
    assert np.vecdot(gradient, step) < 0
