"""Using every core: XLA runs a small product on one thread, but calls can run side by side."""

import collections
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np

from jaxlogreg.backend import kernel, to_host
from jaxlogreg.design.rows import Rows
from jaxlogreg.engine import policy

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORKER = "jaxlogreg-worker"
MOST_WAITING = 8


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


def _as_here(work: Callable[[Item], Result]) -> Callable[[Item], Result]:
    """`work` in float64, and on the calling thread's device, whichever thread runs it."""
    chosen = policy.chosen()

    def run(item: Item) -> Result:
        with double_precision(), policy.on_device(chosen):
            return work(item)

    return run


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """The results in order."""
    run = _as_here(work)
    # If the caller is interrupted, `map` cancels what has not started.
    return map(run, items) if len(items) == 1 or in_worker() else _pool().map(run, items)


def in_threads_lazily(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """The same, while the caller's thread makes the next items. Only a few exist at a time."""
    run = _as_here(work)
    if in_worker():
        yield from map(run, items)
        return
    waiting: collections.deque[Future[Result]] = collections.deque()
    for item in items:
        waiting.append(_pool().submit(run, item))
        while waiting and (len(waiting) > MOST_WAITING or waiting[0].done()):
            yield waiting.popleft().result()
    yield from (future.result() for future in waiting)


def added(parts: Iterable[Any]) -> Any:
    return functools.reduce(lambda total, part: jax.tree.map(np.add, total, part), parts)


def _sum_piece(term: Callable[..., Any], piece: Rows, args: tuple[Any, ...]) -> Any:
    return piece.sum(term, *args)


sum_piece = kernel(_sum_piece, (0,))


@dataclass(frozen=True)
class ThreadedRows:
    """Rows in pieces that the host hands to its threads. Sums come back as NumPy arrays."""

    pieces: Sequence[Rows]

    def sum(self, term: Callable[..., Any], *args: Any) -> Any:
        parts: list[Any] = [None] * len(self.pieces)
        waiting = enumerate(self.pieces)

        def work_off(_: None) -> None:
            try:
                for index, piece in waiting:
                    parts[index] = to_host(sum_piece(term, piece, args))
            finally:  # after an error or Ctrl-C in one thread, the others stop too
                collections.deque(waiting, maxlen=0)

        # The caller works as well, which saves two hand-overs between threads.
        n_helpers = 0 if in_worker() else min(n_cores(), len(parts)) - 1
        helpers = [_pool().submit(_as_here(work_off), None) for _ in range(n_helpers)]
        _as_here(work_off)(None)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return added(parts)
