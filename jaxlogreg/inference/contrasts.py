"""The odds ratio between two settings of some variables. It needs no training rows."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from jaxlogreg.inference.estimable import moves_along
from jaxlogreg.inference.fitted import Fitted
from jaxlogreg.inference.robust import Chosen
from jaxlogreg.inference.scenarios import Scenario, label_columns, read_grid, read_scenario
from jaxlogreg.inference.table import Columns, estimates, odds_ratios, wald_columns
from jaxlogreg.inference.variables import refuse_absorbed, variable_uses
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.tabular.encoder import columns_of


def contrast(
    model: Fitted, chosen: Chosen, sides: tuple[Any, Any], at: Any, level: float, reference: int
) -> Columns:
    schema, family, result = model.schema, model.family, model.result
    first, second = (read_scenario(schema, own, "Each side of a contrast") for own in sides)
    grid = read_grid(schema, at)
    if twice := first.keys() & second.keys() & grid[0].keys():
        raise ValueError(f"{min(twice)!r} is set by both sides of the contrast, and by at too")
    changes, shifts = zip(
        *(change_between(schema, own | first, own | second) for own in grid), strict=True
    )
    n_models, n_outputs, width = result.theta.shape
    change = np.pad(changes, ((0, 0), (1, width - 1 - schema.n_columns)))
    outputs = np.eye(n_outputs)
    if family.has_shift:
        outputs = np.delete(outputs - outputs[reference], reference, 0)
    gradients = np.einsum("ck,qp->cqkp", outputs, change).reshape(1, -1, n_outputs, width)
    shape = n_models, len(outputs), len(grid)
    variance = chosen.covariance.of_gradients(gradients.repeat(n_models, 0)).reshape(shape)
    estimate = outputs @ result.theta @ change.T
    for index, directions in enumerate(chosen.known.diverging):
        for row in np.flatnonzero(moves_along(directions, change[:, 1:], 0)):
            used = (change[row] != 0) & ~result.aliased[index]
            limits = estimates(result, family, reference)[index][outputs.argmax(1)]
            with np.errstate(invalid="ignore"):
                estimate[index, :, row] = limits[:, used] @ change[row, used]
            variance[index, :, row] = np.nan
    if (is_unknown := moves_along(chosen.known.aliasing[0], change[:, 1:], 0)).any():
        estimate[..., is_unknown] = np.nan
        warnings.warn(
            "A contrast cannot be estimated, and is NaN: it depends on aliased terms, such as a "
            "combination of levels that the data lacks.",
            stacklevel=3,
        )
    numbers = wald_columns((estimate + shifts).ravel(), np.sqrt(variance).ravel(), level, chosen.df)
    odds = odds_ratios(numbers)
    numbers["odds_ratio"] = odds["odds_ratio"]
    numbers |= {"odds_ratio_low": odds["conf_low"], "odds_ratio_high": odds["conf_high"]}
    labels: Columns = {}
    if family.n_predictors > 1:
        classes = np.delete(model.classes, reference) if family.has_shift else model.classes
        labels["class"] = classes.repeat(len(grid))
    words = " vs ".join(", ".join(f"{k}={v}" for k, v in own.items()) for own in (first, second))
    labels["contrast"] = np.full(estimate.size, words, object)
    settings = label_columns(grid * (n_models * len(outputs)), labels | numbers)
    return labels | settings | numbers


def change_between(schema: Schema, first: Scenario, second: Scenario) -> tuple[np.ndarray, float]:
    """How a row of X and its offset differ. Terms that stay as they are need no values."""
    for name in sorted(first.keys() ^ second.keys()):
        raise ValueError(f"{name!r} needs a value on both sides of the contrast")
    if not (moved := {name for name in first if first[name] != second[name]}):
        raise ValueError("The two sides of the contrast are the same")
    refuse_absorbed(schema, moved)
    change, given = np.zeros(schema.n_columns), schema.columns.get("offset")
    shift = float(first[given]) - float(second[given]) if given in moved else 0.0  # type: ignore[index]
    uses = variable_uses(schema)
    columns = sorted({own for name in moved & uses.keys() for own in uses[name].all})
    if schema.encoder is None:
        for name in moved:
            change[uses[name].own] = float(first[name]) - float(second[name])
        return change, shift
    part = _terms_with(schema.encoder, moved, columns)
    needed = dict.fromkeys([*part.variables, *part.offset_variables])
    if unset := [name for name in needed if name not in first]:
        raise ValueError(
            f"This contrast depends on {', '.join(map(repr, unset))}. Say where to take it, as in "
            f"at={{{unset[0]!r}: ...}}."
        )
    frame = schema.with_named_columns({name: [first[name], second[name]] for name in first})
    if columns:
        change[columns] = np.array([1.0, -1.0]) @ part.transform(frame)[0]
    offset = part.offset(frame)
    return change, shift + (0 if offset is None else offset[0] - offset[1])


def _terms_with(encoder: Any, names: set[str], columns: list[int]) -> Any:
    """An encoder for the terms and offsets that use any of these variables."""
    is_moved = [not names.isdisjoint(own.expression.columns) for own in encoder.factors]
    terms = [term for term in encoder.structure if any(is_moved[index] for index, _ in term)]
    used = sorted({index for term in terms for index, _ in term})
    factors = tuple(encoder.factors[index] for index in used)
    variables = columns_of(own.expression for own in factors)
    return replace(
        encoder,
        factors=factors,
        structure=tuple(tuple((used.index(i), full) for i, full in term) for term in terms),
        offsets=tuple(own for own in encoder.offsets if not names.isdisjoint(own.columns)),
        feature_names=tuple(encoder.feature_names[index] for index in columns),
        variables={name: encoder.variables[name] for name in variables},
    )
