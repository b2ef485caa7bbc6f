"""The planner's other half: how rows are cut into blocks, and batches into groups.

Nothing here depends on the number of cores, so neither do the bits of a result.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

from jaxlogreg.planning.costs import Shape

if TYPE_CHECKING:
    from jaxlogreg.planning.plan import Job, Plan

BLOCK_ELEMENTS = 2**19
"""A block of X this large stays in the cache between the two products that read it."""
BLOCK_PREDICTORS = 2**17
"""The row loss keeps several arrays of this size in a core's own cache."""
FEWEST_BLOCK_ROWS = 256
"""Matrix products need a few hundred rows to reach their speed."""
THREADS_FROM = 2**25
"""The work of a pass, from which handing half of it to another thread saves time."""
KEPT_ELEMENTS = 2**23
"""Copies of rows are kept up to this size. Larger ones are made block by block, for each sum."""
PROGRAM_BLOCK_ELEMENTS = 2**15
"""A compiled loop has no cost for each block, so its blocks can fit a core's own cache."""

GROUP_ELEMENTS = 2**19
"""A group of stacked models with this many numbers stays near a core's cache."""
GROUP_PARAMETERS = 2**20
GROUP_HESSIAN_ENTRIES = 2**22
GROUP_LABELS = 2**24
"""These three bound the memory that a group's solver holds."""
SMALL_GROUP = 32
"""Enough models to hide the Python around each step, where more would gain nothing."""

WORKING_SHARE = 1 / 4
"""Of an accelerator's memory, for what is computed from the data."""
WORKING_COPIES = 4
"""A product over rows holds about this many float64 arrays of its operand's size."""


class Blocks(NamedTuple):
    n_rows: int
    is_threaded: bool


def host_blocks(job: "Job", has_grams: bool) -> Blocks:
    shape, n_copies = job.shape, job.n_models if job.is_stacked else 1
    size = BLOCK_PREDICTORS / (job.n_models * shape.n_outputs)
    # Each block adds a whole gradient or Gram matrix, which should be the lesser part of its work.
    if shape.is_sparse:
        size = max(size, 8 * shape.n_columns / (shape.row_entries + 1))
    else:
        size = min(size, BLOCK_ELEMENTS / (n_copies * (shape.n_columns + 1)))
        size = max(size, min(shape.n_columns / 2, 2048) * has_grams)
    n_blocks = math.ceil(shape.n_rows / max(size, FEWEST_BLOCK_ROWS))
    is_threaded = n_copies * shape.pass_work >= THREADS_FROM
    n_blocks += n_blocks % 2 * is_threaded
    return Blocks(math.ceil(shape.n_rows / n_blocks), is_threaded)


def program_block_rows(shape: Shape, n_rows: int, memory: int | None) -> int:
    """For a device's own `n_rows`. `memory` is an accelerator's, in bytes, or None for a CPU."""
    if memory is None:
        size = min(max(PROGRAM_BLOCK_ELEMENTS // (shape.n_columns + 1), FEWEST_BLOCK_ROWS), 2048)
        return n_rows if n_rows <= 4 * size else 1 << size.bit_length() - 1
    width = shape.n_columns + 1
    per_row = width * min(shape.n_sharing * shape.n_pairs, width) + shape.n_vectors
    return math.ceil(n_rows / math.ceil(n_rows * per_row / _working_elements(memory)))


class Groups(NamedTuple):
    """Groups that are not side by side each use every core, or a whole device."""

    n_models: int
    are_side_by_side: bool


def model_groups(job: "Job", plan: "Plan", n_models: int, memory: int | None) -> Groups:
    """`job` and `plan` are those of `SMALL_GROUP` typical models together."""
    shape, n_parameters = job.shape, job.shape.n_parameters
    per_row = shape.n_outputs * (shape.row_entries + 1)
    matrices = (
        n_parameters**2 if plan.metric == "exact" or plan.solver == "bfgs" else 16 * n_parameters
    )
    if memory is not None:
        per_model = shape.n_rows * (per_row * shape.n_outputs if job.is_stacked else 1) + matrices
        most = max(_working_elements(memory) // per_model, 1)
        return Groups(math.ceil(n_models / math.ceil(n_models / most)), False)
    most = min(
        GROUP_PARAMETERS / n_parameters,
        GROUP_LABELS / shape.n_rows if job.has_own_rows else 256,
        256,
    )
    if job.may_diverge or plan.solver in ("newton", "bfgs"):
        most = min(most, GROUP_HESSIAN_ENTRIES / n_parameters**2)
    are_side_by_side = True
    if job.is_stacked:
        most = min(most, GROUP_ELEMENTS / (shape.n_rows * per_row))
    elif shape.is_sparse and plan.metric == "diagonal":  # they share nothing but the reading of X
        most = min(most, 16, max(GROUP_ELEMENTS // n_parameters / 2, 4), n_models / 4)
    elif shape.n_rows * per_row <= GROUP_ELEMENTS / 2 and n_models >= 2 * SMALL_GROUP:
        most = min(most, SMALL_GROUP)
    else:
        are_side_by_side = plan.route == "compiled"
    return Groups(math.ceil(n_models / math.ceil(n_models / max(int(most), 1))), are_side_by_side)


def _working_elements(memory: int) -> int:
    return int(memory * WORKING_SHARE / WORKING_COPIES / 8)
