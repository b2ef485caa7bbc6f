"""The functions of the formula language that look at one row at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from jaxlogreg.tabular.levels import Categorical, as_categorical, first_word, plain_level, suggest


class NotFinite(ArithmeticError):
    """Carries the position of the first value that is NaN or infinite."""


def finite(values: Any) -> Any:
    if isinstance(values, np.ndarray | np.floating) and not (good := np.isfinite(values)).all():
        raise NotFinite(np.argwhere(~np.atleast_1d(good))[0, 0])
    return values


def number(value: Any) -> Any:
    """A float64 column or scalar. Floats overflow where Python's integers would grow for ever."""
    if isinstance(value, Categorical):
        raise ValueError(f"it needs numbers, but finds the label {first_word(value)!r}")
    if not isinstance(value, np.ndarray | np.generic | int | float) or np.ndim(value) > 1:
        raise ValueError("it needs a number or one column of numbers")
    return np.asarray(value, dtype=np.float64)[()]


def truth(value: Any) -> Any:
    return finite(number(value)) != 0


def is_in(value: Any, choices: Any) -> Any:
    choices = choices if isinstance(choices, tuple) else (choices,)
    if not isinstance(value, Categorical):
        return np.isin(finite(number(value)), [number(choice) for choice in choices])
    if not all(isinstance(choice, str | int | float) for choice in choices):
        raise ValueError("labels can only be compared with constants")
    wanted = {str(plain_level(choice)) for choice in choices}
    return np.array([str(level) in wanted for level in value.levels], dtype=bool)[value.codes]


def equal(left: Any, right: Any) -> Any:
    if isinstance(left, Categorical) and isinstance(right, Categorical):
        return left.labels() == right.labels()
    if isinstance(left, Categorical) or isinstance(right, Categorical):
        return is_in(left, right) if isinstance(left, Categorical) else is_in(right, left)
    return finite(number(left)) == finite(number(right))


@dataclass(frozen=True)
class _Reference:
    """A reference level as written, and the position (from 1) that R would take it for."""

    label: Any
    position: Any = None
    n_levels: Any = None  # If given, R accepts the call only with this many levels.


def _treatment(reference: Any = None, *, base: Any = None) -> _Reference:
    return _Reference(base if reference is None else reference)


def _contr_treatment(reference: Any = None, *, base: Any = None) -> _Reference:
    """In R the first argument counts the levels, and `base` is a position."""
    return _Reference(reference, 1, reference) if base is None else _Reference(base, base)


def categories(x: Any, levels: Any = None) -> Categorical:
    if not isinstance(x, Categorical) and not (isinstance(x, np.ndarray) and x.ndim == 1):
        raise ValueError("it needs one column")
    values = replace(as_categorical(finite(x)), declared=True)
    if levels is None:
        return values
    if not isinstance(levels, tuple) or len(set(levels)) < len(levels):
        raise ValueError("levels must be a list without repeats")
    return values.with_levels(tuple(map(plain_level, levels)), "its first argument")


def _with_contrasts(x: Any, contrasts: Any = None, *, levels: Any = None, ref: Any = None) -> Any:
    if contrasts is not None and not isinstance(contrasts, _Reference):
        raise ValueError("choose the reference level with ref=")
    return categories(x, levels), contrasts or _Reference(ref)


def with_reference(values: Categorical, reference: _Reference) -> Categorical:
    used, wanted = values.used_levels(), plain_level(reference.label)
    position = plain_level(reference.position)
    if type(position) is int and position > 0 and reference.n_levels in (None, len(used)):
        # R counts levels without rows too, unless factor() has dropped them.
        readings = [*values.levels[position - 1 : position], *used[position - 1 : position]]
        readings += [level for level in used if str(level) == str(wanted)]
        if len(choices := dict.fromkeys(f"'{level}'" for level in readings)) > 1:
            raise ValueError(
                f"{wanted} could mean the level {' or '.join(choices)}, as R counts levels where "
                "it is given a number. Put the level you mean in quotes"
            )
        wanted = readings[0] if readings else wanted
    matches = [level for level in used if str(level) == str(wanted)]
    if not matches:
        raise ValueError(f"no row has the reference level {wanted!r}. {suggest(wanted, used)}")
    levels = matches[0], *(v for v in used if v != matches[0])
    return replace(values.with_levels(levels, "its first argument"), has_reference=True)


def intervals(breaks: Any, right: bool) -> tuple[np.ndarray, tuple[str, ...]]:
    """The edges of `cut`, and the label of each interval."""
    if not isinstance(breaks, tuple) or len(breaks) < 2:
        raise ValueError("breaks must be a list of at least two numbers")
    edges = np.unique([number(edge) for edge in breaks])
    form = "({:.15g},{:.15g}]" if right else "[{:.15g},{:.15g})"
    return edges, tuple(form.format(*pair) for pair in pairwise(edges))


def _cut(x: Any, breaks: Any, right: bool = True) -> Categorical:
    edges, labels = intervals(breaks, right)
    x = finite(number(x))
    codes = np.searchsorted(edges, x, side="left" if right else "right").astype(np.int32) - 1
    if (outside := (codes < 0) | (codes >= len(edges) - 1)).any():
        raise ValueError(f"the value {x[outside][0]:g} lies outside the breaks")
    return Categorical(codes, labels)


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: function(number(x))


def _binary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, y: function(number(x), number(y))


def _log(x: Any, base: Any = None) -> Any:
    return np.log(number(x)) if base is None else np.log(number(x)) / np.log(number(base))


def _choose(test: Any, yes: Any, no: Any) -> Any:
    return np.where(truth(test), number(yes), number(no))


_UNARY = (
    *("log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "cbrt", "square", "abs", "sign"),
    *("floor", "ceil", "trunc", "sin", "cos", "tan", "sinh", "cosh", "tanh"),
    *("arcsin", "arccos", "arctan", "arcsinh", "asin", "acos", "atan", "asinh"),
)

# Each gives the categories and the reference level that was asked for, if any.
CATEGORIES: dict[str, Callable[..., Any]] = {
    "C": _with_contrasts,
    "factor": lambda x, levels=None: (categories(x, levels), _Reference(None)),
    "ordered": lambda x, levels: (replace(categories(x, levels), ordered=True), _Reference(None)),
    "as.factor": lambda x: (categories(x), _Reference(None)),
    "relevel": lambda x, ref: (categories(x), _Reference(ref, ref)),
}

ROW_WISE: dict[str, Callable[..., Any]] = {
    **{name: _unary(getattr(np, name)) for name in _UNARY},
    "I": lambda x: x,
    "c": lambda *values: values,
    "offset": number,
    "as.numeric": number,
    "log": _log,
    "ceiling": _unary(np.ceil),
    "round": lambda x, digits=0: np.round(number(x), int(np.clip(digits, -300, 300))),
    "power": _binary(np.power),
    "pmin": _binary(np.minimum),
    "minimum": _binary(np.minimum),
    "pmax": _binary(np.maximum),
    "maximum": _binary(np.maximum),
    "clip": lambda x, low, high: np.clip(number(x), number(low), number(high)),
    "ifelse": _choose,
    "where": _choose,
    "cut": _cut,
    "Treatment": _treatment,
    "contr.treatment": _contr_treatment,
}
