"""The table of average effects on the probability, with errors by the delta method."""

import warnings
from collections.abc import Iterator
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.inference import low_rank
from jaxlogreg.inference.averages import Averages
from jaxlogreg.inference.changes import Sides, read_changes, sides
from jaxlogreg.inference.clusters import read_labels
from jaxlogreg.inference.estimable import moves_along
from jaxlogreg.inference.fitted import Fitted
from jaxlogreg.inference.robust import Chosen
from jaxlogreg.inference.scenarios import Scenario, label_columns, read_grid
from jaxlogreg.inference.table import Columns, wald_columns
from jaxlogreg.inference.training import Training
from jaxlogreg.inference.variables import TrainingVariables, refuse_absorbed
from jaxlogreg.tabular.codes import crossed

SCALES = ("difference", "ratio", "odds_ratio")


class Asked(NamedTuple):
    variables: Any
    at: Any
    by: Any
    scale: str
    level: float


def marginal_effects(model: Fitted, training: Training, chosen: Chosen, asked: Asked) -> Columns:
    if asked.scale not in SCALES:
        raise ValueError(f"scale must be one of {', '.join(map(repr, SCALES))}: {asked.scale!r}")
    variables, is_ratio = TrainingVariables(model.schema, training), asked.scale != "difference"
    changes, grid = (
        read_changes(variables, asked.variables, not is_ratio),
        read_grid(model.schema, asked.at),
    )
    refuse_absorbed(model.schema, {own.name for own in changes} | grid[0].keys())
    absent, aliasing = _aliasing(model, variables, chosen)
    directions = [aliasing, *chosen.known.diverging]
    found, unknown = [], []
    # The effect of a number with gaps is a mean over the rows that have it.
    runs = groupby(changes, lambda own: own.name if variables.has_gaps(own.name) else None)
    steps = list(product(grid, [(name, list(run)) for name, run in runs]))
    cells = ((own, step) for own in _groups(variables, asked.by) for step in steps)
    for (group, rows), (at, (gappy, run)) in cells:
        if gappy is not None:
            rows = ~variables.gaps(gappy) & (True if rows is None else rows)
            if not training.weights[rows].any():
                continue
        averages = Averages(model, variables, at, rows)
        is_held = _moves(directions, averages.change_by_at() if at else [])
        for own in sides(variables, averages, run, at, not is_ratio):
            quantity, variance = averages.through_groups(_compared(averages, own, asked.scale))
            label = own.label.replace(" - ", " / ") if is_ratio else own.label
            is_aliased, *diverges = is_held | _moves(directions, own.moved)
            if own.name in absent or is_aliased:
                quantity[:] = np.nan
                unknown += [f"{own.name} ({label})"] * (own.name not in absent)
            quantity[diverges, :, 1:] = np.nan
            setting = group | {f"at_{k}" if k in group else k: v for k, v in at.items()}
            place = 1 + own.moved[0][0] if isinstance(own.moved, list) and own.moved else 0
            found.append((own.name, label, setting, quantity, variance, place))
    if not found:
        raise ValueError("No variable has two levels to compare, so there are no effects")
    if unknown:
        warnings.warn(
            f"{len(unknown):,} effects cannot be estimated, and are NaN: {', '.join(unknown[:8])}. "
            "They depend on aliased terms, such as a combination of levels that the data lacks.",
            stacklevel=3,
        )
    names, contrasts, settings, parts, variances, places = zip(*found, strict=True)
    quantities = np.stack(parts, 2)
    n_models, n_outputs, width = model.result.theta.shape
    gradients = quantities[..., 1:].reshape(n_models, -1, n_outputs, width)
    count = n_models * quantities.shape[1]
    spread = low_rank.variances(chosen.covariance, gradients, np.resize(places, gradients.shape[1]))
    std_error = np.sqrt(spread.reshape(count, -1) + variances)
    numbers = wald_columns(quantities[..., 0].ravel(), std_error.ravel(), asked.level, chosen.df)
    if is_ratio:
        with np.errstate(all="ignore"):
            numbers |= {own: np.exp(numbers[own]) for own in ("estimate", "conf_low", "conf_high")}
            numbers["std_error"] *= numbers["estimate"]
    labels = {"class": model.classes.repeat(len(names))} if count > 1 else {}
    labels["term"] = np.tile(np.array(names, object), count)
    labels["contrast"] = np.tile(np.array(contrasts, object), count)
    return labels | label_columns(list(settings) * count, labels | numbers) | numbers


def _compared(averages: Averages, own: Sides, scale: str) -> np.ndarray:
    """A slope, a difference, or the logarithm of a ratio."""
    if own.low is None or scale == "difference":
        return averages.by_class(own.high if own.low is None else own.high - own.low, 0)

    def logarithm(mean: np.ndarray) -> np.ndarray:
        mean = averages.by_class(mean, 1)
        share = mean[..., :1]
        rest = 1 - share if scale == "odds_ratio" else 1
        return np.concatenate([np.log(share / rest), mean[..., 1:] / (share * rest)], -1)

    with np.errstate(all="ignore"):
        return logarithm(own.high) - logarithm(own.low)


def _moves(directions: list[Any], moved: Any) -> np.ndarray:
    """For each set of directions. `moved` is a matrix, or a list of columns with their changes."""
    if isinstance(moved, list):
        places, moved = [0, *(1 + own for own, _ in moved)], np.array([[v for _, v in moved]])
        directions = [None if own is None else own[:, places] for own in directions]
    return np.array([own is not None and moves_along(own, moved, 0).any() for own in directions])


def _groups(variables: TrainingVariables, by: Any) -> Iterator[tuple[Scenario, Any]]:
    """Each combination of labels that occurs, and its rows."""
    if by is None:
        yield {}, None
        return
    training, levels = variables.training, variables.levels
    is_list = isinstance(by, list | tuple) and 0 < len(by) < training.problem.n_rows
    labels, codes = {}, []
    for own in by if is_list and all(isinstance(own, str) for own in by) else [by]:
        name = own if isinstance(own, str) else str(getattr(own, "name", None) or "by")
        is_variable = isinstance(own, str) and own in levels
        read = read_labels(training.dataset, variables.values(own) if is_variable else own, "by")
        known = read.levels.tolist()
        order = list(levels[own] or ()) if is_variable else []
        rank = {label: place for place, label in enumerate(order or _sorted(known))}
        codes.append(np.array([rank.get(label, len(rank)) for label in known])[read.fitted])
        labels[name] = read.levels[read.fitted]
    joint = np.where(training.weights > 0, crossed(codes), -1)
    for code in np.unique(joint[joint >= 0]):
        rows = joint == code
        yield {name: own[[rows.argmax()]].tolist()[0] for name, own in labels.items()}, rows


def _sorted(labels: list[Any]) -> list[Any]:
    try:
        return sorted(labels)
    except TypeError:
        return labels


def _aliasing(
    model: Fitted, variables: TrainingVariables, chosen: Chosen
) -> tuple[set[str], np.ndarray | None]:
    """A variable whose every column is aliased is as if absent. The others' directions remain."""
    directions, absent, aliased = chosen.known.aliasing[0], set(), model.result.aliased[0]
    for name, uses in variables.uses.items() if aliased.any() else ():
        if aliased[columns := 1 + np.array(uses.all, int)].all():
            absent.add(name)
            if directions is not None:
                directions = directions[~directions[:, columns].any(1)]
    return absent, directions
