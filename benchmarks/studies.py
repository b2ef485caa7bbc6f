"""Time a whole script of small studies on real data, in turns with statsmodels and scikit-learn."""

import argparse
import pickle
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets
from statsmodels import datasets as statsmodels_data

from benchmarks import report, turns
from benchmarks.study_scripts import FORMULAS, Tables

SIDES = ["ours", "theirs"]
RELATIVE, ABSOLUTE = 1e-3, 1e-9
RESAMPLING = 0.15  # the sides draw their own resamples, and this is about five standard errors


def load_tables() -> Tables:
    """Data sets that install with statsmodels and scikit-learn."""
    tables = {
        name: getattr(statsmodels_data, name).load_pandas().data
        for name in ("spector", "anes96", "fair", "randhie", "ccard", "modechoice")
    }
    tables["cancer"] = datasets.load_breast_cancer(as_frame=True).frame
    tables["diabetes"] = datasets.load_diabetes(as_frame=True, scaled=False).frame
    tables["iris"] = datasets.load_iris(as_frame=True).frame
    for name, (event, definition) in {
        "fair": ("affair", "affairs > 0"),
        "randhie": ("visited", "mdvis > 0"),
        "diabetes": ("worse", "target > 140"),
        "iris": ("virginica", "target == 2"),
    }.items():
        tables[name][event] = tables[name].eval(definition).astype(int)
    for table in tables.values():
        table.columns = table.columns.str.removesuffix(" (cm)").str.replace(" ", "_")
    return tables


def agree(ours: Any, theirs: Any, relative: float) -> bool:
    if isinstance(theirs, pd.Series):
        ours = ours[ours.index.isin(theirs.index)].reindex(theirs.index)
    return np.shape(ours) == np.shape(theirs) and np.allclose(ours, theirs, relative, ABSOLUTE)


def disagreements(ours: dict[str, Any], theirs: dict[str, Any]) -> list[str]:
    return [
        name
        for name in theirs
        if not agree(ours[name], theirs[name], RESAMPLING if name == "bootstrap" else RELATIVE)
    ]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.studies", description=__doc__)
    options = turns.parse(parser)
    with tempfile.TemporaryDirectory() as folder:
        for name, table in load_tables().items():
            table.to_csv(Path(folder, f"{name}.csv"), index=False, float_format="%.12g")
        script = [sys.executable, "-m", "benchmarks.study_scripts"]
        measures = [partial(turns.process_time, [*script, side, folder]) for side in SIDES]
        times = turns.in_turns(measures[: options.n_sides], options.rounds)
        if options.only:
            measures[1]()  # for its estimates alone
        estimates = [pickle.loads(Path(folder, side).read_bytes()) for side in SIDES]
    if names := disagreements(*estimates):
        sys.exit("The two sides disagree on:\n" + "\n".join(names))
    title = f"{len(FORMULAS)} formula fits, a softmax, a cross-validation, a lasso and a bootstrap"
    print(report.header(["Whole process", "Ours", "statsmodels and scikit-learn", "Ratio"]))
    print(report.pair_row(title, *times))


if __name__ == "__main__":
    main()
