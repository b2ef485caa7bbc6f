"""The runner's results as Markdown."""

from collections.abc import Iterable
from typing import Any

from benchmarks.peers import PEERS
from benchmarks.reference import RESOLUTION

COLUMNS = ["Workload", "Ours", "First call", "Cost gap", "Fastest peer", "Its time", "Ratio"]
COLUMNS += ["Target"]


def line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def header(columns: list[str]) -> str:
    return line(columns) + "\n" + "|---" * len(columns) + "|"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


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
    ours, peer, target = row.get("ours", {}), row.get("fastest") or {}, row["target"]
    gap = f"{max(ours['gap'], RESOLUTION):.0e}" if "gap" in ours else ""
    if ours.get("fault"):
        gap = f"{gap} **failed: {ours['fault']}**".strip()
    ratio = ""
    if ours.get("fault") == "" and peer.get("fault") == "":
        speedup = peer["seconds"] / ours["seconds"]
        ratio = f"{speedup:.1f}×" + (" (missed)" if target and speedup < target else "")
    goal = f"{target}×" if target else ""
    if most := row.get("most_seconds"):
        goal = duration(most) + " (missed)" * (ours.get("seconds", 0) > most)
    return line(
        [
            f"`{row['workload']}`",
            "skipped" if "skipped" in row else duration(ours.get("seconds")),
            duration(ours.get("first")),
            gap,
            describe(peer) if peer else "",
            duration(peer.get("seconds")),
            ratio,
            goal,
        ]
    )


def notes(rows: list[dict[str, Any]]) -> str:
    """What was left out and why, with the workloads that it applies to."""
    where: dict[str, list[str]] = {}
    for row in rows:
        reasons = [f"Skipped, {row['skipped']}"] if "skipped" in row else []
        trials = row.get("peers", {}).items()
        reasons += [f"{PEERS[peer].title} {t['fault']}" for peer, t in trials if t["fault"]]
        for reason in reasons:
            where.setdefault(reason, []).append(f"`{row['workload']}`")
    return "\n".join(f"- {reason}: {', '.join(names)}" for reason, names in where.items())
