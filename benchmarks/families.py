"""Time ordinal, conditional, absorbed and random-intercept fits, in turns with R and GPBoost."""

import argparse
import logging
import shutil
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks import report, turns
from benchmarks.worker import timed, warm_time

FAULTY_GAP = 1e-8  # in the log-likelihood, relative
FAULTY_SHIFT = 0.01  # in an estimate or its error, in standard errors
TOLERANCES = [float(f"1e-{digits}") for digits in range(2, 12)]
ENDINGS = {"ordinal": "", "choice": " + strata(g)", "absorbed": " | g + h", "mixed": " + (1 | g)"}
PEERS = {"ordinal": "clm", "choice": "clogit", "absorbed": "fixest", "mixed": "GPBoost"}


class Workload(NamedTuple):
    kind: str
    n_rows: int
    n_columns: int
    size: int = 0  # the rows in a group
    count: int = 0  # the ordered levels, the events in a stratum, or the second factor's levels
    reach: int = 0  # if set, a group meets only this many neighbouring levels of the second factor

    @property
    def columns(self) -> list[str]:
        return [f"x{j}" for j in range(self.n_columns)]

    @property
    def formula(self) -> str:
        return "y ~ " + " + ".join(self.columns) + ENDINGS[self.kind]

    def scaled(self, scale: float) -> "Workload":
        count = max(round(self.count * scale), 10) if self.kind == "absorbed" else self.count
        return self._replace(n_rows=max(round(self.n_rows * scale), 1000), count=count)

    def tiny(self) -> "Workload":
        count = min(self.count, 2 if self.kind == "choice" else 4)
        return Workload(self.kind, 300, 2, min(self.size, 10), count)


WORKLOADS = {
    "ordinal": Workload("ordinal", 200_000, 20, count=5),
    "choice": Workload("choice", 500_000, 10, size=5, count=1),
    "absorbed": Workload("absorbed", 1_000_000, 5, size=20, count=1000),
    "mixed": Workload("mixed", 200_000, 5, size=40),
    "ordinal/20-levels": Workload("ordinal", 100_000, 10, count=20),
    "ordinal/small": Workload("ordinal", 2000, 5, count=3),
    "choice/pairs": Workload("choice", 200_000, 5, size=2, count=1),
    "choice/large-strata": Workload("choice", 200_000, 5, size=500, count=1),
    "choice/several-events": Workload("choice", 100_000, 5, size=20, count=6),
    "absorbed/large-groups": Workload("absorbed", 300_000, 5, size=5000, count=20),
    "absorbed/tiny-groups": Workload("absorbed", 300_000, 5, size=4, count=100),
    "absorbed/poorly-connected": Workload("absorbed", 200_000, 5, size=20, count=500, reach=3),
    "mixed/large-groups": Workload("mixed", 200_000, 5, size=10_000),
    "mixed/tiny-groups": Workload("mixed", 100_000, 5, size=3),
}


class Timing(NamedTuple):
    seconds: float
    log_likelihood: float
    estimate: np.ndarray
    std_error: np.ndarray


def simulate(w: Workload) -> pd.DataFrame:
    """Standard normal columns and effects, with the rows in no order."""
    rng = np.random.default_rng(0)
    n_groups = max(w.n_rows // w.size, 5) if w.size else w.n_rows
    n = n_groups * w.size if w.kind == "choice" else w.n_rows
    X = rng.normal(size=(n, w.n_columns))
    frame = pd.DataFrame(X, columns=w.columns)
    latent = X @ rng.normal(0, w.n_columns**-0.5, w.n_columns)
    if w.kind == "ordinal":
        return frame.assign(y=pd.qcut(latent + rng.logistic(size=n), w.count, labels=False))
    g = frame["g"] = rng.permutation(n) % n_groups
    if w.kind == "choice":
        ranks = pd.Series(latent + rng.gumbel(size=n)).groupby(g).rank(ascending=False)
        return frame.assign(y=(ranks <= w.count).astype(int))
    latent += rng.normal(size=n_groups)[g]
    if w.kind == "absorbed":
        lowest = g * w.count // n_groups if w.reach else 0
        h = frame["h"] = lowest + rng.integers(w.reach or w.count, size=n)
        latent += rng.normal(size=h.max() + 1)[h]
    return frame.assign(y=(latent + rng.logistic(size=n) > 0).astype(int))


def ours(w: Workload) -> tuple[float, Timing]:
    """The first call's time, and the warm one's."""
    from jaxlogreg import fit_formula

    def call(w: Workload, frame: pd.DataFrame) -> tuple[Any, pd.DataFrame]:
        options = {"family": "ordinal"} if w.kind == "ordinal" else {}
        model = fit_formula(w.formula, frame, **options)
        return model, model.table()

    call(w.tiny(), simulate(w.tiny()))
    run = partial(call, w, simulate(w))
    first, (model, table) = timed(run)
    numbers = table[["estimate", "std_error"]].to_numpy().T
    return first, Timing(warm_time(run), float(model.log_likelihood), *numbers)


def r_peer(w: Workload, tol: float) -> Timing:
    frame = simulate(w)
    with tempfile.NamedTemporaryFile() as file:
        frame.to_numpy(float).T.tofile(file.name)
        script = str(Path(__file__).with_suffix(".R"))
        text = turns.output(["Rscript", script, file.name, w.kind, w.formula, str(tol), *frame])
    numbers = np.array(text.replace("NA", "nan").split(), float)
    return Timing(*numbers[:2], *numbers[2:].reshape(2, -1))


def gpboost_peer(w: Workload, tol: float) -> Timing:
    from gpboost import GPModel, register_logger

    def call() -> tuple[float, np.ndarray]:
        model = GPModel("bernoulli_logit", group_data=g, num_parallel_threads=2)
        model.fit(y, X, params={"delta_rel_conv": tol})
        numbers = model.get_coef(std_err=True, format_pandas=False)
        return -model.get_current_neg_log_likelihood(), numbers

    register_logger(logging.Logger("GPBoost", logging.ERROR))  # the check judges convergence
    frame = simulate(w)
    X = np.column_stack([np.ones(len(frame)), frame[w.columns]])
    g, y = frame["g"].to_numpy(), frame["y"].to_numpy(float)
    log_likelihood, numbers = call()
    return Timing(warm_time(call), log_likelihood, *numbers)


def peer(w: Workload, tol: float) -> Timing:
    return turns.in_fresh_process(gpboost_peer, w, tol) if w.kind == "mixed" else r_peer(w, tol)


def distance(answer: Timing, best: Timing) -> tuple[float, float]:
    """In the units of `FAULTY_GAP` and `FAULTY_SHIFT`."""
    shifts = np.array([answer.estimate - best.estimate, answer.std_error - best.std_error])
    gap = abs(answer.log_likelihood / best.log_likelihood - 1)
    return gap, np.abs(shifts / best.std_error).max()


def is_accurate(answer: Timing, best: Timing) -> bool:
    gap, shift = distance(answer, best)
    return gap <= FAULTY_GAP and shift <= FAULTY_SHIFT


def compare(w: Workload, rounds: int, has_peer: bool) -> tuple[list[str], bool]:
    """A row's cells, and whether our answer failed its check against the peer's tightest."""
    if has_peer:
        best = peer(w, TOLERANCES[-1])
        accurate = (tol for tol in TOLERANCES[:-1] if is_accurate(peer(w, tol), best))
        tol = next(accurate, TOLERANCES[-1])
    first = warm = theirs = np.inf
    for _ in range(rounds):
        seconds, answer = turns.in_fresh_process(ours, w)
        first, warm = min(first, seconds), min(warm, answer.seconds)
        if has_peer:
            theirs = min(theirs, peer(w, tol).seconds)
    if not has_peer:
        return [report.duration(first), "", report.duration(warm), "", "", "", "", ""], False
    # GPBoost maximises Laplace's approximation, so its optimum is not ours.
    has_failed = w.kind != "mixed" and not is_accurate(answer, best)
    cells = []
    for seconds in (first, warm):
        cells += [
            report.duration(seconds),
            "**failed**" if has_failed else report.ratio(theirs, seconds),
        ]
    cells += [f"{PEERS[w.kind]}, tol {tol:.0e}", report.duration(theirs)]
    return cells + [f"{value:.0e}" for value in distance(answer, best)], has_failed


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.families", description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of rows")
    options = turns.parse(parser, list(WORKLOADS))
    print(report.header([*report.COLUMNS, "Log-likelihoods apart", "Estimates apart, in errors"]))
    failures = 0
    for name in options.jobs:
        w = WORKLOADS[name].scaled(options.scale)
        is_installed = find_spec("gpboost") if w.kind == "mixed" else shutil.which("Rscript")
        cells, has_failed = compare(w, options.rounds, bool(is_installed) and not options.only)
        print(report.line([f"`{name}`", *cells]), flush=True)
        failures += has_failed
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
