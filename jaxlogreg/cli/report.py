"""One HTML page that needs no other file."""

from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from jaxlogreg.cli import pictures
from jaxlogreg.cli.findings import Findings
from jaxlogreg.extras import import_extra
from jaxlogreg.inference.display import printable
from jaxlogreg.results.evaluation import evaluate
from jaxlogreg.results.model import Model
from jaxlogreg.results.storage.atomic import replacing

jinja2 = import_extra("jinja2", "A report")


class Table(NamedTuple):
    """The first `n_labels` cells of a row name it. A `wide` table takes the whole page's width."""

    heading: str
    rows: Any
    has_header: bool = False
    wide: bool = False
    n_labels: int = 1


def write_fit(path: Path, file: str, found: Findings) -> None:
    summary, target = found.summary, found.model.schema.target
    tables = [
        Table("Model", summary.about),
        Table("Fit", summary.measures),
        Table("Coefficients", summary.cells, True, True, summary.n_labels),
    ]
    if outcomes := found.test or found.training:
        shown = evaluate(outcomes, found.model.classes).tables()
        which = "held-out" if found.test else "fitted"
        tables.append(Table(f"Scores on the {which} rows", shown["Scores"]))
        if rows := shown.get("Confusion matrix"):
            tables.append(Table("Confusion matrix", rows, True, len(found.model.classes) > 4))
    title = f"{summary.title}: {target}" if target else summary.title
    _write(path, title, file, summary.notes, tables, pictures.of_fit(found))


def write_comparison(
    path: Path, file: str, rows: list[list[str]], models: dict[str, Model]
) -> None:
    tables = [Table("Results", rows, True, True)]
    _write(path, "Solvers compared", file, [], tables, pictures.of_comparison(models))


def _write(
    path: Path,
    title: str,
    file: str,
    notes: list[str],
    tables: list[Table],
    drawings: Iterator[pictures.Picture],
) -> None:
    environment = jinja2.Environment(
        autoescape=True,
        finalize=lambda value: printable(str(value)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.from_string((files(__package__) / "report.html").read_text("utf-8"))
    page = template.render(
        title=title,
        source="standard input" if file == "-" else Path(file).name,
        notes=notes,
        tables=tables,
        images=list(pictures.as_images(drawings)),
    )
    with replacing(path) as stream:
        stream.write(page.encode(errors="replace"))
