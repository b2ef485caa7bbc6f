"""Progress bars, for a terminal or a notebook, once a job has taken a while."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar

lazy from tqdm import tqdm

DELAY = 2.0
"""Seconds."""

_advance: ContextVar[Callable[[int], None] | None] = ContextVar("progress", default=None)


def is_watched() -> bool:
    """Whether a person is likely to see standard error as it comes."""
    is_notebook = type(sys.stderr).__module__.partition(".")[0] == "ipykernel"
    return is_notebook or (sys.stderr is not None and sys.stderr.isatty())


@contextlib.contextmanager
def counting(n_models: int) -> Iterator[Callable[[int], None]]:
    """Gives what counts finished models. A job within another counts towards the outer one."""
    if outer := _advance.get():
        yield outer
    elif not is_watched():
        yield lambda count: None
    else:
        with tqdm(total=n_models, unit="model", delay=DELAY, leave=False) as bar:
            lock = threading.Lock()

            def advance(count: int) -> None:
                with lock:
                    bar.update(min(count, n_models - bar.n))

            yield advance


@contextlib.contextmanager
def within(advance: Callable[[int], None]) -> Iterator[None]:
    """Jobs in this thread count their models by `advance`."""
    token = _advance.set(advance)
    try:
        yield
    finally:
        _advance.reset(token)
