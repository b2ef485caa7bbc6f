"""Time whole `jaxlogreg` processes beside scripts that do the same job.

python -m benchmarks.commands [credit] [large] [others] [--peer-python PYTHON] [--repeats N]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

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


def timed(command: list[str], environment: dict[str, str]) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    return time.perf_counter() - start, done.stdout


def race(name: str, ours: list[str], peer: list[str], repeats: int, is_fit: bool = True) -> None:
    """One first run with an empty cache, then the median of runs in turn."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"XDG_CACHE_HOME": cache}
        for setting in ("JAX_COMPILATION_CACHE_DIR", "PYTHONDONTWRITEBYTECODE"):
            environment.pop(setting, None)
        first, record = timed([*ours, *["--json"] * is_fit], environment)
        if is_fit:
            deviance = float(timed([*peer, "--deviance"], environment)[1].split()[-1])
            if abs(json.loads(record)["deviance"] / deviance - 1) > 1e-4:
                sys.exit(f"{name}: the two fits differ in deviance")
        runs = [[timed(each, environment)[0] for each in (ours, peer)] for _ in range(repeats)]
    own, other = map(statistics.median, zip(*runs, strict=True))
    print(f"| {name} | {first:.2f} s | {own:.2f} s | {other:.2f} s | {other / own:.2f}× |")


def race_others(command: list[str], script: list[str], n_rows: int, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        file, model, pickled = (str(Path(folder, name)) for name in ("a.csv", "model", "pickle"))
        write_large(Path(file), n_rows, 20)
        timed([*command, "fit", file, "--target", "y", "--save", model], dict(os.environ))
        timed([*script, SAVING, file, pickled], dict(os.environ))
        for name, peer in OTHERS.items():
            ours = [
                *command,
                name,
                *([file, "--target", "y"] if name == "compare" else [model, file]),
            ]
            title = f"`{name}`, {n_rows:,} × 20, pandas and scikit-learn"
            race(title, ours, [*script, peer, file, pickled], repeats, is_fit=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["credit", "large", "others"])
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--rows", type=int, default=1_000_000)
    given = parser.parse_args()
    if unknown := set(given.workloads) - {"credit", "large", "others"}:
        parser.error(f"unknown workloads: {sorted(unknown)}")
    fit, script = [sys.executable, "-m", "jaxlogreg", "fit"], [given.peer_python, "-c"]
    print(
        "| Command, file and peer | First run | Later runs | Peer | Ratio |\n|---|---|---|---|---|"
    )
    if "credit" in given.workloads and not os.environ.get("JAXLOGREG_DATA"):
        print("credit was skipped: JAXLOGREG_DATA is not set", file=sys.stderr)
    elif "credit" in given.workloads:
        file = str(Path(os.environ["JAXLOGREG_DATA"], "classic", "Credit_Data.csv"))
        ours = [*fit, file, "--target", "DEFAULT", "--features", "BALANCE,INCOME,STUDENT"]
        race(
            "`fit`, Credit_Data.csv, statsmodels", ours, [*script, STATSMODELS, file], given.repeats
        )
    if "large" in given.workloads:
        with tempfile.TemporaryDirectory() as folder:
            write_large(path := Path(folder, "large.csv"), given.rows)
            name = f"`fit`, {given.rows:,} × 50, pandas and scikit-learn"
            ours = [*fit, str(path), "--target", "y"]
            race(name, ours, [*script, SCIKIT_LEARN, str(path)], given.repeats)
    if "others" in given.workloads:
        race_others(fit[:-1], script, given.rows // 5, given.repeats)


if __name__ == "__main__":
    main()
