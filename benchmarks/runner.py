"""Times a workload's two sides in turns, and remembers what need not be found twice."""

import contextlib
import hashlib
import inspect
import json
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.data import NoPublicData
from benchmarks.peers import PEERS
from benchmarks.problem import Problem
from benchmarks.turns import NO_DISK_CACHE, ROOT
from benchmarks.worker import Finding
from benchmarks.workloads import WORKLOADS

DEFAULT_CACHE = Path(tempfile.gettempdir(), f"jaxlogreg-benchmarks-{os.getuid()}")
TOO_SLOW = "abandoned as too slow"
INACCURATE = "never accurate enough"
# The search does not time its trials in turns, so its close calls are decided again in round one.
CLOSE, MOST_FINALISTS = 1.5, 3


def recipe(make: Any, seen: frozenset[str] = frozenset()) -> str:
    """The source of a function that makes data, of those that it names, and its arguments."""
    if isinstance(make, partial):
        return recipe(make.func) + repr((make.args, make.keywords))
    source, module = inspect.getsource(make), vars(inspect.getmodule(make))
    seen |= {make.__name__}
    named = (module.get(name) for name in sorted(set(re.findall(r"(\w+)\(", source)) - seen))
    ours = (own for own in named if getattr(own, "__module__", "").startswith("benchmarks."))
    # A new field of `Problem` leaves the data as it is.
    return source + "".join(recipe(own, seen) for own in ours if own is not Problem)


def finalists(trials: dict[str, list[Finding]]) -> list[Finding]:
    """The accurate trials that came close to the best, the best first."""
    accurate = [t | {"peer": peer} for peer, own in trials.items() for t in own if not t["fault"]]
    accurate.sort(key=lambda trial: trial["seconds"])
    return [t for t in accurate[:MOST_FINALISTS] if t["seconds"] <= CLOSE * accurate[0]["seconds"]]


def best_of_ours(rounds: list[Finding]) -> Finding:
    """Each time at its best. One wrong answer spoils them all."""
    if failed := [finding for finding in rounds if finding["fault"]]:
        return failed[0]
    best = {
        key: min(finding.get(key, math.inf) for finding in rounds)
        for key in ("first", "plain", "compiled")
        if key in rounds[0]
    }
    warm = min(best["plain"], best.get("compiled", math.inf))
    return best | {"seconds": warm, "gap": max(f["gap"] for f in rounds), "fault": ""}


def best_of_peers(timings: list[Finding]) -> Finding:
    return min(timings, key=lambda timing: math.inf if timing["fault"] else timing["seconds"])


@dataclass
class Runner:
    cache: Path = DEFAULT_CACHE
    scale: float = 1.0
    peer_python: str = sys.executable
    only: str | None = None  # "ours", "peers" or "search"
    retune: bool = False
    rounds: int = 3
    compile: bool = True

    def run(self, name: str) -> dict[str, Any]:
        workload = WORKLOADS[name]
        row: dict[str, Any] = {"workload": name}
        try:
            folder = self.prepare(name)
        except NoPublicData as reason:
            return row | {"skipped": str(reason)}
        if self.only != "ours":
            row["peers"] = self.search(name, folder)
        rivals = finalists(row.get("peers", {}))
        if self.only == "search":
            return row | {"fastest": rivals[0] if rivals else None}

        ours, theirs, compile = [], [], self.compile
        for _ in range(self.rounds):
            if self.only != "peers":
                ours.append(self.time("ours", folder, call=workload.call, compile=compile))
                best = row["ours"] = best_of_ours(ours)
                # Compiling takes seconds in each round, so it is dropped once it has clearly lost.
                compile = "compiled" in best and best["compiled"] < CLOSE * best["plain"]
            for rival in rivals:
                chosen = {key: rival[key] for key in ("peer", "settings")}
                theirs.append(chosen | self.time(rival["peer"], folder, settings=rival["settings"]))
            if rivals:
                row["fastest"] = best_of_peers(theirs)
                rivals = [row["fastest"]]
        return row | {"rounds": {"ours": ours, "peers": theirs}}

    def folder(self, name: str, make: Callable[[float], Any]) -> Path:
        version = hashlib.sha256(recipe(make).encode()).hexdigest()[:8]
        return self.cache.resolve() / f"{name.replace('/', '-')}@{self.scale:g}-{version}"

    def prepare(self, name: str, make: Callable[[float], Any] | None = None) -> Path:
        """The cache folder of a workload, or of what `make` gives, with the data in it."""
        make = make or WORKLOADS[name].make
        folder = self.folder(name, make)
        if not (folder / "data").exists():
            problem = make(self.scale)
            folder.mkdir(parents=True, exist_ok=True)
            staging = Path(tempfile.mkdtemp(dir=folder))
            problem.save(staging)
            staging.rename(folder / "data")
        return folder

    def search(self, name: str, folder: Path) -> dict[str, list[Finding]]:
        """Each peer's accurate trials, or why it has none. They are kept in the cache."""
        workload, file = WORKLOADS[name], folder / "search.json"
        trials = json.loads(file.read_text()) if file.exists() and not self.retune else {}
        for peer in workload.peers.split():
            # A peer that was missing or that crashed gets another chance.
            if peer not in trials or trials[peer][0]["fault"] not in ("", TOO_SLOW, INACCURATE):
                best = min((trial["seconds"] for trial in finalists(trials)), default=math.inf)
                limit = min(2 * best, workload.patience)
                trials[peer] = self.tune(peer, folder, workload.stride, limit)
                file.write_text(json.dumps(trials))
        return trials

    def tune(self, peer: str, folder: Path, stride: int, limit: float) -> list[Finding]:
        findings, ending = self.launch(peer, folder, stride=stride, limit=limit)
        if accurate := [finding for finding in findings if not finding["fault"]]:
            return accurate
        if findings and "seconds" not in findings[-1]:
            return findings[-1:]
        return [{"fault": ending or INACCURATE}]

    def time(self, contender: str, folder: Path, **request: Any) -> Finding:
        findings, ending = self.launch(contender, folder, **request)
        return findings[0] if findings else {"fault": ending}

    def launch(self, contender: str, folder: Path, **request: Any) -> tuple[list[Finding], str]:
        """A worker's findings, and why it ended early if it did."""
        apart = contender in PEERS and PEERS[contender].apart
        python = self.peer_python if apart else sys.executable
        with tempfile.NamedTemporaryFile("r") as output:
            request |= {"contender": contender, "folder": str(folder), "output": output.name}
            command = [python, "-m", "benchmarks.worker", json.dumps(request)]
            worker = subprocess.Popen(
                command,
                cwd=ROOT,
                env=os.environ | NO_DISK_CACHE,
                stdout=sys.stderr,
                start_new_session=True,
            )
            try:
                code = worker.wait()
            finally:
                # A pool or an R process left behind would slow the next contender.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(worker.pid, signal.SIGKILL)
            findings = [json.loads(line) for line in output]
        return findings, {0: "", -signal.SIGALRM: TOO_SLOW}.get(code, f"crashed, status {code}")
