"""`jaxlogreg compare`."""

import warnings
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import jaxlogreg as jlr
from jaxlogreg.cli import terminal
from jaxlogreg.cli.options import Columns, Errors, Reading, check_options
from jaxlogreg.cli.outputs import check_outputs
from jaxlogreg.cli.training import read_rows, with_labels
lazy from jaxlogreg.fitting.single import fit_dataset
lazy from jaxlogreg.results.model import Model
lazy from jaxlogreg.solvers.rules import SOLVERS, check_solver


def run(
    file: str,
    columns: Columns,
    reading: Reading,
    options: dict[str, Any],
    solvers: list[str] | None,
    report: Path | None,
    as_json: bool,
) -> None:
    names = [name.strip() for text in solvers or SOLVERS for name in text.split(",") if name]
    for name in names:
        check_solver(name, None)
    check_options(columns, options)
    check_outputs([report], [file])
    if report:  # A missing library shows before the work.
        from jaxlogreg.cli.report import write_comparison
    records, models = [], {}
    with terminal.progress("Reading") as say:
        rows = read_rows(file, columns, reading, Errors())
        options = with_labels(options, columns, rows.labels)
        say("Fitting")
        # This fit checks and encodes the data, so that the solvers' times leave that out.
        start = perf_counter()
        first = rows.fit(jlr.fit, **options, keep_iterates=bool(report))
        spent = {"auto": perf_counter() - start}
        for name in names:
            say(f"Running {name}")
            try:
                models[name], record = _timed(first, name, spent.get(name))
            except ValueError as refusal:
                terminal.tell(f"{name} does not apply. {refusal}")
                record = dict.fromkeys(("n_iter", "seconds", "compile_seconds", "cost"))
                record |= {"status": "not_applicable", "converged": False}
            records.append({"solver": name} | record)
        if report:
            say("Drawing")
            write_comparison(report, file, table_rows(records), models)
    if as_json:
        terminal.show_json({"solvers": records})
    else:
        terminal.show(terminal.aligned(table_rows(records)))


def _timed(first: Model, solver: str, cold: float | None) -> tuple[Model, dict[str, Any]]:
    """What the first run takes longer than the best later one is its start-up."""
    assert first.data is not None
    settings, seconds = replace(first.settings, solver=solver), [cold] if cold else []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jlr.ConvergenceWarning)
        warnings.simplefilter("ignore", jlr.SeparationWarning)
        while len(seconds) < 2 or (len(seconds) < 6 and sum(seconds[1:]) < 0.2):
            start = perf_counter()
            model = fit_dataset(first.data, settings)
            seconds.append(perf_counter() - start)
    return model, {
        "n_iter": model.n_iter,
        "seconds": min(seconds[1:]),
        "compile_seconds": max(seconds[0] - min(seconds[1:]), 0.0),
        "cost": model.cost,
        "status": model.status,
        "converged": model.converged,
    }


def table_rows(records: list[dict[str, Any]]) -> list[list[str]]:
    rows = [["Solver", "Iterations", "Time (ms)", "Start-up (ms)", "Cost", "Status"]]
    for record in records:
        cells = [""] * 4
        if record["cost"] is not None:
            cells = [
                f"{record['n_iter']:,}",
                f"{1000 * record['seconds']:,.1f}",
                f"{1000 * record['compile_seconds']:,.0f}",
                f"{record['cost']:#.9g}",
            ]
        rows.append([record["solver"], *cells, record["status"]])
    return rows
