"""Many models, fitted in groups of bounded size on every core."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from jaxlogreg.engine import policy
from jaxlogreg.engine.optimise import is_compiled
from jaxlogreg.engine.problem import Options, Problem
from jaxlogreg.engine.resolve import attempt, screened, settle
from jaxlogreg.engine.result import Result
from jaxlogreg.engine.threads import double_precision, in_threads, n_cores
from jaxlogreg.engine.widths import SMALL_ELEMENTS
from jaxlogreg.solvers import choice

T = TypeVar("T")

MAX_PARAMETERS = 10**8
"""A solver holds about 30 vectors of this length."""

GROUP_ELEMENTS = 2**18
"""A group of stacked models with this many numbers stays near a core's cache."""
GROUP_PARAMETERS = 2**20
GROUP_HESSIAN_ENTRIES = 2**22
GROUP_LABELS = 2**24


@dataclass(frozen=True)
class Batch:
    """Models with `sizes` rows each. `problem(indices)` builds those about to be fitted.

    With `homes`, the models come in that many equal runs, and each is fitted on its own device.
    """

    sizes: np.ndarray
    problem: Callable[[np.ndarray], Problem]
    homes: list[Any] | None = None

    @classmethod
    def of(cls, problem: Problem) -> "Batch":
        return cls(np.broadcast_to(problem.n_rows, problem.n_models), problem.models)


def solve_problem(problem: Problem, options: Options, start: np.ndarray | None = None) -> Result:
    """Everything there is to say about each of the problem's models."""
    if options.device is not None:
        with policy.on_device(options.device):
            return solve_problem(problem, replace(options, device=None), start)
    if problem.n_models > 1:
        return solve_batch(Batch.of(problem), options, start)
    check_width(problem)
    with double_precision():
        return solve_together(problem, options, screened(problem, options, start))


def solve_together(problem: Problem, options: Options, start: np.ndarray | None) -> Result:
    """One model or one group, from a start that needs no screening. Needs `double_precision`."""
    result = attempt(problem, options, start)
    settle(problem, options, result, start)
    return result


def solve_batch(
    batch: Batch, options: Options, start: np.ndarray | None = None, *, is_trusted: bool = False
) -> Result:
    """`start` is (M, P) or (1, P). It `is_trusted` if it is an optimum on much the same data."""
    if options.device is not None:
        with policy.on_device(options.device):
            return solve_batch(batch, replace(options, device=None), start, is_trusted=is_trusted)

    def start_of(problem: Problem, members: np.ndarray) -> np.ndarray | None:
        own = start if start is None or len(start) == 1 else start[members]
        return own if is_trusted else screened(problem, options, own)

    def fit_group(problem: Problem, members: np.ndarray) -> Result:
        check_width(problem)
        return attempt(problem, options, start_of(problem, members))

    result: Result | None = None
    for members, found in map_groups(batch, fit_group):
        result = result or found[np.zeros(len(batch.sizes), int)]
        result[members] = found
    assert result is not None
    with double_precision():
        for index in result.unsettled():
            own = np.array([index])
            problem, found = batch.problem(own), result[own]
            settle(problem, options, found, start_of(problem, own))
            result[own] = found
    return result


def map_groups(
    batch: Batch, work: Callable[[Problem, np.ndarray], T]
) -> Iterator[tuple[np.ndarray, T]]:
    """Call `work(problem, members)` on groups of equal size, so that one program serves all.

    Models of like row counts go together. The last group is filled up with repeats.
    """
    n_models = len(batch.sizes)
    order = np.argsort(batch.sizes, kind="stable")
    homes = batch.homes or [None]
    per_home = n_models // len(homes)
    with policy.on_device(homes[0]):
        size = _group_size(batch.problem(order[[n_models // 2]]), per_home)
        fills_a_device = policy.current().is_accelerator
    groups = np.pad(order.reshape(len(homes), -1), ((0, 0), (0, -per_home % size)), mode="edge")
    # Devices take turns, so that all are busy.
    groups = groups.reshape(len(homes), -1, size).swapaxes(0, 1).reshape(-1, size)

    def run(members: np.ndarray) -> tuple[np.ndarray, T]:
        with double_precision(), policy.on_device(homes[members[0] // per_home]):
            return members, work(batch.problem(members), members)

    results: Iterator[tuple[np.ndarray, T]]
    if fills_a_device:
        rounds = groups.reshape(-1, len(homes), size)
        results = chain.from_iterable(in_threads(run, list(own)) for own in rounds)
    else:
        # A large group uses every core itself.
        last = batch.problem(groups[-1])
        in_parallel = is_compiled(last) or (_has_own_core(last) and len(groups) >= n_cores())
        results = in_threads(run, list(groups)) if in_parallel else map(run, groups)
    with progress_bar(n_models) as progress:
        for done in results:
            progress.update(min(size, n_models - progress.n))
            yield done


def progress_bar(n_models: int) -> Any:
    """Shown only on a terminal, and only once a job has taken a while."""
    from tqdm import tqdm

    return tqdm(total=n_models, unit="model", delay=2, leave=False, disable=None)


def _has_own_core(typical: Problem) -> bool:
    """Whether the models share no Gram matrix, and so gain little from going all at once."""
    shape, may_diverge = typical.shape, bool(typical.may_diverge.any())
    if not typical.is_sparse:
        return False
    return choice.choose_metric("auto", replace(shape, n_sharing=16), may_diverge) == "diagonal"


def _group_size(typical: Problem, n_models: int) -> int:
    shape = typical.shape
    if policy.current().is_accelerator:
        most_models = policy.current().most_models(shape, typical.is_stacked)
        return math.ceil(n_models / math.ceil(n_models / most_models))
    per_row = shape.n_outputs * (shape.row_entries + 1)
    hessian = shape.n_parameters**2 if typical.may_diverge.any() else 1
    most = min(GROUP_PARAMETERS / shape.n_parameters, GROUP_HESSIAN_ENTRIES / hessian, 256)
    if typical.is_stacked:
        most = min(most, GROUP_ELEMENTS / (shape.n_rows * per_row))
        if typical.weights is not None:  # a group of unequal data sets is padded to its longest
            most = min(most, 32)
    elif _has_own_core(typical):
        most = min(
            most, 16, max(GROUP_ELEMENTS // shape.n_parameters, 4), n_models // n_cores() // 2
        )
    elif typical.last_column is not None or (
        shape.n_rows * per_row <= SMALL_ELEMENTS / 4 and n_models >= 16 * n_cores()
    ):
        most = min(most, 32)
    elif typical.events is None:
        most = min(most, GROUP_LABELS / shape.n_rows)
    n_groups = math.ceil(n_models / max(int(most), 1))
    return math.ceil(n_models / n_groups) if n_groups < 8 else max(int(most), 1)


def check_width(problem: Problem) -> None:
    n_parameters = problem.loss.n_outputs * (1 + problem.n_columns)
    if n_parameters > MAX_PARAMETERS:
        raise ValueError(
            f"{problem.loss.n_outputs:,} outputs by {problem.n_columns:,} columns make "
            f"{n_parameters:,} parameters; the limit is {MAX_PARAMETERS:,}. Use fewer columns, "
            "or multiclass='ovr', which fits a few classes at a time."
        )
    if n_parameters > choice.MAX_DENSE_PARAMETERS and not problem.alpha.all():
        raise ValueError(
            f"Without a penalty, {n_parameters:,} parameters are too many to check for dependent "
            f"columns and separation; the limit is {choice.MAX_DENSE_PARAMETERS:,}. Set alpha > 0."
        )
