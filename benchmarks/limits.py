"""Measure memory, growth with size and compilation, each in a fresh process. Linux only."""

import argparse
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import polars as pl

from benchmarks import data, large, report, turns
from benchmarks.ours import JOBS
from benchmarks.problem import Problem
from benchmarks.runner import Runner
from benchmarks.worker import timed, warm_time
from jaxlogreg import fit, fit_stream

LARGE = {"parquet": large.parquet, "square-sparse": large.square_sparse}
KINDS: dict[str, dict[str, Any]] = {
    "binary": {},
    "softmax": {"multiclass": "softmax"},
    "ovr": {"multiclass": "ovr"},
    "firth": {"firth": True},
}


def data_folder(name: str, scale: float) -> Path:
    return Runner(scale=scale).prepare(name, LARGE.get(name)) / "data"


def load(name: str, scale: float) -> Problem:
    return Problem.load(data_folder(name, scale))


def resident_bytes(field: str) -> int:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024


def added_bytes(problem: Problem) -> int:
    """The peak resident memory during a first call, over what a tiny fit has already taken."""
    JOBS[problem.job](data.tiny(problem)).call()
    call = JOBS[problem.job](problem).call
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_bytes("VmRSS")
    call()
    return resident_bytes("VmHWM") - before


def memory_over_input(name: str, scale: float) -> float:
    problem = load(name, scale)
    return added_bytes(problem) / problem.X.nbytes


def sparse_memory_over_input(name: str, scale: float) -> float:
    """Counting the input itself."""
    problem = load(name, scale)
    size = problem.X.data.nbytes + problem.X.indices.nbytes + problem.X.indptr.nbytes
    return 1 + added_bytes(problem) / size


def streamed_passes(name: str, scale: float, n_files: int = 10) -> int:
    """Fit the first files, with standard errors."""
    files, n_passes = sorted(data_folder(name, scale).glob("*.parquet"))[:n_files], 0

    def chunks() -> Iterator[tuple[Any, Any]]:
        nonlocal n_passes
        n_passes += 1
        for file in map(pl.scan_parquet, files):
            for start in range(0, file.select(pl.len()).collect().item(), large.ROW_GROUP):
                frame = file.slice(start, large.ROW_GROUP).collect()
                yield frame.drop("y"), frame["y"]

    if not np.isfinite(fit_stream(chunks).table()["std_error"]).all():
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
    return added_bytes(load(name, scale)) / 1e9


def tenfold_time(name: str, scale: float) -> float:
    problems = load(name, scale), load(name, scale / 10)
    measures = [partial(warm_time, JOBS[problem.job](problem).call, 0.3) for problem in problems]
    whole, tenth = turns.in_turns(measures, 3)
    return whole / tenth


def fit_of_kind(kind: str, n: int, d: int, n_classes: int = 3) -> Callable[[], Any]:
    rng = np.random.default_rng(n)
    X = rng.standard_normal((n, d))
    k = n_classes if "multiclass" in KINDS[kind] else 2
    y = (X @ rng.normal(0, 0.5 / np.sqrt(d), (d, k)) + rng.gumbel(size=(n, k))).argmax(axis=1)
    return partial(fit, X, y, **KINDS[kind])


def start_up_seconds(kind: str, scale: float) -> float:
    call = fit_of_kind(kind, 90, 3)
    return timed(call)[0] - warm_time(call, 0.1)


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
    again = partial(fit, problem.X, problem.y, alpha=1.0)
    again()
    compiled.clear()
    fit(problem.X[::-1] * 2 + 1, 1 - problem.y[::-1], alpha=1.0)
    again(alpha=3.0)
    again(tol=1e-7)
    again(max_iter=77)
    return len(compiled)


def footprints(scale: float) -> tuple[dict[str, float], dict[str, float]]:
    """What the process holds after one fit of each kind, and after 200 more of other shapes."""
    rng, compiled = np.random.default_rng(0), watch_compilations()

    def study(kind: str, *shape: int) -> None:
        model = fit_of_kind(kind, *shape)()
        str(model.summary())
        model.marginal_effects()

    def footprint() -> dict[str, float]:
        return {
            "Programs compiled": len(compiled),
            "Resident memory, MB": resident_bytes("VmRSS") / 1e6,
            "Mapped regions": Path("/proc/self/maps").read_bytes().count(b"\n"),
        }

    for kind in KINDS:
        study(kind, 90, 3)
    start = footprint()
    rows = rng.permutation(np.geomspace(300, 20_000, data.scaled(200, scale, 4)).astype(int))
    for kind, n in zip(cycle(KINDS), rows):
        study(kind, n, rng.integers(2, 21), rng.integers(3, 7))
    return start, footprint()


class Measure(NamedTuple):
    title: str
    take: Callable[[str, float], float]
    names: str  # workloads, or keys of `LARGE` or `KINDS`
    size: int = 1  # times the workload's own


CHECKS = {
    "memory": [
        Measure(
            "Added memory over X's size", memory_over_input, "tall tall:fortran tall:float32 wide"
        )
    ],
    "rows": [Measure("Time over that of a tenth of the rows", tenfold_time, "tall")],
    "start-up": [
        Measure("A process's first fit less a warm one, s", start_up_seconds, " ".join(KINDS))
    ],
    "values": [
        Measure("Programs compiled for new values", compiled_for_new_values, "small medium tall")
    ],
    "batch": [
        Measure("Added memory for 100,000 models, GB", gigabytes_added, "many", 10),
        Measure("Time of 100,000 models over 10,000", tenfold_time, "many", 10),
    ],
    "formula": [Measure("Added memory for a fit and table, GB", gigabytes_added, "flights-glum")],
    "sparse": [Measure("Memory over the input's size", sparse_memory_over_input, "square-sparse")],
    "stream": [
        Measure("Stream: peak memory, GB", streamed_peak_gigabytes, "parquet"),
        Measure("Stream: passes", streamed_passes, "parquet"),
        Measure("Stream: time over that of a tenth of the rows", streamed_tenfold_time, "parquet"),
    ],
}


def found(measure: Measure, name: str, scale: float) -> str:
    try:
        if measure.take is not start_up_seconds:
            # Made here, so that no freed memory lies about in the measuring process.
            data_folder(name, measure.size * scale)
    except data.NoPublicData as reason:
        return f"skipped, {reason}"
    return f"{turns.in_fresh_process(measure.take, name, measure.size * scale):.3g}"


def main() -> None:
    known = [*CHECKS, "shapes"]
    parser = argparse.ArgumentParser("python -m benchmarks.limits", description=__doc__)
    add = parser.add_argument
    add("checks", nargs="*", metavar="CHECK", help=f"of {', '.join(known)}; by default all")
    add("--scale", type=float, default=1.0, help="share of the full size")
    options = parser.parse_args()
    checks = options.checks or known
    if unknown := set(checks) - set(known):
        parser.error(f"no check {min(unknown)!r}")

    if measures := [measure for check in checks for measure in CHECKS.get(check, [])]:
        print(report.header(["Measure", "Workload", "Found"]))
        for measure in measures:
            for name in measure.names.split():
                cells = [measure.title, f"`{name}`", found(measure, name, options.scale)]
                print(report.line(cells), flush=True)
        print()
    if "shapes" in checks:
        start, end = turns.in_fresh_process(footprints, options.scale)
        later = f"After {data.scaled(200, options.scale, 4)} more shapes"
        print(report.header(["Measure", "After one fit of each kind", later]))
        for title in start:
            print(report.line([title, f"{start[title]:,.0f}", f"{end[title]:,.0f}"]))


if __name__ == "__main__":
    main()
