"""The other libraries, each set up to minimise the same cost as jaxlogreg."""

import multiprocessing
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.problem import FLIGHT_FORMULA, Answer, Problem, Run, stack_theta


class Settings(NamedTuple):
    tol: float
    threads: int = 1
    processes: int = 1
    to_float64: bool = False  # float32 input is converted inside the timed call
    stride: int = 1


Prepare = Callable[[Problem, Settings], Run]
# Fits one model to X and y. Returns theta, and the standard errors where the job asks for them.
Fit = Callable[[Any, np.ndarray], tuple[np.ndarray, Any]]
LOOPED_JOBS = ("ovr", "many", "shared", "groups", "bootstrap", "scan")

# Forked workers inherit the data here, so a peer pays nothing to send it to them.
_inherited: dict[str, Callable[[int], Any]] = {}


def _fit_inherited(i: int) -> Any:
    return _inherited["fit"](i)


def one_by_one(make_fit: Callable[[Problem, Settings], Fit]) -> Prepare:
    """A peer that fits the models of a job in a loop, which may be one model long."""

    def prepare(p: Problem, s: Settings) -> Run:
        fit, members = make_fit(p, s), range(0, p.n_models, s.stride)

        def fit_member(i: int) -> Any:
            X, y = p.member(i)
            return fit(X.astype(float) if s.to_float64 else X, y)

        def read(results: list) -> Answer:
            theta, std_error = zip(*results, strict=True)
            return Answer(np.vstack(theta), members, std_error)

        if s.processes == 1:
            return Run(lambda: [fit_member(i) for i in members], read)
        _inherited["fit"] = fit_member
        pool = multiprocessing.get_context("fork").Pool(s.processes)
        return Run(partial(pool.map, _fit_inherited, members), read)

    return prepare


def fit_estimator(estimator: Any, X: Any, y: np.ndarray) -> tuple[np.ndarray, None]:
    estimator.fit(X, y)
    return stack_theta(estimator.intercept_, estimator.coef_), None


def scikit_learn(solver: str, p: Problem, s: Settings) -> Fit:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(alpha=p.alpha, solver=solver, tol=s.tol, max_iter=10_000)
    return partial(fit_estimator, model)


def onedal(p: Problem, s: Settings) -> Fit:
    import daal4py
    from sklearnex.linear_model import LogisticRegression

    model = LogisticRegression(C=1 / p.alpha, tol=s.tol, max_iter=10_000, n_jobs=s.threads)
    daal4py.daalinit(s.threads)
    return partial(fit_estimator, model)


def glum(p: Problem, s: Settings) -> Fit:
    from glum import GeneralizedLinearRegressor

    alpha = p.alpha / p.X.shape[-2]
    model = GeneralizedLinearRegressor(family="binomial", alpha=alpha, gradient_tol=s.tol)
    return partial(fit_estimator, model)


def liblinear(p: Problem, s: Settings) -> Fit:
    from liblinear.liblinearutil import train

    def fit(X: Any, y: np.ndarray) -> tuple[np.ndarray, None]:
        # -R leaves the intercept, which comes last, out of the penalty.
        options = f"-s 0 -c {1 / p.alpha} -e {s.tol} -B 1 -R -q"
        model = train(2 * y - 1, sparse.csr_matrix(X), options)
        return np.roll(np.ctypeslib.as_array(model.w, (X.shape[1] + 1,)), 1), None

    return fit


def statsmodels(p: Problem, s: Settings) -> Fit:
    from statsmodels.discrete.discrete_model import Logit

    def fit(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, Any]:
        try:
            result = Logit(y, np.column_stack([np.ones(len(y)), X])).fit(tol=s.tol, disp=False)
        except np.linalg.LinAlgError:  # a separated group
            return np.full(X.shape[1] + 1, np.nan), None
        if p.job not in ("scan", "table"):
            return result.params, None
        _ = result.pvalues
        return result.params, result.bse

    return fit


def firthmodels(p: Problem, s: Settings) -> Fit:
    from firthmodels import FirthLogisticRegression

    # It stops when both tolerances hold, and its gradient is a sum over the rows.
    return partial(fit_estimator, FirthLogisticRegression(gtol=s.tol * len(p.y), xtol=s.tol))


def scikit_learn_path(p: Problem, s: Settings) -> Run:
    from sklearn.linear_model import LogisticRegression

    def call() -> list[np.ndarray]:
        X = np.asfortranarray(p.X)
        model = LogisticRegression(solver="newton-cd", l1_ratio=1, tol=s.tol, warm_start=True)
        return [fit_estimator(model.set_params(alpha=alpha), X, p.y)[0] for alpha in p.alphas]

    return Run(call, lambda theta: Answer(np.vstack(theta)))


def scikit_learn_cv(solver: str, p: Problem, s: Settings) -> Run:
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.model_selection import PredefinedSplit

    model = LogisticRegressionCV(
        alphas=p.alphas,
        cv=PredefinedSplit(p.labels),
        scoring="neg_log_loss",
        solver=solver,
        tol=s.tol,
        max_iter=10_000,
        n_jobs=s.processes,
    )
    call = partial(fit_estimator, model, p.X, p.y)
    return Run(call, lambda result: Answer(result[0], alpha=float(model.alpha_)))


def adelie(p: Problem, s: Settings) -> Run:
    import adelie as ad

    def call() -> Any:
        return ad.grpnet(
            ad.matrix.sparse(p.X.tocsc(), n_threads=s.threads)
            if sparse.issparse(p.X)
            else np.asfortranarray(p.X),
            ad.glm.binomial(p.y),
            lmda_path=p.alphas / len(p.y),
            tol=s.tol,
            irls_tol=s.tol,
            n_threads=s.threads,
            early_exit=False,
            progress_bar=False,
        )

    return Run(call, lambda state: Answer(stack_theta(state.intercepts, state.betas.toarray())))


def glmnet(p: Problem, s: Settings) -> Run:
    ask = ["Rscript", "-e", "quit(status = !nzchar(system.file(package = 'glmnet')))"]
    if not shutil.which("Rscript") or subprocess.run(ask).returncode:
        raise ModuleNotFoundError("R with glmnet")

    def call() -> np.ndarray:
        with tempfile.NamedTemporaryFile() as file:
            X = p.X.tocsc() if sparse.issparse(p.X) else p.X
            parts = (X.indices, X.indptr, X.data) if sparse.issparse(X) else (X.ravel("F"),)
            np.concatenate([*parts, p.y, p.alphas]).tofile(file.name)
            sizes = *X.shape, getattr(X, "nnz", 0), p.n_models
            arguments = [Path(__file__).with_name("glmnet.R"), file.name, *sizes]
            subprocess.run(["Rscript", *map(str, arguments), str(s.tol)], check=True)
            return np.fromfile(file.name)

    return Run(call, lambda out: Answer(out[1:].reshape(-1, p.X.shape[1] + 1), seconds=out[0]))


def glum_formula(p: Problem, s: Settings) -> Run:
    from glum import GeneralizedLinearRegressor

    frame = p.frame()
    model = GeneralizedLinearRegressor(
        family="binomial", formula=FLIGHT_FORMULA, drop_first=True, gradient_tol=s.tol
    )

    def read(terms: Any) -> Answer:
        # glum scales its covariance by n / (n - k), which the classical errors do not.
        std_error = terms.loc["distance", "se"] * np.sqrt(1 - len(terms) / len(frame))
        return Answer(eta=model.linear_predictor(frame), std_error=[std_error])

    return Run(lambda: model.fit(frame).coef_table(frame, p.y, robust=False, dispersion=1.0), read)


def statsmodels_formula(p: Problem, s: Settings) -> Run:
    from statsmodels.formula.api import logit

    def call() -> Any:
        result = logit(FLIGHT_FORMULA, frame).fit(tol=s.tol, disp=False)
        _ = result.pvalues, result.conf_int()
        return result

    frame = p.frame()
    return Run(call, lambda fit: Answer(eta=fit.fittedvalues, std_error=[fit.bse["distance"]]))


@dataclass(frozen=True)
class Peer:
    title: str
    prepare: Prepare
    loosest: int = 2  # tolerances are tried from 10^-loosest down, by powers of ten
    apart: bool = False  # it conflicts with our dependencies and runs under --peer-python
    times_itself: bool = False


PEERS = {
    **{
        solver: Peer(f"scikit-learn `{solver}`", one_by_one(partial(scikit_learn, solver)), 3)
        for solver in ("lbfgs", "newton-cholesky", "newton-cg")
    },
    **{
        f"cv-{solver}": Peer(f"scikit-learn `{solver}`", partial(scikit_learn_cv, solver), 3)
        for solver in ("lbfgs", "newton-cholesky")
    },
    "newton-cd": Peer("scikit-learn `newton-cd`", scikit_learn_path, 3),
    "onedal": Peer("oneDAL", one_by_one(onedal), 3, apart=True),
    "glum": Peer("glum", one_by_one(glum), apart=True),
    "glum-formula": Peer("glum", glum_formula, apart=True),
    "liblinear": Peer("LIBLINEAR", one_by_one(liblinear)),
    "statsmodels": Peer("statsmodels", one_by_one(statsmodels), 1),
    "statsmodels-formula": Peer("statsmodels", statsmodels_formula, 1),
    "firthmodels": Peer("firthmodels", one_by_one(firthmodels), 1, apart=True),
    "adelie": Peer("adelie", adelie, 4, apart=True),
    "glmnet": Peer("glmnet", glmnet, 6, times_itself=True),
}
