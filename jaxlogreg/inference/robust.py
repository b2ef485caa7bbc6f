"""The covariance that `cov=` and `cluster=` ask for, as R's sandwich package defines them."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from jaxlogreg.inference import grouped
from jaxlogreg.inference.clusters import read_design
from jaxlogreg.inference.covariance import CHUNK_ELEMENTS, Covariance, recentred
from jaxlogreg.inference.fitted import Fitted, refuse_groups, require_errors
from jaxlogreg.inference.rowwise import RowFit, discounted
from jaxlogreg.inference.statistics import Statistics
from jaxlogreg.inference.sums import score_products
from jaxlogreg.inference.training import Training, measure_dataset, training_data
from jaxlogreg.objective.terms import join_blocks
from jaxlogreg.planning.problem import Problem
from jaxlogreg.routes.direct import objective_of
from jaxlogreg.rows.threads import Arithmetic

KINDS = ("classical", "HC0", "HC1", "HC2", "HC3")
_LEVERAGE_POWER = {"HC2": 0.5, "HC3": 1.0}


class Chosen(NamedTuple):
    """`df` are those of Student's t, or infinity for the normal."""

    covariance: Covariance
    description: str
    known: Statistics
    df: float = np.inf


def default_kind(statistics: Statistics) -> str:
    if statistics.chosen_kind is not None:
        return str(statistics.chosen_kind[0])
    return "HC0" if statistics.is_robust.any() else "classical"


def check_kind(cov: Any, cluster: Any, survey_strata: Any = None) -> None:
    if cov is not None and (not isinstance(cov, str) or cov not in KINDS):
        raise ValueError(f"cov must be one of {', '.join(map(repr, KINDS))}, not {cov!r}")
    if cluster is not None and cov not in (None, "HC0", "HC1"):
        raise ValueError(f"With cluster, cov must be 'HC0' or 'HC1', not {cov!r}")
    if survey_strata is not None and cov not in (None, "HC0"):
        raise ValueError(f"With survey_strata, cov must be 'HC0', not {cov!r}")


def with_matrices(model: Fitted, data: Any) -> Statistics:
    """The model's statistics, measured again if the covariance was lost or too wide to save."""
    known = model.fit_statistics
    if known.classical is not None and not known.is_lost.any():
        return known
    dataset = training_data(model, data).dataset
    return measure_dataset(model.result, model.settings, dataset, kind=known.weight_kind)


def with_default(
    model: Fitted, cov: str | None, cluster: Any, survey_strata: Any = None
) -> Statistics:
    """The model's statistics, with these errors as the ones that it gives unasked."""
    covariance, kind, known, df = choose(model, cov, cluster, None, survey_strata)
    if kind == default_kind(known):
        return known
    kinds, std_errors = np.full(len(known.loss), kind), covariance.std_errors(model.family)
    dfs = None if df == np.inf else np.full(len(kinds), df)
    return replace(
        known, chosen=covariance.matrix, chosen_kind=kinds, chosen_df=dfs, std_errors=std_errors
    )


def choose(
    model: Fitted,
    cov: str | None = None,
    cluster: Any = None,
    data: Any = None,
    survey_strata: Any = None,
) -> Chosen:
    check_kind(cov, cluster, survey_strata)
    has_design = cluster is not None or survey_strata is not None
    require_errors(model, "standard errors")
    known = with_matrices(model, data)
    assert known.classical is not None
    bread = Covariance(known.classical, known.center)
    if cov is None and not has_design and model.fit_statistics.chosen_kind is not None:
        kind = default_kind(model.fit_statistics)
        if known.chosen is None:
            raise ValueError(f"The covariance ({kind}) was too wide to save: pass cov or cluster")
        return Chosen(Covariance(known.chosen, known.center), kind, known, known.error_df)
    kind = cov or ("HC0" if has_design else default_kind(known))
    if kind == "classical":
        # Sampling weights have no scale of their own: they are taken to average 1.
        if known.is_sampling.any():
            rows = training_data(model, data).dataset
            assert rows.weights is not None
            bread = bread.times(rows.weights[rows.weights > 0].mean())
        return Chosen(bread, kind, known)
    n_obs, n_left = known.n_obs, known.n_obs - known.n_parameters
    if kind == "HC1" and (n_left <= 0).any():
        raise ValueError("HC1 needs more observations than parameters")
    if has_design:
        training = training_data(model, data)
        found, units, df = _by_design(model, training, bread, cluster, survey_strata)
        found = found.times((n_obs - 1) / n_left) if kind == "HC1" else found
        return Chosen(found, f"{kind}, {units}", known, df)
    if known.sandwich is not None and known.is_robust.all() and kind not in _LEVERAGE_POWER:
        sandwich = Covariance(known.sandwich, known.center)
    else:
        sandwich = bread.around(_row_meat(model, training_data(model, data), kind, bread))
    return Chosen(sandwich.times(n_obs / n_left) if kind == "HC1" else sandwich, kind, known)


def _row_meat(model: Fitted, training: Training, kind: str, bread: Covariance) -> np.ndarray:
    problem, unit = training.problem, training.unit[:, None]
    if problem.is_grouped:
        if kind in _LEVERAGE_POWER:
            refuse_groups(model, f"{kind} errors. Use HC0, HC1 or cluster.")
        with Arithmetic():
            meat = grouped.score_products(problem.X, model.result.theta[0, 0], training.copies)
        return _recentred_meat(meat, problem, bread.center)
    rows = RowFit.of(problem, model.result.theta)
    scores = rows.scores * unit
    if kind in _LEVERAGE_POWER:
        spread = bread.of_rows(problem.family, problem.X)(problem.y[0])
        hat = unit[..., None] * rows.information @ spread
        scores = discounted(scores, hat, _LEVERAGE_POWER[kind])
    scores = np.where((training.copies * training.unit > 0)[:, None], scores, 0)
    if np.isnan(scores).any():
        raise ValueError(f"{kind} is undefined, because a row has leverage 1. Use HC0 or HC1.")
    scored = replace(problem, weights=np.sqrt(training.copies)[None], offset=scores.swapaxes(1, 2))
    with Arithmetic():
        objective, _ = objective_of(scored)
        blocks = objective.rows.sum(score_products, problem.family)
    return recentred(join_blocks(blocks, problem.n_outputs), bread.center - objective.center)


def _recentred_meat(meat: np.ndarray, problem: Problem, center: np.ndarray) -> np.ndarray:
    return recentred(meat[None, None, :, None], center - problem.X.padded_center)


def _by_design(
    model: Fitted, training: Training, bread: Covariance, cluster: Any, strata: Any
) -> tuple[Covariance, str, float]:
    if cluster is None and (training.copies > 1).any():
        raise ValueError("With frequency weights, survey_strata needs cluster")
    design = read_design(training.dataset, cluster, strata, training.weights)
    problem, theta = training.problem, model.result.theta
    if problem.is_grouped:
        with Arithmetic():
            meats = [grouped.cluster_products(problem.X, theta[0, 0], *own) for own in design.parts]
        meats = [_recentred_meat(own, problem, bread.center) for own in meats]
    else:
        rows = RowFit.of(problem, theta)
        meats = [_cluster_meat(training, rows, *own, bread.center) for own in design.parts]
    found = bread.around(np.sum(meats, 0))
    if len(design.parts) > 2 and (np.einsum("mkpkp->mkp", found.uncentred(model.family)) < 0).any():
        warnings.warn(
            "Clustering in several ways gave a negative variance, whose error is NaN. That "
            "happens with few clusters: cluster by one variable.",
            stacklevel=5,
        )
    if design.df is None:
        return found, design.description, np.inf
    df = max(design.df + 1 - int(model.fit_statistics.n_parameters[0]), 0)
    if not df:
        warnings.warn(
            f"The survey's {design.df} degrees of freedom (clusters less strata) are too few for "
            "so many terms, so intervals and p-values are NaN. Fit a smaller model.",
            stacklevel=5,
        )
    return found, f"{design.description}, t on {df} df", float(df)


def _cluster_meat(
    training: Training, rows: RowFit, codes: np.ndarray, factors: np.ndarray, center: np.ndarray
) -> np.ndarray:
    """The products of each cluster's sum of scores, times its factor."""
    problem, X, weights = training.problem, training.problem.X, training.weights
    scores = rows.scores * weights[:, None]
    own = np.empty((problem.n_rows, 0))
    if problem.family.is_ordered:
        own = problem.family.design(X, problem.y).by_cut(scores.swapaxes(1, 2))[0].T
        scores = scores.sum(2, keepdims=True)
    n_models, n_outputs, width = rows.theta.shape
    # A transpose sorts by counting.
    by_code = sparse.csc_array(
        (np.ones(len(codes), bool), codes, np.arange(len(codes) + 1))
    ).tocsr()
    order, edges = by_code.indices, by_code.indptr
    step = max(4 * CHUNK_ELEMENTS // (n_outputs * width), 1)
    meat = np.zeros((n_models, n_outputs * width, n_outputs * width))
    for first in range(0, len(edges) - 1, step):
        pointers = edges[first : first + step + 1]
        members = order[pointers[0] : pointers[-1]]
        for index in range(n_models):
            sums = []
            for score in scores[index, members].T:
                shape = len(pointers) - 1, len(codes)
                adder = sparse.csr_array((score, members, pointers - pointers[0]), shape)
                totals, products = adder.sum(1)[:, None], adder @ X
                products = products.toarray() if sparse.issparse(products) else products
                sums += [totals, products - totals * center[index, : X.shape[1]]]
            adder.data = np.ones(len(members))
            stacked = np.hstack([*sums, adder @ own])
            meat[index] += stacked.T @ (stacked * factors[first : first + len(stacked), None])
    return meat.reshape(n_models, n_outputs, width, n_outputs, width)
