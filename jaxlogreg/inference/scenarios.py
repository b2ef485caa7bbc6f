"""Values that a caller gives to variables, as in `at=`."""

from collections.abc import Mapping
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from jaxlogreg.inference.variables import offset_variables, variable_levels, variable_name
from jaxlogreg.inputs.schema import Schema
from jaxlogreg.tabular.levels import suggest

Scenario = dict[str, Any]


def read_value(schema: Schema, name: str, value: Any) -> Any:
    """One of the variable's levels, or else a finite number."""
    if np.ndim(value):
        raise ValueError(f"{name!r} needs one value here, not {value!r}")
    if (levels := variable_levels(schema).get(name)) is not None:
        for level in levels:
            if level == value or str(level) == str(value):
                return level
        raise ValueError(f"{name!r} has no level {value!r}. {suggest(value, levels)}")
    if not (isinstance(value, Real | np.bool_) and np.isfinite(float(value))):
        raise ValueError(f"{name!r} needs a finite number, not {value!r}")
    return value


def read_scenario(schema: Schema, given: Any, option: str) -> Scenario:
    return {name: read_value(schema, name, own) for name, own in _named(schema, given, option)}


def read_grid(schema: Schema, at: Any) -> list[Scenario]:
    """Every combination, where variables have lists of values."""
    lists = {
        name: [read_value(schema, name, value) for value in (own if np.ndim(own) else [own])]
        for name, own in _named(schema, {} if at is None else at, "at")
    }
    if not all(lists.values()):
        raise ValueError("at has an empty list of values")
    return [dict(zip(lists, own, strict=True)) for own in product(*lists.values())]


def label_columns(scenarios: list[Scenario], taken: Any) -> dict[str, np.ndarray]:
    """A column for each variable. One that has a name `taken` by the results ends in "_"."""
    return {
        name + "_" * (name in taken): np.fromiter((own[name] for own in scenarios), object)
        for name in scenarios[0]
    }


def _named(schema: Schema, given: Any, option: str) -> list[tuple[str, Any]]:
    if not isinstance(given, Mapping):
        raise TypeError(f"{option} must be a dict of values by variable, like {{'age': 40}}")
    extra = offset_variables(schema)
    return [(k if k in extra else variable_name(schema, k), v) for k, v in given.items()]
