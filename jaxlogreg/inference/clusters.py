"""What `cluster=` and `survey_strata=` say about the rows, as sums that make a sandwich's meat."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from jaxlogreg.inputs.alignment import require_aligned
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.tabular.codes import coded, crossed
from jaxlogreg.tabular.frames import column_names, column_values, is_frame

MOST_WAYS = 4
"""A longer list of texts is one of labels, not of columns' names."""


class Design(NamedTuple):
    """Each part has a code for each row, and a factor on each code's squared sum of scores.

    A survey has `df` degrees of freedom.
    """

    parts: list[tuple[np.ndarray, np.ndarray]]
    description: str
    df: int | None = None


class RowLabels(NamedTuple):
    """`codes` index `levels`, with −1 for none. The rows that the fit `kept` all have one."""

    codes: np.ndarray
    levels: np.ndarray
    kept: Any

    @property
    def fitted(self) -> np.ndarray:
        return self.codes[self.kept]


def read_design(dataset: Dataset, cluster: Any, strata: Any, counts: Any = None) -> Design:
    """Without strata, a cluster is one only if one of its rows `counts`."""
    ways = [] if cluster is None else read_ways(dataset, cluster)
    if strata is not None:
        if len(ways) > 1:
            raise ValueError("With survey_strata, cluster is one variable: the first-stage units")
        layers = read_labels(dataset, strata, "survey_strata")
        return _survey(layers, ways[0] if ways else None, counts)
    parts, sizes = [], []
    for n_ways in range(1, len(ways) + 1):
        for chosen in combinations(ways, n_ways):
            codes = crossed([own.fitted for own in chosen])
            sizes.append(size := np.count_nonzero(np.bincount(codes, counts)))
            if size < 2:
                raise ValueError("cluster must hold at least two clusters")
            parts.append((codes, np.full(codes.max() + 1, -((-1) ** n_ways) * size / (size - 1))))
    return Design(parts, " and ".join(f"{own:,}" for own in sizes[: len(ways)]) + " clusters")


def _survey(strata: RowLabels, cluster: RowLabels | None, counts: Any) -> Design:
    """As in R's survey package, a cluster of which no row `counts` has a part in the variance,
    but not in the degrees of freedom."""
    cluster = cluster or strata._replace(codes=np.arange(len(strata.codes)))
    layers, units, kept = strata.codes, cluster.codes, strata.kept
    if len(layers) != len(units):
        layers, units, kept = strata.fitted, cluster.fitted, slice(None)
    is_known = (layers >= 0) & (units >= 0)
    units = crossed([layers + 1, units + 1])  # labels may start anew in each stratum
    of_unit = np.full(units.max() + 1, -1)
    of_unit[units[is_known]] = layers[is_known]
    sizes = np.bincount(of_unit[of_unit >= 0])
    if len(lonely := np.flatnonzero(sizes == 1)):
        raise ValueError(
            f"The stratum {strata.levels.tolist()[lonely[0]]!r} has only one cluster, so it has no "
            "variance. Merge it with a similar stratum."
        )
    # Squares about a stratum's mean are the clusters' squares less the stratum's.
    parts = [(units[kept], (sizes / (sizes - 1))[of_unit]), (layers[kept], -1 / (sizes - 1))]
    n_units, n_layers = (np.count_nonzero(np.bincount(codes, counts)) for codes, _ in parts)
    words = f"{sizes.sum():,} clusters in {np.count_nonzero(sizes):,} strata"
    return Design(parts, words.replace("in 1 strata", "in 1 stratum"), int(n_units - n_layers))


def read_ways(dataset: Dataset, cluster: Any) -> list[RowLabels]:
    """One variable, or several as a list or as the columns of a frame."""
    ways, n_rows = [cluster], dataset.X.shape[0]
    if is_frame(cluster):
        ways = [cluster[name] for name in column_names(cluster)]
    elif isinstance(cluster, list | tuple) and 0 < len(cluster) <= MOST_WAYS:
        may_be_names = len(cluster) not in (n_rows, n_rows + dataset.n_dropped)
        if all(np.ndim(own) or (may_be_names and isinstance(own, str)) for own in cluster):
            ways = list(cluster)
    if not 0 < len(ways) <= MOST_WAYS:
        raise ValueError(f"cluster must have 1 to {MOST_WAYS} variables, not {len(ways)}")
    return [read_labels(dataset, own, "cluster") for own in ways]


def read_labels(dataset: Dataset, given: Any, option: str) -> RowLabels:
    """From a column's name, or a label for each row of the caller's data or each that was kept."""
    n_rows, kept = dataset.X.shape[0], slice(None)
    if isinstance(given, str):
        frame = dataset.frame
        if frame is None or given not in column_names(frame):
            raise ValueError(
                f"{option}={given!r} needs data= with that column. Or pass the column itself."
            )
        given = frame[given]
    elif dataset.index is not None and hasattr(type(given), "iloc"):
        is_cut = dataset.kept is not None and len(given) == n_rows
        index = dataset.index[dataset.kept] if is_cut else dataset.index
        require_aligned(data=pd.Series(False, index), **{option: given})
    if np.ma.is_masked(given):
        given = np.where(given.mask, None, given.data)  # type: ignore[call-overload]
    labels = column_values(given)[0]
    if dataset.kept is not None and labels.shape == (n_rows + dataset.n_dropped,):
        kept = dataset.kept  # type: ignore[assignment]
    elif labels.shape != (n_rows,):
        raise ValueError(
            f"{option} must have one label for each of the {n_rows + dataset.n_dropped:,} rows, "
            f"not shape {labels.shape}"
        )
    if labels.dtype != object:
        codes, levels = coded(labels)
        codes[labels != labels] = -1
    else:
        codes, levels = pd.factorize(labels)
    if (is_missing := codes[kept] < 0).any():
        row = is_missing.argmax() if dataset.kept is None else dataset.kept[is_missing.argmax()]
        raise ValueError(f"{option} has a missing value in row {row}")
    return RowLabels(codes, levels, kept)
