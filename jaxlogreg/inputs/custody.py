"""How a model holds its training data, so that what the caller does later changes no answer.

Values per row and a small X are copied. A large X is only lent, and has two witnesses: the fit's
cost, which sees every value that bears on the fit, and the marks taken here, which see what the
cost cannot, such as rows of one class that changed places.
"""

from typing import Any

import numpy as np

from jaxlogreg.inputs.arrays import SomeRows, is_sparse

COPIED_BYTES = 2**20
"""For each model that shares X. A larger copy would show in the time of a fit."""
MOST_COPIED_BYTES = 2**25
COPIED_CELLS = 2**17
_PROBE = np.sqrt(np.arange(2.0, 258.0))


class Loan:
    """The arrays that the caller can still change, and any pandas frame that they lie in."""

    def __init__(self, arrays: list[np.ndarray], frame: Any) -> None:
        # While this refers to the frame too, pandas writes to a copy and leaves X as it is.
        self._frame = frame.copy(deep=False) if arrays and hasattr(type(frame), "iloc") else None
        self._arrays, self._marks = arrays, list(map(_marks, arrays))

    def __len__(self) -> int:
        return len(self._arrays)

    def is_intact(self) -> bool:
        return list(map(_marks, self._arrays)) == self._marks


def take_hold(data: Any, n_models: int) -> tuple[Any, Loan]:
    """A `Dataset` or `Members` with its own copy of all but the loan."""
    given, data = data, object.__new__(type(data))
    parts = vars(data)  # An X on a device stays there.
    parts.update(vars(given))
    X = parts["X"]
    lent = _arrays(X)
    n_sharing = n_models if getattr(X, "ndim", 0) == 2 else 1
    if sum(own.nbytes for own in lent) <= min(COPIED_BYTES * n_sharing, MOST_COPIED_BYTES):
        parts["X"], lent = _copied(X), []
    for name in ("weights", "offset", "trials"):
        if parts[name] is not None:
            parts[name] = _copied(parts[name])
    if (frame := parts.get("frame")) is not None:
        parts["frame"], frame = (_snapshot(frame), None) if data.schema.formula else (None, frame)
    return data, Loan(lent[:: 1 + len(lent) // 16], frame)


def _arrays(X: Any) -> list[np.ndarray]:
    if isinstance(X, np.ndarray):
        return [X]
    if isinstance(X, list) and X and isinstance(X[0], SomeRows):
        return [X[0].values]
    if isinstance(X, list):
        return [own for part in X for own in _arrays(part)]
    return [X.data, X.indices, X.indptr] if is_sparse(X) else []


def _copied(values: Any) -> Any:
    if isinstance(values, np.ndarray):
        return values.copy("K")
    if isinstance(values, SomeRows):
        return values.toarray()
    if isinstance(values, list):
        return list(map(_copied, values))
    return values.copy() if is_sparse(values) else values


def _snapshot(frame: Any) -> Any:
    """A large frame shares its memory, which pandas and Polars copy before they write to it."""
    is_small = frame.shape[0] * frame.shape[1] <= COPIED_CELLS
    if hasattr(type(frame), "iloc"):
        return frame.copy(deep=is_small)
    rows = np.arange(frame.shape[0] * is_small)
    if hasattr(type(frame), "clone"):
        return frame[rows] if is_small else frame.clone()
    return frame.take(rows) if is_small else frame


def _marks(values: np.ndarray) -> bytes:
    """Some rows, and for a matrix checksums of a varied column that know each value's place."""
    sample = values[:: max(len(values) // (1024 if values.ndim == 1 else 16), 1)]
    if values.ndim != 2 or not values.size:
        return sample.flat[:: 1 + sample.size // 4096].tobytes()
    step = 1 + values.shape[1] // 256
    sample = sample[:, ::step]
    column = values[:, step * (sample[1:] != sample[:-1]).sum(0).argmax()]
    rest = len(column) % len(_PROBE)
    sums = np.einsum("ab,b->a", column[rest:].reshape(-1, len(_PROBE)), _PROBE)
    return sample.tobytes() + column[:rest].tobytes() + sums.tobytes()
