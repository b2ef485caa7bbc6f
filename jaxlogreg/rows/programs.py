"""Compiled programs, of which a process keeps only the latest: each holds megabytes."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxlogreg.backend import default_rules
from jaxlogreg.rows.block import Rows

MOST_KEPT = 64


@functools.cache
def hardware_process() -> int:
    """The process that first started JAX's devices for a fit. A fork has none of their threads."""
    return os.getpid()


@functools.lru_cache(MOST_KEPT)
def _program(function: Callable[..., Any], structure: Any, shapes: tuple[Any, ...]) -> Any:
    def run(*leaves: Any) -> Any:
        return function(*structure.unflatten(leaves))

    run.__name__ = function.__name__
    return jax.jit(run)


@default_rules()
def run_compiled(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)` as one program. The results are NumPy arrays."""
    if hardware_process() != os.getpid():
        raise RuntimeError(
            "XLA would hang in a forked process. Start workers with 'spawn', or pass compile=False."
        )
    leaves, structure = jax.tree.flatten(args)
    shapes = tuple([getattr(leaf, "shape", ()) for leaf in leaves])
    return jax.tree.map(np.asarray, _program(function, structure, shapes)(*leaves))


def _sum(term: Callable[..., Any], rows: Rows, args: tuple[Any, ...]) -> Any:
    return rows.sum(term, *args)


@dataclass(frozen=True)
class CompiledRows:
    """Rows that only a program can read, for code on the host."""

    rows: Rows

    def sum(self, term: Callable[..., Any], *args: Any) -> Any:
        return run_compiled(_sum, jax.tree_util.Partial(term), self.rows, args)
