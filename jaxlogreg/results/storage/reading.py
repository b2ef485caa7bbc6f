"""From the file's members to a model's parts. Nothing in the file is trusted."""

import operator
import os
from dataclasses import replace
from typing import Any

import numpy as np

from jaxlogreg.families import Family
from jaxlogreg.inference.scores import CrossValidation
from jaxlogreg.inference.statistics import Statistics
from jaxlogreg.inputs.grouping import KINDS, Grouping
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.inputs.weights import WEIGHT_KINDS
from jaxlogreg.planning.result import Result
from jaxlogreg.results.storage.archive import FIRST_KINDS, Arrays, read_archive
from jaxlogreg.results.storage.labels import read_labels
from jaxlogreg.solvers.history import SLOTS
from jaxlogreg.solvers.status import Status
from jaxlogreg.tabular.levels import plain_level
lazy from jaxlogreg.tabular.encoder import encoder_from_dict

_WEIGHT_KINDS = {None: ""} | {kind: kind for kind in WEIGHT_KINDS}
_FACTS: dict[str, dict[str, type]] = {
    "strata": {"without_both": int},
    "absorb": {"rows_left_out": int},
    "random_intercept": {"nodes": int, "pooled_loss": float},
}
_MAX_HISTORY_ENTRIES = 2**22


def read_model(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The fields of a `Model`, by name."""
    with read_archive(path) as (document, arrays):
        classes, kind, fits = read_labels(document["classes"]), document["kind"], document["fits"]
        count, n_columns = len(classes), operator.index(document["inputs"]["n_columns"])
        settings = _settings(document, arrays, classes.tolist(), n_columns)
        family, grouping = settings.family_for(count), _grouping(document.get("groups"), arrays)
        is_grouped_well = grouping is None or family.is_binary
        if (
            family.kind != kind
            or len(fits) != family.n_fits
            or n_columns < 0
            or not is_grouped_well
        ):
            raise ValueError("its kind, classes and fits do not agree")
        event = (0, 1).index(document["event"]) if family.is_binary else None
        n_own = family.n_own + bool(grouping and grouping.is_random)
        theta = arrays.read("theta", family.n_fits, family.n_outputs, 1 + n_columns + n_own)
        cost, *measures = arrays.read("measures", len(fits), 7).T
        result = _result(fits, arrays, theta, cost)
        return {
            "result": result,
            "classes": classes,
            "event_index": event,
            "schema": replace(_schema(document["inputs"]), grouping=grouping),
            "settings": settings,
            "cv": _cross_validation(document["cross_validation"], arrays),
            "statistics": _statistics(fits, arrays, result, measures, family),
            "_kept_means": arrays.optional("means", n_columns),
        }


def _result(fits: list[Any], arrays: Arrays, theta: np.ndarray, cost: np.ndarray) -> Result:
    aliased, held = np.zeros(theta.shape[::2], bool), np.zeros(theta.shape, bool)
    most = min(SLOTS, _MAX_HISTORY_ENTRIES // len(fits))
    histories = [arrays.read(f"history_{index}", -1, 3)[-most:] for index in range(len(fits))]
    record = np.full((len(fits), max(1, *map(len, histories)), 3), np.nan)
    for index, (fit, history) in enumerate(zip(fits, histories, strict=True)):
        aliased[index, list(map(operator.index, fit["aliased"]))] = True
        held[index].flat[list(map(operator.index, fit["held"]))] = True
        record[index, : len(history)] = history
    divergence = arrays.optional("divergence", *theta.shape)
    return Result(
        theta=theta,
        cost=cost,
        n_iter=_each(fits, "iterations", np.int32),
        status=np.array([Status[fit["status"].upper()] for fit in fits], np.int32),
        record=record,
        aliased=aliased,
        divergence=np.zeros(theta.shape) if divergence is None else np.sign(divergence),
        held=held,
        is_firth=_each(fits, "firth", bool),
    )


def _each(fits: list[Any], name: str, dtype: Any) -> np.ndarray:
    return np.array([operator.index(fit[name]) for fit in fits], dtype)


def _statistics(
    fits: list[Any], arrays: Arrays, result: Result, measures: Any, family: Family
) -> Statistics:
    loss, total_weight, log_likelihood, deviance, null_deviance, n_obs = measures
    shape = result.theta.shape
    std_errors = arrays.optional("std_errors", *shape)
    center = np.zeros((len(fits), shape[2] - 1))
    aliasing, diverging = np.full((2, len(fits)), None)
    for index, divergence in enumerate(result.divergence):
        aliasing[index] = arrays.optional(f"aliasing_{index}", -1, shape[2])
        diverging[index] = arrays.optional(f"diverging_{index}", -1, shape[2])
        if diverging[index] is None and (divergence != 0).any():  # each may diverge on its own
            diverging[index] = np.eye(shape[2])[(divergence != 0).any(0)]
    return Statistics(
        loss=loss,
        total_weight=total_weight,
        log_likelihood=log_likelihood,
        deviance=deviance,
        null_deviance=null_deviance,
        n_obs=n_obs,
        n_dropped=_each(fits, "n_dropped", np.int64),
        n_parameters=_each(fits, "n_parameters", np.int32),
        weight_kind=np.array([_WEIGHT_KINDS[fit["weight_kind"]] for fit in fits]),
        is_penalised=_each(fits, "penalised", bool),
        is_robust=np.array([own["weight_kind"] == "sampling" for own in fits])
        | family.needs_sandwich,
        is_lost=np.array([bool(fit.get("lost")) for fit in fits]),
        std_errors=np.full(shape, np.nan) if std_errors is None else std_errors,
        center=arrays.read("center", *center.shape) if "covariance" in arrays else center,
        classical=arrays.optional("covariance", *shape, *shape[1:]),
        sandwich=arrays.optional("sandwich", *shape, *shape[1:]),
        aliasing=aliasing,
        diverging=diverging,
        chosen=arrays.optional("chosen", *shape, *shape[1:]),
        chosen_kind=np.array([str(fit["errors"]) for fit in fits])
        if fits[0].get("errors")
        else None,
        chosen_df=None if fits[0].get("error_df") is None else _each(fits, "error_df", np.int64),
    )


def _schema(inputs: dict[str, Any]) -> Schema:
    encoder = None
    if inputs["encoder"] is not None:
        encoder = encoder_from_dict(inputs["encoder"])
        if len(encoder.feature_names) != inputs["n_columns"]:
            raise ValueError("its columns and coefficients do not agree")
    formula, target = (None if inputs[k] is None else str(inputs[k]) for k in ("formula", "target"))
    return Schema(
        n_columns=inputs["n_columns"],
        encoder=encoder,
        has_offset=bool(inputs["needs_offset"]),
        formula=formula,
        target=target,
        columns={str(role): str(name) for role, name in inputs["columns"].items()},
        first_index=int(inputs.get("first_index", 1)),
    )


def _grouping(saved: Any, arrays: Arrays) -> Grouping | None:
    if saved is None:
        return None
    kind, names, facts = saved["kind"], tuple(map(str, saved["names"])), saved["facts"]
    columns = tuple(tuple(map(str, own)) for own in saved["columns"])
    levels = tuple(tuple(map(plain_level, own)) for own in saved["levels"])
    effects = tuple(arrays.read(f"effects_{at}", len(own)) for at, own in enumerate(levels))
    known: dict[str, Any] = {name: type_(facts[name]) for name, type_ in _FACTS[kind].items()}
    known["n_levels"] = list(map(int, facts["n_levels"]))
    counts = {len(columns or names), len(known["n_levels"]), len(levels) + (kind == "strata")}
    if kind not in KINDS or counts != {len(names)} or not 0 <= known.get("nodes", 0) <= 1000:
        raise ValueError("its groups do not agree")
    return Grouping(kind, names, columns, levels, effects, known)


def _settings(document: Any, arrays: Arrays, labels: list[Any], n_columns: int) -> Settings:
    options = document["options"]
    if isinstance(class_weight := options["class_weight"], list):
        class_weight = dict(zip(labels, map(float, class_weight), strict=True))

    def per_column(name: str) -> np.ndarray | None:
        values = arrays.optional(name, -1)
        return None if values is None else values.reshape(() if len(values) == 1 else n_columns)

    return Settings(
        alpha=float(options["alpha"]),
        l1_ratio=float(options["l1_ratio"]),
        fit_intercept=document["intercept"],
        family=None if document["kind"] in FIRST_KINDS else document["kind"],
        multiclass=FIRST_KINDS.get(document["kind"], "softmax"),
        soft_labels=options.get("soft_labels", False),
        event=labels[0] if document["event"] == 0 else None,
        weight_kind=options["weight_kind"],
        class_weight=class_weight,
        penalty_factor=per_column("penalty_factor"),
        standardize=options["standardize"],
        lower=per_column("lower"),
        upper=per_column("upper"),
        firth=options["firth"],
        missing=options.get("missing"),
        min_level_count=options.get("min_level_count"),
    )


def _cross_validation(saved: Any, arrays: Arrays) -> CrossValidation | None:
    if saved is None:
        return None
    alphas = arrays.read("cv_alphas", -1)
    return CrossValidation(
        alphas=alphas,
        scores=arrays.read("cv_scores", -1, len(alphas)),
        mean=arrays.read("cv_mean", len(alphas)),
        standard_error=arrays.read("cv_standard_error", len(alphas)),
        scoring=str(saved["scoring"]),
        best_alpha=float(saved["best_alpha"]),
        one_standard_error_alpha=float(saved["one_standard_error_alpha"]),
    )
