"""From a file and the options that pick its columns to the arguments of a fit."""

import importlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import polars as pl

import jaxlogreg as jlr
from jaxlogreg.cli import terminal
from jaxlogreg.cli.groups import as_ids
from jaxlogreg.cli.options import Columns, Errors, Reading, number
from jaxlogreg.cli.selection import Selection, select
from jaxlogreg.tabular import files
lazy from jaxlogreg.inference.robust import with_default
lazy from jaxlogreg.results.model import Model


@dataclass(frozen=True)
class TableRows:
    """Rows that have every value that the fit needs. They are those complete in `source`."""

    frame: pl.DataFrame
    selection: Selection
    n_dropped: int = 0
    source: pl.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, chosen: np.ndarray) -> TableRows:
        return replace(self, frame=self.frame.filter(chosen), source=None)

    @property
    def X(self) -> pl.DataFrame:
        """Columns that a formula names only to remove them were not read, and are empty."""
        present = self.frame.to_dict()
        for name in present.keys() & self.selection.text:
            present[name] = present[name].cast(pl.Categorical)
        empty = pl.repeat(None, len(self), eager=True)
        return pl.DataFrame({name: present.get(name, empty) for name in self.selection.features})

    @property
    def labels(self) -> pl.Series | None:
        """The target, where it is a column of classes."""
        target = self.selection.target
        return None if target is None or "trials" in self.selection.roles else self.frame[target]

    @property
    def target(self) -> str | None:
        return self.selection.target

    @property
    def weights(self) -> np.ndarray | None:
        name = self.selection.roles.get("weights")
        return None if name is None else self.frame[name].to_numpy().astype(float)

    @property
    def units(self) -> np.ndarray | None:
        """Codes from 0 for the rows that stay together: the first clusters, or else strata."""
        chosen, groups = self.selection, self.selection.groups
        if chosen.clusters:  # Their labels may start anew in each of a survey's strata.
            return self._codes([chosen.clusters[0], *filter(None, [chosen.survey_strata])])
        return self._codes(groups.columns[0]) if groups and groups.kind == "strata" else None

    def _codes(self, names: Iterable[str]) -> np.ndarray:
        parts = [self.frame[name].alias(str(index)) for index, name in enumerate(names)]
        return pl.DataFrame(parts).to_struct().rank("dense").to_numpy() - 1

    def check_clusters(self, holds_out: bool) -> None:
        groups, clusters = self.selection.groups, self.selection.clusters
        if self.selection.survey_strata and len(clusters) > 1:
            raise ValueError(
                "With --survey-strata, --cluster is one column: the first-stage units."
            )
        if groups is None:
            return
        for own, cluster in product(groups.columns, clusters):
            is_nested = self._codes(own).max() == self._codes([*own, cluster]).max()
            if groups.kind != "absorb" and not is_nested:
                raise ValueError(
                    f"Each group of {':'.join(own)!r} must lie within one --cluster, but some "
                    f"have several values of {cluster!r}."
                )
            if groups.kind == "absorb" and is_nested and holds_out and cluster == clusters[0]:
                raise ValueError(
                    "--test-share holds out each --cluster whole, so the effects of "
                    f"{':'.join(own)!r} would be unknown: leave out one of the two options."
                )

    def with_errors(self, model: Model, cov: str | None) -> Model:
        """The model, with the errors that were asked for as those that it gives unasked."""
        chosen, frame, fitted = self.selection, self.frame, model
        if chosen.survey_strata and self.source is not None and model.data is not None:
            # A survey's units count even if their rows were left out.
            frame = self.source
            kept = np.flatnonzero(_is_complete(frame, chosen))
            fitted = replace(model, data=replace(model.data, kept=kept))
        clusters = [frame[name] for name in chosen.clusters] or None
        strata = frame[chosen.survey_strata] if chosen.survey_strata else None
        return replace(model, statistics=with_default(fitted, cov, clusters, strata))

    def call(self, function: Callable[..., Any], **options: Any) -> Any:
        """Call `fit`, `fit_cv` or `fit_path` on these rows."""
        chosen = self.selection
        if chosen.formula:
            function = jlr.fit_formula if function is jlr.fit else function
            options.update(chosen.roles)
            return function(chosen.formula, self.X, **options)
        per_row = {role: self.frame[name] for role, name in chosen.roles.items()}
        return function(self.X, self.frame[str(chosen.target)], **per_row, **options)

    def fit(self, function: Callable[..., Model], **options: Any) -> Model:
        return with_origin(self.call(function, **options), self.selection, self.n_dropped)


@dataclass(frozen=True)
class LibsvmRows:
    X: Any
    labels: pl.Series
    first_index: int
    n_dropped = 0
    weights = units = None
    target = "label"

    @property
    def frame(self) -> pl.DataFrame:
        return self.labels.to_frame(self.target)

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, chosen: np.ndarray) -> LibsvmRows:
        return LibsvmRows(self.X[chosen], self.labels.filter(chosen), self.first_index)

    def check_clusters(self, holds_out: bool) -> None:
        """There are none."""

    def with_errors(self, model: Model, cov: str | None) -> Model:
        return replace(model, statistics=with_default(model, cov, None))

    def call(self, function: Callable[..., Any], **options: Any) -> Any:
        return function(self.X, self.labels, **options)

    def fit(self, function: Callable[..., Model], **options: Any) -> Model:
        model = self.call(function, **options)
        return replace(model, schema=replace(model.schema, first_index=self.first_index))


Rows = TableRows | LibsvmRows


def with_origin(model: Model, selection: Selection, n_dropped: int) -> Model:
    """The model, knowing what `fit_formula` would have told it of the file."""
    if not selection.formula:
        schema = replace(model.schema, target=selection.target, columns=selection.roles)
        model = replace(model, schema=schema)
    if model.data is not None:
        model = replace(model, data=replace(model.data, schema=model.schema, n_dropped=n_dropped))
    if known := model.statistics:
        counts = np.full_like(known.n_dropped, n_dropped)
        model = replace(model, statistics=replace(known, n_dropped=counts))
    if model.classes.dtype.kind == "f":  # Chunks hold all numbers as floats.
        model = replace(model, classes=model.classes.astype(np.int64))
    return model


def read_rows(file: str, columns: Columns, reading: Reading, errors: Errors) -> Rows:
    options = reading.read_options()
    if files.file_format(file, options) == "libsvm":
        if errors.cluster or errors.survey_strata or replace(columns, event=None) != Columns():
            raise ValueError(
                "LIBSVM text has one label and no named columns: leave out the options that name "
                "columns, or pass --format csv if the file is a table."
            )
        X, y = files.read_libsvm(file, first_index=0)
        first_index = int(X.indices.all())
        return LibsvmRows(X[:, first_index:], pl.Series(y), first_index)
    selection = select(files.column_names(file, options), columns, errors, reading.keeps_gaps)
    # Polars parses while JAX loads. The reader is loaded already, so the two share no import.
    with ThreadPoolExecutor(1) as thread:
        loading = thread.submit(importlib.import_module, "jaxlogreg.public")
        frame = files.read_table(file, options, **selection.reading)
    loading.result()
    frame = frame.with_columns(as_ids(frame[name]) for name in selection.ids)
    rows = complete_rows(frame, selection)
    required = frame[selection.required]
    if not len(rows):
        gaps = max(required, key=pl.Series.null_count)
        raise ValueError(
            f"Every row lacks a value: {gaps.name!r} is missing in {gaps.null_count():,} of "
            f"{len(frame):,}. Leave it out with --drop."
        )
    if rows.n_dropped:
        counts = sorted(((c.null_count(), c.name) for c in required if c.has_nulls()), reverse=True)
        where = ", ".join(f"{count:,} in {name!r}" for count, name in counts[:5])
        terminal.tell(
            f"Left out {rows.n_dropped:,} of {len(frame):,} rows for missing values: {where}."
        )
    if not (columns.features or columns.formula):
        _point_out_row_numbers(frame, selection)
    return rows


def _point_out_row_numbers(frame: pl.DataFrame, selection: Selection) -> None:
    for name in selection.features:
        column = frame[name].alias("")
        if (
            column.dtype.is_integer()
            and len(column) >= 50
            and all(
                (part.diff().slice(1) == 1).all(ignore_nulls=False)
                for part in (column.head(), column)
            )
        ):
            terminal.tell(f"{name!r} counts the rows. If it is an id, pass --drop {name!r}.")


def _is_complete(frame: pl.DataFrame, selection: Selection) -> np.ndarray:
    found = np.ones(len(frame), bool)
    for column in filter(pl.Series.has_nulls, frame[selection.required]):
        found &= column.is_not_null().to_numpy()
    return found


def complete_rows(frame: pl.DataFrame, selection: Selection) -> TableRows:
    is_complete = _is_complete(frame, selection)
    kept = frame if is_complete.all() else frame.filter(is_complete)
    if selection.order:
        kept = kept.with_columns(_ranked(kept[str(selection.target)], selection.order))
    source = frame if selection.survey_strata else None
    return TableRows(kept, selection, len(frame) - len(kept), source)


def _ranked(labels: pl.Series, order: list[str]) -> pl.Series:
    for label in sorted(set(labels.unique()) - set(order)):
        raise ValueError(f"{labels.name!r} has the label {label!r}, which --order does not list.")
    return labels.alias("").cast(pl.Enum(order)).alias(labels.name)


@dataclass
class StreamedRows:
    """Rows that come in chunks, as often as they are asked for."""

    frames: Iterable[pl.DataFrame]
    selection: Selection
    n_dropped: int = 0

    def __iter__(self) -> Iterator[TableRows]:
        n_rows = n_dropped = 0
        for frame in self.frames:
            rows = complete_rows(frame, self.selection)
            n_rows, n_dropped = n_rows + len(rows), n_dropped + rows.n_dropped
            if len(rows):
                yield rows
        if not n_rows:
            raise ValueError("The file has no row with every value that the fit needs.")
        self.n_dropped = n_dropped


@contextmanager
def stream_rows(file: str, columns: Columns, reading: Reading) -> Iterator[StreamedRows]:
    options = reading.read_options()
    chosen = select(files.column_names(file, options), columns, Errors(), reading.keeps_gaps)
    with files.spooled(files.read_chunks(file, options, **chosen.reading)) as frames:
        yield StreamedRows(frames, chosen)


def with_labels(
    options: dict[str, Any], columns: Columns, labels: pl.Series | None
) -> dict[str, Any]:
    """The options of a fit, with the classes that were typed as the target's own labels."""
    found = options | ({"event": _label(columns.event, labels)} if columns.event else {})
    if typed := options.get("class_weight"):
        found["class_weight"] = "balanced" if typed == ["balanced"] else _weights(typed, labels)
    return found


def _weights(typed: list[str], labels: pl.Series | None) -> dict[Any, float]:
    """Labels that hold commas come one to an option."""
    parts = [part for own in typed for part in (own.split(",") if own.count("=") > 1 else [own])]
    pairs = [part.rpartition("=") for part in parts]
    if not all(label for label, _, _ in pairs):
        raise ValueError("--class-weight must be balanced, or like yes=5 or low=1,high=3.")
    return {_label(key.strip(), labels): number(own, "--class-weight") for key, _, own in pairs}


def _label(typed: str, labels: pl.Series | None) -> Any:
    """What a typed class means in a column of this type."""
    if labels is None or labels.dtype == pl.Boolean:
        return {"true": True, "1": True, "false": False, "0": False}.get(typed.lower(), typed)
    if not labels.dtype.is_numeric():
        return files.Spellings(labels.unique()).tidy(pl.Series([typed]))[0]
    value = pl.Series([typed]).cast(pl.Float64, strict=False)[0]
    return typed if value is None else value
