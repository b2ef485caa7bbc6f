"""A new row loss is one class and one line in the table."""

import jax.numpy as jnp
import numpy as np
import statsmodels.api as sm

import jaxlogreg as jlr
from jaxlogreg.backend import namespace, pytree
from jaxlogreg.families import FAMILIES
from jaxlogreg.families.binary import Binary
from tests.families.references import LABELS, X


@pytree
class LogLog(Binary):
    kind = "loglog"

    def loss(self, eta, y):
        rate = jnp.exp(-eta)
        return y * rate - (1 - y) * jnp.log(-jnp.expm1(-rate))

    def link(self, probability):
        xp = namespace(probability)
        return -xp.log(-xp.log(probability))


def test_it_fits_infers_and_is_saved(monkeypatch, tmp_path):
    monkeypatch.setitem(FAMILIES, "loglog", LogLog())
    y, link = LABELS["probit"] * 1.0, sm.families.links.LogLog()
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(link)).fit(tol=1e-13)
    jlr.fit(X, y, family="loglog").save(tmp_path / "model")
    model = jlr.load(tmp_path / "model")
    np.testing.assert_allclose(model.theta, peer.params, atol=1e-6)
    np.testing.assert_allclose(model.table()["std_error"], peer.bse, rtol=1e-5)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], peer.fittedvalues, atol=1e-6)
