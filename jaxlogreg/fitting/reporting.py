"""Telling the user when a fit has no ordinary answer."""

import inspect
import warnings
from pathlib import Path

import numpy as np

from jaxlogreg.exceptions import ConvergenceWarning, SeparationWarning
from jaxlogreg.families import Logit
from jaxlogreg.inputs.arrays import require_finite
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.results.model import Model
from jaxlogreg.solvers.status import Status

_PACKAGE = str(Path(__file__).parents[1])
_REMEDIES = "Use {}a penalty (alpha > 0) for finite estimates, or drop those terms."
_BATCH_REMEDIES = "Use firth='separated' (two classes) or a penalty for finite estimates."
_TROUBLE = {
    Status.SEPARATED: "separated",
    Status.MAX_ITER: "out of iterations",
    Status.STALLED: "stalled",
    Status.ONE_CLASS: "lacking a class",
    Status.INVALID: "invalid (NaN, infinity, bad labels or weights)",
}
OUT_OF_RANGE = "values whose squares overflow or underflow: rescale the largest or smallest column"


def warn(message: str, category: type[Warning]) -> None:
    """Attribute the warning to the user's own line."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(names: list[str], most: int = 8) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def raise_for_bad_data(status: np.ndarray, data: Dataset) -> None:
    if not status.any():  # all have converged
        return
    if (status == Status.INVALID).any():
        names = data.schema.encoder and data.schema.feature_names
        require_finite(data.X, "X", names)
        raise ValueError(f"X, the weights or the offset hold {OUT_OF_RANGE}")
    if (status == Status.ONE_CLASS).any():
        raise ValueError("y has only one class among the rows that have weight")


def warn_about(model: Model) -> None:
    if model.converged:
        return
    statuses, settings = model.result.status, model.settings
    if (statuses == Status.SEPARATED).any():
        has_firth = type(model.family) is Logit and not model.schema.grouping
        warn(
            f"The classes are separated: the estimates for {listing(model.separated)} are "
            f"infinite. {_REMEDIES.format('firth=True or ' * has_firth)}",
            SeparationWarning,
        )
    if (statuses == Status.MAX_ITER).any() or (statuses == Status.STALLED).any():
        if settings.learning_rate is not None:
            advice = "A fixed learning_rate needs scaled columns: leave it out, or raise max_iter."
        elif (statuses == Status.MAX_ITER).any():
            advice = "Raise max_iter" + "." * (settings.solver == "auto")
            advice += ", or use solver='auto'." * (settings.solver != "auto")
        elif model.schema.grouping and model.schema.grouping.is_random:
            advice = (
                "The groups' standard deviation may be infinite, as nearly all have one outcome."
            )
        elif not model.family.is_likelihood:
            advice = "The loss may be flat or not finite in a tail: mend it, or raise alpha."
        else:
            advice = (
                "Rounding hides the optimum: drop nearly dependent columns, replace codes such as "
                "999999999 by 0, or raise alpha."
            )
        warn(
            f"The fit did not converge in {model.n_iter:,} iterations. {advice}", ConvergenceWarning
        )


def warn_about_batch(status: np.ndarray) -> None:
    """One warning for all of a batch's trouble."""
    if (status == Status.CONVERGED).all():
        return
    found = {kind: np.flatnonzero(status == kind) for kind in _TROUBLE}
    found = {kind: members for kind, members in found.items() if len(members)}
    parts = [
        f"{len(members):,} {_TROUBLE[kind]} (model {listing(list(map(str, members)), 3)})"
        for kind, members in found.items()
    ]
    warn(
        f"{sum(map(len, found.values())):,} of {len(status):,} models did not converge: "
        f"{'; '.join(parts)}. See `status`." + f" {_BATCH_REMEDIES}" * (Status.SEPARATED in found),
        SeparationWarning if list(found) == [Status.SEPARATED] else ConvergenceWarning,
    )
