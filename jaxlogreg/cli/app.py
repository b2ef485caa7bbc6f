"""The commands, their options and their help."""

from pathlib import Path
from typing import Annotated
lazy from importlib.metadata import version

import typer

from jaxlogreg.cli.options import (
    AsJson,
    Columns,
    Errors,
    Objective,
    Reading,
    Text,
    Texts,
    Threshold,
    Tuning,
    Unseen,
    given,
    option,
    with_groups,
)
lazy from jaxlogreg.cli.compare import run as run_compare
lazy from jaxlogreg.cli.evaluate import run as run_evaluate
lazy from jaxlogreg.cli.fit import FitRequest
lazy from jaxlogreg.cli.predict import run as run_predict

NOT_CONVERGED = 3

DataFile = Annotated[
    str, typer.Argument(metavar="FILE", help="CSV, Parquet, xlsx or LIBSVM; - is standard input.")
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `fit --save`.")]
Report = Annotated[Path | None, option("PAGE.html", "Write a page with tables and pictures.")]
Target = Annotated[Text, option("COLUMN", "The true classes, if the model does not name them.")]

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print("jaxlogreg", version("jaxlogreg"))
        raise typer.Exit


@app.callback()
def jaxlogreg(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Logistic regression, from a data file to a report.

    \b
    Examples:
      jaxlogreg fit loans.csv --target default --save loans.model --report loans.html
      jaxlogreg predict loans.model applicants.csv --output decisions.csv
    """


@app.command()
@with_groups
def fit(
    *,
    file: DataFile,
    columns: Columns,
    solver: Annotated[Text, option("S", "auto, gd, newton, cg, newton-cg, bfgs or lbfgs.")] = None,
    learning_rate: Annotated[float | None, option("RATE", "A fixed step for --solver gd.")] = None,
    firth: Annotated[bool, option(None, "Firth's bias reduction.", "--firth")] = False,
    tuning: Tuning,
    objective: Objective,
    errors: Errors,
    test_share: Annotated[float | None, option("SHARE", "Hold out and score such rows.")] = None,
    seed: Annotated[int, option("N", "Decides the held-out rows and the folds.")] = 0,
    stream: Annotated[bool, option(None, "Never hold the whole file.", "--stream")] = False,
    save: Annotated[Path | None, option("MODEL", "Write the model to a file.")] = None,
    report: Report = None,
    as_json: AsJson = False,
    reading: Reading,
) -> None:
    """Fit a model and print its summary.

    \b
    Examples:
      jaxlogreg fit loans.csv --target default
      jaxlogreg fit loans.csv --target default --features balance,income --report loans.html
      jaxlogreg fit loans.csv --formula "default ~ balance + I(age^2) + housing" --cov HC3
      jaxlogreg fit loans.csv --target default --cv 5 --test-share 0.2 --save loans.model
      jaxlogreg fit loans.csv --target default --missing indicate --min-level-count 20
      jaxlogreg fit survey.csv --target rating --family ordinal --order low,mid,high
      jaxlogreg fit wards.csv --formula "died ~ age + (1 | hospital)"
      jaxlogreg fit exams.txt --target last --solver newton --json
    """
    method = {"solver": solver, "learning_rate": learning_rate, "firth": firth or None}
    options = objective.options(reading) | given(method)
    request = FitRequest(
        options, errors, given(vars(tuning)), test_share, seed, stream, save, report, as_json
    )
    if not request.run(file, columns, reading):
        raise typer.Exit(NOT_CONVERGED)


@app.command()
@with_groups
def predict(
    *,
    model: ModelFile,
    file: DataFile,
    output: Annotated[Path | None, option("FILE", "Write the CSV here.", "--output", "-o")] = None,
    keep: Annotated[Texts, option("A,B", "Columns to copy into the output.")] = None,
    threshold: Threshold = 0.5,
    unseen: Unseen = "error",
    target: Target = None,
    reading: Reading,
) -> None:
    """Write each row's class and probabilities as CSV.

    \b
    Examples:
      jaxlogreg predict loans.model applicants.csv --keep id --output decisions.csv
      cat applicants.csv | jaxlogreg predict loans.model - --threshold 0.2
    """
    run_predict(model, file, reading, output, keep, threshold, target, unseen)


@app.command()
@with_groups
def evaluate(
    *,
    model: ModelFile,
    file: DataFile,
    threshold: Threshold = 0.5,
    false_positive_cost: Annotated[float | None, option("C", "What a false alarm costs.")] = None,
    false_negative_cost: Annotated[float | None, option("C", "What a missed event costs.")] = None,
    bins: Annotated[int, typer.Option(min=1, metavar="N", help="Groups for calibration.")] = 10,
    unseen: Unseen = "error",
    target: Target = None,
    as_json: AsJson = False,
    reading: Reading,
) -> None:
    """Score a model on rows whose classes are known.

    \b
    Examples:
      jaxlogreg evaluate loans.model next-year.csv --threshold 0.2
      jaxlogreg evaluate loans.model next-year.csv --false-negative-cost 5
    """
    costs = given({"false_positive": false_positive_cost, "false_negative": false_negative_cost})
    run_evaluate(model, file, reading, threshold, costs or None, bins, target, unseen, as_json)


@app.command()
@with_groups
def compare(
    *,
    file: DataFile,
    columns: Columns,
    solvers: Annotated[Texts, option("A,B", "Only these solvers.")] = None,
    objective: Objective,
    report: Report = None,
    as_json: AsJson = False,
    reading: Reading,
) -> None:
    """Run every solver on the same data.

    \b
    Example:
      jaxlogreg compare loans.csv --target default --report solvers.html
    """
    run_compare(file, columns, reading, objective.options(reading), solvers, report, as_json)
