"""Time jaxlogreg and its fastest peer in turns, at equal accuracy, and print a Markdown table."""

import argparse
import fnmatch
import json
import os
import sys
from pathlib import Path

from benchmarks import report
from benchmarks.runner import DEFAULT_CACHE, Runner
from benchmarks.turns import positive
from benchmarks.workloads import WORKLOADS


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, epilog="Workloads: " + ", ".join(WORKLOADS)
    )
    add = parser.add_argument
    add("patterns", nargs="*", metavar="WORKLOAD", help="a name, or a pattern such as 'tall:*'")
    add("--no-variants", action="store_true", help="leave out the names with a colon")
    add("--only", choices=["ours", "peers", "search"], help="one side, or the search for settings")
    add("--rounds", type=positive, default=3, help="turns for each side; its best counts")
    add("--no-compile", action="store_true", help="do not try compile=True for the warm time")
    add("--peer-python", default=sys.executable, type=os.path.abspath, help="for `bench-apart`")
    add("--retune", action="store_true", help="search the peers' settings again")
    add("--scale", type=float, default=1.0, help="share of the full size, for a trial run")
    add("--cache", type=Path, default=DEFAULT_CACHE, help="for data, optima and settings")
    add("--json", type=Path, metavar="FILE", help="also write all results to this file")
    options = parser.parse_args()

    names = []
    for pattern in options.patterns or ["*"]:
        names += fnmatch.filter(WORKLOADS, pattern) or parser.error(f"no workload {pattern!r}")
    names = [name for name in dict.fromkeys(names) if not (options.no_variants and ":" in name)]
    runner = Runner(
        options.cache,
        options.scale,
        options.peer_python,
        options.only,
        options.retune,
        options.rounds,
        compile=not options.no_compile,
    )

    rows = []
    print(report.header(report.COLUMNS), flush=True)
    for name in names:
        rows.append(runner.run(name))
        print(report.table_row(rows[-1]), flush=True)
        if options.json:
            options.json.write_text(json.dumps(rows, indent=1))
    print("\n" + report.notes(rows))
    return any(row.get("ours", {}).get("fault") for row in rows)


if __name__ == "__main__":
    sys.exit(main())
