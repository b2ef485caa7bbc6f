"""Using every core. NumPy and BLAS release Python's lock, so threads compute side by side."""

import collections
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ClassVar

import jax
import numpy as np
from threadpoolctl import ThreadpoolController

MOST_WAITING = 8


class _ThisThread(threading.local):
    depth = 0
    is_worker = False

    def __init__(self) -> None:
        # Temporary arrays on new pages would double the time of a pass. Once glibc has freed a
        # block this large it reuses its heap for them, and NumPy gives the second huge pages.
        for _ in range(2):
            np.empty(30 * 2**20, np.uint8)


_here = _ThisThread()


@functools.cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(library: Any, count: int) -> None:
    # From threadpoolctl 3.8, the public method obeys only the first thread that called it.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


class Arithmetic:
    """The context of all numerical work: float64, no warnings of NaN, and BLAS on one thread.

    BLAS's own threads would compete with ours, and would change the bits with their number. That
    limit is the whole process's, so the last thread to leave lifts it.
    """

    _lock: ClassVar[Any] = threading.Lock()
    _n_inside: ClassVar[int] = 0
    _before: ClassVar[list[int]] = []

    def __enter__(self) -> None:
        _here.depth += 1
        if _here.depth > 1:
            return
        self._settings: tuple[Any, ...] = jax.enable_x64(True), np.errstate(all="ignore")
        for setting in self._settings:
            setting.__enter__()
        with self._lock:
            Arithmetic._n_inside += 1
            if self._n_inside == 1:
                Arithmetic._before = [library.num_threads for library in _blas_libraries()]
            for library in _blas_libraries():
                _set_threads(library, 1)

    def __exit__(self, *error: Any) -> None:
        _here.depth -= 1
        if _here.depth:
            return
        with self._lock:
            Arithmetic._n_inside -= 1
            if not self._n_inside:
                for library, count in zip(_blas_libraries(), self._before, strict=True):
                    _set_threads(library, count)
        for setting in self._settings:
            setting.__exit__(*error)


def n_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, and so gets a pool of its own."""
    return ThreadPoolExecutor(n_cores(), "jaxlogreg", lambda: setattr(_here, "is_worker", True))


def _submit[Result](work: Callable[..., Result], *args: Any) -> Future[Result]:
    def run() -> Result:
        with Arithmetic():
            return work(*args)

    return _pool(os.getpid()).submit(run)


def in_threads[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """The results in order. The caller's thread makes the items, and only a few exist at a time."""
    if _here.is_worker:
        yield from map(work, items)
        return
    waiting: collections.deque[Future[Result]] = collections.deque()
    try:
        for item in items:
            waiting.append(_submit(work, item))
            while waiting and (len(waiting) > MOST_WAITING + n_cores() or waiting[0].done()):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()


def added(total: Any, part: Any) -> Any:
    """For arrays, or tuples of them in which any may be None."""
    if isinstance(part, tuple) and total is not None:
        return getattr(part, "_make", tuple)(map(added, total, part, strict=True))
    return part if total is None else total + part


def sum_in_threads(work: Callable[[int], Any], count: int) -> Any:
    """Σ work(index), added in order so that the bits do not depend on the threads."""
    waiting, finished, lock = iter(range(count)), {}, threading.Lock()
    total, n_added = None, 0

    def work_off() -> None:
        nonlocal total, n_added
        try:
            for index in waiting:
                finished[index] = work(index)
                with lock:
                    while n_added in finished:
                        total, n_added = added(total, finished.pop(n_added)), n_added + 1
        finally:  # after an error or Ctrl-C in one thread, the others stop too
            collections.deque(waiting, maxlen=0)

    # The caller works as well, which saves two hand-overs between threads.
    n_helpers = 0 if _here.is_worker else min(n_cores(), count) - 1
    helpers = [_submit(work_off) for _ in range(n_helpers)]
    work_off()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return total
