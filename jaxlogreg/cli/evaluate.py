"""`jaxlogreg evaluate`."""

from pathlib import Path

import jaxlogreg as jlr
from jaxlogreg.cli import outcomes, terminal
from jaxlogreg.cli.new_rows import NewRows, why_unscored
from jaxlogreg.cli.options import Reading
from jaxlogreg.results.evaluation import evaluate, read_costs
from jaxlogreg.results.outcomes import Outcomes


def run(
    model_file: Path,
    file: str,
    reading: Reading,
    threshold: float,
    costs: dict[str, float] | None,
    bins: int,
    target: str | None,
    unseen: str,
    as_json: bool,
) -> None:
    model = jlr.load(model_file)
    if costs:  # before the file is read
        read_costs(costs, model.is_binary)
    rows = NewRows(model, file, reading.read_options(), target)
    parts, n_read = [], 0
    with terminal.progress("Scoring") as say:
        for chunk in rows.chunks(with_truth=True):
            if rows.has_truth(chunk):
                parts.append(outcomes.of_rows(model, chunk.X, chunk.frame, rows.target, unseen))
            n_read += len(chunk.frame)
            say(f"Scored {n_read:,} rows")
        found = evaluate(Outcomes.joined(parts), model.classes, threshold, costs, bins, n_read)
    if (weights := model.schema.columns.get("weights")) and weights not in chunk.frame.columns:
        terminal.tell(f"The file has no column {weights!r}, so every row has weight 1.")
    if found.n_dropped:
        dropped = f"Left out {found.n_dropped:,} of {n_read:,} rows for missing values."
        terminal.tell(dropped + why_unscored(model, unseen))
    if as_json:
        terminal.show_json(found.to_dict())
    else:
        terminal.show(str(found))
