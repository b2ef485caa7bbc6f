"""The planner's other half: how rows are cut into blocks, and batches into groups.

Nothing here depends on the number of cores, so neither do the bits of a result.
"""

import math
from typing import NamedTuple

from jaxlogreg.planning.costs import Shape
lazy from jaxlogreg.planning.plan import Job, Plan

BLOCK_ELEMENTS = 2**19
"""A block of X this large stays in the cache between the two products that read it."""
BLOCK_PREDICTORS = 2**17
"""The row loss keeps several arrays of this size in a core's own cache."""
FEWEST_BLOCK_ROWS = 256
"""Matrix products need a few hundred rows to reach their speed."""
THREADS_FROM = 2**25
"""The work of a pass, from which handing half of it to another thread saves time."""
WINDOW_THREADS_FROM = 2**27
"""The same along a path, where the other thread has gone to sleep between two passes."""
KEPT_ELEMENTS = 2**23
"""Copies of rows are kept up to this size. Larger ones are made block by block, for each sum."""
PROGRAM_BLOCK_ELEMENTS = 2**15
"""A compiled loop has no cost for each block, so its blocks can fit a core's own cache."""

GROUP_ELEMENTS = {"direct": 2**21, "compiled": 2**17}
"""A group of stacked models should stay in the cache, and yet hide the Python around it."""
FEWEST_GROUPS = 16
"""Stacked models are padded to their group's longest, so groups should be many."""
SMALL_SHARED_ELEMENTS = 2**18
"""On an X this small, one group's Python overlaps with another's arithmetic."""
LARGEST_SHARING = 256
"""Products gain nothing from more models at once, and all wait for the slowest."""
SHARED_ENTRIES = 60
"""With fewer to a sparse column, several models' vectors would cost more than they share."""
GROUP_PARAMETERS = 2**20
GROUP_HESSIAN_ENTRIES = 2**22
GROUP_LABELS = 2**24
"""These three bound the memory that a group's solver holds."""
SMALL_GROUP = 32
"""Enough models to hide the Python around each step, where more would gain nothing."""
WIDEST_BATCH = 2e8
"""Models that are fitted together share a metric, which fails if their ridges differ by more."""
BATCH_PARAMETERS = 2**24
"""Folds share a batch until their coefficients are this many numbers."""

TILE_ELEMENTS = 2**16
"""A model with groups works on this many linear predictors at a time, which stay in the cache."""
TILE_THREADS_FROM = 2**16
"""Rows. From here, its tiles or spans are handed to threads."""

WORKING_SHARE = 1 / 4
"""Of an accelerator's memory, for what is computed from the data."""
WORKING_COPIES = 4
"""A product over rows holds about this many float64 arrays of its operand's size."""


class Blocks(NamedTuple):
    n_rows: int
    is_threaded: bool


def host_blocks(job: Job, has_grams: bool) -> Blocks:
    shape, n_copies = job.shape, job.n_models if job.is_stacked else 1
    size = BLOCK_PREDICTORS / (job.n_models * (shape.n_outputs + shape.n_cuts))
    # Each block adds a whole gradient or Gram matrix, which should be the lesser part of its work.
    if shape.is_sparse:
        size = max(size, 8 * shape.n_columns / (shape.row_entries + 1))
    else:
        most = GROUP_ELEMENTS["direct"] if job.is_stacked else BLOCK_ELEMENTS
        size = min(size, most / (n_copies * (shape.n_columns + 1)))
        size = max(size, min(shape.n_columns / 2, 2048) * has_grams)
    n_blocks = math.ceil(shape.n_rows / max(size, FEWEST_BLOCK_ROWS))
    least = THREADS_FROM if job.is_smooth or job.n_models == 1 else WINDOW_THREADS_FROM
    work = n_copies * shape.pass_work * (shape.metric_cost("exact") * 2 if job.has_prior else 1)
    is_threaded = work >= least
    n_blocks += n_blocks % 2 * is_threaded
    return Blocks(math.ceil(shape.n_rows / n_blocks), is_threaded)


def suits_copy(job: Job) -> bool:
    """Whether passes over centred copies of the rows, with a column of ones, repay making them."""
    shape = job.shape
    size = shape.n_rows * shape.n_columns
    if job.has_prior:  # each pass takes a Gram matrix
        return size <= KEPT_ELEMENTS / 4
    return size <= SMALL_SHARED_ELEMENTS and shape.n_sharing > shape.n_columns


def program_block_rows(shape: Shape, n_rows: int, memory: int | None) -> int:
    """For a device's own `n_rows`. `memory` is an accelerator's, in bytes, or None for a CPU."""
    if memory is None:
        size = min(max(PROGRAM_BLOCK_ELEMENTS // (shape.n_columns + 1), FEWEST_BLOCK_ROWS), 2048)
        return n_rows if n_rows <= 4 * size else 1 << size.bit_length() - 1
    width = shape.n_columns + 1
    per_row = width * min(shape.n_sharing * shape.n_pairs, width) + shape.n_vectors * (
        1 + shape.n_cuts
    )
    return math.ceil(n_rows / math.ceil(n_rows * per_row / _working_elements(memory)))


class Groups(NamedTuple):
    """Groups that are not side by side each use every core, or a whole device."""

    n_models: int
    are_side_by_side: bool


def model_groups(job: Job, plan: Plan, n_models: int, memory: int | None) -> Groups:
    """`job` and `plan` are those of `SMALL_GROUP` typical models together."""
    shape, n_parameters = job.shape, job.shape.n_parameters
    n_elements = shape.n_rows * shape.n_outputs * (shape.row_entries + 1)
    has_matrix = job.may_diverge or plan.solver in ("newton", "bfgs")
    if memory is not None:
        of_rows = n_elements * shape.n_outputs if job.is_stacked else shape.n_rows
        of_solver = n_parameters * (n_parameters if has_matrix or plan.metric == "exact" else 16)
        return Groups(_even(n_models, _working_elements(memory) / (of_rows + of_solver)), False)
    most = min(
        GROUP_PARAMETERS / n_parameters,
        GROUP_HESSIAN_ENTRIES / n_parameters**2 if has_matrix else n_models,
        GROUP_LABELS / shape.n_rows if job.has_own_rows else n_models,
    )
    if job.is_stacked:
        most = min(
            most,
            GROUP_ELEMENTS[plan.route] / n_elements,
            max(n_models / FEWEST_GROUPS, SMALL_GROUP),
        )
    elif shape.is_sparse and plan.metric == "diagonal":
        is_wide = shape.n_rows * shape.row_entries < SHARED_ENTRIES * shape.n_columns
        most = 1 if plan.route == "direct" and is_wide else min(most, SMALL_GROUP)
    elif n_elements <= SMALL_SHARED_ELEMENTS and n_models >= 2 * SMALL_GROUP:
        in_a_block = BLOCK_PREDICTORS / shape.n_rows / shape.n_outputs
        most = min(most, max(n_models / 4, SMALL_GROUP), max(LARGEST_SHARING, in_a_block))
    else:
        return Groups(_even(n_models, min(most, LARGEST_SHARING)), plan.route == "compiled")
    return Groups(_even(n_models, most), True)


def folds_in_a_batch(shape: Shape, models_per_fold: int) -> int:
    return max(BATCH_PARAMETERS // (models_per_fold * shape.n_parameters), 1)


def paths_are_side_by_side(shape: Shape) -> bool:
    """Small paths would only wait for each other's turn in Python."""
    return shape.pass_work >= THREADS_FROM


def tile_ratio(n_elements: int) -> float:
    """How much a tile's groups may differ in size. On few rows, padding is cheaper than calls."""
    return 1.2 + min(3e4 / n_elements, 3)


def n_tiles(n_groups: int, each: int, per_row: int) -> int:
    """For groups with `each` linear predictors, each of which has `per_row` numbers."""
    return min(math.ceil(n_groups * each * per_row / BLOCK_ELEMENTS), n_groups)


def span_rows(n_columns: int, n_shared_levels: int) -> int:
    """Each span of an absorbed model adds up sums for all the levels that spans share."""
    return max(min(TILE_ELEMENTS, BLOCK_ELEMENTS // (n_columns + 1)), 4 * n_shared_levels, 1024)


def _even(n_models: int, most: float) -> int:
    return math.ceil(n_models / math.ceil(n_models / max(int(most), 1)))


def _working_elements(memory: int) -> int:
    return int(memory * WORKING_SHARE / WORKING_COPIES / 8)
