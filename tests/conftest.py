import os
from pathlib import Path

import jax
import pytest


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
