"""Autodiff's row derivatives, run by NumPy and by XLA, against the formulas by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit, logsumexp, softmax

from jaxlogreg.families import Logit, Softmax, derivatives

RUNNERS = [(np.asarray, 1e-12), (lambda a: a.astype(np.float32), 1e-4), (jnp.asarray, 1e-12)]


def run(function, *arrays):
    """XLA gets one program, as it does in a fit."""
    return (jax.jit(function) if isinstance(arrays[0], jax.Array) else function)(*arrays)


@pytest.mark.parametrize(("as_array", "rtol"), RUNNERS)
def test_the_logit_far_into_both_tails(as_array, rtol, x64):
    eta = np.tile([-60.0, -20, -1, 0, 0.5, 20, 60], (2, 1, 1))
    y = np.array([[0.0] * 7, [1.0] * 7])
    at, p, q = (as_array(eta), as_array(y)), expit(eta), expit(-eta)
    loss, slope, skew = run(lambda *at: derivatives.loss_slope_and_skew(Logit(), *at), *at)
    curvature = run(lambda *at: derivatives.curvature(Logit(), *at), *at)
    np.testing.assert_allclose(loss, np.logaddexp(0, np.where(y[:, None], -eta, eta)), rtol)
    np.testing.assert_allclose(slope, np.where(y[:, None], -q, p), rtol)
    np.testing.assert_allclose(curvature, p * q, rtol)
    np.testing.assert_allclose(skew, p * q * (q - p), rtol, 1e-30)
    assert loss.dtype == at[0].dtype


@pytest.mark.parametrize(("as_array", "rtol"), RUNNERS)
@pytest.mark.parametrize("n_classes", [3, 7])
def test_softmax(n_classes, as_array, rtol, x64):
    rng = np.random.default_rng(0)
    (eta, change), y = rng.normal(size=(2, 2, n_classes, 5)), rng.integers(n_classes, size=(1, 5))
    p, marks = softmax(eta, 1), y[:, None] == np.arange(n_classes)[:, None]
    hessian = p[:, None] * (np.eye(n_classes)[..., None] - p[:, :, None])

    def pairs(eta_array, y_array, change_array):
        at, product = (Softmax(n_classes), eta_array, y_array), (hessian * change[:, None]).sum(2)
        return [
            (derivatives.loss(*at)[:, 0], logsumexp(eta, 1) - (marks * eta).sum(1)),
            (derivatives.loss_and_slope(*at)[1], p - marks),
            (derivatives.curvature(*at), hessian.reshape(2, -1, 5)),
            (derivatives.curvature_diagonal(*at), p * (1 - p)),
            (derivatives.curvature_times(*at, change_array), product),
            (derivatives.mean_and_slopes(*at)[1], hessian.reshape(2, -1, 5)),
        ]

    for found, expected in run(pairs, *map(as_array, (eta, 1.0 * y, change))):
        np.testing.assert_allclose(found, expected, rtol, rtol / 100)
