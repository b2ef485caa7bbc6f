"""jaxlogreg's public call for each job, at its defaults but for `options`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax

import jaxlogreg as jlr
from benchmarks.problem import FLIGHT_FORMULA, Answer, Problem, Run, stack_theta

SOLVERS = ["newton", "newton-cg", "lbfgs", "bfgs", "cg", "gd"]
NO_COMPILE_OPTION = ["estimator", "solve"]


def read(model: Any, **more: Any) -> Answer:
    return Answer(stack_theta(model.intercept, model.coef), **more)


def fit(p: Problem, **options: Any) -> Run:
    return Run(partial(jlr.fit, p.X, p.y, alpha=p.alpha, **options), read)


def fit_many(p: Problem, **options: Any) -> Run:
    return Run(partial(jlr.fit_many, p.X, p.y, alpha=p.alpha, **options), read)


def fit_path(p: Problem, **options: Any) -> Run:
    return Run(partial(jlr.fit_path, p.X, p.y, alphas=p.alphas, **options), read)


def fit_groups(p: Problem, **options: Any) -> Run:
    return Run(partial(jlr.fit_groups, p.frame(), target="y", by="group", **options), read)


def bootstrap(p: Problem, **options: Any) -> Run:
    call = partial(jlr.bootstrap, p.X, p.y, resamples=p.resamples, seed=0, **options)
    return Run(call, lambda result: read(result.models, counts=result.counts))


def scan(p: Problem, **options: Any) -> Run:
    def read_scan(table: Any) -> Answer:
        return Answer(table[["estimate"]].to_numpy(), std_error=table["std_error"].to_numpy())

    return Run(partial(jlr.scan, p.candidates, p.y, covariates=p.X, **options), read_scan)


def with_table(model: Any) -> tuple[Any, Any]:
    return model, model.table()


def table(p: Problem, **options: Any) -> Run:
    return Run(
        lambda: with_table(jlr.fit(p.X, p.y, **options)),
        lambda result: read(result[0], std_error=[result[1]["std_error"].to_numpy()]),
    )


def formula(p: Problem, **options: Any) -> Run:
    def read_formula(result: Any) -> Answer:
        model, terms = result
        distance = terms.set_index("term").loc["distance", "std_error"]
        return Answer(eta=model.decision_function(frame), std_error=[distance])

    frame = p.frame()
    return Run(lambda: with_table(jlr.fit_formula(FLIGHT_FORMULA, frame, **options)), read_formula)


def fit_cv(p: Problem, **options: Any) -> Run:
    from sklearn.model_selection import PredefinedSplit

    folds = PredefinedSplit(p.labels)
    call = partial(jlr.fit_cv, p.X, p.y, alphas=p.alphas, l1_ratio=0.0, cv=folds, **options)
    return Run(call, lambda model: read(model, alpha=float(model.alpha)))


def fit_frame(p: Problem, **options: Any) -> Run:
    import pandas as pd

    frame = pd.DataFrame(p.X).add_prefix("x")
    return Run(partial(jlr.fit, frame, pd.Series(p.y), alpha=p.alpha, **options), read)


def fit_estimator(p: Problem) -> Run:
    from jaxlogreg.sklearn import LogisticRegression

    call = partial(LogisticRegression(C=1 / p.alpha).fit, p.X, p.y)
    return Run(call, lambda fitted: Answer(stack_theta(fitted.intercept_, fitted.coef_)))


def solve(p: Problem) -> Run:
    """Under `jit`, in float64, on arrays that JAX already holds."""
    jax.config.update("jax_enable_x64", True)
    compiled, (X, y) = jax.jit(partial(jlr.solve, alpha=p.alpha)), jax.device_put((p.X, p.y))
    return Run(lambda: jax.block_until_ready(compiled(X, y)), read)


def lasso(p: Problem, **options: Any) -> Run:
    return Run(partial(jlr.fit, p.X, p.y, alpha=p.alphas[0], l1_ratio=1, **options), read)


JOBS: dict[str, Callable[..., Run]] = {
    "binary": fit,
    "ovr": partial(fit, multiclass="ovr"),
    "softmax": partial(fit, multiclass="softmax"),
    "firth": partial(fit, firth=True),
    "many": fit_many,
    "shared": fit_many,
    "path": fit_path,
    "groups": fit_groups,
    "bootstrap": bootstrap,
    "scan": scan,
    "table": table,
    "formula": formula,
    "cv": fit_cv,
}

CALLS: dict[str, Callable[..., Run]] = {
    **JOBS,
    **{solver: partial(fit, solver=solver) for solver in SOLVERS},
    "frame": fit_frame,
    "estimator": fit_estimator,
    "solve": solve,
    "lasso": lasso,
}
