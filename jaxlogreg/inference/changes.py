"""Which changes of which variables a table of effects is about, and the means on either side."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.inference.averages import Averages, Entries
from jaxlogreg.inference.scenarios import read_value
from jaxlogreg.inference.variables import (
    TrainingVariables,
    absorbed_variables,
    is_smooth_in,
    variable_name,
)
from jaxlogreg.inputs.arrays import as_matrix


class Change(NamedTuple):
    """From the first of the `values` to each other one, or by a `step`, or else a slope.

    `columns` are those that hold the variable as it is, if it is in no others.
    """

    name: str
    columns: tuple[int, ...]
    values: tuple[Any, ...] | None = None
    step: float | None = None
    is_flag: bool = False


class Sides(NamedTuple):
    """A slope has no `low`. `moved` is the change of the rows of X, or of some of its columns."""

    name: str
    label: str
    high: np.ndarray
    low: np.ndarray | None
    moved: Any


def read_changes(variables: TrainingVariables, wanted: Any, has_slopes: bool) -> list[Change]:
    if wanted is None:
        absorbed = absorbed_variables(variables.schema)
        named = dict.fromkeys(own for own in variables.levels if own not in absorbed)
    else:
        wanted = [wanted] if isinstance(wanted, str) else wanted
        pairs = wanted.items() if isinstance(wanted, Mapping) else ((own, None) for own in wanted)
        named = {variable_name(variables.schema, name): how for name, how in pairs}
    if not named:
        raise ValueError("The model has no variables, or none were named: there are no effects")
    return [_change(variables, name, how, has_slopes) for name, how in named.items()]


def _change(variables: TrainingVariables, name: str, how: Any, has_slopes: bool) -> Change:
    schema, levels, columns = variables.schema, variables.levels[name], variables.alone(name)
    if np.shape(how) == (2,):
        return Change(name, columns, tuple(read_value(schema, name, own) for own in how))
    if how is not None:
        if levels is not None or np.ndim(how) or not read_value(schema, name, how):
            step = "a step that is not 0, or " * (levels is None)
            raise ValueError(f"{name!r} needs {step}a pair of values (from, to), not {how!r}")
        return Change(name, columns, step=float(how))
    if levels is not None:
        return Change(name, columns, levels, is_flag=len(levels) == 2 and len(columns) == 1)
    if variables.is_flag(name):
        return Change(name, columns, (0, 1), is_flag=bool(columns))
    return Change(name, columns, step=None if has_slopes else 1.0)


def sides(
    variables: TrainingVariables,
    averages: Averages,
    changes: list[Change],
    at: Mapping[str, Any],
    is_difference: bool,
) -> Iterator[Sides]:
    plain = [own for own in changes if own.columns]
    flagged = {own.name: own.columns[0] for own in plain if own.is_flag and own.name not in at}
    entries = {
        own.name: (own.columns, _entries(own, own.values, variables.levels[own.name]))
        for own in plain
        if own.values and own.name not in flagged
    }
    steps = [(own.columns[0], own.step) for own in plain if own.step]
    # Each kind is worked out many at a time, once its first is asked for.
    flags = averages.with_flags(list(flagged.values()), is_difference)
    means = averages.with_entries(list(entries.values()))
    stepped = averages.with_entries([((), steps)])
    for change in changes:
        name, values = change.name, change.values or ()
        labels = [f"{own} - {values[0]}" for own in values[1:]]
        if name in flagged:
            low, high = next(flags)
            yield Sides(name, labels[0], high, low, [(flagged[name], 1.0)])
        elif name in entries:
            low, ((first, value), *others) = next(means), entries[name][1]
            for label, entry in zip(labels, others, strict=True):
                yield Sides(name, label, next(means), low, [entry, (first, -value)])
        elif values:
            low, base = averages.with_values(name, values[0])
            for label, value in zip(labels, values[1:], strict=True):
                high, X = averages.with_values(name, value)
                yield Sides(name, label, high, low, as_matrix(X - base)[averages.counts])
        elif step := change.step:
            if change.columns:
                high, moved = next(stepped), [(change.columns[0], step)]
            else:
                high, X = averages.with_values(name, averages.values(name) + step)
                moved = as_matrix(X - averages.X)[averages.counts]
            yield Sides(name, f"{step:+g}", high, averages.unchanged, moved)
        elif change.columns:
            slope = averages.column_slope(change.columns[0])
            yield Sides(change.name, "slope", slope, None, [(change.columns[0], 1.0)])
        elif is_smooth_in(variables.schema, change.name):
            slope, moved = averages.variable_slope(change.name)
            yield Sides(change.name, "slope", slope, None, moved[averages.counts])
        else:
            yield Sides(change.name, "slope", np.nan * averages.unchanged, None, [])


def _entries(change: Change, values: tuple[Any, ...], levels: tuple[Any, ...] | None) -> Entries:
    """For each value, the one column of the variable's that need not be 0, and its entry."""
    columns = change.columns
    if levels is None:
        return [(columns[0], float(own)) for own in values]
    coded = dict(zip(levels[::-1], columns[::-1], strict=False))
    return [(coded.get(own, columns[0]), float(own in coded)) for own in values]
