"""The runner's results as Markdown."""

import math
from collections.abc import Iterable
from typing import Any

from benchmarks.peers import PEERS

COLUMNS = ["Workload", "First call", "Ratio", "Warm", "Ratio", "Fastest peer", "Its time"]


def line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def header(columns: list[str]) -> str:
    return line(columns) + "\n" + "|---" * len(columns) + "|"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def ratio(theirs: float, ours: float) -> str:
    """The peer's time over ours."""
    value = theirs / ours
    return f"{value:.0f}×" if value >= 9.95 else f"{value:#.2g}×"


def describe(timing: dict[str, Any]) -> str:
    parts = [PEERS[timing["peer"]].title]
    if settings := timing.get("settings"):
        threads, processes = settings["threads"], settings["processes"]
        parts.append(f"tol {settings['tol']:.0e}")
        if processes > 1:
            parts.append(f"{processes} processes")
        else:
            parts.append("1 thread" if threads == 1 else f"{threads} threads")
        if settings["to_float64"]:
            parts.append("converted to float64")
        if settings["stride"] > 1:
            parts.append(f"scaled up from 1 model in {settings['stride']}")
    if timing["fault"]:
        parts.append(f"**failed: {timing['fault']}**")
    return ", ".join(parts)


def table_row(row: dict[str, Any]) -> str:
    ours, peer = row.get("ours", {}), row.get("fastest") or {}
    cells = ["skipped" if "skipped" in row else "", "", "", ""]
    if ours.get("fault"):
        cells[0] = f"**failed: {ours['fault']}**"
    elif ours:
        times = ours["first"], ours["seconds"]
        cells[::2] = map(duration, times)
        if peer.get("fault") == "":
            cells[1::2] = (ratio(peer["seconds"], seconds) for seconds in times)
    theirs = [describe(peer) if peer else "", duration(peer.get("seconds"))]
    return line([f"`{row['workload']}`", *cells, *theirs])


def pair_row(name: str, ours: float, theirs: float | None = None) -> str:
    return line([name, duration(ours), duration(theirs), ratio(theirs, ours) if theirs else ""])


def notes(rows: list[dict[str, Any]]) -> str:
    """What the table does not show, with the workloads that it applies to."""
    where: dict[str, list[str]] = {}
    for row in rows:
        reasons = [f"Skipped, {row['skipped']}"] if "skipped" in row else []
        ours = row.get("ours", {})
        if ours.get("compiled", math.inf) < ours.get("plain", 0):
            reasons.append("The warm time is with `compile=True`")
        faults = {peer: trials[0]["fault"] for peer, trials in row.get("peers", {}).items()}
        reasons += [f"{PEERS[peer].title} {fault}" for peer, fault in faults.items() if fault]
        for reason in reasons:
            where.setdefault(reason, []).append(f"`{row['workload']}`")
    return "\n".join(f"- {reason}: {', '.join(names)}" for reason, names in where.items())
