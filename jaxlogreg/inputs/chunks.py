"""Reading the chunks of a stream, whose classes and levels are not known until its end."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
lazy from tqdm import tqdm

from jaxlogreg.inputs import arrays
from jaxlogreg.inputs.alignment import require_aligned
from jaxlogreg.inputs.chunk_columns import Codebook, FrameColumns
from jaxlogreg.inputs.fingerprint import fingerprint
from jaxlogreg.inputs.labels import MAX_CLASSES, labels_as_codes
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.progress import is_watched
from jaxlogreg.tabular.frames import is_frame


@dataclass(frozen=True)
class Chunk:
    """Checked rows. Labels, and a frame's categories, are codes into the reader's codebooks."""

    X: Any
    y: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray | None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: np.ndarray) -> Chunk:
        parts = (self.X, self.y, self.weights, self.offset)
        return Chunk(*(None if part is None else part[rows] for part in parts))  # type: ignore[arg-type]


class ChunkReader:
    """Each call of `read` is a pass. It raises unless it meets the same rows as the first."""

    def __init__(self, chunks: Callable[[], Any], settings: Settings) -> None:
        if not callable(chunks):
            raise TypeError(
                "chunks must be a function that yields the data anew each time it is called, "
                f"not a {type(chunks).__name__}: the fit takes several passes"
            )
        self._chunks, self._callers_x64 = chunks, jax.config.jax_enable_x64
        self._settings = settings
        self.labels = Codebook("y", MAX_CLASSES)
        self.frame: FrameColumns | None = None
        self.n_passes = self.n_rows = self.largest_chunk = 0
        self._form: str | None = None
        self._fingerprint: int | None = None

    def read(self) -> Iterator[Chunk]:
        self.n_passes += 1
        n_rows = total = 0
        with tqdm(
            desc=f"Pass {self.n_passes}",
            total=self.n_rows or None,
            unit=" rows",
            unit_scale=True,
            delay=1,
            leave=False,
            disable=not is_watched(),
        ) as progress:
            for parts in self._given():
                if (chunk := self._checked(parts, n_rows)) is None:
                    continue
                total += fingerprint(chunk.X, chunk.y, chunk.weights, chunk.offset)
                n_rows += len(chunk)
                self.largest_chunk = max(self.largest_chunk, len(chunk))
                yield chunk
                progress.update(len(chunk))
        if self._fingerprint is None:
            self.n_rows, self._fingerprint = n_rows, total % 2**64
        elif n_rows != self.n_rows:
            raise self._changed(f"{n_rows:,} rows instead of {self.n_rows:,}")
        elif total % 2**64 != self._fingerprint:
            raise self._changed("as many rows, but other values")

    def _given(self) -> Iterator[Any]:
        """The caller's own code runs in the caller's precision."""
        end = object()
        with jax.enable_x64(self._callers_x64):
            source = iter(self._chunks())
        while True:
            with jax.enable_x64(self._callers_x64):
                parts = next(source, end)
            if parts is end:
                return
            yield parts

    def _changed(self, how: str) -> ValueError:
        return ValueError(
            f"chunks() yielded different data on pass {self.n_passes} than on the first: {how}. "
            "Each call must yield the same rows again."
        )

    def _checked(self, parts: Any, first_row: int) -> Chunk | None:
        if not isinstance(parts, tuple | list) or not 2 <= len(parts) <= 4:
            raise TypeError(
                "chunks() must yield (X, y), (X, y, weights) or (X, y, weights, offset)"
            )
        try:
            n_codes = self._n_codes()
            chunk = self._converted(first_row, *parts)
            if self._fingerprint is not None and self._n_codes() != n_codes:
                raise ValueError("a new label or level")
        except ValueError as error:
            if self._fingerprint is None:
                raise
            raise self._changed(str(error).rstrip(".")) from None
        return chunk

    def _n_codes(self) -> int:
        return len(self.labels) + (self.frame.n_levels if self.frame else 0)

    def _converted(
        self, first_row: int, X: Any, y: Any, weights: Any = None, offset: Any = None
    ) -> Chunk | None:
        require_aligned(X=X, y=y, weights=weights, offset=offset)
        if is_frame(X):
            self.frame = self.frame or FrameColumns(self._settings.handling)
            kind, X = "a frame", self.frame.numbers(X, first_row)
        else:
            self._settings.refuse_handling()
            kind, X = "a matrix", arrays.as_matrix(X)
            if self._fingerprint is None:  # later, the fingerprint would show it
                arrays.require_finite(X, "X", first_row=first_row)
        n_rows = X.shape[0]
        if not n_rows and not len(y):
            return None
        codes = self.labels.encode(labels_as_codes(y, n_rows, first_row))
        if weights is not None:
            weights = arrays.as_nonnegative(weights, "weights", n_rows, first_row)
        form = f"{kind} of {X.shape[1]} columns {'without' if weights is None else 'with'} weights"
        if offset is not None:
            n_outputs = np.shape(offset)[1] if np.ndim(offset) == 2 else 1
            offset = arrays.as_offset(offset, n_rows, n_outputs)
            arrays.require_finite(offset, "offset", first_row=first_row)
            form += f" and an offset of width {n_outputs}"
        self._form = self._form or form
        if form != self._form:
            raise ValueError(
                f"The chunk at row {first_row} is {form}, but the first is {self._form}"
            )
        return Chunk(X, codes, weights, offset)
