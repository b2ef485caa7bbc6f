"""A problem's models from their plan to their verdict, in groups of bounded size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxlogreg import progress
from jaxlogreg.degenerate.settle import settle
from jaxlogreg.planning import hardware, partition
from jaxlogreg.planning.plan import Options, check_size, plan_for
from jaxlogreg.planning.problem import Problem
from jaxlogreg.planning.result import Result
from jaxlogreg.routes.attempt import attempt
from jaxlogreg.routes.direct import objective_of
from jaxlogreg.routes.smooth import method_for
from jaxlogreg.rows.threads import Arithmetic, in_threads
from jaxlogreg.solvers.start import GivenStart


@dataclass(frozen=True)
class Batch:
    """Models with `sizes` rows each. `problem(indices)` builds those about to be fitted.

    With `homes`, the models come in that many equal runs, and each is fitted on its own device.
    """

    sizes: np.ndarray
    problem: Callable[[np.ndarray], Problem]
    homes: list[Any] | None = None

    @classmethod
    def of(cls, problem: Problem) -> Batch:
        return cls(np.broadcast_to(problem.n_rows, problem.n_models), problem.models)


def as_slice(members: np.ndarray) -> slice | np.ndarray:
    """An index that takes neighbouring models without a copy."""
    return slice(members[0], members[-1] + 1) if (np.diff(members) == 1).all() else members


def solve_problem(problem: Problem, options: Options, start: np.ndarray | None = None) -> Result:
    """Everything there is to say about each of the problem's models."""
    if problem.n_models > 1 and not problem.has_source:
        return solve_batch(Batch.of(problem), options, start)
    with hardware.on_device(options.device), Arithmetic():
        return _from_given(problem, options, start)


def solve_together(problem: Problem, options: Options, start: np.ndarray | None) -> Result:
    """One model or one group, from a start that is known to be good. Needs `Arithmetic`."""
    check_size(problem.job, bool(problem.penalty.alpha.all()))
    return settle(problem, options, attempt(problem, options, start), start)


def _from_given(problem: Problem, options: Options, start: np.ndarray | None) -> Result:
    if start is None:
        return solve_together(problem, options, None)
    rule = method_for(problem, options, problem.plan(options)).rule
    max_iter = rule.max_iter if options.max_iter is None else options.max_iter
    given = GivenStart(*objective_of(problem), rule, start, max_iter)
    if given.is_left.any() and options.max_iter:
        options = replace(options, max_iter=max_iter - 1)
    result = solve_together(problem, options, given.theta)
    result.n_iter[:, None], result.record = given.counted(result.n_iter[:, None], result.record)
    return result


def solve_batch(
    batch: Batch, options: Options, start: np.ndarray | None = None, *, is_trusted: bool = False
) -> Result:
    """`start` is (M, P) or (1, P). It `is_trusted` if it is an optimum on much the same data."""

    def fit_group(problem: Problem, members: np.ndarray) -> Result:
        own = start if start is None or len(start) == 1 else start[members]
        return (solve_together if is_trusted else _from_given)(problem, options, own)

    result: Result | None = None
    for members, found in map_groups(batch, fit_group, options):
        result = result or found.blank(len(batch.sizes))
        result[members] = found
    assert result is not None
    return result


def map_groups[T](
    batch: Batch, work: Callable[[Problem, np.ndarray], T], options: Options
) -> Iterator[tuple[np.ndarray, T]]:
    """Call `work(problem, members)` on groups of models with like row counts.

    On the compiled route, repeats fill up the last group, so that one program serves all.
    """
    n_models, order = len(batch.sizes), np.argsort(batch.sizes, kind="stable")
    with hardware.on_device(batch.homes[0] if batch.homes else options.device):
        typical = batch.problem(order[n_models // 2].repeat(2)).job
        home = hardware.for_job(typical.with_models(n_models), options)
    homes = batch.homes or [home]
    per_home = n_models // len(homes)
    job = typical.with_models(min(per_home, partition.SMALL_GROUP))
    plan = plan_for(job, options, home.memory is not None)
    size, are_side_by_side = partition.model_groups(job, plan, per_home, home.memory)
    by_home = order.reshape(len(homes), -1)
    if plan.route == "compiled":
        by_home = np.pad(by_home, ((0, 0), (0, -per_home % size)), mode="edge")
    # Devices take turns, so that all are busy.
    groups = [own[first : first + size] for first in range(0, per_home, size) for own in by_home]

    def run(members: np.ndarray) -> tuple[np.ndarray, T]:
        with Arithmetic(), hardware.on_device(homes[members[0] // per_home]):
            return members, work(batch.problem(members), members)

    # An accelerator has room for one group at a time.
    step = len(groups) if are_side_by_side else min(len(homes), len(groups))
    with progress.counting(n_models) as advance:
        for first in range(0, len(groups), step):
            for done in (in_threads if step > 1 else map)(run, groups[first : first + step]):
                advance(len(done[0]))
                yield done
