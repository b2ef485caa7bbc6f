"""Gram matrices that a few far rows do not rule.

A row that holds 999999999 in two columns makes them equal to within rounding. Row weights do not
change which columns depend on others, so such rows are weighted down to the size of the rest.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from jax.tree_util import Partial

from jaxlogreg.backend import Array, namespace
from jaxlogreg.objective import terms
from jaxlogreg.objective.objective import Objective
from jaxlogreg.rows.block import Block

FAR_FROM = 1e6
"""A column's mean square over its typical one."""
AT_ONCE = 64
"""Columns that are measured in one pass, each as a dense vector."""


def tamed_sum(
    objective: Objective, columns: np.ndarray, term: Callable[..., Any], *args: Any
) -> Any:
    """The sum of `term` with the rows that are far in `columns` weighted down; None if none is.

    `columns` are places in [1, x].
    """
    columns = np.unique(columns[columns > 0])
    picks = [
        _far_picks(objective, columns[at : at + AT_ONCE]) for at in range(0, len(columns), AT_ONCE)
    ]
    if not any(map(len, picks)):
        return None
    return objective.rows.sum(_tamed, np.vstack(picks)[None], Partial(term), *args)


def _far_picks(objective: Objective, columns: np.ndarray) -> np.ndarray:
    """For each column that has far values, the theta that gives it centred, in typical sizes."""
    picks = np.zeros((len(columns), 1 + objective.center.shape[1]))
    picks[np.arange(len(columns)), columns], picks[:, 0] = 1, -objective.center[0, columns - 1]
    counts, logs, squares = (own[0] for own in objective.rows.sum(_sizes, picks[None]))
    # Unlike a norm, the geometric mean is not ruled by far rows.
    typical = np.exp(logs / np.maximum(counts, 1))
    return (picks / typical[:, None])[squares > FAR_FROM * counts * typical**2]


def _picked(block: Block, picks: Array) -> Array:
    return block.X.times(picks[..., : 1 + block.X.center.shape[1]])


def _sizes(block: Block, picks: Array) -> tuple[Array, Array, Array]:
    sizes = abs(_picked(block, picks)) * (terms.row_weights(block) > 0)
    logs = namespace(sizes).log(sizes + (sizes == 0))
    return (sizes > 0).sum(-1), logs.sum(-1), (sizes * sizes).sum(-1)


def _tamed(block: Block, picks: Array, term: Callable[..., Any], *args: Any) -> Any:
    weights = terms.row_weights(block)[:, 0] / (1 + (_picked(block, picks) ** 2).sum(1))
    return term(block._replace(weights=weights), *args)
