"""Changes to a random problem that must leave its answer as it is."""

import warnings

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

import jaxlogreg as jlr
from tests.reference import SOLVERS, assert_at_optimum, derivatives, optimum

N_COLUMNS = 3
STORAGE = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "sparse": sparse.csr_array,
    "frame": lambda X: pytest.importorskip("pandas").DataFrame(X),
}
CASES = [(solver, "rows") for solver in SOLVERS] + [("auto", name) for name in list(STORAGE)[1:]]


def random_problem(rng, steepness=1.0):
    """Correlated columns with heavy tails and many zeros."""
    n_rows = rng.integers(80, 120)
    X = rng.standard_t(4, (n_rows, N_COLUMNS)) @ rng.normal(size=(N_COLUMNS, N_COLUMNS))
    X *= rng.random(X.shape) < 0.6
    eta = steepness * (X / X.std(0)) @ rng.normal(size=N_COLUMNS) / 2 + rng.normal() / 2
    return X, rng.random(n_rows) < expit(eta)


@pytest.mark.parametrize(("solver", "storage"), CASES)
def test_order_units_repeats_and_labels_do_not_matter(solver, storage):
    def fit(X, y, **options):
        model = jlr.fit(STORAGE[storage](X), y, solver=solver, **options)
        assert model.converged
        return model

    for seed in range(8):
        rng = np.random.default_rng(seed)
        X, y = random_problem(rng)
        theta = fit(X, y).theta
        assert_at_optimum(theta, X, y)

        order = rng.permutation(len(y))
        np.testing.assert_allclose(fit(X[order], y[order]).theta, theta, atol=1e-5)
        np.testing.assert_allclose(fit(X, ~y).theta, -theta, atol=1e-5)

        scale, shift = 10 ** rng.uniform(-6, 6, N_COLUMNS), rng.normal(0, 1000, N_COLUMNS)
        moved = fit((X + shift) * scale, y)
        np.testing.assert_allclose(moved.coef * scale, theta[1:], atol=1e-5)
        assert moved.intercept + moved.coef * scale @ shift == pytest.approx(theta[0], abs=1e-5)

        counts, alpha = rng.integers(3, size=len(y)), seed % 2
        repeated = fit(X.repeat(counts, 0), y.repeat(counts), alpha=alpha)
        weighted = fit(X, y, weights=counts, alpha=alpha)
        np.testing.assert_allclose(weighted.theta, repeated.theta, atol=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
def test_converged_is_true_only_at_the_optimum(solver):
    verdicts = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X, y = random_problem(rng, steepness=10 ** rng.uniform(0, 1.5))
        X[0] *= 10 ** rng.uniform(0, 3)
        options = {"alpha": rng.choice([0, 1e-6, 1]), "weights": rng.lognormal(0, 2, len(y))}
        options["offset"] = rng.normal(size=len(y)) * rng.choice([0, 3])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", jlr.ConvergenceWarning)
            warnings.simplefilter("ignore", jlr.SeparationWarning)
            model = jlr.fit(X, y, solver=solver, max_iter=int(2 ** rng.uniform(0, 8)), **options)
        verdicts.append(model.converged)
        if model.converged:
            assert_at_optimum(model.theta, X, y, **options)
            cost = derivatives(model.theta, X, y, **options)[0] / options["weights"].sum()
            assert model.cost == pytest.approx(cost, rel=1e-8)
    assert 5 < sum(verdicts) < 55


@pytest.mark.parametrize("alpha", [0, 1])
def test_sparse_storage_at_a_size_that_stays_sparse(alpha):
    rng = np.random.default_rng(0)
    X = sparse.random_array((4000, 40), density=0.1, format="csr", rng=rng)
    y = rng.random(4000) < expit(X @ rng.normal(size=40))
    theta = jlr.fit(X, y, alpha=alpha).theta
    assert_at_optimum(theta, X, y, alpha=alpha)
    order = rng.permutation(4000)
    np.testing.assert_allclose(jlr.fit(X[order], ~y[order], alpha=alpha).theta, -theta, atol=1e-4)


def test_any_offset_leads_to_the_optimum():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        X, y = random_problem(rng)
        offset = rng.normal(rng.normal(0, 20), 10 ** rng.uniform(-1, 1), len(y))
        model = jlr.fit(X, y, offset=offset, alpha=seed % 2)
        assert model.converged
        assert_at_optimum(model.theta, X, y, offset=offset, alpha=seed % 2)


@pytest.mark.parametrize(
    "options",
    [{}, {"fit_intercept": False}, {"standardize": True}, {"multiclass": "ovr"}, {"scale": 1e7}],
    ids=str,
)
def test_far_more_columns_than_rows(options):
    rng, options = np.random.default_rng(0), dict(options)
    X = rng.normal(size=(40, 600)) * rng.lognormal(size=600) + 3
    X[:, 0] *= options.pop("scale", 1)
    X[1] = X[0]
    y, weights = rng.integers(3 if "multiclass" in options else 2, size=40), rng.integers(1, 4, 40)
    model = jlr.fit(X, y, alpha=2, weights=weights, **options)
    theta = np.atleast_2d(model.theta)[-1]
    spread = np.average((X - np.average(X, 0, weights)) ** 2, 0, weights) ** 0.5
    unit = spread if "standardize" in options else np.ones(600)
    cost, gradient, hessian = derivatives(
        theta * np.append(1, unit), X / unit, y == y.max(), alpha=2, weights=weights
    )
    free = slice(0 if options.get("fit_intercept", True) else 1, None)
    assert model.converged
    assert gradient[free] @ np.linalg.solve(hessian[free, free], gradient[free]) <= 1e-8 * cost


@pytest.mark.parametrize("case", ["timestamps", "huge", "tiny"])
def test_a_lasso_sees_what_float32_would_lose(case):
    rng = np.random.default_rng(0)
    plain = rng.normal(size=(2000, 3))
    y = rng.random(2000) < expit(plain[:, 1] + plain[:, 2])
    X = plain * [1, {"timestamps": 30, "huge": 1e25, "tiny": 1e-25}[case], 1]
    if case == "timestamps":
        X[:, 0] = 1.7e9 + 3e7 * X[:, 0]
        X[:, 1] += X[:, 0]
    model = jlr.fit(X, y, alpha=1e-6, l1_ratio=1, standardize=case == "tiny")
    assert model.converged
    assert model.cost == pytest.approx(derivatives(optimum(plain, y), plain, y)[0] / 2000, rel=1e-6)
