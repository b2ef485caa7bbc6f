"""The same call gives the same bits, and leaves the process as it was."""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

import jaxlogreg as jlr
from jaxlogreg.rows import programs, threads
from tests.reference import assert_at_optimum, simulate

X, y = simulate(60_000, 30)
CALLS = {
    "small": lambda: jlr.fit(X[:200], y[:200], alpha=1),
    "threads": lambda: jlr.fit(X, y),
    "softmax": lambda: jlr.fit(X[:9000], y[:9000] + 2 * (X[:9000, 0] > 0), alpha=1),
    "sparse": lambda: jlr.fit(sparse.csr_array(X * (X > 1)), y, alpha=1),
    "batch": lambda: jlr.fit_many(X[:, :4].reshape(300, 200, 4), y.reshape(300, 200)),
    "path": lambda: jlr.fit_path(X[:9000], y[:9000], alphas=10),
}


@pytest.fixture(autouse=True)
def blas_has_threads():
    """As in a user's process. The rest of the suite leaves it one."""
    with threadpool_limits(max(2, threads.n_cores())):
        yield


def blas_threads():
    return [library["num_threads"] for library in threadpool_info()]


@pytest.mark.parametrize("name", CALLS)
def test_the_bits_depend_on_neither_the_cores_nor_other_fits(name, monkeypatch):
    before, first = blas_threads(), CALLS[name]()
    with ThreadPoolExecutor(3) as pool:
        others = list(pool.map(lambda _: CALLS[name](), range(3)))
    monkeypatch.setattr(threads, "n_cores", lambda: 1)
    for other in [*others, CALLS[name]()]:
        assert (other.theta.tobytes(), other.plan) == (first.theta.tobytes(), first.plan)
    assert blas_threads() == before


def test_new_shapes_compile_nothing(compilations):
    for index, options in enumerate([{}, {"firth": True}, {"multiclass": "ovr"}] * 4):
        n_classes = 2 if "firth" in options else 2 + index
        model = jlr.fit(*simulate(900 + 7 * index, 2 + index, index, n_classes), **options)
        model.summary(cov="HC3"), model.marginal_effects(), model.drop_terms()
        assert model.converged
    with pytest.warns(jlr.SeparationWarning):
        jlr.fit(X[:50, :3], X[:50, 0] > 0).table(ci="profile")
    assert compilations == []


def test_only_the_latest_programs_are_kept():
    for size in range(programs.MOST_KEPT + 3):
        assert programs.run_compiled(len, np.zeros(size)) == size
    assert programs._program.cache_info().currsize == programs.MOST_KEPT


def fit_in_a_child(_):
    model = jlr.fit(X, y)
    with pytest.raises(RuntimeError, match="spawn"):
        jlr.fit(X[:99], y[:99], compile=True)
    return model.theta, model.table(cov="HC0")["std_error"], model.marginal_effects()["estimate"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_fits_after_its_parent():
    model = jlr.fit(X, y)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        theta, errors, _ = pool.apply_async(fit_in_a_child, [0]).get(60)
    assert_at_optimum(theta, X, y)
    np.testing.assert_array_equal(errors, model.table(cov="HC0")["std_error"])
