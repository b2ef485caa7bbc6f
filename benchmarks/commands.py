"""Time whole `jaxlogreg` processes in turns with scripts that do the same job."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks import report, turns

COMMAND, SCRIPT = [sys.executable, "-m", "jaxlogreg"], [sys.executable, "-c"]
STATSMODELS = """
import sys
import pandas as pd
import statsmodels.formula.api as smf
data = pd.read_csv(sys.argv[1])
data["DEFAULT"] = (data["DEFAULT"] == "Yes").astype(int)
fitted = smf.logit("DEFAULT ~ BALANCE + INCOME + STUDENT", data).fit(disp=False)
print(fitted.summary())
print(-2 * fitted.llf)
"""
SCIKIT_LEARN = """
import sys
import pandas as pd
from sklearn.linear_model import LogisticRegression
X = pd.read_csv(sys.argv[1])
y = X.pop("y")
model = LogisticRegression().fit(X, y)
print(model.intercept_, model.coef_)
if sys.argv[2:]:
    from sklearn.metrics import log_loss
    print(2 * log_loss(y, model.predict_proba(X), normalize=False))
"""
LOADING = """
import pickle, sys
import pandas as pd
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
X = pd.read_csv(sys.argv[1])
y = X.pop("y")
"""
SAVING = LOADING + "pickle.dump(LogisticRegression().fit(X, y), open(sys.argv[2], 'wb'))"
PREDICTING = LOADING + "p = pickle.load(open(sys.argv[2], 'rb')).predict_proba(X)\n"
OTHERS = {
    "predict": PREDICTING + "pd.DataFrame(p).assign(y=p.argmax(1)).to_csv(sys.stdout, index=False)",
    "evaluate": PREDICTING
    + """
for score in metrics.log_loss, metrics.roc_auc_score, metrics.brier_score_loss:
    print(score(y, p[:, 1]))
print(metrics.confusion_matrix(y, p.argmax(1)))
""",
    "compare": LOADING
    + """
for solver in "lbfgs", "newton-cg", "newton-cholesky", "sag", "saga":
    print(LogisticRegression(solver=solver).fit(X, y).n_iter_)
""",
}


def write_large(path: Path, n_rows: int, n_columns: int = 50) -> None:
    """Independent standard normal columns, on which the peer needs the fewest iterations."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_columns, n_rows))
    y = rng.logistic(size=n_rows) < rng.normal(0, 1.5 / n_columns**0.5, n_columns) @ X
    columns = {f"x{j}": column for j, column in enumerate(X)} | {"y": y.astype(np.int8)}
    pl.DataFrame(columns).write_csv(path, float_precision=6)


class Race(NamedTuple):
    title: str
    arguments: list[str]
    script: list[str]  # the peer's source, and then its arguments


def credit(folder: Path, n_rows: int) -> Iterator[Race]:
    if not os.environ.get("JAXLOGREG_DATA"):
        print("credit was skipped: JAXLOGREG_DATA is not set", file=sys.stderr)
        return
    file = str(Path(os.environ["JAXLOGREG_DATA"], "classic", "Credit_Data.csv").resolve())
    ours = ["fit", file, "--target", "DEFAULT", "--features", "BALANCE,INCOME,STUDENT"]
    yield Race("`fit`, Credit_Data.csv, statsmodels", ours, [STATSMODELS, file])


def large(folder: Path, n_rows: int) -> Iterator[Race]:
    write_large(file := folder / "large.csv", n_rows)
    title = f"`fit`, {n_rows:,} × 50, pandas and scikit-learn"
    yield Race(title, ["fit", str(file), "--target", "y"], [SCIKIT_LEARN, str(file)])


def others(folder: Path, n_rows: int) -> Iterator[Race]:
    file, model, pickled = (str(folder / name) for name in ("others.csv", "model", "pickle"))
    write_large(Path(file), n_rows // 5, 20)
    turns.output([*COMMAND, "fit", file, "--target", "y", "--save", model])
    turns.output([*SCRIPT, SAVING, file, pickled])
    for name, source in OTHERS.items():
        arguments = [file, "--target", "y"] if name == "compare" else [model, file]
        title = f"`{name}`, {n_rows // 5:,} × 20, pandas and scikit-learn"
        yield Race(title, [name, *arguments], [source, file, pickled])


JOBS = {"credit": credit, "large": large, "others": others}


def run(race: Race, n_sides: int, rounds: int) -> str:
    ours, theirs = [*COMMAND, *race.arguments], [*SCRIPT, *race.script]
    if race.arguments[0] == "fit" and n_sides == 2:
        deviance = float(turns.output([*theirs, "--deviance"]).split()[-1])
        if not abs(json.loads(turns.output([*ours, "--json"]))["deviance"] / deviance - 1) < 1e-4:
            sys.exit(f"{race.title}: the two fits differ in deviance")
    measures = [partial(turns.process_time, command) for command in (ours, theirs)]
    return report.pair_row(race.title, *turns.in_turns(measures[:n_sides], rounds))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.commands", description=__doc__)
    parser.add_argument("--rows", type=turns.positive, default=1_000_000, help="of the large file")
    options = turns.parse(parser, list(JOBS))
    print(report.header(["Command, file and peer", "Ours", "Peer", "Ratio"]))
    with tempfile.TemporaryDirectory() as folder:
        for job in options.jobs:
            for race in JOBS[job](Path(folder), options.rows):
                print(run(race, options.n_sides, options.rounds), flush=True)


if __name__ == "__main__":
    main()
