"""No plan for an accelerator may make it wait for the host thousands of times.

Smooth binary fits, as one-vs-all and in batches, are counted in `test_accelerator`,
which compiles their programs anyway.
"""

import numpy as np
import pytest
from jax import lax
from scipy import sparse

import jaxlogreg as jlr
from jaxlogreg.rows.programs import run_compiled
from tests.host_waits import CARD, MOST_WAITS, counting_waits
from tests.reference import simulate

X, y = simulate(600, 60)
NARROW, CLASSES = simulate(600, 15, n_classes=4)
SPARSE = sparse.random_array((600, 3000), density=0.005, rng=0)
FITS = {
    "unpenalised softmax": (jlr.fit, NARROW, CLASSES, {}),
    "ridge softmax": (jlr.fit, NARROW, CLASSES, {"alpha": 1.0}),
    "sparse": (jlr.fit, SPARSE, y, {"alpha": 1.0}),
    "lasso": (jlr.fit, X, y, {"alpha": 1.0, "l1_ratio": 1}),
    "sparse lasso": (jlr.fit, SPARSE, y, {"alpha": 1.0, "l1_ratio": 1}),
    "path": (jlr.fit_path, X, y, {}),
}


@pytest.mark.parametrize("name", FITS)
def test_a_fit_seldom_waits(name):
    fit, X, y, options = FITS[name]
    with counting_waits() as waits:
        fitted = fit(X, y, device=CARD, **options)
    assert np.all(fitted.converged)
    assert np.max(fitted.n_iter) <= waits.total() <= MOST_WAITS
    assert fitted.cost == pytest.approx(fit(X, y, **options).cost, rel=1e-8)


def test_only_loops_of_unknown_length_are_counted():
    def program(count):
        def inner(_, total):
            return lax.fori_loop(0, count, lambda _, own: own + 1, total)

        return lax.fori_loop(0, 3, inner, 0)

    with counting_waits() as waits:
        assert run_compiled(program, 5) == 15
    assert waits == {"steps": 15, "programs": 1}
