"""What a model needs of its data for the ordinary table, measured in one pass over any rows."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from jaxlogreg.planning.result import Result
from jaxlogreg.solvers.status import Status
lazy from jaxlogreg.inference.covariance import Covariance, inverse, recentred
lazy from jaxlogreg.inference.estimable import aliased_directions, diverging_directions
lazy from jaxlogreg.inference.grouped import grouped_null_loss, grouped_sums
lazy from jaxlogreg.inference.null_model import null_loss
lazy from jaxlogreg.inference.sums import Wanted, fit_sums
lazy from jaxlogreg.objective.terms import join_blocks
lazy from jaxlogreg.planning.problem import Problem
lazy from jaxlogreg.routes.direct import objective_of


@dataclass(frozen=True)
class Statistics:
    """Arrays with one entry for each entry of a `Result`.

    loss, total_weight   Σ w·loss and Σ w
    n_obs          rows that count; frequency weights count as copies
    n_dropped      rows left out for a missing value
    n_parameters   without aliased columns and softmax's reference class
    weight_kind    "frequency", "sampling", "ambiguous", or "" without weights
    is_penalised   by a penalty or by bounds; such a model has no standard errors
    is_robust      whether the default errors are sandwich errors
    is_lost        the rows changed before they were measured: only what the fit knew is here
    std_errors     (M, K, 1 + d): the default errors, of the `Family.reported` parameters
    classical, sandwich, center   the inverse information, and HC0 where it is the default, as the
                   parts of a `Covariance`; None where no model has one, or it was too wide to save
    aliasing, diverging   for each model None, or directions as `estimable` describes them
    chosen, chosen_kind   another covariance that `std_errors` come from, and its description
    chosen_df      a survey's degrees of freedom for Student's t; None for the normal
    """

    loss: np.ndarray
    total_weight: np.ndarray
    log_likelihood: np.ndarray
    deviance: np.ndarray
    null_deviance: np.ndarray
    n_obs: np.ndarray
    n_dropped: np.ndarray
    n_parameters: np.ndarray
    weight_kind: np.ndarray
    is_penalised: np.ndarray
    is_robust: np.ndarray
    is_lost: np.ndarray
    std_errors: np.ndarray
    center: np.ndarray
    classical: np.ndarray | None
    sandwich: np.ndarray | None
    aliasing: np.ndarray
    diverging: np.ndarray
    chosen: np.ndarray | None = None
    chosen_kind: np.ndarray | None = None
    chosen_df: np.ndarray | None = None

    @property
    def error_df(self) -> float:
        """Those of the default errors; infinity stands for the normal."""
        return np.inf if self.chosen_df is None else float(self.chosen_df[0])

    @property
    def is_sampling(self) -> np.ndarray:
        return self.weight_kind == "sampling"

    @property
    def is_ambiguous(self) -> np.ndarray:
        return self.weight_kind == "ambiguous"

    @property
    def lacks_errors(self) -> np.ndarray:
        return self.is_lost | self.is_ambiguous

    @property
    def aic(self) -> np.ndarray:
        return self._criterion(2)

    @property
    def bic(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self._criterion(np.where(self.is_ambiguous, np.nan, np.log(self.n_obs)))

    @property
    def pseudo_r2(self) -> np.ndarray:
        """McFadden's, over single trials, so that grouping rows into counts does not change it."""
        gain = (self.null_deviance - self.deviance) / 2
        with np.errstate(all="ignore"):
            return gain / (self.loss + gain)

    def _criterion(self, price: Any) -> np.ndarray:
        """NaN under a penalty, where the count of parameters is not the degrees of freedom."""
        criterion = price * self.n_parameters - 2 * self.log_likelihood
        return np.where(self.is_penalised, np.nan, criterion)

    def __getitem__(self, index: Any) -> Statistics:
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: own[index] for name, own in parts.items() if own is not None})


def has_errors(result: Result, is_penalised: Any) -> np.ndarray:
    """(M,): which models stand at a maximum of the likelihood, as standard errors presume."""
    is_found = (result.status == Status.CONVERGED) | (result.status == Status.SEPARATED)
    return is_found & ~np.asarray(is_penalised)


def measure(problem: Problem, result: Result, weight_kind: Any, is_lost: Any = False) -> Statistics:
    """The statistics of `result` on the problem's rows. Call it under `Arithmetic`.

    `weight_kind` and `is_lost` hold for all models, or for each. This is one pass, one more if
    columns are aliased, and a few that do not read X if there is an offset.
    """
    objective, family = objective_of(problem.with_penalty(firth=False))[0], problem.family
    is_penalised = problem.is_restrained
    n_models, n_outputs, width = result.theta.shape

    def each(values: Any) -> np.ndarray:
        return np.array(np.broadcast_to(values, n_models))

    kind = each("" if weight_kind is None else weight_kind)
    is_robust = (kind == "sampling") | family.needs_sandwich
    is_ordinary = has_errors(result, is_penalised)
    is_ordinary &= (kind != "ambiguous") & ~each(is_lost)
    needs_meat = bool((is_ordinary & is_robust).any())
    wanted = Wanted(bool(is_ordinary.any()), needs_meat, (kind == "frequency")[:, None])
    if problem.is_grouped:
        sums = grouped_sums(problem.X, result.theta[0, 0], wanted)
        null, n_absorbed = grouped_null_loss(problem.X, sums), problem.X.n_absorbed
    else:
        sums, n_absorbed = objective.sum(fit_sums, result.theta, wanted), 0
        null = null_loss(family, objective.rows, sums, objective.has_intercept)
    is_fitted = problem.free & ~result.aliased
    center = np.array(np.broadcast_to(objective.center, (n_models, width - 1)))
    classical = sandwich = None
    aliasing, diverging = np.full((2, n_models), None)
    std_errors = np.full(result.theta.shape, np.nan)
    if wanted.information:
        # The information is regular over these.
        varies = is_fitted[:, None] & ~result.held & is_ordinary[:, None, None]
        varies[:, 0] &= not family.has_shift
        # Centring moves part of each coefficient into the intercept, which must be free to take it.
        can_move = (varies[..., 0] | ~varies.any(-1)).all(-1)[:, None]
        information = join_blocks(sums.information, n_outputs)
        # The weighted mean is the best centre, and unlike the objective's it is no row's value.
        moments = np.einsum("mkkq->mq", information[:, :, 0])
        move = np.where(can_move & (moments[:, :1] > 0), moments[:, 1:] / moments[:, :1], -center)
        if problem.is_sparse:  # a rare level needs no centre, and its block stays diagonal
            squares = np.einsum("mkqkq->mq", information)[:, 1:] / moments[:, :1]
            move *= (center != 0) | (4 * move**2 > squares)
        move[:, problem.n_stored :] = 0
        center += move
        matrix = inverse(recentred(information, move), varies)
        matrix[~is_ordinary] = np.nan
        bread = Covariance(matrix, center)
        classical, std_errors = matrix, bread.std_errors(family)
        aliasing = aliased_directions(
            objective, problem.free, result.aliased & is_ordinary[:, None]
        )
        diverging = diverging_directions(
            result, family, matrix, recentred(information, move), center
        )
        if wanted.meat:
            robust = bread.around(recentred(join_blocks(sums.meat, n_outputs), move))
            sandwich = robust.matrix
            std_errors[is_robust] = robust.std_errors(family)[is_robust]
    total_weight = each(objective.total_weight[:, 0])
    loss = np.where(is_lost, fitted_loss(problem, result, total_weight), sums.loss)
    if problem.penalty.unit is not None:  # The penalty's units went with the rows.
        loss[is_lost & problem.is_penalised.any(-1)] = np.nan
    return Statistics(
        loss=loss,
        total_weight=total_weight,
        log_likelihood=np.nan * loss if family.needs_sandwich else -loss,
        deviance=2 * np.maximum(loss - sums.saturated_loss, 0),
        null_deviance=each(2 * np.maximum(null - sums.saturated_loss, 0)),
        n_obs=np.where(kind == "frequency", each(sums.class_weights.sum(-1)), sums.n_rows),
        n_dropped=each(0),
        n_parameters=each(is_fitted.sum(-1) * family.n_contrasts + n_absorbed),
        weight_kind=kind,
        is_penalised=each(is_penalised),
        is_robust=is_robust,
        is_lost=each(is_lost),
        std_errors=std_errors,
        center=center,
        classical=classical,
        sandwich=sandwich,
        aliasing=aliasing,
        diverging=diverging,
    )


def fitted_loss(problem: Problem, result: Result, total_weight: np.ndarray) -> np.ndarray:
    """(M,): Σ w·loss, as it follows from the fit's own cost."""
    theta = result.theta.reshape(len(result.theta), -1)
    penalty = (problem.ridge * theta**2 / 2 + problem.nonsmooth.lasso * abs(theta)).sum(-1)
    return result.cost * total_weight - penalty
