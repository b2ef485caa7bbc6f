"""Runs the operations that JAX traced for one row on a whole block of rows, with NumPy.

Nothing is compiled, so no shape of X and no count of classes needs a program of its own. A value
has the row's own axes first and those of the block last, and is broadcast only where it must be.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "add_any": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "pow": np.power,
    "max": np.maximum,
    "min": np.minimum,
    "logistic": special.expit,
    "erfcx": special.erfcx,
    **{name: getattr(np, name) for name in ("exp", "expm1", "log", "log1p", "tanh")},
    **{name: getattr(np, name) for name in ("abs", "sign", "sqrt", "square")},
}
_ARITHMETIC = set(_ELEMENTWISE.values())
_ELEMENTWISE |= {
    **{name: getattr(operator, name) for name in ("gt", "ge", "lt", "le", "eq", "ne")},
    "and": operator.and_,
    "or": operator.or_,
}
_REDUCTIONS: dict[str, Any] = {"reduce_sum": np.add.reduce, "reduce_max": np.maximum.reduce}
_NEUTRAL = {"add": 0, "add_any": 0, "mul": 1}
REUSE_FROM = 2**12
"""From this many numbers, writing over an operand is faster than making a new array."""


class UnknownOperation(Exception):
    """One that is not in the tables above."""


class _Step(NamedTuple):
    """All but `function` are slots. The `spare` operand's memory may take the result."""

    function: Callable[..., Any]
    inputs: tuple[int, ...]
    output: int
    spent: set[int]
    spare: int | None


class RowProgram:
    """`size` stands for the one symbolic dimension of `jaxpr`, and `dtype` for its floats."""

    def __init__(self, jaxpr: Any, size: int, dtype: Any) -> None:
        self._size, self._dtype = size, dtype
        self._n_inputs = len(jaxpr.jaxpr.invars)
        # By slot: a constant, or None for a value that depends on the inputs.
        self._known: list[Any] = [None] * self._n_inputs
        self._steps: dict[Any, tuple[Callable[..., Any], tuple[int, ...], int]] = {}
        self._eta_shape, self._like_eta = jaxpr.jaxpr.invars[0].aval.shape, set[int]()
        self._outputs = self._follow(jaxpr.jaxpr, list(range(self._n_inputs)))
        self._schedule: list[_Step] = []
        steps, needed = list(self._steps.values()), set(self._outputs)
        # Other operations may return a view, whose memory must stay as it is.
        viewed = {slot for own, inputs, _ in steps if own not in _ARITHMETIC for slot in inputs}
        reusable = {output for own, _, output in steps if own in _ARITHMETIC} - viewed
        for function, inputs, output in reversed(steps):
            if output in needed:
                # Dropping each value after its last use keeps the next one in the same cache.
                spent = set(inputs) - needed
                may_reuse = function in _ARITHMETIC and output in self._like_eta
                spare = min(spent & reusable, default=None) if may_reuse else None
                self._schedule.insert(0, _Step(function, inputs, output, spent, spare))
                needed |= spent

    def __call__(self, eta: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
        slots = [eta, *others, *self._known[self._n_inputs :]]
        reuses = eta.size >= REUSE_FROM and all(own.size <= eta.size for own in others)
        for function, inputs, output, spent, spare in self._schedule:
            if reuses and spare is not None and slots[spare].shape == eta.shape:
                slots[output] = function(*[slots[own] for own in inputs], out=slots[spare])
            elif len(inputs) == 2:
                slots[output] = function(slots[inputs[0]], slots[inputs[1]])
            else:
                slots[output] = function(*[slots[own] for own in inputs])
            for slot in spent:
                slots[slot] = None
        return [slots[slot] for slot in self._outputs]

    def _follow(self, jaxpr: Any, inputs: list[int]) -> list[int]:
        if jaxpr.constvars:
            raise UnknownOperation
        slots = dict(zip(jaxpr.invars, inputs, strict=True))

        def slot_of(atom: Any) -> int:
            return self._constant(atom.val) if hasattr(atom, "val") else slots[atom]

        for equation in jaxpr.eqns:
            operands = list(map(slot_of, equation.invars))
            if (name := _name(equation)) in ("jit", "custom_jvp_call"):
                inner = equation.params["jaxpr" if name == "jit" else "call_jaxpr"]
                found = self._follow(inner.jaxpr, operands)
            else:
                found = [self._apply(equation, operands)]
            slots.update(zip(equation.outvars, found, strict=True))
        return list(map(slot_of, jaxpr.outvars))

    def _apply(self, equation: Any, operands: list[int]) -> int:
        name = _name(equation)
        if name in _NEUTRAL:
            for one, other in (operands, operands[::-1]):
                if np.isscalar(self._known[one]) and self._known[one] == _NEUTRAL[name]:
                    return other
        if (function := self._function(equation)) is None:
            return operands[0]
        if all(self._known[slot] is not None for slot in operands):
            return self._constant(function(*(self._known[slot] for slot in operands)))
        # The same operation on the same values is done once.
        key = name, tuple(operands), repr(equation.params)
        if key not in self._steps:
            self._steps[key] = function, tuple(operands), len(self._known)
            if len(equation.outvars[0].aval.shape) == len(self._eta_shape):
                self._like_eta.add(len(self._known))
            self._known.append(None)
        return self._steps[key][2]

    def _function(self, equation: Any) -> Callable[..., Any] | None:
        """None for an operation that leaves its operand as it is."""
        name, options, result = _name(equation), equation.params, equation.outvars[0]
        shape = self._shape(equation.invars[0]) if equation.invars else ()
        is_plain = shape == () and not result.aval.shape
        if not (is_plain or self._eta_shape):  # a user's own arrays, where eta is a number
            raise UnknownOperation
        match name:
            case "stop_gradient":
                return None
            case "convert_element_type":
                source, target = equation.invars[0].aval.dtype, result.aval.dtype
                dtype = self._dtype if target.kind == "f" else target
                return None if source == target else functools.partial(np.asarray, dtype=dtype)
            case "integer_pow":
                power = options["y"]
                return lambda value: value**power if power >= 0 else 1 / value**-power
            case "iota":
                return lambda: np.indices((*self._shape(result), 1, 1), self._dtype)[
                    options["dimension"]
                ]
            case "broadcast_in_dim":
                kept, rank = options["broadcast_dimensions"], len(result.aval.shape)
                new = tuple(axis for axis in range(rank) if axis not in kept)
                if not kept or not new or max(new) < min(kept):
                    return None
                return lambda value: np.expand_dims(_whole(value, shape), new)
            case "transpose":
                order = (*options["permutation"], -2, -1)
                return lambda value: _whole(value, shape).transpose(order)
            case _ if name in _REDUCTIONS:
                return lambda value: _REDUCTIONS[name](_whole(value, shape), options["axes"])
            case "select_n" if equation.invars[0].aval.dtype != bool:
                raise UnknownOperation
            case "select_n":  # between two numbers, NumPy would choose float64
                dtype = self._dtype if result.aval.dtype.kind == "f" else result.aval.dtype
                return lambda which, no, yes: np.asarray(np.where(which, yes, no), dtype)
        if name not in _ELEMENTWISE:
            raise UnknownOperation
        return _ELEMENTWISE[name]

    def _shape(self, variable: Any) -> tuple[int, ...]:
        return tuple(own if isinstance(own, int) else self._size for own in variable.aval.shape)

    def _constant(self, value: Any) -> int:
        """Numbers become Python's, which take on the precision of the arrays that they meet."""
        if np.ndim(value) == 0:
            value = np.asarray(value).item()
            for slot, known in enumerate(self._known):
                if type(known) is type(value) and known == value:
                    return slot
        self._known.append(value)
        return len(self._known) - 1


def _name(equation: Any) -> str:
    """SciPy's own erfcx takes the place of the series that JAX has for it."""
    return "erfcx" if equation.params.get("name") == "erfcx" else equation.primitive.name


def _whole(value: Any, shape: tuple[int, ...]) -> np.ndarray:
    """With all of the row's own axes at their full length."""
    if np.ndim(value) >= 2 and value.shape[:-2] == shape:
        return value
    return np.broadcast_to(value, (*shape, *(np.shape(value)[-2:] or (1, 1))))
