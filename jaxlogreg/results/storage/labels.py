"""Class labels as JSON, with their type."""

import datetime
import re
from typing import Any

import numpy as np

_NUMPY_TYPES = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)|datetime64\[[a-zA-Z]+\]")


def write_labels(classes: np.ndarray) -> dict[str, Any]:
    values, kind = classes.tolist(), classes.dtype.kind
    if all(isinstance(value, str) for value in values):
        return {"type": "text" if kind == "O" else "fixed-text", "values": values}
    if kind == "S":
        return {"type": "bytes", "values": [value.hex() for value in values]}
    if kind == "O" and all(type(value) is datetime.date for value in values):
        return {"type": "date", "values": [value.isoformat() for value in values]}
    if not _NUMPY_TYPES.fullmatch(classes.dtype.name):
        raise ValueError(f"Labels like {values[0]!r} cannot be saved: use text or numbers")
    values = classes.astype(str).tolist() if kind == "M" else values
    return {"type": classes.dtype.name, "values": values}


def read_labels(saved: dict[str, Any]) -> np.ndarray:
    kind, values = saved["type"], saved["values"]
    if len(set(values)) != len(values) or len(values) < 2:
        raise ValueError("it needs two or more different classes")
    if kind in ("text", "fixed-text", "bytes"):
        texts = [bytes.fromhex(value) if kind == "bytes" else str(value) for value in values]
        # Fixed width pads every label to the longest, which a small file could make huge.
        is_small = len(texts) * max(map(len, texts)) <= 2**22
        return np.array(texts, None if kind != "text" and is_small else object)
    if kind == "date":
        return np.array([datetime.date.fromisoformat(value) for value in values], object)
    if not _NUMPY_TYPES.fullmatch(kind):
        raise ValueError(f"its classes have the unknown type {kind!r}")
    return np.array(values, kind)
