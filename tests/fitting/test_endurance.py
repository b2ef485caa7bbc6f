"""Long use, interruption, and input past the stated limits."""

import _thread
import gc
import signal
import threading
import tracemalloc

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import jaxlogreg as jlr
from jaxlogreg.objective import terms
from jaxlogreg.rows import threads
from tests.reference import assert_at_optimum, simulate


def test_hundreds_of_fits_leave_nothing_behind(compilations):
    X, y = simulate()

    def run(count):
        for index in range(count):
            jlr.fit(X[index % 50 :], y[index % 50 :], alpha=index % 3).predict(X[: 1 + index % 99])
        gc.collect()
        return tracemalloc.get_traced_memory()[0], len(jax.live_arrays())

    run(3)
    compilations.clear()
    tracemalloc.start()
    try:
        before, after = run(100), run(300)
    finally:
        tracemalloc.stop()
    assert after[0] - before[0] < 30_000
    assert after[1] <= before[1]
    assert compilations == []


@pytest.fixture
def ctrl_c():
    """A test run in the background inherits an ignored SIGINT."""
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread gets signals")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_ends_a_long_fit_between_two_passes(monkeypatch, ctrl_c):
    X, y = simulate(100_003, 12)
    n_blocks, of_block, lock = 0, terms.loss_and_gradient, threading.Lock()

    def counted(*arguments):
        nonlocal n_blocks
        with lock:
            n_blocks += 1
            if n_blocks == 200:
                _thread.interrupt_main()
        return of_block(*arguments)

    monkeypatch.setattr(terms, "loss_and_gradient", counted)
    with pytest.raises(KeyboardInterrupt):
        jlr.fit(X, y, solver="gd", learning_rate=1e-9, max_iter=1000)
    assert n_blocks < 200 + 16 * threads.n_cores()
    assert_at_optimum(jlr.fit(X, y).theta, X, y)


WIDE = sparse.eye_array(20, 200_000, format="csr"), np.arange(20) % 2
PAST_A_LIMIT = {
    "classes": (lambda: jlr.fit(np.ones(30_000), np.arange(30_000) // 2), "10,000 classes"),
    "no penalty": (lambda: jlr.fit(*WIDE), "limit is 5,000. Set alpha"),
    "newton": (lambda: jlr.fit(*WIDE, alpha=1, solver="newton"), "limit is 5,000"),
    "bfgs": (lambda: jlr.fit(*WIDE, alpha=1, solver="bfgs"), "limit is 5,000"),
    "parameters": (
        lambda: jlr.fit(sparse.eye_array(4000, 10**6), np.arange(4000) // 2, alpha=1),
        "limit is 100,000,000",
    ),
    "terms": (
        lambda: jlr.fit_formula(
            "y ~ C(a):C(b):C(c)",
            pd.DataFrame(dict.fromkeys("abc", np.arange(999)) | {"y": np.arange(999) % 2}),
            alpha=1,
        ),
        "5,000,000",
    ),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_before_any_work(case, compilations):
    call, message = PAST_A_LIMIT[case]
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            call()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100e6
    assert compilations == []
