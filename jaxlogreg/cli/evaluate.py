"""`jaxlogreg evaluate`."""

from pathlib import Path

import jaxlogreg as jlr
from jaxlogreg.cli import terminal
from jaxlogreg.cli.new_rows import NewRows, why_unscored
from jaxlogreg.cli.options import Reading
from jaxlogreg.cli.outcomes import Outcomes, scores_as_text


def run(
    model_file: Path,
    file: str,
    reading: Reading,
    threshold: float,
    target: str | None,
    as_json: bool,
) -> None:
    model = jlr.load(model_file)
    rows = NewRows(model, file, reading.read_options(), target)
    parts, n_read = [], 0
    with terminal.progress("Scoring") as say:
        for chunk in rows.chunks(with_truth=True):
            parts.append(Outcomes.of_rows(model, chunk.X, chunk.frame, rows.target))
            n_read += len(chunk.frame)
            say(f"Scored {n_read:,} rows")
        found = Outcomes.joined(parts).scores(threshold)
    if (weights := model.schema.columns.get("weights")) and weights not in chunk.frame.columns:
        terminal.tell(f"The file has no column {weights!r}, so every row has weight 1.")
    if n_dropped := n_read - found["n_rows"]:
        dropped = f"Left out {n_dropped:,} of {n_read:,} rows for missing values."
        terminal.tell(dropped + why_unscored(model))
    if as_json:
        terminal.show_json(found | {"n_dropped": n_dropped})
    else:
        terminal.show(scores_as_text(model, found))
