"""Nothing that the caller does to the data after a fit changes an answer."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, special

import jaxlogreg as jlr
from jaxlogreg.inputs import custody

CHANGED = "not what the model was fitted on"
BINOMIAL = sm.families.Binomial()


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    return X, X[:, 0] + rng.logistic(size=600) > 0, rng.integers(1, 4, 600).astype(float)


@pytest.fixture
def all_is_large(monkeypatch):
    monkeypatch.setattr(custody, "COPIED_BYTES", 0)
    monkeypatch.setattr(custody, "COPIED_CELLS", 0)


def peer(X, y, weights=None, offset=None):
    X = np.column_stack([np.ones(len(X)), X])
    return sm.GLM(1.0 * y, X, BINOMIAL, offset, freq_weights=weights).fit(tol=1e-12)


def copies(model, folder):
    model.save(folder / "model")
    return model, pickle.loads(pickle.dumps(model)), jlr.load(folder / "model")


FITS = {
    "fit": jlr.fit,
    "shared": lambda X, y, **own: jlr.fit_many(X, [y, y], **own),
    "stack": lambda X, y, **own: jlr.fit_many(X[None], y, **own),
    "list": lambda X, y, weights, offset, **own: jlr.fit_many(
        [X], [y], weights=[weights], offset=[offset], **own
    ),
    "path": lambda X, y, **own: jlr.fit_path(X, y, alphas=[0.0], l1_ratio=0, **own),
    "bootstrap": lambda X, y, **own: jlr.bootstrap(X, y, resamples=2, **own).model,
}


@pytest.mark.parametrize("kind", FITS)
def test_small_data_is_copied(kind, rows, tmp_path):
    (X, y, weights), offset = rows, np.linspace(0, 1, 600)
    expected = peer(X, y, weights, offset)
    errors, log_likelihood, n_obs = expected.bse, expected.llf, weights.sum()
    found = FITS[kind](X, y, weights=weights, offset=offset, weight_kind="frequency")
    X[:], y[:], offset[:] = np.nan, False, 0
    weights *= 4
    for model in copies(found if isinstance(found, jlr.Model) else found[0], tmp_path):
        assert_allclose(model.table().std_error, errors, 1e-5)
        assert_allclose([model.log_likelihood, model.n_obs], [log_likelihood, n_obs])
    assert_allclose(pickle.loads(pickle.dumps(found)).table().std_error[:4], errors, 1e-5)


def swap_within_a_class(X, y):
    pair = np.flatnonzero(y)[[200, 201]]
    X[pair] = X[pair[::-1]]


@pytest.mark.parametrize(
    "change",
    [lambda X, y: X.fill(np.nan), lambda X, y: X.put(907, 0.123), swap_within_a_class],
)
@pytest.mark.parametrize("kind", ["shared", "path"])
def test_a_large_x_that_changed_leaves_what_the_fit_knew(
    kind, change, rows, all_is_large, tmp_path
):
    X, y, weights = rows
    original, expected = (X.copy(), y, weights.copy()), peer(X.copy(), y, weights.copy())
    found = FITS[kind](X, y, weights=weights, weight_kind="frequency")
    change(X, y)
    weights *= 4
    for model in copies(found[0], tmp_path):
        assert_allclose(
            [model.n_obs, model.log_likelihood, model.aic, model.null_deviance],
            [original[2].sum(), expected.llf, expected.aic, expected.null_deviance],
        )
        for refused in (model.table, model.summary, model.residuals, model.covariance):
            with pytest.raises(ValueError, match="data="):
                refused()
        assert_allclose(model.table(data=original).std_error, expected.bse, 1e-5)
    for own in (found, pickle.loads(pickle.dumps(found))):
        with pytest.raises(ValueError, match="data="):
            own.table()


@pytest.mark.parametrize("change", [lambda X, y: X.fill(np.nan), swap_within_a_class])
def test_one_model_keeps_its_table_when_a_large_x_changes(change, rows, all_is_large, tmp_path):
    X, y, _ = rows
    model, errors = jlr.fit(X, y), peer(X, y).bse
    change(X, y)
    for own in copies(model, tmp_path):
        assert_allclose(own.table().std_error, errors, 1e-5)
    with pytest.raises(ValueError, match=CHANGED):
        model.leverage()


def test_one_changed_member_of_a_stack_is_refused(rows, all_is_large):
    X, y, _ = rows
    stack = np.stack([X] * 40)
    models = jlr.fit_many(stack, y)
    stack[7, 5, 0] += 1
    assert_allclose(models.log_likelihood, peer(X, y).llf)
    with pytest.raises(ValueError, match=CHANGED):
        models[7].table()


def test_a_penalised_model_keeps_its_likelihood_where_the_cost_gives_it(all_is_large, tmp_path):
    rng = np.random.default_rng(0)
    X = sparse.random_array((2000, 100), density=0.05, format="csr", rng=rng)
    y, factor = rng.random(2000) < 0.4, np.ones(100)
    plain = jlr.fit(X, y, alpha=1, l1_ratio=0.5, penalty_factor=factor)
    scaled = jlr.fit(X, y, alpha=1, standardize=True)
    expected = special.log_expit((2 * y - 1) * (X @ plain.coef + plain.intercept)).sum()
    X.data *= 3
    factor *= 5
    for model in copies(plain, tmp_path):
        assert_allclose(model.log_likelihood, expected)
    for model in copies(scaled, tmp_path):
        assert model.n_obs == 2000
        with pytest.raises(ValueError, match=CHANGED):
            _ = model.log_likelihood


@pytest.mark.filterwarnings("ignore:The inplace keyword")
@pytest.mark.parametrize("is_large", [False, True])
def test_a_frame_may_be_changed_and_sorted(rows, is_large, request):
    if is_large:
        request.getfixturevalue("all_is_large")
    X, y, _ = rows
    b, site = np.exp(X[:, 0]), np.arange(600) % 30
    frame = pd.DataFrame({"b": b, "site": site, "y": y})
    model = jlr.fit_formula("y ~ log(b)", frame)
    frame["b"] *= 10
    frame.sort_values("b", inplace=True)
    expected = sm.Logit(y, sm.add_constant(X[:, 0])).fit(
        disp=0, cov_type="cluster", cov_kwds={"groups": site}
    )
    p = expected.predict()
    assert_allclose(model.table("HC1", "site").std_error, expected.bse, 1e-5)
    slope = (p * (1 - p) * expected.params[1] / b).mean()
    assert_allclose(model.marginal_effects().estimate, slope, 1e-5)

    over_an_array = jlr.fit_formula("y ~ log(b)", pl.DataFrame({"b": b, "y": y}))
    b *= 10
    if is_large:
        with pytest.raises(ValueError, match=CHANGED):
            over_an_array.marginal_effects()
    else:
        assert_allclose(over_an_array.marginal_effects().estimate, slope, 1e-5)


def test_a_large_frame_as_x_may_be_written_to(rows, all_is_large):
    X, y, _ = rows
    frame = pd.DataFrame(X, columns=list("abc"), copy=True)
    model = jlr.fit(frame, y)
    frame.loc[:, "b"] *= 10
    assert_allclose(model.table().std_error, peer(X, y).bse, 1e-5)


def test_a_large_x_is_not_copied():
    X = np.random.default_rng(0).random((40_000, 30))
    tracemalloc.start()
    model = jlr.fit(X, X[:, 0] > X[::-1, 1])
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert model.converged and kept < X.nbytes / 4
