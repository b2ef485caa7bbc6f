"""Names for people: `race: black` for `C(race, ref='white')[T.black]`."""

import ast
from itertools import product
from typing import Any, NamedTuple

from jaxlogreg.inference.fitted import term_names
from jaxlogreg.tabular.functions import CATEGORIES
from jaxlogreg.tabular.syntax import called_name


class Label(NamedTuple):
    """A row's `text`, that of its `term`, and that of the level which it is compared with."""

    text: str
    term: str
    reference: str | None = None


def readable_labels(model: Any) -> list[Label]:
    """One for each column of the solvers' theta, as `term_names` has."""
    found, encoder = [Label(own, own) for own in term_names(model)], model.schema.encoder
    if encoder is None:
        return found
    names = [_name(own.expression) for own in encoder.factors]
    # Two codings of one variable keep the names that tell them apart.
    coded = [own for own, f in zip(names, encoder.factors, strict=True) if f.levels is not None]
    labels = []
    for term in encoder.structure:
        parts, shown, reference = [], [], None
        for index, is_full in term:
            factor, name = encoder.factors[index], names[index]
            if factor.levels is None:
                name = factor.expression.source
                parts.append(factor.names(is_full))
            else:
                name = name if coded.count(name) == 1 else factor.expression.source
                levels = [f"{name}: {level}" for level in factor.levels]
                parts.append(levels[not is_full :])
                reference = levels[0] if len(term) == 1 and not is_full else None
            shown.append(name)
        texts = (" × ".join(reversed(own)) for own in product(*reversed(parts)))
        labels += [Label(text, ":".join(shown), reference) for text in texts]
    found[1 : 1 + len(labels)] = labels
    return found


def _name(expression: Any) -> str:
    tree = expression.tree
    while isinstance(tree, ast.Call) and called_name(tree) in CATEGORIES and tree.args:
        tree = tree.args[0]
    return tree.id if isinstance(tree, ast.Name) else expression.source
