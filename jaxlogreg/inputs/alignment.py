"""Rows are paired by position, which is wrong where pandas indexes say otherwise."""

from typing import Any


def require_aligned(**named: Any) -> None:
    """Refuse pandas objects of one length whose indexes differ. Anything else is let through."""
    indexes = {
        name: values.index
        for name, values in named.items()
        if hasattr(type(values), "iloc") and hasattr(values, "index")
    }
    first = next(iter(indexes), "")
    for name, index in indexes.items():
        if len(index) == len(indexes[first]) and not index.equals(indexes[first]):
            raise ValueError(
                f"{first} and {name} have different pandas indexes, so their rows may not belong "
                f"together. Align them with {name}.loc[{first}.index], or pair them by position "
                f"with {name}.to_numpy()."
            )
