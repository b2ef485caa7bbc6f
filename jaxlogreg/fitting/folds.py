"""Fitting every fold at every penalty.

A fold is row weights over the one X, unless gaps are filled or levels pooled. Then each fold learns
columns of its own from its training rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from jaxlogreg import progress
from jaxlogreg.engine.absent import present_classes, solve_present
from jaxlogreg.engine.batches import Batch, solve_batch
from jaxlogreg.engine.paths import solve_path
from jaxlogreg.exceptions import ConvergenceWarning
from jaxlogreg.fitting import reporting
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.folds import Fold
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.planning import partition
from jaxlogreg.planning.hardware import on_device
from jaxlogreg.planning.problem import Problem
from jaxlogreg.planning.result import Result
from jaxlogreg.routes.direct import column_deviations
from jaxlogreg.rows.threads import in_threads
from jaxlogreg.solvers.status import Status


@dataclass(frozen=True)
class FoldPaths:
    """`problem` is that of all of `data`, with alpha 1.

    With `scales_alpha`, a fold's penalty is in proportion to its weight, as in glmnet.
    """

    data: Dataset
    problem: Problem
    settings: Settings
    folds: list[Fold]
    alphas: np.ndarray
    scales_alpha: bool

    @cached_property
    def present(self) -> np.ndarray:
        """(folds, classes): what each fold trains on. Of two classes, the event is the second."""
        present = np.array([present_classes(self._weighted(fold)) for fold in self.folds])
        if not (has_rows := present.any(1)).all():
            raise ValueError(f"Fold {has_rows.argmin()} of cv has no rows with weight to train on")
        return present

    def solve(self, category: type[Warning] = ConvergenceWarning) -> Iterator[tuple[int, Result]]:
        """Each fold's index and its result, in no fixed order."""
        return ((index, result) for index, result, _ in self.solve_with_data(category))

    def solve_with_data(
        self, category: type[Warning] = ConvergenceWarning
    ) -> Iterator[tuple[int, Result, Dataset]]:
        """With all rows, in the columns that the result is for. Trouble warns as `category`."""
        self._warn_about_classes()
        statuses = []
        n_models = len(self.folds) * len(self.alphas) * self.problem.n_models
        with progress.counting(n_models) as advance:
            for first, part in self._parts():
                for index, result in part._results(advance):
                    reporting.raise_for_bad_data(result.status, part.data)
                    statuses.append(result.status.reshape(len(self.alphas), -1))
                    yield first + index, result, part.data
        failed = (np.array(statuses) != Status.CONVERGED).any(2)
        if failed.any():
            alphas = reporting.listing([f"{alpha:.3g}" for alpha in self.alphas[failed.any(0)]], 3)
            reporting.warn(
                f"{failed.sum():,} of the folds' {failed.size:,} fits did not converge, so the "
                f"scores at alpha {alphas} are not reliable. Raise max_iter, or those alphas.",
                category,
            )

    def _parts(self) -> Iterator[tuple[int, FoldPaths]]:
        """Runs of folds that share an X, each after the index of its first."""
        if not (settings := self.settings).has_handling:
            yield 0, self
            return
        by_column = [
            n for n in ("penalty_factor", "lower", "upper") if np.ndim(getattr(settings, n))
        ]
        for index, fold in enumerate(self.folds):
            rows = np.flatnonzero(fold.counts(self.problem.n_rows))
            try:
                data = self.data.relearned(rows, settings)
            except ValueError as error:
                raise ValueError(f"Fold {index} learns from its own rows alone. {error}") from error
            if by_column and data.schema.feature_names != self.data.schema.feature_names:
                raise ValueError(
                    f"{by_column[0]} has a value for each column, but with missing= or "
                    f"min_level_count= fold {index} has other columns. Pass one number."
                )
            with on_device(settings.device):
                problem = data.problem(settings)
            yield index, replace(self, data=data, problem=problem, folds=[fold])

    def _results(self, advance: Callable[[int], None]) -> Iterator[tuple[int, Result]]:
        is_batched = self.present.all(1) & self.problem.job.is_smooth
        batched, others = np.flatnonzero(is_batched), np.flatnonzero(~is_batched)
        per_fold = len(self.alphas) * self.problem.n_models
        step = partition.folds_in_a_batch(self.problem.shape, per_fold)
        for first in range(0, len(batched), step):
            indices = batched[first : first + step]
            with progress.within(advance):
                result = solve_batch(self._batch(indices), self.settings)
            for place, index in enumerate(indices.tolist()):
                yield index, result[place * per_fold : (place + 1) * per_fold]
        each = in_threads if partition.paths_are_side_by_side(self.problem.shape) else map
        yield from each(partial(self._follow, advance), others.tolist())

    def _weighted(self, fold: Fold) -> Problem:
        counts, weights = fold.counts(self.problem.n_rows)[None], self.problem.weights
        return replace(self.problem, weights=counts if weights is None else counts * weights)

    def _penalty(self, fold: Fold) -> tuple[float, np.ndarray | None]:
        """What multiplies the fold's alphas, and the units that it standardises to."""
        own, weights = self._weighted(fold), self.problem.weights
        share = np.sum(own.weights) / (own.n_rows if weights is None else weights.sum())  # type: ignore[arg-type]
        unit = column_deviations(own) if self.settings.standardize else None
        return share if self.scales_alpha else 1.0, unit

    def _follow(self, advance: Callable[[int], None], index: int) -> tuple[int, Result]:
        share, unit = self._penalty(self.folds[index])
        with on_device(self.settings.device), progress.within(advance):
            return index, solve_present(
                self._weighted(self.folds[index]).with_penalty(unit=unit),
                lambda problem: solve_path(problem, self.settings, share * self.alphas),
                len(self.alphas),
            )

    def _batch(self, indices: np.ndarray) -> Batch:
        folds = [self.folds[index] for index in indices]
        shares, units = zip(*map(self._penalty, folds), strict=True)
        grid = (len(folds), len(self.alphas), self.problem.n_models)

        def group(members: np.ndarray) -> Problem:
            fold, alpha, model = np.unravel_index(members, grid)
            used, place = np.unique(fold, return_inverse=True)
            weights = np.concatenate([self._weighted(folds[own]).weights for own in used])  # type: ignore[misc]
            return replace(self.problem.models(model), weights=weights[place]).with_penalty(
                alpha=(np.take(shares, fold) * self.alphas[alpha])[:, None],
                unit=None if units[0] is None else np.stack([units[own][0] for own in fold]),
            )

        return Batch(np.broadcast_to(self.problem.n_rows, int(np.prod(grid))), group)

    def _warn_about_classes(self) -> None:
        lacking = ~self.present & present_classes(self.problem)
        if lacking.any():
            labels = self.data.labels
            classes = labels.classes[::-1] if labels.event == 0 else labels.classes
            names = reporting.listing(list(map(repr, classes[lacking.any(0)].tolist())))
            reporting.warn(
                f"{lacking.any(1).sum()} of {len(self.folds)} folds have no row of class {names} "
                "to train on, so they cannot predict it. Merge rare classes, or change cv.",
                UserWarning,
            )
