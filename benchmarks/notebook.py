"""Time what people do between fits: predictions, and first calls on many shapes."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from benchmarks import data, report, turns
from benchmarks.worker import timed, warm_time
from jaxlogreg import fit

N_SHAPES = 30
# A job's title, and a function that times it for each side.
Job = tuple[str, list[Callable[[], float]]]


def predictions() -> Iterator[Job]:
    problem = data.dense(1_000_000, 20, 0.5, 1)
    frame = pd.DataFrame(problem.X).add_prefix("x")
    classes = np.digitize(problem.X[:, 0] + problem.y, [-1, 0, 1, 2])
    cases = [("array", problem.X, problem.y), ("frame", frame, problem.y)]
    for name, X, y in [*cases, ("array, 5 classes", problem.X, classes)]:
        models = fit(X[:5000], y[:5000], alpha=1), LogisticRegression().fit(X[:5000], y[:5000])
        for n_rows in (1, len(X)):
            calls = (partial(model.predict_proba, X[:n_rows]) for model in models)
            measures = [partial(warm_time, call, seconds=0.1) for call in calls]
            yield f"`predict_proba`, {n_rows:,} × 20, {name}", measures


def our_fit(X: np.ndarray, y: np.ndarray) -> None:
    fit(X, y, alpha=1)


def peer_fit(X: np.ndarray, y: np.ndarray) -> None:
    LogisticRegression(solver="newton-cholesky", tol=1e-6).fit(X, y)


def first_calls(side: Callable[[np.ndarray, np.ndarray], None]) -> float:
    """Rows from 100 to 100,000 and features from 2 to 100, both even on a log scale."""
    rng, seconds = np.random.default_rng(0), 0.0
    rows, columns = (np.geomspace(*ends, N_SHAPES).round() for ends in ((100, 1e5), (2, 100)))
    for n, d in zip(rng.permutation(rows), rng.permutation(columns), strict=True):
        problem = data.dense(int(n), int(d), 0.5, 1)
        seconds += timed(partial(side, problem.X, problem.y))[0]
    return seconds


def shapes() -> Iterator[Job]:
    """Imports are not timed, but a library's start-up in its first fit is."""
    measures = [partial(turns.in_fresh_process, first_calls, side) for side in (our_fit, peer_fit)]
    yield f"{N_SHAPES} shapes, once each, in a fresh process", measures


JOBS = {"shapes": shapes, "predictions": predictions}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.notebook", description=__doc__)
    options = turns.parse(parser, list(JOBS))
    print(report.header(["Job", "Ours", "scikit-learn", "Ratio"]))
    for job in options.jobs:
        for title, measures in JOBS[job]():
            times = turns.in_turns(measures[: options.n_sides], options.rounds)
            print(report.pair_row(title, *times), flush=True)


if __name__ == "__main__":
    main()
