"""Rows that are read again for every sum."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from jaxlogreg.rows.block import Block
from jaxlogreg.rows.threads import added, in_threads


@dataclass(frozen=True)
class StreamedRows:
    """Each call of `read()` yields the rows again, in blocks that own their memory."""

    read: Callable[[], Iterator[Block]]

    def sum(self, term: Callable[..., Any], *args: Any) -> Any:
        # The caller's thread reads and copies, so a source may reuse its buffers or own a cursor.
        return functools.reduce(added, in_threads(lambda block: term(block, *args), self.read()))
