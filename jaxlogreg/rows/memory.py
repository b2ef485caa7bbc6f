"""Rows in the host's memory."""

import functools
from collections.abc import Callable
from typing import Any

from jaxlogreg.rows.block import Block
from jaxlogreg.rows.threads import added, sum_in_threads


class MemoryRows:
    """Each of `makers` gives a block. Unless blocks are kept, each is made anew for each sum."""

    def __init__(self, makers: list[Callable[[], Block]], is_kept: bool, is_threaded: bool) -> None:
        self._makers, self._is_kept, self._is_threaded = makers, is_kept, is_threaded
        self._blocks: list[Block | None] = [None] * len(makers)

    def sum(self, term: Callable[..., Any], *args: Any) -> Any:
        def part(index: int) -> Any:
            block = self._blocks[index] or self._makers[index]()
            if self._is_kept:
                self._blocks[index] = block
            return term(block, *args)

        if self._is_threaded:
            return sum_in_threads(part, len(self._makers))
        return functools.reduce(added, map(part, range(len(self._makers))))
