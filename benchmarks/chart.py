"""Draw the ratios in a result file: python -m benchmarks.chart RESULTS.json CHART.svg"""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

FASTER, SLOWER = "#0072b2", "#d55e00"
TICKS = [0.25, 1, 4, 16]


def draw(rows: list[dict[str, Any]]) -> Figure:
    timed = [row for row in rows if row.get("fastest") and not row["ours"]["fault"]]
    panels = {
        "Workloads": [row for row in timed if not set(row["workload"]) & {":", "/"}],
        "Sweep": [row for row in timed if "/" in row["workload"]],
    }
    figure = Figure((9, 6), layout="constrained")
    for axes, (title, own) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        ratios = sorted(
            (row["fastest"]["seconds"] / row["ours"]["seconds"], row["workload"], row["target"])
            for row in own
        )
        names = [name.removeprefix("sweep/") for _, name, _ in ratios]
        colours = [FASTER if ratio >= 1 else SLOWER for ratio, _, _ in ratios]
        axes.barh(names, [ratio - 1 for ratio, _, _ in ratios], 0.7, left=1, color=colours)
        axes.plot([target for _, _, target in ratios], names, "k|", markersize=11, label="target")
        axes.set(title=title, xscale="log", xlabel="Fastest peer's time over ours")
        axes.set_xticks(TICKS, [f"{tick:g}×" for tick in TICKS])
        axes.minorticks_off()
        axes.margins(y=0.01)
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    return figure


if __name__ == "__main__":
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "jaxlogreg"}):
        chart = draw(json.loads(Path(sys.argv[1]).read_text()))
        chart.savefig(sys.argv[2], metadata={"Date": None, "Creator": None})
