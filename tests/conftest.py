import os
from pathlib import Path

import jax
import pytest

# Most of the tests' time goes to compiling programs that then run for microseconds.
os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + (
    " --xla_backend_optimization_level=0 --xla_backend_extra_options="
    "xla_cpu_disable_new_fusion_emitters,xla_cpu_disable_loop_unrolling"
)


@pytest.fixture(scope="session", autouse=True)
def shared_compilations(tmp_path_factory):
    """The tests' processes share what they compile."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent
    jax.config.update("jax_compilation_cache_dir", str(folder / "programs"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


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
