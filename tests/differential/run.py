"""Fit awkward problems on every route, and judge each verdict.

`python -m tests.differential.run 19500 500` runs that many small and large problems, of each
of the `--families`.
"""

import argparse
import collections
import contextlib
import functools
import multiprocessing
import warnings
from unittest import mock

import jax
import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import jaxlogreg as jlr
from jaxlogreg.inputs import reservoir
from jaxlogreg.planning import plan, rounds
from jaxlogreg.planning import problem as planned
from tests.differential.judge import fault
from tests.differential.problems import FAMILIES, ROUTES, draw
from tests.reference import SOLVERS


def fits(p):
    """(alpha, theta, status) for each model that the problem's route gives."""
    rows = {"weights": p.weights, "offset": p.offset}
    if p.route == "solve":
        with jax.enable_x64(True):
            n_classes = int(p.y.max()) + 1 if p.y.max() > 1 else None
            model = {"family": p.family, "n_classes": n_classes}
            found = jlr.solve(p.X, p.y, alpha=p.alpha, l1_ratio=p.l1_ratio, **model, **rows)
            return [(p.alpha, np.asarray(found.theta), jlr.Status(found.status).name.lower())]
    options = {"l1_ratio": p.l1_ratio, "firth": p.penalty == "firth", "weight_kind": "sampling"}
    options["family"] = p.family
    options |= {"free column": {"penalty_factor": p.factor}, "bounds": {"lower": p.lower}}.get(
        p.penalty, {}
    )
    fit = functools.partial(jlr.fit, y=p.y, alpha=p.alpha, **rows, **options)
    match p.route:
        case "batch":
            X = np.stack([p.X, p.X[::-1]]) if p.seed % 2 else p.X
            models = [jlr.fit_many(X, [p.y, p.y[::-1]], alpha=p.alpha, **rows, **options)[0]]
        case "path":
            multiples = np.array([30, 5, 1] if p.seed % 2 else [9, 1.4, 1.3, 1.15, 1])
            models = jlr.fit_path(p.X, p.y, alphas=p.alpha * multiples, **rows, **options)
        case "stream":
            parts = [np.array_split(own, 3) for own in (p.X, p.y, p.weights, p.offset)]
            with mock.patch.object(reservoir, "MOST_ROWS", 2000):
                models = [
                    jlr.fit_stream(lambda: zip(*parts, strict=True), alpha=p.alpha, **options)
                ]
        case "sparse":
            with (
                mock.patch.object(planned, "DENSE_SHARE", 0),
                mock.patch.object(planned, "TINY", 0),
            ):
                models = [fit(sparse.csr_array(p.X))]
        case "named solver":
            models = [fit(p.X, solver=SOLVERS[1 + p.seed % 6])]
        case _:
            models = [fit(p.X, compile=p.route == "compiled")]
    return [(model.alpha, model.theta, model.status) for model in models]


@contextlib.contextmanager
def as_if_large(seed):
    """Small problems take the ways of large ones: float32, working sets, waypoints, diagonals."""
    kind = seed // 2 % 6
    ways = [
        (kind >= 2, plan, {"FLOAT32_PASSES_FROM": 0, "NARROW_PARAMETERS": 1}),
        (kind >= 3, rounds, {"SPARE_COLUMNS": 1, "ENTRIES_PER_SPARE": np.inf, "STEP_WORK": 1}),
        (kind in (3, 4), rounds, {"DENSE_DIAGONAL_STEPS": 1e9, "SPARSE_DIAGONAL_STEPS": 1e9}),
    ]
    with contextlib.ExitStack() as stack:
        for applies, module, values in ways:
            if applies:
                stack.enter_context(mock.patch.multiple(module, **values))
        yield


def verdicts(seed, is_large=False, routes=ROUTES, family="logit"):
    """(status, fault or None, the problem's description) for each of its models."""
    problem = draw(seed, is_large, routes, family)
    with warnings.catch_warnings(), np.errstate(all="ignore"), as_if_large(seed):
        warnings.simplefilter("ignore", UserWarning)
        try:
            found = fits(problem)
        except Exception as error:
            return [("error", repr(error), str(problem))]
        return [(own[2], fault(problem, *own), str(problem)) for own in found]


def _work(task):
    with threadpool_limits(1):
        return verdicts(*task)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("small", type=int)
    parser.add_argument("large", type=int, help="problems of over 70,000 rows")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--routes", nargs="+", default=ROUTES, choices=ROUTES)
    parser.add_argument("--families", nargs="+", default=FAMILIES, choices=FAMILIES)
    parser.add_argument("--processes", type=int)
    given, counts = parser.parse_args(), collections.Counter()
    sizes = {True: given.large, False: given.small}
    tasks = [
        (given.first + seed, large, given.routes, family)
        for large, count in sizes.items()
        for seed in range(count)
        for family in given.families
    ]
    with multiprocessing.get_context("spawn").Pool(given.processes) as pool:
        for found in pool.imap_unordered(_work, tasks, 10):
            for status, wrong, about in found:
                counts["wrong" if wrong else status] += 1
                if wrong or status not in ("converged", "separated"):
                    print(wrong or status, "|", about, flush=True)
    print(dict(counts))
    raise SystemExit(counts["wrong"] > 0)
