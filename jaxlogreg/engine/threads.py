"""Using every core: XLA runs a small product on one thread, but calls can run side by side."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np

from jaxlogreg.backend import kernel, to_host
from jaxlogreg.design.rows import Rows

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORKER = "jaxlogreg-worker"


@contextlib.contextmanager
def double_precision() -> Iterator[None]:
    """Float64 for this thread alone. Solvers mask NaN and infinity, so NumPy need not warn."""
    with jax.enable_x64(True), np.errstate(all="ignore"):
        yield


def n_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_cores(), thread_name_prefix=_WORKER)


def in_worker() -> bool:
    """Whether this is one of the pool's threads, whose fellows keep the other cores busy."""
    return threading.current_thread().name.startswith(_WORKER)


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """The results in order."""

    def run(item: Item) -> Result:
        with double_precision():
            return work(item)

    # If the caller is interrupted, `map` cancels what has not started.
    return map(run, items) if len(items) == 1 or in_worker() else _pool().map(run, items)


def _sum_piece(term: Callable[..., Any], piece: Rows, args: tuple[Any, ...]) -> Any:
    return piece.sum(term, *args)


sum_piece = kernel(_sum_piece, (0,))


@dataclass(frozen=True)
class ThreadedRows:
    """Rows in pieces that the host hands to its threads. Sums come back as NumPy arrays."""

    pieces: Sequence[Rows]

    def sum(self, term: Callable[..., Any], *args: Any) -> Any:
        parts = in_threads(lambda piece: to_host(sum_piece(term, piece, args)), self.pieces)
        return functools.reduce(lambda total, part: jax.tree.map(np.add, total, part), parts)
