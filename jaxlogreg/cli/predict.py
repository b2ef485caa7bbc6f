"""`jaxlogreg predict`."""

import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import polars as pl

import jaxlogreg as jlr
from jaxlogreg.cli import terminal
from jaxlogreg.cli.new_rows import Chunk, NewRows, predictors, why_unscored
from jaxlogreg.cli.options import Reading
from jaxlogreg.cli.outputs import check_outputs
from jaxlogreg.cli.selection import listed_columns
from jaxlogreg.results.evaluation import class_names
from jaxlogreg.results.model import Model
from jaxlogreg.results.storage.atomic import replacing
from jaxlogreg.tabular.files import carried_name
from jaxlogreg.tabular.files.names import distinct_names

_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"


def run(
    model_file: Path,
    file: str,
    reading: Reading,
    output: Path | None,
    keep: list[str] | None,
    threshold: float,
    target: str | None,
    unseen: str,
) -> None:
    output = None if output == Path("-") else output
    check_outputs([output], [model_file, file])
    if output and output.suffix.lower() in (".xlsx", ".parquet", ".gz", ".bz2", ".xz", ".json"):
        raise ValueError(f"Predictions are written as CSV: name the file {output.stem}.csv.")
    separator = "\t" if output and output.suffix.lower() == ".tsv" else ","
    model = jlr.load(model_file)
    rows = NewRows(model, file, reading.read_options(), target)
    kept = listed_columns(rows.names, keep)
    chances = [f"p_{name}" for name in class_names(model.classes)]
    names = distinct_names([*kept, "predicted", *chances])
    header = pl.DataFrame([[name] for name in as_cells(pl.Series(names))], orient="col")
    n_rows = n_blank = 0
    with (
        replacing(output) if output else nullcontext(sys.stdout.buffer) as stream,
        terminal.progress("Predicting", wanted=bool(output) or not sys.stdout.isatty()) as say,
    ):
        for chunk in rows.chunks(kept):
            table = predictions(model, chunk, kept, threshold, unseen)
            for part in [table] if n_rows else [header, table]:
                stream.write(part.write_csv(include_header=False, separator=separator).encode())
            n_rows, n_blank = n_rows + len(table), n_blank + table[:, -1].null_count()
            say(f"Predicted {n_rows:,} rows")
        if not n_rows:
            stream.write(header.write_csv(include_header=False, separator=separator).encode())
        stream.flush()
    if n_blank:
        blank = f"{n_blank:,} of {n_rows:,} rows lack a value and have no prediction."
        terminal.tell(blank + why_unscored(model, unseen))


def predictions(
    model: Model, chunk: Chunk, kept: list[str], threshold: float, unseen: str
) -> pl.DataFrame:
    eta = predictors(model, chunk.X, chunk.frame, unseen)
    chances = model.family.probabilities(eta)
    index = pl.Series(model.family.class_indices(eta, threshold))
    index = index.set(pl.Series(np.isnan(chances[:, 0])), None)
    columns = [as_cells(chunk.frame[carried_name(name)]) for name in kept]
    columns.append(as_cells(pl.Series(class_names(model.classes))).gather(index))
    columns += [pl.Series(column, nan_to_null=True) for column in chances.T]
    return pl.DataFrame({str(position): column for position, column in enumerate(columns)})


def as_cells(texts: pl.Series) -> pl.Series:
    """Text that a spreadsheet will not run as a formula, nor a terminal as a command."""
    text = pl.first().str.replace_all(_CONTROL, "\ufffd")
    is_formula = text.str.contains(r"^\s*[-=+@]") & ~text.str.contains(
        r"^\s*[-+][\d.,]*([eE][-+]?\d+)?\s*$"
    )
    return texts.to_frame().select(pl.when(is_formula).then("'" + text).otherwise(text)).to_series()
