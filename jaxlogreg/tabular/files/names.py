"""Column names, as files spell them and as people type them."""

import re
import unicodedata
from collections.abc import Sequence

from jaxlogreg.tabular.levels import suggest


class IndexName(str):
    """The name of a column that labels the rows, which is a feature only on request."""


def distinct_names(cells: Sequence[str]) -> list[str]:
    """Names for a header's cells: `column3` for an empty one, `age_2` for a second `age`."""
    spaced = (" ".join(unicodedata.normalize("NFC", cell).split()) for cell in cells)
    given = [re.sub("^'(.+)'$", r"\1", name) or f"column{i}" for i, name in enumerate(spaced, 1)]
    taken = set(given)
    names: dict[str, None] = {}
    for first_choice in given:
        name, copy = first_choice, 1
        while name in names or (copy > 1 and name in taken):
            copy += 1
            name = f"{first_choice}_{copy}"
        names[name] = None
    return list(names)


def _key(name: str) -> str:
    return re.sub(r"""[\s_'"`]""", "", unicodedata.normalize("NFKC", name).casefold())


def resolve_column(names: Sequence[str], wanted: str | int) -> str:
    """The one of `names` that `wanted` stands for.

    That is the exact name; else the only name that differs in case, spaces, underscores or
    quotes; else `last`, or a 1-based position.
    """
    if isinstance(wanted, str) and wanted in names:
        return wanted
    key = _key(str(wanted))
    alike = [name for name in names if _key(name) == key] if isinstance(wanted, str) else []
    if len(alike) == 1:
        return alike[0]
    if alike:
        raise ValueError(f"{wanted!r} could be {' or '.join(map(repr, alike))}: spell it exactly.")
    if key == "last" and names:
        return names[-1]
    if key.isdecimal():
        if 1 <= int(key) <= len(names):
            return names[int(key) - 1]
        raise ValueError(f"There is no column {key}: positions run from 1 to {len(names)}.")
    advice = suggest(wanted, names)
    if all(re.fullmatch(r"column\d+", name) for name in names):
        advice = "The file seems to have no header: give a position or 'last', or pass --header."
    raise ValueError(f"There is no column {wanted!r}. {advice}")
