"""With device="cpu" or a short job, nothing turns to the default device, even after the fit."""

import pickle

import jax
import numpy as np
import pytest
from sklearn.base import clone

import jaxlogreg as jlr
from jaxlogreg.planning import hardware
from jaxlogreg.sklearn import LogisticRegression, LogisticRegressionCV
from tests.reference import simulate

X, y = simulate(80, 2)
CPU = {"device": "cpu"}


@pytest.fixture(autouse=True)
def default_device_is_out_of_bounds(monkeypatch, compilations):
    hardware_for = hardware._hardware_for

    def only_if_named(device):
        assert device is not None, "the default device was asked for"
        return hardware_for(device)

    monkeypatch.setattr(hardware, "_hardware_for", only_if_named)
    yield
    assert compilations == []


@pytest.mark.parametrize("options", [{}, {"firth": True}, {"offset": X[:, 0] ** 2}])
def test_what_a_model_computes_later(options):
    model = jlr.fit(X, y, **options, **CPU)
    model.summary(ci="profile"), model.drop_terms(), model.marginal_effects(), model.leverage()
    data = {"X": X, "y": y, "offset": options.get("offset")}
    pickle.loads(pickle.dumps(model)).drop_terms(data=data)


def test_batches_and_cross_validation():
    jlr.fit_many(X, [y, 1 - y], **CPU)[::-1].table(ci="profile")
    jlr.fit_path(X, y, alphas=3, **CPU).table()
    jlr.bootstrap(X, y, resamples=2, **CPU).models.table()
    jlr.fit_cv(X, y, alphas=[1, 2], cv=2, **CPU).summary()
    jlr.scan(X, y, firth=True, **CPU)


@pytest.mark.parametrize("estimator", [LogisticRegression(), LogisticRegressionCV(Cs=2, cv=2)])
def test_an_estimator_keeps_its_device_when_cloned_and_pickled(estimator):
    device = jax.devices("cpu")[0]
    fitted = clone(clone(estimator).set_params(device=device)).fit(X, y)
    assert fitted.device is device
    again = pickle.loads(pickle.dumps(fitted))
    assert again.device == "cpu:0"
    np.testing.assert_array_equal(again.fit(X, y).coef_, fitted.coef_)


def test_a_short_job_on_the_host_starts_no_device():
    for found in (jlr.fit(X, y), jlr.fit_many(X, [y, 1 - y])[0], jlr.fit_path(X, y, alphas=3)[0]):
        assert found.plan.route == "direct"
    jlr.fit_cv(X, y, alphas=[1, 2], cv=2), jlr.scan(X, y), jlr.bootstrap(X, y, resamples=2)
