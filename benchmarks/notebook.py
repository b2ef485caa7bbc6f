"""Time what people do between fits: predictions, and first calls on many shapes."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import jaxlogreg as jlr
from benchmarks import data, report
from benchmarks.worker import warm_time

N_SHAPES = 30


def predictions() -> Iterator[tuple[str, float, float]]:
    problem = data.dense(1_000_000, 20, 0.5, 1)
    frame = pd.DataFrame(problem.X).add_prefix("x")
    classes = np.digitize(problem.X[:, 0] + problem.y, [-1, 0, 1, 2])
    cases = [("array", problem.X, problem.y), ("frame", frame, problem.y)]
    for name, X, y in [*cases, ("array, 5 classes", problem.X, classes)]:
        models = jlr.fit(X[:5000], y[:5000], alpha=1), LogisticRegression().fit(X[:5000], y[:5000])
        for n_rows in (1, len(X)):
            calls = (partial(model.predict_proba, X[:n_rows]) for model in models)
            ours, peer = (warm_time(call, seconds=0.3) for call in calls)
            yield f"`predict_proba`, {n_rows:,} × 20, {name}", ours, peer


def our_fit(X: np.ndarray, y: np.ndarray) -> None:
    jlr.fit(X, y, alpha=1)


def peer_fit(X: np.ndarray, y: np.ndarray) -> None:
    LogisticRegression(solver="newton-cholesky", tol=1e-6).fit(X, y)


def first_calls(fit: Callable[[np.ndarray, np.ndarray], None]) -> float:
    """Rows from 100 to 100,000 and features from 2 to 100, both even on a log scale."""
    rng, seconds = np.random.default_rng(0), 0.0
    rows, columns = (np.geomspace(*ends, N_SHAPES).round() for ends in ((100, 1e5), (2, 100)))
    for n, d in zip(rng.permutation(rows), rng.permutation(columns), strict=True):
        problem = data.dense(int(n), int(d), 0.5, 1)
        start = time.perf_counter()
        fit(problem.X, problem.y)
        seconds += time.perf_counter() - start
    return seconds


def in_fresh_process(fit: Callable[[np.ndarray, np.ndarray], None]) -> float:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(first_calls, fit).result()


def main() -> None:
    warnings.simplefilter("ignore")
    print(report.header(["Job", "Ours", "scikit-learn", "Ratio"]))
    rows = [] if sys.argv[1:] == ["shapes"] else list(predictions())
    title = f"{N_SHAPES} shapes, once each, in a fresh process"
    rows.append((title, in_fresh_process(our_fit), in_fresh_process(peer_fit)))
    for name, ours, peer in rows:
        print(report.line([name, *map(report.duration, (ours, peer)), f"{peer / ours:.2g}×"]))


if __name__ == "__main__":
    main()
