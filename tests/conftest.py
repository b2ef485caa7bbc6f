import gc
import os
from pathlib import Path

import jax
import pytest
from threadpoolctl import threadpool_limits


def pytest_collection_finish():
    """Tracing makes many objects, and each full collection would walk every imported library."""
    gc.freeze()
    gc.set_threshold(10_000)


@pytest.fixture(scope="session", autouse=True)
def one_thread_for_the_references():
    """Beside other workers, the threads of BLAS and OpenMP spend most of their time spinning.

    Fits limit BLAS by themselves. `routes/test_repeatable.py` checks that, with its threads back.
    """
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, with `classic/` and `bench/` in it."""
    folder = os.environ.get("JAXLOGREG_DATA")
    if not folder:
        pytest.skip("JAXLOGREG_DATA is not set")
    return Path(folder)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def compilations():
    """The names of the programs that are compiled during a test, from any thread."""
    names = []

    def listen(event, duration, fun_name="", **_):
        if event == "/jax/core/compile/backend_compile_duration":
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)
