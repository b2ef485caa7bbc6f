"""Several devices and processes. JAX fixes both when it starts, so each test starts its own."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import jaxlogreg as jlr
from tests.reference import derivatives, optimum, simulate

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/distributed_fit.py"
X, y = simulate(500, 3)


def environment(n_devices):
    """A script would otherwise import the installed package, and not the one under test."""
    devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(n_devices)}
    return os.environ | devices | {"PYTHONPATH": str(ROOT)}


def test_on_four_devices():
    command = [sys.executable, "-W", "error", "-m", "tests.fitting.four_devices"]
    done = subprocess.run(command, cwd=ROOT, env=environment(4), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def launch(tmp_path):
    """Starts the example as two hosts. The first has fewer rows, and only one of the classes."""
    started = []

    def start(script=EXAMPLE):
        frame = pl.DataFrame(X, ["a", "b", "c"]).with_columns(y=y).sort("y")
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        for process, rows in enumerate([frame[:123], frame[123:]]):
            rows.write_parquet(file := tmp_path / f"{process}.parquet")
            command = [sys.executable, script, file, "--target", "y"]
            command += ["--save", tmp_path / "model.jlr", "--coordinator", address]
            command += ["--processes", "2", "--process", str(process)]
            pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
            started.append(subprocess.Popen(command, env=environment(1), **pipes))
        return started

    yield start
    for process in started:
        with process:
            process.kill()


def test_two_processes_with_their_own_files_equal_the_fit_in_memory(launch, tmp_path):
    for process in launch():
        _, errors = process.communicate(timeout=120)
        assert process.returncode == 0, errors
    model, theta = jlr.load(tmp_path / "model.jlr"), optimum(X, y)
    errors = np.sqrt(np.diag(np.linalg.inv(derivatives(theta, X, y)[2])))
    np.testing.assert_allclose(model.theta, theta, atol=1e-7)
    np.testing.assert_allclose(model.table()["std_error"], errors, rtol=1e-6)
    assert model.n_obs == 500


@pytest.mark.parametrize("victim", [0, 1])
def test_a_killed_process_ends_the_other_and_spares_the_earlier_model(launch, tmp_path, victim):
    impatient = EXAMPLE.read_text().replace("timeout_seconds=10", "timeout_seconds=4")
    (script := tmp_path / "fit.py").write_text(impatient)
    (tmp_path / "model.jlr").write_bytes(b"an earlier model")
    processes = launch(script)
    assert any("holds" in line for line in processes[victim].stderr)
    processes[victim].kill()
    processes[1 - victim].communicate(timeout=30)
    assert processes[1 - victim].returncode != 0
    assert (tmp_path / "model.jlr").read_bytes() == b"an earlier model"
    assert set(os.listdir(tmp_path)) == {"0.parquet", "1.parquet", "fit.py", "model.jlr"}
