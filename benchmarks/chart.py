"""Draw the ratios in a result file: python -m benchmarks.chart RESULTS.json CHART.svg"""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from benchmarks import report

FASTER, SLOWER = "#0072b2", "#d55e00"
PANELS = {"First call": "first", "Warm": "seconds"}


def draw(rows: list[dict[str, Any]]) -> Figure:
    """A bar for each workload on which both sides were timed and accurate, in the file's order."""
    timed = [
        row
        for row in rows
        if all((row.get(side) or {}).get("fault") == "" for side in ("ours", "fastest"))
    ]
    if not timed:
        raise ValueError("no workload has a time for both sides")
    names = [row["workload"] for row in timed]
    figure = Figure((9, 1 + 0.24 * len(timed)), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, (title, key) in zip(panels, PANELS.items(), strict=True):
        ratios = [row["fastest"]["seconds"] / row["ours"][key] for row in timed]
        colours = [FASTER if value >= 1 else SLOWER for value in ratios]
        bars = axes.barh(names, [value - 1 for value in ratios], 0.7, left=1, color=colours)
        axes.bar_label(bars, [report.ratio(value, 1) for value in ratios], padding=3, size="small")
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=title, xlabel="Fastest peer's warm time over ours")
        axes.set(xscale="log", ylim=(len(timed) - 0.5, -0.5))
        axes.xaxis.set_major_formatter("{x:g}×")
        axes.minorticks_off()
        axes.use_sticky_edges = False
        axes.margins(x=0.22)
        axes.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "jaxlogreg"}):
        chart = draw(json.loads(Path(sys.argv[1]).read_text()))
        chart.savefig(sys.argv[2], metadata={"Date": None, "Creator": None})
