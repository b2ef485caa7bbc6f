"""Options that several commands share, in groups."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from typing import Annotated, Any, Literal

import typer

lazy from jaxlogreg.tabular.files import ReadOptions


def option(metavar: str | None, help: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, show_default=False)


INDICATE = "indicate"
"""As a value of --missing, this is the option of `jaxlogreg.fit`, and not a cell."""

Text = str | None
Texts = list[str] | None
AsJson = Annotated[bool, option(None, "Print one JSON object.", "--json")]
Threshold = Annotated[
    float,
    typer.Option(
        min=0, max=1, metavar="P", help="Predict the event from this probability upwards."
    ),
]
Unseen = Annotated[
    Literal["error", "missing"],
    typer.Option(help="Whether a level that is new to the model is an error, or a missing value."),
]


@dataclass(frozen=True)
class Columns:
    target: Annotated[Text, option("COLUMN", "What to predict: a name, a position or last.")] = None
    features: Annotated[Texts, option("A,B", "Columns to use; by default all others.")] = None
    drop: Annotated[Texts, option("A,B", "Columns to leave out.")] = None
    formula: Annotated[Text, option("F", "As in R, in place of --target and --features.")] = None
    text: Annotated[Texts, option("A,B", "Columns of numbers that stand for categories.")] = None
    weights: Annotated[Text, option("COLUMN", "Each row's weight; whole numbers count.")] = None
    trials: Annotated[Text, option("COLUMN", "The target counts successes out of these.")] = None
    offset: Annotated[Text, option("COLUMN", "Added to the linear predictor.")] = None
    event: Annotated[Text, option("LABEL", "The class to model; by default the last.")] = None
    order: Annotated[Texts, option("LOW,HIGH", "An ordinal target's labels, lowest first.")] = None


@dataclass(frozen=True)
class Objective:
    """Arguments of `jaxlogreg.fit`, under their own names."""

    family: Annotated[Text, option("NAME", "Such as probit, cloglog or ordinal.")] = None
    alpha: Annotated[float | None, option("A", "The strength of the penalty, 1/C.")] = None
    l1_ratio: Annotated[Text, option("R", "0 is ridge (the default), 1 lasso; with --cv, A,B.")] = (
        None
    )
    standardize: Annotated[
        bool | None, option(None, "Penalise in standard deviations.", "--standardize")
    ] = None
    fit_intercept: Annotated[
        bool | None, option(None, "Fit an intercept (the default).", "--intercept/--no-intercept")
    ] = None
    multiclass: Annotated[Text, option("KIND", "softmax (the default) or ovr.")] = None
    weight_kind: Annotated[Text, option("KIND", "frequency or sampling.")] = None
    class_weight: Annotated[Texts, option("LABEL=W", "Classes' weights, or balanced.")] = None
    min_level_count: Annotated[int | None, option("N", "Pool levels with fewer rows.")] = None
    max_iter: Annotated[int | None, option("N", "The most iterations.")] = None
    tol: Annotated[float | None, option("T", "The cost's allowed relative excess.")] = None
    device: Annotated[Text, option("NAME", "Where to fit: cpu, gpu or gpu:1.")] = None
    compile: Annotated[
        bool | None, option(None, "Force or forbid a compiled loop.", "--compile/--no-compile")
    ] = None

    def options(self, reading: Reading) -> dict[str, Any]:
        """Class weights stay as typed, until the labels' type is known."""
        found = given(vars(self)) | ({"missing": INDICATE} if reading.keeps_gaps else {})
        if self.l1_ratio is not None:
            ratios = [number(own, "--l1-ratio") for own in self.l1_ratio.split(",")]
            found["l1_ratio"] = ratios if len(ratios) > 1 else ratios[0]
        return found


@dataclass(frozen=True)
class Tuning:
    """Arguments of `jaxlogreg.fit_cv`."""

    cv: Annotated[int | None, option("FOLDS", "Choose alpha by cross-validation.")] = None
    scoring: Annotated[Text, option("NAME", "By log_loss (the default), brier, auc, ...")] = None
    one_standard_error: Annotated[
        bool | None, option(None, "Take the largest alpha near the best.", "--one-standard-error")
    ] = None

    def __post_init__(self) -> None:
        for name in given(vars(self)) if self.cv is None else ():
            raise ValueError(f"--{name.replace('_', '-')} applies to cross-validation: pass --cv.")


@dataclass(frozen=True)
class Errors:
    cov: Annotated[Text, option("KIND", "Standard errors: classical, or HC0 to HC3.")] = None
    cluster: Annotated[Texts, option("A,B", "Cluster the standard errors by these.")] = None
    survey_strata: Annotated[Text, option("COLUMN", "The strata that a survey drew in.")] = None
    ci: Annotated[Text, option("KIND", "Intervals: wald or profile.")] = None
    level: Annotated[float | None, option("P", "Their level; by default 0.95.")] = None

    def __post_init__(self) -> None:
        # The library checks these too, but only once the fit has been waited for.
        if self.cov not in (None, "classical", "HC0", "HC1", "HC2", "HC3"):
            raise ValueError(f"--cov must be classical, HC0, HC1, HC2 or HC3, not {self.cov!r}.")
        if self.ci not in (None, "wald", "profile"):
            raise ValueError(f"--ci must be wald or profile, not {self.ci!r}.")
        if self.level is not None and not 0 < self.level < 1:
            raise ValueError(f"--level must be between 0 and 1, not {self.level:g}.")


@dataclass(frozen=True)
class Reading:
    separator: Annotated[Text, option("CHAR", "What separates the fields, or tab.")] = None
    decimal: Annotated[Text, option("CHAR", "The decimal mark: . (the default) or ,")] = None
    thousands: Annotated[Text, option("CHAR", "The mark in 48,200 or 48.200.")] = None
    encoding: Annotated[Text, option("NAME", "Such as cp1252; by default UTF-8.")] = None
    header: Annotated[
        bool | None, option(None, "Whether the table starts with names.", "--header/--no-header")
    ] = None
    sheet: Annotated[Text, option("NAME", "A workbook's sheet, or its position.")] = None
    format: Annotated[Text, option("KIND", "csv, tsv, parquet, xlsx or libsvm.")] = None
    missing: Annotated[
        Texts,
        option(
            "WORD", "A cell that means missing; repeat for more. Or indicate: fit rows with gaps."
        ),
    ] = None
    match_case: Annotated[
        bool | None, option(None, "Whether A and a are two labels.", "--match-case/--ignore-case")
    ] = None

    @property
    def keeps_gaps(self) -> bool:
        return INDICATE in (self.missing or ())

    def read_options(self) -> ReadOptions:
        cells = [word for word in self.missing or () if word != INDICATE]
        return ReadOptions(**given(vars(self) | {"missing": cells or None}))


def number(typed: str, name: str) -> float:
    try:
        return float(typed)
    except ValueError:
        raise ValueError(f"{name} needs a number, not {typed!r}.") from None


def check_options(columns: Columns, options: dict[str, Any]) -> None:
    if isinstance(options.get("l1_ratio"), list) and "cv" not in options:
        raise ValueError("Only `fit --cv` chooses among several values of --l1-ratio.")
    is_ordinal = options.get("family") == "ordinal"
    if columns.order and not is_ordinal:
        raise ValueError("--order ranks the classes of an ordinal model: pass --family ordinal.")
    for name in ("event", "trials") if is_ordinal else ():
        if getattr(columns, name):
            raise ValueError(f"--{name} does not apply to --family ordinal.")


def given(values: dict[str, Any]) -> dict[str, Any]:
    """What the user passed, so that the library's defaults hold for the rest."""
    return {name: value for name, value in values.items() if value is not None}


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each parameter that is a dataclass, and gather them again."""
    parameters, groups = [], {}
    for name, parameter in inspect.signature(command).parameters.items():
        kind: Any = parameter.annotation
        members = {name: parameter}
        if is_dataclass(parameter.annotation):
            members = dict(inspect.signature(kind).parameters)
            groups[name] = kind, list(members)
        parameters += [member.replace(kind=member.KEYWORD_ONLY) for member in members.values()]

    @functools.wraps(command)
    def flat(**values: Any) -> None:
        for name, (kind, fields) in groups.items():
            values[name] = kind(**{field: values.pop(field) for field in fields})
        command(**values)

    flat.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flat
