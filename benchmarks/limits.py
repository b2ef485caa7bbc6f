"""Measure the limits on memory and compilation, each in a fresh process. Linux only."""

import argparse
import multiprocessing
import re
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxlogreg as jlr
from benchmarks import data, large, report
from benchmarks.ours import JOBS
from benchmarks.problem import Problem
from benchmarks.runner import Runner
from benchmarks.worker import timed, warm_time
from jaxlogreg.tabular.files import read_chunks

LARGE = {"parquet": large.parquet, "square-sparse": large.square_sparse}


def data_folder(name: str, scale: float) -> Path:
    return Runner(scale=scale).prepare(name, LARGE.get(name)) / "data"


def load(name: str, scale: float) -> Problem:
    return Problem.load(data_folder(name, scale))


def resident_bytes(field: str) -> int:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024


def added_bytes(call: Callable[[], Any]) -> int:
    """The peak resident memory during a first call, over what a tiny fit has already taken."""
    JOBS["binary"](data.dense(200, 5, 0.5, 1)).call()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_bytes("VmRSS")
    call()
    return resident_bytes("VmHWM") - before


def memory_over_input(name: str, scale: float) -> float:
    problem = load(name, scale)
    return added_bytes(JOBS[problem.job](problem).call) / problem.X.nbytes


def sparse_memory_over_input(name: str, scale: float) -> float:
    """Counting the input itself."""
    problem = load(name, scale)
    size = problem.X.data.nbytes + problem.X.indices.nbytes + problem.X.indptr.nbytes
    return 1 + added_bytes(JOBS[problem.job](problem).call) / size


def streamed_passes(name: str, scale: float, n_files: int = 10) -> int:
    """Fit the first files, with standard errors."""
    files, n_passes = sorted(data_folder(name, scale).glob("*.parquet"))[:n_files], 0

    def chunks() -> Iterator[tuple[Any, Any]]:
        nonlocal n_passes
        n_passes += 1
        return ((frame.drop("y"), frame["y"]) for frame in read_chunks(files))

    if not np.isfinite(jlr.fit_stream(chunks).table()["std_error"]).all():
        raise RuntimeError("the streamed fit has no standard errors")
    return n_passes


def streamed_peak_gigabytes(name: str, scale: float) -> float:
    """Of the whole process."""
    streamed_passes(name, scale)
    return resident_bytes("VmHWM") / 1e9


def streamed_tenfold_time(name: str, scale: float) -> float:
    tenth, whole = (partial(streamed_passes, name, scale, n_files) for n_files in (1, 10))
    tenth()
    return timed(whole)[0] / timed(tenth)[0]


def gigabytes_added(name: str, scale: float) -> float:
    problem = load(name, scale)
    return added_bytes(JOBS[problem.job](problem).call) / 1e9


def tenfold_time(name: str, scale: float) -> float:
    problems = load(name, scale), load(name, scale / 10)
    calls = [JOBS[problem.job](problem).call for problem in problems]
    for call in calls:
        call()
    return warm_time(calls[0]) / warm_time(calls[1])


def first_call_surplus(name: str, scale: float) -> float:
    call = JOBS["binary"](load(name, scale)).call
    return timed(call)[0] - warm_time(call)


def watch_compilations() -> list[str]:
    """A list that grows by one entry whenever XLA compiles a program."""
    compiled: list[str] = []

    def listen(event: str, duration_secs: float, **details: Any) -> None:
        if event == "/jax/core/compile/backend_compile_duration":
            compiled.append(details["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(listen)
    jax.jit(lambda x: x + 1)(0)
    if not compiled:
        raise RuntimeError("this version of JAX does not report its compilations")
    compiled.clear()
    return compiled


def compiled_for_new_values(name: str, scale: float) -> int:
    problem, compiled = load(name, scale), watch_compilations()
    fit = partial(jlr.fit, problem.X, problem.y, alpha=1.0)
    fit()
    compiled.clear()
    jlr.fit(problem.X[::-1] * 2 + 1, 1 - problem.y[::-1], alpha=1.0)
    fit(alpha=3.0)
    fit(tol=1e-7)
    fit(max_iter=77)
    return len(compiled)


def compiled_for_row_counts(name: str, scale: float) -> int:
    problem, compiled = data.dense(20_000, 10, 0.5, 1), watch_compilations()
    for n in np.linspace(100, 20_000, data.scaled(200, scale, 10)).astype(int):
        jlr.fit(problem.X[:n], problem.y[:n], alpha=1.0)
    return len(compiled)


# What is measured, how, on which workload, at how many times its size, and the limit.
LIMITS: list[tuple[str, Callable[[str, float], float], str, int, float]] = [
    *[
        ("Added memory over X's size", memory_over_input, name, 1, 0.25)
        for name in ("tall", "tall:fortran", "tall:float32", "wide")
    ],
    ("Time over that of a tenth of the rows", tenfold_time, "tall", 1, 10),
    *[
        ("First call less a warm one, s", first_call_surplus, name, 1, 1)
        for name in ("small", "medium", "tall", "wide")
    ],
    *[
        ("Programs compiled for new values", compiled_for_new_values, name, 1, 0)
        for name in ("small", "medium", "tall")
    ],
    ("Programs compiled for 200 row counts", compiled_for_row_counts, "", 1, 5),
    ("Added memory for 100,000 models, GB", gigabytes_added, "many", 10, 1),
    ("Time of 100,000 models over 10,000", tenfold_time, "many", 10, 11),
    ("Added memory for a formula fit and table, GB", gigabytes_added, "flights-glum", 1, 1),
    ("Sparse fit: memory over the input's size", sparse_memory_over_input, "square-sparse", 1, 4),
    ("Stream: peak memory, GB", streamed_peak_gigabytes, "parquet", 1, 1.5),
    ("Stream: passes", streamed_passes, "parquet", 1, 6),
    ("Stream: time over that of a tenth of the rows", streamed_tenfold_time, "parquet", 1, 11),
]


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.limits", description=__doc__)
    parser.add_argument("words", nargs="?", default="", help="only the lines with these words")
    parser.add_argument("--scale", type=float, default=1.0, help="share of the full size")
    options = parser.parse_args()

    missed = False
    print(report.header(["Measure", "Workload", "Found", "Limit"]))
    for title, measure, name, size, limit in LIMITS:
        if options.words.lower() not in title.lower():
            continue
        try:
            if name:  # made here, so that no freed memory lies about in the measuring process
                data_folder(name, size * options.scale)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                value = process.submit(measure, name, size * options.scale).result()
            found = f"{value:.3g}" + (" (missed)" if value > limit else "")
            missed |= value > limit
        except data.NoPublicData as reason:
            found = f"skipped, {reason}"
        print(report.line([title, name and f"`{name}`", found, f"{limit:g}"]), flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main())
