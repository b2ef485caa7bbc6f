"""The workloads' data. Each function takes `scale`, the share of the full size to make."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import signal, sparse, special

from benchmarks.problem import FLIGHT_FACTORS, Problem


class NoPublicData(Exception):
    """The workload needs a file that does not come with the project."""


def public_file(name: str) -> Path:
    if not os.environ.get("JAXLOGREG_DATA"):
        raise NoPublicData("JAXLOGREG_DATA is not set")
    return Path(os.environ["JAXLOGREG_DATA"], "bench", name)


def scaled(count: int, scale: float, least: int = 200) -> int:
    return max(round(count * scale), min(count, least))


def some_rows(n: int, scale: float) -> np.ndarray:
    """Rows spread evenly, so that a file sorted by class keeps every class."""
    return np.linspace(0, n - 1, scaled(n, min(scale, 1), 1000)).round().astype(int)


def features(rng: np.random.Generator, n: int, d: int, rho: float) -> np.ndarray:
    """Standard normal columns with correlation rho^|i-j|."""
    noise = rng.standard_normal((n, d))
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1.0], [1.0, -rho], noise, axis=1) if rho else noise


def draw_labels(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    return (rng.random(eta.shape) < special.expit(eta)).astype(float)


VARIANTS = ["fortran", "float32", "sorted", "rare-events", "rare-columns"]


def dense(
    n: int, d: int, rho: float, scale: float, variant: str = "", job: str = "binary"
) -> Problem:
    rng = np.random.default_rng(0)
    n = scaled(n, scale)
    X = features(rng, n, d, rho)
    if variant == "rare-columns":
        for j in range(0, d, 5):
            X[:, j] = 0
            X[rng.choice(n, rng.integers(10, min(100, n // 10) + 1), replace=False), j] = 1
    eta = X @ rng.normal(0, 2 / np.sqrt(d), d) - 1
    y = draw_labels(rng, eta)
    match variant:
        case "fortran":
            X = np.asfortranarray(X)
        case "float32":
            X = X.astype(np.float32)
        case "sorted":
            order = np.lexsort((X[:, 0], y))
            X, y = X[order], y[order]
        case "rare-events":
            # The same model, with the intercept lowered until this many events are left.
            events = max(n // 1000, min(50, n // 20))
            y = np.zeros(n)
            y[np.argsort(eta + rng.logistic(size=n))[-events:]] = 1
    return Problem(job, X, y, alpha=1.0 if job == "binary" else 0.0)


def many(scale: float) -> Problem:
    rng = np.random.default_rng(0)
    k = scaled(10_000, scale, 20)
    X = rng.standard_normal((k, 200, 10))
    eta = np.einsum("knd,kd->kn", X, rng.normal(0, 0.4, (k, 10)))
    return Problem("many", X, draw_labels(rng, eta))


def shared(scale: float) -> Problem:
    rng = np.random.default_rng(0)
    X = features(rng, scaled(20_000, scale, 1000), 100, 0.8)
    eta = rng.normal(0, 0.15, (200, 100)) @ X.T - 1
    return Problem("shared", X, draw_labels(rng, eta), alpha=1.0)


def groups(scale: float) -> Problem:
    """Sizes spread evenly on a log scale, with the groups' rows interleaved."""
    rng = np.random.default_rng(0)
    sizes = rng.permutation(np.geomspace(30, 3000, scaled(2000, scale, 20)).round().astype(int))
    group = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = rng.standard_normal((len(group), 8))
    eta = (X * rng.normal(0, 0.4, (len(sizes), 8))[group]).sum(axis=1)
    return Problem("groups", X, draw_labels(rng, eta), labels=group)


def bootstrap(scale: float) -> Problem:
    return replace(dense(5000, 20, 0.5, 1, job="bootstrap"), resamples=scaled(1000, scale, 20))


def scan(scale: float) -> Problem:
    """Candidates are allele counts that have no effect, at frequencies from 5% to 50%."""
    rng = np.random.default_rng(1)
    frequency = rng.uniform(0.05, 0.5, scaled(20_000, scale))
    counts = np.zeros((5000, len(frequency)))
    for _ in range(2):
        counts += rng.random(counts.shape, dtype=np.float32) < frequency
    return replace(dense(5000, 10, 0.5, 1, job="scan"), candidates=counts)


def cross_validation(scale: float) -> Problem:
    problem = dense(50_000, 100, 0.8, scale, job="cv")
    folds = np.empty(len(problem.y), int)
    folds[np.argsort(problem.y, kind="stable")] = np.arange(len(folds)) % 5
    return replace(problem, alphas=np.geomspace(1e4, 1e-2, 20), labels=folds)


def lasso_path(X: np.ndarray, y: np.ndarray) -> Problem:
    X = np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0))
    largest = np.abs(X.T @ (y - y.mean())).max()
    return Problem("path", X, y, alphas=np.geomspace(largest, largest / 100, 100))


def tall_path(scale: float) -> Problem:
    rng = np.random.default_rng(0)
    X = features(rng, scaled(10_000, scale), 1000, 0.5)
    eta = X[:, rng.choice(1000, 20, replace=False)] @ rng.normal(0, 2 / np.sqrt(20), 20) - 1
    return lasso_path(X, draw_labels(rng, eta))


def wide_path(scale: float) -> Problem:
    """More columns than rows, and hundreds of them active at the end of the path."""
    rng = np.random.default_rng(0)
    X = features(rng, scaled(1000, scale), scaled(5000, scale, 400), 0.5)
    eta = X[:, rng.choice(X.shape[1], 50, replace=False)] @ rng.normal(0, 2 / np.sqrt(50), 50) - 1
    return lasso_path(X, draw_labels(rng, eta))


def tiny(like: Problem) -> Problem:
    """The same job on the same kind of input, in a shape that no workload has."""
    rng, n = np.random.default_rng(0), 90
    X = rng.standard_normal((4, n, 3) if like.job == "many" else (n, 3))
    y = draw_labels(rng, X[..., 0] + np.zeros((4, 1) if like.job == "shared" else 1))
    problem = replace(like, X=X.astype(like.X.dtype), y=y.astype(like.y.dtype))
    if sparse.issparse(like.X):
        problem.X = sparse.csr_matrix(problem.X)
    if like.alphas is not None:
        problem.alphas = np.geomspace(10, 1, 4)
    match like.job:
        case "ovr" | "softmax":
            problem.y = np.arange(n) % 3
        case "groups" | "cv":
            problem.labels = np.arange(n) % 2
        case "formula":
            problem.labels = rng.choice(["1", "2"], (n, len(FLIGHT_FACTORS)))
        case "scan":
            problem.candidates = rng.integers(3, size=(n, 4)).astype(float)
        case "bootstrap":
            problem.resamples = 4
    return problem


def read_table(name: str, target: Any, **options: Any) -> tuple[np.ndarray, np.ndarray]:
    import pandas as pd

    table = pd.read_csv(public_file(name), **options)
    y = np.unique(table.pop(target), return_inverse=True)[1]
    return np.ascontiguousarray(table, dtype=float), y


def golub_path(scale: float) -> Problem:
    X, y = read_table("golub_leukemia.csv.gz", "class")
    return lasso_path(X[:, : scaled(X.shape[1], scale)], y.astype(float))


def letter(job: str, scale: float) -> Problem:
    X, y = read_table("letterdata.csv", "letter")
    rows = some_rows(len(y), scale)
    return Problem(job, X[rows], y[rows], alpha=1.0)


def mnist(job: str, scale: float) -> Problem:
    X, y = read_table("mnist_5k.csv.gz", 784, header=None)
    rows = some_rows(len(y), scale)
    return Problem(job, X[rows] / 255, y[rows], alpha=1.0)


def libsvm(name: str, job: str, scale: float, unit_rows: bool = False) -> Problem:
    from sklearn.datasets import load_svmlight_file
    from sklearn.preprocessing import normalize

    X, labels = load_svmlight_file(public_file(name))
    rows = some_rows(len(labels), scale)
    X = normalize(X[rows]) if unit_rows else X[rows]
    y = np.unique(labels[rows], return_inverse=True)[1]
    # Rebuilt from its parts, the matrix gets the 32-bit indices that the peers need.
    X = sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape)
    return Problem(job, X, y.astype(float) if job == "binary" else y, alpha=1.0)


def flights(scale: float) -> Problem:
    """Contenders get `Problem.frame`; X is the same model coded for the accuracy check."""
    import pandas as pd
    from sklearn.preprocessing import OneHotEncoder

    table = pd.read_csv(public_file("flights.csv.gz")).dropna(subset="arr_delay")
    table = table.iloc[some_rows(len(table), scale)]
    labels = table[FLIGHT_FACTORS].astype(str).to_numpy().astype("U3")
    dummies = OneHotEncoder(drop="first").fit_transform(labels)
    X = sparse.hstack([dummies, sparse.csr_matrix(table[["distance"]].to_numpy(float))], "csr")
    return Problem("formula", X, (table["arr_delay"] > 15).to_numpy(float), labels=labels)
