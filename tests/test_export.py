import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxlogreg as jlr
from jaxlogreg.results.export import to_sklearn
from tests.reference import simulate


@pytest.mark.parametrize(
    ("n_classes", "options"), [(2, {}), (2, {"event": "z"}), (3, {}), (3, {"multiclass": "ovr"})]
)
def test_predicts_as_the_model_without_jax(n_classes, options):
    X, y = simulate(120, 6, n_classes=n_classes)
    frame, labels = pd.DataFrame(X, columns=list("abcdef")), ["z", "m", "p"][:n_classes]
    model = jlr.fit(frame, pd.Series(pd.Categorical.from_codes(y, labels)), alpha=1, **options)
    stored = pickle.dumps(to_sklearn(model))
    assert b"jax" not in stored
    estimator = pickle.loads(stored)
    assert list(estimator.classes_) == sorted(labels)
    assert_allclose(
        estimator.predict_proba(frame), model.predict_proba(frame)[:, np.argsort(labels)]
    )
    assert_array_equal(estimator.predict(frame), model.predict(frame))


def test_refuses_what_an_estimator_cannot_do():
    X, y = simulate(120, 6)
    with pytest.raises(ValueError, match="offset"):
        to_sklearn(jlr.fit(X, y, offset=X[:, 0]))
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(y=y)
    with pytest.raises(ValueError, match="transforms"):
        to_sklearn(jlr.fit_formula("y ~ I(a^2) + b + c + d + e + f", frame))
