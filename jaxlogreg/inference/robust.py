"""The covariance that `cov=` and `cluster=` ask for, as R's sandwich package defines them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.inference import grouped
from jaxlogreg.inference.covariance import CHUNK_ELEMENTS, Covariance, recentred
from jaxlogreg.inference.fitted import Fitted, refuse_groups, require_errors
from jaxlogreg.inference.rowwise import RowFit, discounted
from jaxlogreg.inference.statistics import Statistics
from jaxlogreg.inference.sums import score_products
from jaxlogreg.inference.training import Training, measure_dataset, training_data
from jaxlogreg.inputs.alignment import require_aligned
from jaxlogreg.objective.terms import join_blocks
from jaxlogreg.planning.problem import Problem
from jaxlogreg.routes.direct import objective_of
from jaxlogreg.rows.threads import Arithmetic
from jaxlogreg.tabular.frames import column_names, column_values

KINDS = ("classical", "HC0", "HC1", "HC2", "HC3")
_LEVERAGE_POWER = {"HC2": 0.5, "HC3": 1.0}


class Chosen(NamedTuple):
    covariance: Covariance
    description: str
    known: Statistics


def default_kind(statistics: Statistics) -> str:
    if statistics.chosen_kind is not None:
        return str(statistics.chosen_kind[0])
    return "HC0" if statistics.is_robust.any() else "classical"


def check_kind(cov: Any, cluster: Any) -> None:
    if cov is not None and (not isinstance(cov, str) or cov not in KINDS):
        raise ValueError(f"cov must be one of {', '.join(map(repr, KINDS))}, not {cov!r}")
    if cluster is not None and cov not in (None, "HC0", "HC1"):
        raise ValueError(f"With cluster, cov must be 'HC0' or 'HC1', not {cov!r}")


def with_matrices(model: Fitted, data: Any) -> Statistics:
    """The model's statistics, measured again if the covariance was lost or too wide to save."""
    known = model.fit_statistics
    if known.classical is not None and not known.is_lost.any():
        return known
    dataset = training_data(model, data).dataset
    return measure_dataset(model.result, model.settings, dataset, kind=known.weight_kind)


def with_default(model: Fitted, cov: str | None, cluster: Any) -> Statistics:
    """The model's statistics, with these errors as the ones that it gives unasked."""
    covariance, kind, known = choose(model, cov, cluster)
    if kind == default_kind(known):
        return known
    kinds, std_errors = np.full(len(known.loss), kind), covariance.std_errors(model.family)
    return replace(known, chosen=covariance.matrix, chosen_kind=kinds, std_errors=std_errors)


def choose(model: Fitted, cov: str | None = None, cluster: Any = None, data: Any = None) -> Chosen:
    check_kind(cov, cluster)
    require_errors(model, "standard errors")
    known = with_matrices(model, data)
    assert known.classical is not None
    bread = Covariance(known.classical, known.center)
    if cov is None and cluster is None and model.fit_statistics.chosen_kind is not None:
        kind = default_kind(model.fit_statistics)
        if known.chosen is None:
            raise ValueError(f"The covariance ({kind}) was too wide to save: pass cov or cluster")
        return Chosen(Covariance(known.chosen, known.center), kind, known)
    kind = cov or (default_kind(known) if cluster is None else "HC0")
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
    if cluster is not None:
        meat, n_clusters = _cluster_meat(model, training_data(model, data), cluster, known.center)
        factor = n_clusters / (n_clusters - 1) * ((n_obs - 1) / n_left if kind == "HC1" else 1)
        return Chosen(bread.around(meat).times(factor), f"{kind}, {n_clusters:,} clusters", known)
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


def _cluster_meat(
    model: Fitted, training: Training, cluster: Any, center: np.ndarray
) -> tuple[np.ndarray, int]:
    from scipy import sparse

    problem, X, weights = training.problem, training.problem.X, training.weights
    codes = _cluster_codes(cluster, training)
    n_clusters = np.count_nonzero(np.bincount(codes, weights))
    if n_clusters < 2:
        raise ValueError("cluster must hold at least two clusters")
    if problem.is_grouped:
        with Arithmetic():
            meat = grouped.cluster_products(X, model.result.theta[0, 0], codes)
        return _recentred_meat(meat, problem, center), int(n_clusters)
    scores = RowFit.of(problem, model.result.theta).scores * weights[:, None]
    own = np.empty((problem.n_rows, 0))
    if problem.family.is_ordered:
        own = problem.family.design(X, problem.y).by_cut(scores.swapaxes(1, 2))[0].T
        scores = scores.sum(2, keepdims=True)
    n_models, n_outputs, width = model.result.theta.shape
    order, edges = np.argsort(codes, kind="stable"), np.r_[0, np.bincount(codes).cumsum()]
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
            meat[index] += stacked.T @ stacked
    return meat.reshape(n_models, n_outputs, width, n_outputs, width), int(n_clusters)


def _cluster_codes(cluster: Any, training: Training) -> np.ndarray:
    """`cluster` has a label for each row of the caller's data, or for each row that was kept."""
    dataset, n_rows = training.dataset, training.problem.n_rows
    if isinstance(cluster, str):
        frame = dataset.frame
        if frame is None or cluster not in column_names(frame):
            raise ValueError(
                f"cluster={cluster!r} needs data= with that column. Or pass the column itself."
            )
        cluster = frame[cluster]
    elif dataset.index is not None and hasattr(type(cluster), "iloc"):
        import pandas as pd

        is_cut = dataset.kept is not None and len(cluster) == n_rows
        index = dataset.index[dataset.kept] if is_cut else dataset.index
        require_aligned(data=pd.Series(False, index), cluster=cluster)
    if np.ma.is_masked(cluster):
        cluster = np.where(cluster.mask, None, cluster.data)  # type: ignore[call-overload]
    labels = column_values(cluster)[0]
    if dataset.kept is not None and labels.shape == (n_rows + dataset.n_dropped,):
        labels = labels[dataset.kept]
    if labels.shape != (n_rows,):
        raise ValueError(
            f"cluster must have one label for each of the {n_rows + dataset.n_dropped:,} rows, "
            f"not shape {labels.shape}"
        )
    if labels.dtype != object:
        is_missing, codes = labels != labels, np.unique(labels, return_inverse=True)[1]
    else:
        import pandas as pd

        codes = pd.factorize(labels)[0]
        is_missing = codes < 0
    if is_missing.any():
        row = is_missing.argmax() if dataset.kept is None else dataset.kept[is_missing.argmax()]
        raise ValueError(f"cluster has a missing value in row {row}")
    return codes
