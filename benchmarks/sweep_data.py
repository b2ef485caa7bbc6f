"""The sweep's data: shapes and kinds of input that the main workloads do not have."""

import gzip
from dataclasses import replace

import numpy as np
from scipy import sparse

from benchmarks import data
from benchmarks.problem import Problem


def heavy_tails(scale: float) -> Problem:
    """Half the columns are log-normal, and half Student's t with two degrees of freedom."""
    rng, n = np.random.default_rng(2), data.scaled(50_000, scale)
    X = np.hstack([rng.lognormal(0, 2, (n, 10)), rng.standard_t(2, (n, 10))])
    eta = X @ rng.normal(0, 0.1, 20) - 1
    return Problem("binary", X, data.draw_labels(rng, eta), alpha=1.0)


def very_rare_events(scale: float) -> Problem:
    rng, n = np.random.default_rng(3), data.scaled(1_000_000, scale, 100_000)
    X = data.features(rng, n, 10, 0.5)
    eta = X @ rng.normal(0, 0.4, 10)
    eta -= np.log(np.exp(eta).mean() * 10_000)
    return Problem("binary", X, data.draw_labels(rng, eta), alpha=1.0)


def nearly_separable(scale: float) -> Problem:
    rng = np.random.default_rng(4)
    X = data.features(rng, data.scaled(20_000, scale), 20, 0.5)
    return Problem("binary", X, data.draw_labels(rng, X @ rng.normal(0, 20, 20)), alpha=1.0)


def one_lasso(scale: float) -> Problem:
    dense = data.dense(200_000, 60, 0.5, scale)
    path = data.lasso_path(dense.X, dense.y)
    return replace(path, alphas=path.alphas[[60]])


def narrow_path(scale: float) -> Problem:
    dense = data.dense(2000, 40, 0.8, scale)
    return data.lasso_path(dense.X, dense.y)


def covertype(scale: float) -> Problem:
    X, y = data.read_table("covertype_15k.csv.gz", "Cover_Type", index_col="Id")
    rows = data.some_rows(len(y), scale)
    return Problem("softmax", X[rows], y[rows], alpha=1.0)


def mammography(scale: float) -> Problem:
    X, y = data.read_table("mammography.csv", 6, header=None)
    rows = data.some_rows(len(y), scale)
    return Problem("binary", X[rows], y[rows].astype(float), alpha=1.0)


def bibtex(scale: float) -> Problem:
    """Each line of this sparse ARFF file lists the words, and then the labels, that are 1."""
    n_words = 1836
    with gzip.open(data.public_file("bibtex-train.arff.gz"), "rt") as file:
        rows = [line.strip("{}\n").split(",") for line in file if line.startswith("{")]
    columns = [int(entry.split()[0]) for row in rows for entry in row]
    pointers = np.cumsum([0, *map(len, rows)])
    both = sparse.csr_matrix((np.ones(len(columns)), columns, pointers))
    Y = both[:, n_words:].T.toarray()
    return Problem("shared", both[:, :n_words], Y[: data.scaled(len(Y), scale, 4)], alpha=1.0)
