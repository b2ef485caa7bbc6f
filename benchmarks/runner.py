"""Runs a workload's contenders one after another, and remembers what need not be found twice."""

import contextlib
import hashlib
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.data import NoPublicData
from benchmarks.peers import PEERS
from benchmarks.worker import LONG_CALL, Finding
from benchmarks.workloads import WORKLOADS

PACKAGE = Path(__file__).parent
DEFAULT_CACHE = Path(tempfile.gettempdir(), f"jaxlogreg-benchmarks-{os.getuid()}")
TOO_SLOW = "abandoned, over twice the best time"
INACCURATE = "never accurate enough"


@dataclass
class Runner:
    cache: Path = DEFAULT_CACHE
    scale: float = 1.0
    peer_python: str = sys.executable
    only: str | None = None
    retune: bool = False

    def run(self, name: str) -> dict[str, Any]:
        row: dict[str, Any] = {"workload": name, "target": WORKLOADS[name].target}
        try:
            folder = self.prepare(name)
        except NoPublicData as reason:
            return row | {"skipped": str(reason)}
        if self.only != "peers":
            findings, ending = self.launch("ours", folder)
            row["ours"] = findings[0] if findings else {"fault": ending}
        if self.only != "ours":
            row["peers"], row["fastest"] = self.race(name, folder)
        return row

    def prepare(self, name: str) -> Path:
        """The workload's cache folder, with its data in it."""
        recipe = (PACKAGE / "data.py").read_bytes() + (PACKAGE / "workloads.py").read_bytes()
        version = hashlib.sha256(recipe).hexdigest()[:8]
        folder = self.cache.resolve() / version / f"{name}@{self.scale:g}"
        if not (folder / "data").exists():
            problem = WORKLOADS[name].make(self.scale)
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
            worker = subprocess.Popen(
                command, cwd=PACKAGE.parent, stdout=sys.stderr, start_new_session=True
            )
            try:
                code = worker.wait()
            finally:
                # A pool or an R process left behind would slow the next contender.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(worker.pid, signal.SIGKILL)
            findings = [json.loads(line) for line in output]
        return findings, {0: "", -signal.SIGALRM: TOO_SLOW}.get(code, f"crashed, status {code}")
