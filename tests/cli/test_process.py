import json
import os
import signal
import subprocess
import sys

import pytest

from jaxlogreg.cli.process import private_cache_folder

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals and permissions")
PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    return tmp_path / "cache" / "jaxlogreg"


def test_standard_input_with_a_cache_and_no_heavy_imports(loans, own_cache):
    arguments = ["-X", "importtime", "-m", "jaxlogreg", "fit", "-", "--target", "last", "--json"]
    done = subprocess.run(
        [sys.executable, *arguments], input=loans.write_csv(), capture_output=True, text=True
    )
    assert json.loads(done.stdout)["n_obs"] == 240
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "polars" in imported
    assert not imported & {"pandas", "scipy.stats", "matplotlib", "rich", "sklearn", "jinja2"}
    assert any(own_cache.iterdir())


def test_a_cache_that_others_can_enter_is_not_used(own_cache):
    assert private_cache_folder() == own_cache
    assert own_cache.stat().st_mode & 0o777 == 0o700
    own_cache.chmod(0o770)
    assert private_cache_folder() is None


@pytest.mark.parametrize(("ending", "status"), [("closed pipe", 141), ("Ctrl-C", 130)])
def test_an_early_end_is_quiet(cli, loans, ending, status):
    cli("fit", "loans.csv", "--target", "default", "--save", "model")
    loans.sample(20_000, with_replacement=True, seed=0).write_csv("many.csv")
    command = [sys.executable, "-m", "jaxlogreg", "predict", "model", "many.csv"]
    # A test run in the background inherits, and would pass on, an ignored SIGINT.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, **PIPES) as process:
        signal.signal(signal.SIGINT, before)
        assert process.stdout.readline() == b"predicted,p_no,p_yes\n"
        if ending == "Ctrl-C":
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        process.stdout.close()
        assert process.stderr.read().strip() == b""
    assert process.returncode == status
