import json
import os
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)


def test_standard_input_with_no_heavy_imports(loans):
    arguments = ["-X", "importtime", "-m", "jaxlogreg", "fit", "-", "--target", "last", "--json"]
    done = subprocess.run(
        [sys.executable, *arguments], input=loans.write_csv(), capture_output=True, text=True
    )
    assert json.loads(done.stdout)["n_obs"] == 240
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "polars" in imported
    assert not imported & {"pandas", "scipy.stats", "matplotlib", "rich", "sklearn", "jinja2"}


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
