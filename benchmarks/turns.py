"""Takes measures in turns, because a machine's speed can change from minute to minute."""

import argparse
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
NO_DISK_CACHE = {"JAX_ENABLE_COMPILATION_CACHE": "false"}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse(parser: argparse.ArgumentParser, jobs: Sequence[str] = ()) -> argparse.Namespace:
    """Adds the options that the scripts share. `n_sides` is 1 without the peer, and else 2."""
    add = parser.add_argument
    if jobs:
        add("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(jobs)}; by default all")
    add("--rounds", type=positive, default=5, help="turns for each side; its best counts")
    add("--only", choices=["ours"], help="do not time the peer")
    options = parser.parse_args()
    options.n_sides = 1 if options.only else 2
    if jobs:
        options.jobs = options.jobs or jobs
        if unknown := set(options.jobs) - set(jobs):
            parser.error(f"no job {min(unknown)!r}")
    return options


def in_turns(measures: Sequence[Callable[[], float]], rounds: int) -> list[float]:
    """The least that each measure gives."""
    times = [[measure() for measure in measures] for _ in range(rounds)]
    return [min(own) for own in zip(*times, strict=True)]


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    os.environ.update(NO_DISK_CACHE)
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def output(command: Sequence[str]) -> str:
    """What a fresh process prints."""
    environment = os.environ | NO_DISK_CACHE
    # Installed packages come with their bytecode, and a checkout needs to write its own.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    return subprocess.check_output(command, cwd=ROOT, env=environment, text=True)


def process_time(command: Sequence[str]) -> float:
    start = time.perf_counter()
    output(command)
    return time.perf_counter() - start
