"""The text of one expression, in R's or Python's spelling, as a checked syntax tree."""

import ast
import re

MAX_LENGTH = 5_000
MAX_DEPTH = 100

TOKEN = re.compile(
    r"""(?P<string>"[^"]*"|'[^']*')
      | (?P<quoted>`[^`]+`)
      | (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
      | (?P<name>[^\W\d][\w.]*)
      | (?P<space>\s+)
      | (?P<symbol>%in%|%/%|%%|\*\*|[=!<>]=|&&|\|\||.)""",
    re.VERBOSE | re.DOTALL,
)

# The words, unlike Python's & and |, bind as loosely as R's operators do.
_OPERATORS = {
    "^": "**",
    "&": " and ",
    "&&": " and ",
    "|": " or ",
    "||": " or ",
    "!": " not ",
    "~": " not ",
    "%in%": " in ",
    "%%": "%",
    "%/%": "//",
    "{": "(",
    "}": ")",
}
_WORDS = ("and", "or", "not", "in")
_NODES = (
    *(ast.Name, ast.Load, ast.Constant, ast.List, ast.Tuple, ast.Call, ast.keyword),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
    *(ast.UnaryOp, ast.UAdd, ast.USub, ast.Not, ast.BoolOp, ast.And, ast.Or),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.In, ast.NotIn),
)


def bracketed(source: str) -> str:
    """`source` with brackets that make %%, %/% and %in% bind as in R: tighter than * and /.

    `parse` gives them Python's precedence, and must go on doing so: model files rely on it.
    """
    pieces: list[str] = []
    # For each open bracket: where its current operand starts, and what must follow that operand.
    starts, owed = [0], [""]
    after_value = False
    for token in TOKEN.finditer(source):
        text = token.group()
        is_symbol = token.lastgroup == "symbol" or text in _WORDS
        is_sign = text in ("+", "-") and not after_value
        pieces.append(text)
        if text in ("(", "[", "{"):
            starts.append(len(pieces))
            owed.append("")
        elif is_symbol and not is_sign and text not in ("^", "**"):
            pieces[-1], owed[-1] = owed[-1] + text, ""
            if text in ("%%", "%/%", "%in%"):
                pieces[starts[-1]], owed[-1] = "(" + pieces[starts[-1]], ")"
            elif text in (")", "]", "}") and len(starts) > 1:
                del starts[-1], owed[-1]
            else:
                starts[-1] = len(pieces)
        if token.lastgroup != "space":
            after_value = not is_symbol or text in (")", "]", "}")
    return "".join(pieces) + owed[-1]


def parse(source: str) -> ast.expr:
    """The tree of `source`. Its names may hold any character; it is never compiled."""
    if len(source) > MAX_LENGTH:
        raise ValueError(f"An expression is limited to {MAX_LENGTH:,} characters.")
    refusal = ValueError(
        f"Cannot read {source!r}: a formula's expressions hold only columns, constants, "
        "arithmetic, comparisons and calls of functions by name."
    )
    # Names and literals are hidden from Python's parser, so `class` and Sepal.Length are fine.
    atoms: dict[str, tuple[str, str]] = {}
    pieces = []
    for token in TOKEN.finditer(source):
        kind, text = token.lastgroup or "", token.group()
        if text in ("#", "\\"):
            raise refusal
        if kind == "symbol" or text in _WORDS:
            pieces.append(_OPERATORS.get(text, text))
        elif kind == "space":
            pieces.append(" ")
        else:
            pieces.append(f" _{len(atoms)} ")
            atoms[f"_{len(atoms)}"] = kind, text
    try:
        tree = ast.parse("".join(pieces).strip(), mode="eval").body
        return _restore(tree, atoms, 0)
    except SyntaxError, RecursionError, MemoryError, KeyError, ValueError:
        raise refusal from None


def _restore(node: ast.AST, atoms: dict[str, tuple[str, str]], depth: int) -> ast.expr:
    """Check every node, and put the names and literals back."""
    if depth > MAX_DEPTH or not isinstance(node, _NODES) or isinstance(node, ast.Constant):
        raise SyntaxError
    if isinstance(node, ast.Name):
        kind, text = atoms[node.id]
        if kind == "number":
            return ast.Constant(float(text))
        if kind == "string":
            return ast.Constant(text[1:-1])
        return ast.Name(text.strip("`"), ast.Load())
    if isinstance(node, ast.keyword):
        node.arg = atoms[node.arg or ""][1].replace(".", "_")
    for field, child in ast.iter_fields(node):
        if isinstance(child, list):
            setattr(node, field, [_restore(item, atoms, depth + 1) for item in child])
        elif isinstance(child, ast.AST):
            setattr(node, field, _restore(child, atoms, depth + 1))
    if isinstance(node, ast.Call):
        if not isinstance(node.func, ast.Name):
            raise SyntaxError
        match node.func.id, node.args:
            case "Q", [ast.Constant(str(name))]:  # patsy's way to quote a name
                return ast.Name(name, ast.Load())
    return node  # type: ignore[return-value]


def names_in(tree: ast.AST) -> tuple[list[str], list[str]]:
    """The variables and the functions that a tree refers to."""
    nodes = list(ast.walk(tree))
    called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    names = [node for node in nodes if isinstance(node, ast.Name)]
    variables = dict.fromkeys(node.id for node in names if id(node) not in called)
    functions = dict.fromkeys(node.id for node in names if id(node) in called)
    return list(variables), list(functions)


def called_name(tree: ast.AST) -> str | None:
    return tree.func.id if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name) else None
