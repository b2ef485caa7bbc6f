"""One expression of a formula, computed by walking its tree: nothing is passed to `eval`."""

import ast
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from jaxlogreg.tabular import functions, syntax
from jaxlogreg.tabular.columns import Values
from jaxlogreg.tabular.functions import CATEGORIES, ROW_WISE, NotFinite, finite, number, truth
from jaxlogreg.tabular.levels import Categorical, suggest
from jaxlogreg.tabular.transforms import LEARNED, State

_CONSTANTS = {
    **dict.fromkeys(("TRUE", "True", "T"), True),
    **dict.fromkeys(("FALSE", "False", "F"), False),
    **dict.fromkeys(("pi", "np.pi"), np.pi),
    **dict.fromkeys(("Inf", "np.inf"), np.inf),
    **dict.fromkeys(("NULL", "None"), None),
}
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_ORDER: dict[type, Callable[..., Any]] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_BUILT_IN = (*CATEGORIES, *LEARNED, *ROW_WISE)


@dataclass
class Expression:
    """`source` is what the user wrote, or, for a bare column, the column's name."""

    source: str
    text: str  # What is parsed and saved: `source` with brackets for R's precedence.
    tree: ast.expr
    columns: list[str]
    # What the caller's context supplied: constants, which can be saved, and functions.
    context: dict[str, Any] = field(default_factory=dict)
    # What each learning transform found, in the order of evaluation.
    states: list[State] = field(default_factory=list)
    indicated: str | None = None  # The column whose gaps it marks.

    @classmethod
    def of_column(cls, name: str) -> Expression:
        return cls(name, name, ast.Name(name, ast.Load()), [name])

    @classmethod
    def of_gaps(cls, name: str) -> Expression:
        """1 in the rows that lack a value of this column."""
        tree = ast.Call(ast.Name("is.na", ast.Load()), [ast.Name(name, ast.Load())], [])
        return cls(f"{name}[missing]", "", tree, [name], indicated=name)

    @property
    def column(self) -> str | None:
        """The column that it is, as it stands or declared to hold categories."""
        tree = self.tree
        while isinstance(tree, ast.Call) and syntax.called_name(tree) in CATEGORIES and tree.args:
            tree = tree.args[0]
        return tree.id if isinstance(tree, ast.Name) else None

    @classmethod
    def parse(
        cls, source: str, columns: Container[str], context: Mapping[str, Any], text: str = ""
    ) -> Expression:
        """A name is a column, else from the context, else a built-in constant."""
        tree = syntax.parse(text := text or syntax.bracketed(source))
        variables, called = syntax.names_in(tree)
        expression = cls(tree.id if isinstance(tree, ast.Name) else source, text, tree, [])
        for name in variables:
            if name in columns or isinstance(tree, ast.Name):
                expression.columns.append(name)
            elif name in context:
                expression.context[name] = _constant(context[name], name)
            elif name not in _CONSTANTS:
                expression.columns.append(name)
        for name in called:
            if name.removeprefix("np.") in _BUILT_IN:
                continue
            if not callable(context.get(name)):
                raise ValueError(
                    f"{source!r} calls {name!r}, which is not one of the formula functions. "
                    + suggest(name, _BUILT_IN)
                )
            expression.context[name] = context[name]
        return expression

    def evaluate(
        self, data: Mapping[str, Values], rows: np.ndarray | None, *, learn: bool = False
    ) -> Values:
        """Its values on `data`, which holds the given `rows` (None: all) of the user's frame."""
        try:
            with np.errstate(all="ignore"):
                value = finite(Evaluation(self, data, learn).visit(self.tree))
        except NotFinite as error:
            row = error.args[0] if rows is None else rows[error.args[0]]
            raise ValueError(
                f"{self.source!r} is infinite or undefined in row {row} (counted from 0)."
            ) from None
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            raise ValueError(
                f"Cannot compute {self.source!r}: {str(error).rstrip('.')}."
            ) from error
        is_column = isinstance(value, Categorical) or getattr(value, "ndim", 0) in (1, 2)
        if not (self.columns and is_column):
            raise ValueError(f"{self.source!r} does not give one value for each row.")
        return value

    def to_dict(self) -> dict[str, Any]:
        if self.indicated is not None:
            return {"gaps": self.indicated}
        if isinstance(self.tree, ast.Name):
            return {"column": self.source}
        for name, value in self.context.items():
            if callable(value):
                raise ValueError(
                    f"The formula cannot be saved: {self.source!r} calls {name!r}, and a saved "
                    "model runs only the built-in formula functions. Compute that column first."
                )
        return {
            "expression": self.text,
            "label": self.source,
            "columns": self.columns,
            "constants": self.context,
            "states": self.states,
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Expression:
        if "gaps" in saved:
            return cls.of_gaps(str(saved["gaps"]))
        if "column" in saved:
            return cls.of_column(str(saved["column"]))
        constants = {name: _constant(value, name) for name, value in saved["constants"].items()}
        text = saved["expression"]
        expression = cls.parse(str(saved.get("label", text)), saved["columns"], constants, text)
        expression.states = [dict(state) for state in saved["states"]]
        return expression


def _constant(value: Any, name: str) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple | range):
        items = tuple(item.item() if isinstance(item, np.generic) else item for item in value)
        if all(isinstance(item, str | int | float) for item in items):
            return items
    raise ValueError(f"{name!r} is not a column of the data, nor a number, a text or a list.")


class Evaluation:
    """One walk of an expression's tree."""

    def __init__(self, expression: Expression, data: Mapping[str, Values], learn: bool) -> None:
        self.expression, self.data, self.learn = expression, data, learn
        self.n_learned = 0

    def visit(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name) if name in self.expression.columns:
                return self.data[name]
            case ast.Name(name):
                return self.expression.context.get(name, _CONSTANTS.get(name))
            case ast.List(items) | ast.Tuple(items):
                return tuple(map(self.visit, items))
            case ast.UnaryOp(ast.Not() as word, operand):
                return self.logic(word, self.visit(operand))
            case ast.UnaryOp(sign, operand):
                return self.arithmetic(sign, self.visit(operand))
            case ast.BinOp(left, op, right):
                return self.arithmetic(op, self.visit(left), self.visit(right))
            case ast.BoolOp(logic, operands):
                return self.logic(logic, *map(self.visit, operands))
            case ast.Compare(first, ops, others):
                values = [self.visit(operand) for operand in (first, *others)]
                tests = list(map(self.compare, ops, values[:-1], values[1:], strict=True))
                return self.logic(ast.And(), *tests) if tests[1:] else tests[0]
            case ast.Call(ast.Name(name), args, keywords):
                named = {str(keyword.arg): self.visit(keyword.value) for keyword in keywords}
                return self.call(name, [self.visit(arg) for arg in args], named)
        raise ValueError(f"{type(node).__name__} is not part of the formula language")

    def arithmetic(self, op: ast.AST, *operands: Any) -> Any:
        return _ARITHMETIC[type(op)](*map(number, operands))

    def logic(self, op: ast.AST, *operands: Any) -> Any:
        if isinstance(op, ast.Not):
            return ~truth(*operands)
        combine = np.logical_and if isinstance(op, ast.And) else np.logical_or
        return reduce(combine, map(truth, operands))

    def compare(self, op: ast.cmpop, left: Any, right: Any) -> Any:
        if type(op) in _ORDER:
            return _ORDER[type(op)](finite(number(left)), finite(number(right)))
        test = functions.is_in if isinstance(op, ast.In | ast.NotIn) else functions.equal
        return ~test(left, right) if isinstance(op, ast.NotEq | ast.NotIn) else test(left, right)

    def next_state(self) -> State:
        self.n_learned += 1
        return self.expression.states[self.n_learned - 1]

    def call(self, name: str, args: list[Any], named: dict[str, Any]) -> Any:
        built_in = name.removeprefix("np.")
        if built_in in ROW_WISE:
            return ROW_WISE[built_in](*args, **named)
        if built_in in CATEGORIES:
            # New rows are coded by the learned levels, whichever they hold or lack.
            if not self.learn:
                return functions.categories(args[0] if args else named["x"])
            values, reference = CATEGORIES[built_in](*args, **named)
            has_reference = reference.label is not None
            return functions.with_reference(values, reference) if has_reference else values
        if built_in in LEARNED:
            learn, apply = LEARNED[built_in]
            if not args or np.ndim(x := finite(number(args[0]))) != 1:
                raise ValueError(f"the first argument of {name} must be a column")
            if self.learn:
                self.expression.states.append(learn(x, *args[1:], **named))
            return apply(x, **self.next_state())
        args = [arg.labels() if isinstance(arg, Categorical) else arg for arg in args]
        result = np.asarray(self.expression.context[name](*args, **named))
        if result.dtype.kind in "OU":
            levels, codes = np.unique(result.astype(str), return_inverse=True)
            return Categorical(codes.astype(np.int32), tuple(levels.tolist()))
        return result
