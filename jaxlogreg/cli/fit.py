"""`jaxlogreg fit`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import jaxlogreg as jlr
from jaxlogreg.cli import terminal
from jaxlogreg.cli.options import Columns, Errors, Reading, check_options, given
from jaxlogreg.cli.outputs import check_outputs
from jaxlogreg.cli.training import (
    Rows,
    StreamedRows,
    read_rows,
    stream_rows,
    with_labels,
    with_origin,
)
lazy from jaxlogreg.cli.findings import Findings
lazy from jaxlogreg.cli.outcomes import of_rows, of_training
lazy from jaxlogreg.inference.statistics import has_errors
lazy from jaxlogreg.inputs.settings import Settings
lazy from jaxlogreg.inputs.weights import require_weight_kind, weight_kind
lazy from jaxlogreg.results.outcomes import Outcomes

_PER_ROW = ("weights", "offset")


@dataclass(frozen=True)
class FitRequest:
    """`options` go to the library's fit as they are, and `tuning` to `fit_cv`."""

    options: dict[str, Any]
    errors: Errors
    tuning: dict[str, Any]
    test_share: float | None
    seed: int
    stream: bool
    save: Path | None
    report: Path | None
    as_json: bool

    def __post_init__(self) -> None:
        if self.tuning and "alpha" in self.options:
            raise ValueError("--cv chooses alpha: leave out one of --cv and --alpha.")
        if "l1_ratio" in self.options and not self.tuning and "alpha" not in self.options:
            raise ValueError("--l1-ratio divides a penalty: also pass --alpha or --cv.")
        if self.test_share is not None and not 0 < self.test_share < 1:
            raise ValueError(f"--test-share must be between 0 and 1, not {self.test_share:g}.")
        if self.seed < 0:
            raise ValueError(f"--seed must be zero or more, not {self.seed}.")

    def run(self, file: str, columns: Columns, reading: Reading) -> bool:
        """Returns whether the fit finished."""
        check_options(columns, self.options | self.tuning)
        check_outputs([self.save, self.report], [file])
        if self.report:  # A missing library shows before the work.
            from jaxlogreg.cli.report import write_fit
        with terminal.progress("Reading") as say:
            fit = self._fit_streamed if self.stream else self._fit_in_memory
            found = fit(file, columns, reading, say)
            say("Computing the standard errors")
            result = found.record() if self.as_json else found.text()
            if self.save:
                found.model.save(self.save)
            if self.report:
                say("Drawing")
                write_fit(self.report, file, found)
        if isinstance(result, str):
            terminal.show(result)
        else:
            terminal.show_json(result)
        return found.is_finished

    def _require_weight_kind(self, parts: Iterable[Any]) -> None:
        """Ask before fitting. The first fraction settles it, so a stream is seldom read far."""
        settings, kinds = Settings(), set()
        for rows in () if self.options.keys() & {"weight_kind", "class_weight"} else parts:
            kinds.add(str(weight_kind(settings, rows.weights)))
            if "sampling" in kinds:
                return
        for kind in kinds:
            require_weight_kind(kind)

    def _fit_in_memory(self, file: str, columns: Columns, reading: Reading, say: Any) -> Findings:
        rows = read_rows(file, columns, reading, self.errors)
        options = with_labels(self.options, columns, rows.labels)
        rows.check_clusters(bool(self.test_share))
        held_out = None
        if self.test_share:
            is_held = hold_out(rows, self.test_share, self.seed)
            rows, held_out = rows.take(~is_held), rows.take(is_held)
        if columns.weights:
            self._require_weight_kind([rows])
        say(f"Fitting {len(rows):,} rows")
        path = None
        if not self.tuning:
            model = rows.fit(jlr.fit, **options)
        else:
            options.setdefault("l1_ratio", 0.0)
            groups = given({"groups": rows.units})
            model = rows.fit(jlr.fit_cv, seed=self.seed, **self.tuning, **groups, **options)
            if self.report and model.is_binary and model.cv:
                options["l1_ratio"] = model.settings.l1_ratio
                path = rows.call(jlr.fit_path, alphas=model.cv.alphas, **options)
        test = None
        if held_out:
            scored = of_rows(model, held_out.X, held_out.frame, held_out.target, "missing")
            if n_new := len(held_out) - len(scored.eta):
                terminal.tell(f"Held-out rows not scored, as the fit lacks their level: {n_new:,}.")
            test = Outcomes.joined([scored])
        errors = self.errors
        # Without errors, the clusters served to hold rows out.
        has_any = has_errors(model.result, model.fit_statistics.is_penalised).all()
        if errors.cov or (has_any and (errors.cluster or errors.survey_strata)):
            say("Computing the standard errors")
            model = rows.with_errors(model, errors.cov)
        training = of_training(model, rows.weights)
        shown = given({"ci": errors.ci, "level": errors.level})
        return Findings(
            model, shown, training.confusion, rows.n_dropped, rows, training, test, path
        )

    def _fit_streamed(self, file: str, columns: Columns, reading: Reading, say: Any) -> Findings:
        whole_file = {
            "--formula": columns.formula,
            "--trials": columns.trials,
            "--cv": self.tuning.get("cv"),
            "--test-share": self.test_share,
            "--cluster": self.errors.cluster,
            "--survey-strata": self.errors.survey_strata,
            "--cov": self.errors.cov,
            "--ci": self.errors.ci,
        }
        for name in given(whole_file):
            raise ValueError(f"{name} needs all rows at once: leave out --stream.")
        with stream_rows(file, columns, reading) as stream:
            return self._fit_in_passes(stream, columns, say)

    def _fit_in_passes(self, stream: StreamedRows, columns: Columns, say: Any) -> Findings:
        target, roles = str(stream.selection.target), stream.selection.roles
        if columns.weights:
            self._require_weight_kind(stream)
        n_passes = 0

        def chunks() -> Iterator[tuple[Any, ...]]:
            nonlocal n_passes
            n_passes += 1
            n_rows = 0
            for rows in stream:
                say(f"Pass {n_passes}: {(n_rows := n_rows + len(rows)):,} rows")
                per_row = (rows.frame[roles[r]] if r in roles else None for r in _PER_ROW)
                yield rows.X, rows.frame[target], *per_row

        options = self.options
        if columns.event or "class_weight" in options:
            options = with_labels(options, columns, next(iter(stream)).labels)
        model = with_origin(jlr.fit_stream(chunks, **options), stream.selection, stream.n_dropped)
        if stream.n_dropped:
            terminal.tell(f"Left out {stream.n_dropped:,} rows for missing values.")
        say("Scoring")
        parts = (of_rows(model, rows.X, rows.frame, target) for rows in stream)
        confusion = np.asarray(sum(part.confusion for part in parts))
        return Findings(model, given(vars(self.errors)), confusion, stream.n_dropped)


def hold_out(rows: Rows, share: float, seed: int) -> np.ndarray:
    """Which rows to test on: any whole clusters or strata, else that share of each class."""
    rng = np.random.default_rng(seed)
    is_held = np.zeros(len(rows), bool)
    if (units := rows.units) is not None:
        count = int(units.max()) + 1
        is_held = (rng.permutation(count) < round(share * count))[units]
    else:
        stratum = np.zeros(len(rows)) if rows.labels is None else rows.labels.rank("dense")
        order = np.lexsort((rng.random(len(rows)), np.asarray(stratum)))
        for members in np.split(order, np.cumsum(np.unique(stratum, return_counts=True)[1])[:-1]):
            is_held[members[: min(round(share * len(members)), len(members) - 1)]] = True
    if is_held.all() or not is_held.any():
        raise ValueError(f"There are too few rows to hold out a share of {share:g}.")
    return is_held
