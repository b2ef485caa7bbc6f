"""Runs a workload's contenders one after another, and remembers what need not be found twice."""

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

from benchmarks import gpu
from benchmarks.data import NoPublicData
from benchmarks.peers import PEERS
from benchmarks.problem import Problem
from benchmarks.worker import LONG_CALL, Finding
from benchmarks.workloads import WORKLOADS

PACKAGE = Path(__file__).parent
DEFAULT_CACHE = Path(tempfile.gettempdir(), f"jaxlogreg-benchmarks-{os.getuid()}")
TOO_SLOW = "abandoned, over twice the best time"
INACCURATE = "never accurate enough"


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


@dataclass
class Runner:
    cache: Path = DEFAULT_CACHE
    scale: float = 1.0
    peer_python: str = sys.executable
    only: str | None = None
    retune: bool = False

    def run(self, name: str) -> dict[str, Any]:
        workload = WORKLOADS[name]
        row: dict[str, Any] = {"workload": name, "target": workload.target}
        row["most_seconds"] = workload.most_seconds
        if workload.needs_card and not gpu.has_card():
            return row | {"skipped": "JAX finds no GPU"}
        try:
            folder = self.prepare(name)
        except NoPublicData as reason:
            return row | {"skipped": str(reason)}
        if self.only != "peers":
            findings, ending = self.launch("ours", folder, call=workload.call)
            row["ours"] = findings[0] if findings else {"fault": ending}
        if self.only != "ours":
            row["peers"], row["fastest"] = self.race(name, folder)
        return row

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

    def race(self, name: str, folder: Path) -> tuple[dict[str, Finding], Finding | None]:
        """Each peer's best trial, and a fresh timing of the fastest."""
        workload, file = WORKLOADS[name], folder / "peers.json"
        remembered = json.loads(file.read_text()) if file.exists() and not self.retune else {}
        trials = dict(remembered)
        for peer in workload.peers.split():
            if peer not in trials:
                best = min((t["seconds"] for t in trials.values() if not t["fault"]), default=None)
                trials[peer] = self.tune(peer, folder, workload.stride, best)
        # A peer that was missing or that crashed gets another chance next time.
        settled = {p: t for p, t in trials.items() if t["fault"] in ("", TOO_SLOW, INACCURATE)}
        file.write_text(json.dumps(settled))

        accurate = [peer for peer, trial in trials.items() if not trial["fault"]]
        if not accurate:
            return trials, None
        winner = min(accurate, key=lambda peer: trials[peer]["seconds"])
        timing = trials[winner]
        if winner in remembered or timing["seconds"] / workload.stride < LONG_CALL:
            findings, ending = self.launch(winner, folder, settings=timing["settings"])
            timing = findings[0] if findings else {"fault": ending}
        return trials, timing | {"peer": winner}

    def tune(self, peer: str, folder: Path, stride: int, best: float | None) -> Finding:
        limit = 2 * best if best else math.inf
        findings, ending = self.launch(peer, folder, stride=stride, limit=limit)
        accurate = [finding for finding in findings if not finding["fault"]]
        if accurate:
            return min(accurate, key=lambda finding: finding["seconds"])
        if findings and "seconds" not in findings[-1]:
            return findings[-1]
        return {"fault": ending or INACCURATE}

    def launch(self, contender: str, folder: Path, **request: Any) -> tuple[list[Finding], str]:
        """A worker's findings, and why it ended early if it did."""
        apart = contender in PEERS and PEERS[contender].apart
        python = self.peer_python if apart else sys.executable
        with tempfile.NamedTemporaryFile("r") as output:
            request |= {"contender": contender, "folder": str(folder), "output": output.name}
            command = [python, "-m", "benchmarks.worker", json.dumps(request)]
            # scikit-learn takes a GPU's arrays only if SciPy starts with this.
            array_api = {"SCIPY_ARRAY_API": "1"} if contender.startswith("gpu-") else {}
            worker = subprocess.Popen(
                command,
                cwd=PACKAGE.parent,
                env=os.environ | array_api,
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
