import json
from pathlib import Path

import polars as pl
import pytest

from jaxlogreg.cli.process import run

LOANS = Path(__file__).parents[2] / "examples" / "loans.csv"


class Command:
    """Runs `jaxlogreg` in this process. `err` is the standard error of the last run."""

    def __init__(self, capture):
        self._capture = capture

    def _run(self, arguments):
        status = run([str(argument) for argument in arguments])
        out, self.err = self._capture.readouterr()
        return status, out

    def __call__(self, *arguments):
        status, out = self._run(arguments)
        assert status == 0, self.err
        return out

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"), parse_constant=pytest.fail)

    def table(self, *arguments, **options):
        return pl.read_csv(self(*arguments).encode(), **options)

    def error(self, *arguments):
        status, out = self._run(arguments)
        assert status != 0
        assert not out
        return self.err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)


@pytest.fixture
def loans(tmp_path):
    """The start of the example file, which is also written to loans.csv."""
    frame = pl.read_csv(LOANS).head(240)
    frame.write_csv(tmp_path / "loans.csv")
    return frame
