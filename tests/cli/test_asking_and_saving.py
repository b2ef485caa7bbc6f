import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import jaxlogreg as jlr
from jaxlogreg.cli.process import run

FIT = ("fit", "loans.csv", "--target", "default", "--features", "balance", "--save", "model")


@pytest.fixture
def rows(loans):
    rows = loans.with_columns(branch=pl.int_range(len(loans)) % 20 + 1)
    rows.write_csv("loans.csv")
    return rows


@pytest.mark.parametrize("how", [(), ("--stream",), ("--cv", "3")])
def test_whole_weights_need_their_kind(cli, rows, how):
    message = cli.error(*FIT, "--weights", "branch", *how)
    assert " --weight-kind frequency " in message and " --weight-kind sampling" in message
    cli(*FIT, "--weights", "branch", "--weight-kind", "sampling", *how)


@pytest.mark.parametrize("errors", [("--cov", "HC0"), ("--cov", "HC1", "--cluster", "branch")])
def test_a_saved_model_has_the_errors_that_were_printed(cli, rows, errors):
    printed, model = cli(*FIT, *errors), jlr.load("model")
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": rows["branch"].to_numpy()}}
    y, X = (rows["default"] == model.event).to_numpy(), sm.add_constant(rows["balance"].to_numpy())
    expected = sm.Logit(y, X).fit(disp=0, **robust if len(errors) > 2 else {"cov_type": "HC0"})
    assert printed.startswith(str(model.summary())[:400])
    np.testing.assert_allclose(model.table().std_error, expected.bse, 1e-5)
    np.testing.assert_allclose(model.covariance(), expected.cov_params(), 1e-5)
    classical = sm.Logit(y, X).fit(disp=0).bse
    np.testing.assert_allclose(model.table("classical").std_error, classical, 1e-5)


def test_clusters_may_serve_only_as_folds(cli, rows):
    assert "cross-validation" in cli(*FIT, "--cv", "3", "--cluster", "branch")


def test_a_fit_that_stops_short_has_its_own_status_and_warns_ever_after(cli, rows):
    assert run([*FIT, "--max-iter", "1"]) == 3
    for command in ("predict", "predict", "evaluate"):
        cli(command, "model", "loans.csv")
        assert "Warning: The model in model did not converge" in cli.err
    with pytest.warns(jlr.ConvergenceWarning):
        jlr.load("model")
