"""Wald tests of linear hypotheses."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxlogreg.inference import robust
from jaxlogreg.inference.covariance import flattened
from jaxlogreg.inference.distributions import ChiSquare
from jaxlogreg.inference.estimable import moves_along
from jaxlogreg.inference.fitted import Fitted, shown_columns, term_columns, term_names
from jaxlogreg.inference.labels import readable_labels
from jaxlogreg.inference.table import estimates
from jaxlogreg.inference.variables import variable_uses
from jaxlogreg.tabular.levels import suggest


def _in_table(model: Fitted) -> np.ndarray:
    """(K, 1 + d): the parameters that have a row in the table."""
    is_shown = np.zeros(model.result.theta.shape[1:], bool)
    is_shown.flat[_table_order(model)] = True
    return is_shown


def _table_order(model: Fitted) -> np.ndarray:
    """Their places in the flattened theta."""
    n_outputs, width = model.result.theta.shape[1:]
    return (
        width * np.arange(model.family.has_shift, n_outputs)[:, None] + shown_columns(model)
    ).ravel()


def covariance_matrix(model: Fitted, chosen: robust.Chosen) -> np.ndarray:
    matrix = flattened(chosen.covariance.uncentred(model.family))
    is_known = np.isfinite(estimates(model.result, model.family)).reshape(len(matrix), -1)
    matrix = np.where(is_known[:, None] & is_known[:, :, None], matrix, np.nan)
    shown = _table_order(model)
    matrix = matrix[:, shown[:, None], shown]
    return matrix if len(matrix) > 1 else matrix[0]


def wald_test(model: Fitted, chosen: robust.Chosen, hypotheses: Any, value: Any) -> ChiSquare:
    if len(model.result.cost) > 1:
        raise ValueError("One-vs-all models have no joint covariance. Use softmax.")
    contrasts, theta = _contrasts(model, hypotheses), estimates(model.result, model.family)[0]
    is_unknown = ((contrasts != 0).any(0) & ~np.isfinite(theta)).any(0)
    if model.family.is_ordered:  # from here on they are of the solvers' parameters
        contrasts = contrasts @ model.family.reported(np.eye(theta.shape[1])).T
    # The difference of two infinite estimates may be finite.
    flat, covariance = contrasts.reshape(-1, theta.shape[1]), chosen.covariance
    diverges = moves_along(chosen.known.diverging[0], flat[:, 1:], flat[:, 0]).any()
    if diverges or (is_unknown & model.result.aliased[0]).any():
        name = term_names(model)[is_unknown.argmax()]
        raise ValueError(
            f"{name!r} is aliased or separated, so it has no Wald test. "
            "For a separated term, use drop_terms or lr_test."
        )
    if np.shape(value) not in ((), (len(contrasts),)) or not np.isfinite(value).all():
        raise ValueError(f"value must be a number, or one for each of {len(contrasts)} hypotheses")
    gaps = np.tensordot(contrasts, model.family.against_reference(model.result.theta)[0]) - value
    centred = covariance.centred(contrasts[None])[0]
    spread = centred @ covariance.flat[0] @ centred.T
    with np.errstate(all="ignore"):
        scale = np.nan_to_num(np.diag(spread) ** -0.5, posinf=0)
    sizes, axes = np.linalg.eigh(np.nan_to_num(spread * scale * scale[:, None]))
    if not sizes[0] > 1e-13:
        raise ValueError(
            "The hypotheses are empty or depend on one another, or there are too few clusters "
            "to test so many"
        )
    return ChiSquare.of(float(((gaps * scale @ axes) ** 2 / sizes).sum()), len(gaps), chosen.df)


def columns_test(model: Fitted, chosen: robust.Chosen, columns: np.ndarray) -> ChiSquare:
    """That these columns of theta are 0. Those that are aliased do not count."""
    order, width = _table_order(model), model.result.theta.shape[2]
    rows = np.flatnonzero(np.isin(order % width, columns[~model.result.aliased[0, columns]]))
    if not len(rows):
        return ChiSquare.of(0.0, 0)
    return wald_test(model, chosen, rows[:, None] == np.arange(len(order)), 0.0)


def _contrasts(model: Fitted, hypotheses: Any) -> np.ndarray:
    """(Q, K, 1 + d)."""
    is_shown = _in_table(model)
    parts = [hypotheses] if isinstance(hypotheses, str | Mapping | tuple) else list(hypotheses)
    if parts and all(isinstance(part, str | Mapping | tuple) for part in parts):
        return np.concatenate([_named_contrasts(model, part, is_shown) for part in parts])
    matrix = np.atleast_2d(np.asarray(parts, np.float64))
    if matrix.shape[1:] != (is_shown.sum(),) or not np.isfinite(matrix).all():
        raise ValueError(
            f"A matrix of hypotheses needs a finite column for each of the table's "
            f"{is_shown.sum()} rows, not shape {matrix.shape}"
        )
    contrasts = np.zeros((len(matrix), *is_shown.shape))
    contrasts.reshape(len(matrix), -1)[:, _table_order(model)] = matrix
    return contrasts


def _named_contrasts(model: Fitted, part: Any, is_shown: np.ndarray) -> np.ndarray:
    if not isinstance(part, Mapping):
        outputs, columns = np.nonzero(_marked(model, part, is_shown))
        contrasts = np.zeros((len(outputs), *is_shown.shape))
        contrasts[np.arange(len(outputs)), outputs, columns] = 1
        return contrasts
    contrast = np.zeros(is_shown.shape)
    for name, factor in part.items():
        if (marked := _marked(model, name, is_shown)).sum() != 1:
            raise ValueError(
                f"{name!r} stands for {marked.sum()} estimates. In a dict, name one row of the "
                "table: its term, or for softmax (class, term)."
            )
        contrast += float(factor) * marked
    return contrast[None]


def _marked(model: Fitted, name: Any, is_shown: np.ndarray) -> np.ndarray:
    """The estimates that a row's term, a formula's term or (class, term) stands for."""
    is_marked = is_shown.copy()
    if isinstance(name, tuple):
        labels = model.classes.tolist()
        if not model.family.has_shift or len(name) != 2 or name[0] not in labels[1:]:
            raise ValueError(f"{name!r} is not the (class, term) of a row of a softmax table")
        is_marked &= np.arange(len(labels))[:, None] == labels.index(name[0])
        name = name[1]
    names, groups = term_names(model), term_columns(model.schema)
    columns = np.array([own == name for own in names]) & is_shown.any(0)
    if not columns.any():
        columns[1 + np.array(groups.get(name) or _readable_columns(model, name), int)] = True
        if (estimated := columns & ~model.result.aliased[0]).any():
            columns = estimated
    if not columns.any():
        known = list(dict.fromkeys([*groups, *np.array(names, object)[is_shown.any(0)]]))
        raise ValueError(f"The model has no term {name!r}. {suggest(name, known)}")
    return is_marked & columns


def _readable_columns(model: Fitted, name: Any) -> list[int]:
    """Of X, for a row or a term as the summary names it, or else a variable's terms of its own."""
    labels = readable_labels(model)[1 : 1 + model.schema.n_columns]
    if found := [index for index, own in enumerate(labels) if name in (own.text, own.term)]:
        return found
    uses = variable_uses(model.schema)
    own = uses.pop(name).all if name in uses else ()
    return list(set(own).difference(*(other.all for other in uses.values())))
