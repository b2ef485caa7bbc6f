"""Every entry point and every `Model` method on every route. Each asserts which route ran."""

import functools
import pickle

import duckdb
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse, stats
from scipy.special import expit

import jaxlogreg as jlr
from jaxlogreg.planning.hardware import Hardware
from jaxlogreg.routes import compiled
from jaxlogreg.rows import programs as rows_programs
from tests.reference import assert_at_optimum, derivatives, loss_gradient, optimum, simulate
from tests.strict import strict_modes

CARD = Hardware(jax.devices()[0], memory=2**24)
"""It takes `FEW_ROWS` in one block, as a CPU does, and so shares the programs of compile=True."""
SMALL_CARD = Hardware(jax.devices()[0], memory=2**20)
"""It takes `N_ROWS` in several blocks. `test_accelerator` shares the program of its plain fit."""
N_ROWS = 6000
FEW_ROWS = 900
"""Compiled fits have this one shape wherever they can, so that they share their programs."""
X, y = simulate(N_ROWS, 12)
X = X.astype(np.float32).astype(float)
X[:, 3:] *= abs(X[:, 3:]) > 1.5
NAMES = [f"x{index}" for index in range(12)]
FRAME = pd.DataFrame(X, columns=NAMES).assign(y=y)
CLUSTERS = np.arange(N_ROWS) % 40


def chunks(X, y):
    return lambda: ((X[at : at + 2500], y[at : at + 2500]) for at in range(0, len(y), 2500))


def padded_sparse(X):
    """Too large to be made dense, with empty columns that the model aliases."""
    return sparse.hstack([sparse.csr_array(X), sparse.csr_array((len(X), 20))], "csr")


# The rows, the fit, and what its plan must say.
ROUTES = {
    "direct": (500, jlr.fit, {"route": "direct", "float32": None}),
    "sampled": (N_ROWS, jlr.fit, {"route": "direct", "stride": 4}),
    "sparse": (N_ROWS, lambda X, y, **o: jlr.fit(padded_sparse(X), y, **o), {"route": "direct"}),
    "compiled": (FEW_ROWS, functools.partial(jlr.fit, compile=True), {"route": "compiled"}),
    "device": (
        N_ROWS,
        lambda X, y, **options: jlr.fit(jnp.asarray(X), y, device=SMALL_CARD, **options),
        {"route": "compiled"},
    ),
    "stream": (N_ROWS, lambda X, y, **o: jlr.fit_stream(chunks(X, y), **o), {"route": "stream"}),
}


def assert_plan(model, expected):
    assert {name: getattr(model.plan, name) for name in expected} == expected
    assert str(model.plan).startswith(expected["route"])
    assert len(str(model.plan).splitlines()) == 2


class Case:
    """A model on one route, beside statsmodels' fit to the same rows."""

    def __init__(self, route):
        n_rows, fit, plan = ROUTES[route]
        self.X, self.y, self.clusters = X[:n_rows], y[:n_rows], CLUSTERS[:n_rows]
        self.model = fit(self.X, self.y)
        assert_plan(self.model, plan)
        self.data = {"data": (self.X, self.y)} if route == "stream" else {}
        self.new = padded_sparse(X[:9]) if route == "sparse" else X[:9]
        self.glm = sm.GLM(self.y, sm.add_constant(self.X), sm.families.Binomial())
        self.peer = self.glm.fit(tol=1e-13)

    def deviance_with(self, term, value):
        others = np.delete(self.X, term, 1)
        theta = optimum(others, self.y, offset=value * self.X[:, term])
        return 2 * derivatives(theta, others, self.y, offset=value * self.X[:, term])[0]


def profile(c):
    ends = c.model.table(ci="profile", **c.data).loc[1, ["conf_low", "conf_high"]]
    return [c.deviance_with(0, end) - c.peer.deviance for end in ends], [
        stats.chi2.ppf(0.95, 1)
    ] * 2


def clustered(c):
    scores = pd.DataFrame(c.glm.score_obs(c.peer.params)).groupby(c.clusters).sum().to_numpy()
    sandwich = c.peer.cov_params() @ scores.T @ scores @ c.peer.cov_params() * 40 / 39
    return c.model.covariance(cluster=c.clusters, **c.data)[:13, :13], sandwich


def effects(c):
    peer = sm.Logit(c.y, c.glm.exog).fit(c.peer.params, disp=False).get_margeff()
    found = c.model.marginal_effects(**c.data)[["estimate", "std_error"]][:12]
    return found, np.column_stack([peer.margeff, peer.margeff_se])


def crossing(c):
    at = dict.fromkeys(c.model.feature_names[2:], 0) | {"x0": 0}
    found = c.model.crossing("x1", at=at, within=(-50, 50))
    return found, -c.peer.params[0] / c.peer.params[2]


def saved(c, tmp_path):
    c.model.save(tmp_path / "model")
    copies = jlr.load(tmp_path / "model"), pickle.loads(pickle.dumps(c.model))
    return [copy.table()["std_error"][:13] for copy in copies], [c.peer.bse] * 2


def interval(c):
    peer = c.peer.get_prediction(c.glm.exog[:9])
    return np.transpose(c.model.predict_interval(c.new)[1:]), peer.conf_int()


def statistics(c):
    model, peer = c.model, c.peer
    ours = model.log_likelihood, model.deviance, model.null_deviance, model.aic, model.bic
    theirs = peer.llf, peer.deviance, peer.null_deviance, peer.aic, peer.bic_llf
    return (*ours, model.pseudo_r2, model.n_obs), (*theirs, 1 - peer.llf / peer.llnull, len(c.y))


def in_sql(c):
    names = c.model.feature_names
    rows = pd.DataFrame(sparse.csr_array(c.new).toarray(), columns=names)
    found = duckdb.from_df(rows).project(c.model.to_sql()).fetchall()
    return np.ravel(found), c.peer.mu[:9]


# Each gives our answer and the expected one.
METHODS = {
    "predict": lambda c: (c.model.predict(c.new), c.peer.fittedvalues[:9] >= 0.5),
    "predict_proba": lambda c: (c.model.predict_proba(c.new)[:, 1], c.peer.fittedvalues[:9]),
    "predict_log_proba": lambda c: (c.model.predict_log_proba(c.new)[:, 1], np.log(c.peer.mu[:9])),
    "decision_function": lambda c: (expit(c.model.decision_function(c.new)), c.peer.mu[:9]),
    "predict_interval": interval,
    "table": lambda c: (c.model.table()["std_error"][:13], c.peer.bse),
    "table robust": lambda c: (
        c.model.table(cov="HC0", **c.data)["std_error"][:13],
        c.glm.fit(c.peer.params, cov_type="HC0").bse,
    ),
    "table profile": profile,
    "summary": lambda c: (f"{c.peer.deviance:.3f}" in str(c.model.summary()), True),
    "rows": lambda c: ([row["estimate"] for row in c.model.rows()[:13]], c.peer.params),
    "odds_ratios": lambda c: (c.model.odds_ratios()["odds_ratio"][:13], np.exp(c.peer.params)),
    "covariance": clustered,
    "wald_test": lambda c: (c.model.wald_test("x1").statistic, c.peer.tvalues[2] ** 2),
    "contrast": lambda c: (c.model.contrast({"x1": 1}, {"x1": 0})["std_error"], c.peer.bse[2]),
    "drop_terms": lambda c: (
        c.model.drop_terms(**c.data)["statistic"][1],
        c.deviance_with(1, 0) - c.peer.deviance,
    ),
    "marginal_effects": effects,
    "evaluate": lambda c: (
        c.model.evaluate(c.new, [c.model.event] * 9).log_loss,
        -np.log(c.peer.mu[:9]).mean(),
    ),
    "explain": lambda c: (expit(c.model.explain(c.new).sum(axis=1)), c.peer.mu[:9]),
    "to_sql": in_sql,
    "crossing": crossing,
    "residuals": lambda c: (c.model.residuals(**c.data), c.peer.resid_deviance),
    "leverage": lambda c: (c.model.leverage(**c.data), c.peer.get_hat_matrix_diag()),
    "cooks_distance": lambda c: (
        c.model.cooks_distance(**c.data),
        c.peer.get_influence().cooks_distance[0],
    ),
    "to_sklearn": lambda c: (c.model.to_sklearn().predict_proba(c.new)[:, 1], c.peer.mu[:9]),
    "statistics": statistics,
}


ELSEWHERE = ("save", "group_test", "predictors")


def test_the_grid_has_every_method():
    public = {name for name in dir(jlr.Model) if callable(getattr(jlr.Model, name))}
    assert {name for name in public if not name.startswith("_")} <= {*METHODS, *ELSEWHERE}


@pytest.mark.parametrize("route", ROUTES)
def test_every_method(route, tmp_path):
    case = Case(route)
    for name, method in (METHODS | {"save": lambda c: saved(c, tmp_path)}).items():
        np.testing.assert_allclose(*method(case), rtol=2e-5, atol=1e-7, err_msg=name)


def assert_stationary(theta, X, y, alpha, l1_ratio=0.0):
    """A gradient's own noise is about the root of the row count, or more."""
    pull = loss_gradient(theta, X, y)[1]
    pull[..., 1:] += alpha * (1 - l1_ratio) * theta[..., 1:]
    slack = alpha * l1_ratio * (np.arange(theta.shape[-1]) > 0)
    excess = np.where(theta == 0, abs(pull) - slack, abs(pull + slack * np.sign(theta)))
    assert excess.max() <= 1e-3 * len(y) ** 0.5


@pytest.mark.parametrize("kind", ["softmax", "ovr", "lasso"])
@pytest.mark.parametrize("route", ["direct", "sampled", "sparse", "stream"])
def test_every_kind_of_model(route, kind):
    """Compiled, they are among the wide plans below and in `test_accelerator`."""
    n_rows, fit, plan = ROUTES[route]
    rows, labels = X[:n_rows], y[:n_rows] + (kind != "lasso") * (X[:n_rows, 0] > 1)
    l1_ratio = float(kind == "lasso")
    options = {"multiclass": "ovr"} if kind == "ovr" else {}
    model = fit(rows, labels, alpha=20.0, l1_ratio=l1_ratio, **options)
    assert (model.plan.route, model.converged) == (plan["route"], True)
    theta = model.theta[..., :13]
    for own, truth in (
        zip(theta, labels == np.c_[:3], strict=True) if options else [(theta, labels)]
    ):
        assert_stationary(own, rows, truth, 20.0, l1_ratio)


def run_bootstrap(rows, labels, **options):
    found = jlr.bootstrap(rows, labels, resamples=4, **options)
    assert_at_optimum(found.models.theta[3], rows, labels, weights=found.counts(3))
    return found.models


def run_cv(rows, labels, **options):
    model = jlr.fit_cv(rows, labels, alphas=[30, 3], l1_ratio=0, cv=2, **options)
    assert_at_optimum(model.theta, rows, labels, alpha=model.alpha)
    return model


def run_formula(rows, labels, **options):
    model = jlr.fit_formula("y ~ .", FRAME[: len(rows)], **options)
    assert_at_optimum(model.theta, rows, labels)
    return model


def run_firth(rows, labels, **options):
    model = jlr.fit(rows, labels, firth=True, **options)
    Z, p = sm.add_constant(rows), model.predict_proba(rows)[:, 1]
    leverage = (Z @ np.linalg.inv((Z.T * p * (1 - p)) @ Z) * Z).sum(1) * p * (1 - p)
    np.testing.assert_allclose((labels - p + leverage * (0.5 - p)) @ Z, 0, atol=1e-5)
    return model


def run_groups(rows, labels, **options):
    frame = FRAME[: len(rows)].assign(group=np.arange(len(rows)) % 3 == 0)
    models = jlr.fit_groups(frame, target="y", by="group", **options)
    assert_at_optimum(models.theta[1], rows[::3], labels[::3])
    return models


def run_many(rows, labels, **options):
    models = jlr.fit_many(rows, [labels, 1 - labels], alpha=[0, 5], **options)
    assert_at_optimum(models.theta[1], rows, 1 - labels, alpha=5)
    return models


def run_path(rows, labels, **options):
    models = jlr.fit_path(rows, labels, alphas=5, min_ratio=0.1, **options)
    assert_stationary(models.theta[3], rows, labels, models.alpha[3], 1.0)
    return models


def run_scan(rows, labels, **options):
    candidates = rows[:, :2] ** 2
    found = jlr.scan(candidates, labels, covariates=rows, **options)
    expected = optimum(np.column_stack([candidates[:, 1], rows]), labels)[1]
    assert found["estimate"][1] == pytest.approx(expected, rel=1e-6)


ENTRY_POINTS = [
    *(run_bootstrap, run_cv, run_firth, run_formula),
    *(run_groups, run_many, run_path, run_scan),
]


@pytest.mark.parametrize("run", ENTRY_POINTS)
@pytest.mark.parametrize(
    ("n_rows", "options", "route"),
    [
        (FEW_ROWS, {}, "direct"),
        (N_ROWS, {}, "direct"),
        (FEW_ROWS, {"compile": False, "device": CARD}, "direct"),
        (FEW_ROWS, {"compile": True}, "compiled"),
        (FEW_ROWS, {"device": CARD}, "compiled"),
    ],
)
def test_every_entry_point(run, n_rows, options, route, monkeypatch):
    programs, run_compiled = [], compiled.run_compiled
    for module in (compiled, rows_programs):
        monkeypatch.setattr(
            module, "run_compiled", lambda *a: programs.append(a) or run_compiled(*a)
        )
    fitted = run(X[:n_rows], y[:n_rows], **options)
    assert bool(programs) == (route == "compiled")
    assert fitted is None or fitted.plan.route == route


def test_a_compiled_fit_under_the_strict_modes_of_jax():
    with strict_modes():
        run_formula(X[:FEW_ROWS], y[:FEW_ROWS], compile=True)


@pytest.mark.parametrize(
    ("shape", "plan"),
    [
        ((40, 600), {"reduction": "rows"}),
        ((3000, 150), {"metric": "exact", "float32": "early passes"}),
    ],
)
def test_plans_for_wide_data_agree_with_plain_newton_steps(shape, plan):
    X, y = simulate(*shape)
    model = jlr.fit(X, y, alpha=2.0)
    assert_plan(model, plan | {"route": "direct"})
    assert_stationary(model.theta, X, y, 2.0)
    least = derivatives(optimum(X, y, alpha=2.0), X, y, alpha=2.0)[0]
    assert model.cost == pytest.approx(least / len(y), rel=1e-9)


@pytest.mark.parametrize(
    ("shape", "options", "plan"),
    [
        ((300, 400, 2), {"alpha": 6.0, "l1_ratio": 1.0}, {"reduction": "columns"}),
        ((800, 100, 12), {"alpha": 2.0}, {"metric": "pooled", "float32": "early passes"}),
        ((900, 1700, 2), {"alpha": 30.0}, {"metric": "diagonal", "reduction": None}),
    ],
)
def test_plans_for_wide_data_agree_with_the_compiled_loop(shape, options, plan):
    X, y = simulate(*shape[:2], n_classes=shape[2])
    model, other = jlr.fit(X, y, **options), jlr.fit(X, y, compile=True, **options)
    assert_plan(model, plan | {"route": "direct"})
    assert_stationary(model.theta, X, y, **options)
    assert other.cost == pytest.approx(model.cost, rel=1e-9)
