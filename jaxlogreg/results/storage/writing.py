"""From a model to the file's members. Each name is spelled out, so no class's layout leaks in."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxlogreg.families import FAMILIES
from jaxlogreg.inference.fitted import Fitted
from jaxlogreg.results.storage.archive import FIRST_KINDS, write_archive
from jaxlogreg.results.storage.labels import write_labels
from jaxlogreg.solvers.history import used_entries
from jaxlogreg.solvers.status import Status

MAX_COVARIANCE_ENTRIES = 1000**2


def write_model(model: Fitted, means: np.ndarray | None, path: str | os.PathLike[str]) -> None:
    schema, settings, result, cv = model.schema, model.settings, model.result, model.cv
    labels, class_weight = model.classes.tolist(), settings.class_weight
    if isinstance(class_weight, Mapping):
        class_weight = [float(class_weight.get(label, 1)) for label in labels]
    if model.family.kind not in (*FAMILIES, *FIRST_KINDS):
        raise ValueError(
            "A model with a loss of your own cannot be saved: the loss is code, and opening a "
            "model file never runs code. Keep its theta, or fit a built-in family."
        )
    known, grouping = model.fit_statistics, schema.grouping
    is_new = model.family.kind not in FIRST_KINDS or grouping or settings.soft_labels
    # A reader of version 1 would take the errors for the usual ones, or shift LIBSVM columns.
    has_other_errors = known.is_ambiguous.any() or known.chosen_kind is not None
    version = 3 if is_new else 2 if has_other_errors or schema.first_index != 1 else 1
    document = {
        "version": 4 if schema.encoder and schema.encoder.has_handling else version,
        "kind": model.family.kind,
        "classes": write_labels(model.classes),
        "event": model.event_index,
        "intercept": bool(settings.fit_intercept),
        "inputs": {
            "n_columns": schema.n_columns,
            "encoder": None if schema.encoder is None else schema.encoder.to_dict(),
            "formula": schema.formula,
            "target": schema.target,
            "columns": dict(schema.columns),
            "needs_offset": schema.has_offset,
            "first_index": schema.first_index,
        },
        "groups": grouping
        and {
            name: getattr(grouping, name)
            for name in ("kind", "names", "columns", "levels", "facts")
        },
        "options": {
            "alpha": float(settings.alpha),
            "l1_ratio": float(settings.l1_ratio),
            "standardize": bool(settings.standardize),
            "firth": settings.firth,
            "weight_kind": settings.weight_kind,
            "class_weight": class_weight,
            "soft_labels": bool(settings.soft_labels),
            "missing": settings.missing,
            "min_level_count": settings.min_level_count,
        },
        "fits": [_fit(model, index) for index in range(len(result.cost))],
        "cross_validation": None
        if cv is None
        else {
            "scoring": cv.scoring,
            "best_alpha": float(cv.best_alpha),
            "one_standard_error_alpha": float(cv.one_standard_error_alpha),
        },
    }
    write_archive(path, document, _arrays(model, means))


def _fit(model: Fitted, index: int) -> dict[str, Any]:
    result, known = model.result, model.fit_statistics
    return {
        "status": Status(result.status[index]).name.lower(),
        "iterations": int(result.n_iter[index]),
        "firth": bool(result.is_firth[index]),
        "penalised": bool(known.is_penalised[index]),
        "weight_kind": str(known.weight_kind[index]) or None,
        "lost": bool(known.is_lost[index]),
        "errors": None if known.chosen_kind is None else str(known.chosen_kind[index]),
        "error_df": None if known.chosen_df is None else int(known.chosen_df[index]),
        "n_dropped": int(known.n_dropped[index]),
        "n_parameters": int(known.n_parameters[index]),
        "aliased": np.flatnonzero(result.aliased[index]).tolist(),
        "held": np.flatnonzero(result.held[index]).tolist(),
    }


def _arrays(model: Fitted, means: np.ndarray | None) -> dict[str, Any]:
    result, known, settings, cv = model.result, model.fit_statistics, model.settings, model.cv
    arrays = {
        "theta": result.theta,
        "measures": np.column_stack(
            [
                result.cost,
                known.loss,
                known.total_weight,
                known.log_likelihood,
                known.deviance,
                known.null_deviance,
                known.n_obs,
            ]
        ),
        "divergence": result.divergence if (result.divergence != 0).any() else None,
        "std_errors": None if np.isnan(known.std_errors).all() else known.std_errors,
        "means": means,
        "penalty_factor": settings.penalty_factor,
        "lower": settings.lower,
        "upper": settings.upper,
    }
    for index, record in enumerate(result.record):
        arrays[f"history_{index}"] = used_entries(record)[:, :3]
    if known.classical is not None and known.classical.size <= MAX_COVARIANCE_ENTRIES:
        arrays |= {"center": known.center, "covariance": known.classical}
        arrays["sandwich"] = known.sandwich if known.is_robust.any() else None
        arrays["chosen"] = known.chosen
        for index, (aliasing, diverging) in enumerate(
            zip(known.aliasing, known.diverging, strict=True)
        ):
            arrays |= {f"aliasing_{index}": aliasing, f"diverging_{index}": diverging}
    for index, effects in enumerate(getattr(model.schema.grouping, "effects", ())):
        arrays[f"effects_{index}"] = effects
    if cv is not None:
        arrays |= {"cv_alphas": cv.alphas, "cv_scores": cv.scores, "cv_mean": cv.mean}
        arrays["cv_standard_error"] = cv.standard_error
    return {name: values for name, values in arrays.items() if values is not None}
