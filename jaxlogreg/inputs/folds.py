"""Which rows each fold of a cross-validation trains on, and which it holds out."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
lazy import pandas as pd

from jaxlogreg.inputs.arrays import as_column
from jaxlogreg.inputs.dataset import Dataset


@dataclass(frozen=True)
class Fold:
    """Row indices. `train` is None for all the rows that are not in `test`."""

    test: np.ndarray
    train: np.ndarray | None = None

    def counts(self, n_rows: int) -> np.ndarray:
        """How often each row is trained on."""
        if self.train is not None:
            return np.bincount(self.train, minlength=n_rows).astype(np.float64)
        counts = np.ones(n_rows)
        counts[self.test] = 0
        return counts


def read_folds(cv: Any, data: Dataset, groups: Any, seed: int) -> list[Fold]:
    """From a count, a scikit-learn splitter, or pairs of indices into the caller's rows."""
    n_given = data.X.shape[0] + data.n_dropped
    if groups is not None:
        groups = as_column(groups, "groups", n_given)[0]
        groups = _group_codes(groups if data.kept is None else groups[data.kept])
    if isinstance(cv, Integral):
        return _stratified(int(cv), data, groups, seed)
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise TypeError(
            f"cv must be a number of folds, 'alo', a splitter or (train, test) pairs, not {cv!r}"
        )
    if hasattr(cv, "split"):
        classes = data.labels.y.round() if data.trials is not None else data.labels.y
        return from_pairs(cv.split(data.X, classes.astype(int), groups), data.X.shape[0])
    if groups is not None:
        raise ValueError("groups does not apply where cv lists the folds")
    return from_pairs(cv, n_given, data.kept)


def from_pairs(pairs: Iterable[Any], n_rows: int, kept: np.ndarray | None = None) -> list[Fold]:
    positions = np.arange(n_rows)
    if kept is not None:
        kept, positions = positions[kept], np.full(n_rows, -1)
        positions[kept] = np.arange(len(kept))

    def read(rows: Any) -> np.ndarray:
        try:
            found = positions[np.asarray(rows) if len(rows) else slice(0)].ravel()
        except (IndexError, TypeError) as error:
            raise ValueError(f"cv must hold indices into the {n_rows:,} rows: {error}") from None
        return found[found >= 0]

    folds, n_kept = [], positions.max() + 1
    for pair in pairs:
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError("cv must hold a (train, test) pair of row indices for each fold")
        train, test = map(read, pair)
        # Keeping no training indices saves n² of them in leave-one-out.
        is_rest = (np.bincount(train, minlength=n_kept) == Fold(test).counts(int(n_kept))).all()
        folds.append(Fold(test, None if is_rest else train))
    if not folds:
        raise ValueError("cv holds no folds")
    return folds


def _group_codes(groups: np.ndarray) -> np.ndarray:
    codes = pd.factorize(groups, sort=True)[0]
    if codes.min() < 0:
        raise ValueError("groups has a missing value")
    return codes


def _stratified(n_folds: int, data: Dataset, groups: np.ndarray | None, seed: int) -> list[Fold]:
    """Deal rows, or whole groups, to the folds: by their rarest class, then size, then chance.

    Only the groups' weights matter, so weighted rows and their copies get the same folds.
    """
    if not isinstance(seed, Integral) or seed < 0:
        raise ValueError(f"seed must be a whole number, zero or more, not {seed!r}")
    y, weights = data.labels.y, data.row_weights()
    rows = np.flatnonzero(weights)
    y, weights = y[rows], weights[rows]
    unit = np.arange(len(rows))
    if groups is not None:
        unit = np.unique(groups[rows], return_inverse=True)[1]
    n_units = unit.max(initial=-1) + 1
    if not 2 <= n_folds <= n_units:
        name = "rows" if groups is None else "groups"
        raise ValueError(f"cv must be between 2 and the {n_units:,} {name}, not {n_folds}")
    classes = np.ceil(y.astype(np.float64)).astype(np.intp)
    rarity = np.bincount(classes, weights).argsort(kind="stable").argsort()
    stratum = np.full(n_units, len(rarity))
    np.minimum.at(stratum, unit, rarity[classes])
    size = np.frexp(np.bincount(unit, weights))[1]
    order = np.random.default_rng(seed).permutation(n_units)
    order = order[np.lexsort((size[order], stratum[order]))]
    fold_of_unit = np.empty(n_units, np.intp)
    fold_of_unit[order] = np.arange(n_units) % n_folds
    fold_of_row = fold_of_unit[unit]
    return [Fold(rows[fold_of_row == fold]) for fold in range(n_folds)]
