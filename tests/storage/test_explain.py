"""`explain`, before and after a model loses its rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxlogreg as jlr
from tests.storage.kinds import FOLDER, FRAME, KINDS, X, fitted


def test_shares_are_measured_from_the_mean_and_an_interaction_is_halved():
    model = jlr.fit_formula("y ~ x * z + g + offset(o)", FRAME, weights="w")
    coef = dict(zip(model.feature_names, model.coef, strict=True))

    def part(name, values):
        return coef[name] * (values - np.average(values, weights=FRAME.w))

    found, half = model.explain(FRAME[::-1]), part("x:z", FRAME.x * FRAME.z) / 2
    assert list(found) == ["baseline", "x", "z", "g", "offset"]
    assert found.index.equals(FRAME.index[::-1])
    assert_allclose(found["x"][::-1], part("x", FRAME.x) + half)
    assert_allclose(found["g"][::-1], sum(part(f"g[T.{g}]", g == FRAME.g) for g in "bc"))
    assert_allclose(found["offset"][::-1], FRAME.o)


@pytest.mark.parametrize("kind", ["counts", "softmax", "one-vs-all", "lasso", "streamed"])
def test_rows_add_up_and_stay_the_same_without_the_data(kind, tmp_path):
    model, rows = fitted(kind), KINDS[kind][1]
    found = model.explain(rows)
    assert_allclose(found.sum(axis=1), model.decision_function(rows).ravel(), atol=1e-12)
    model.save(tmp_path / "model")
    for other in (jlr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert other.explain(rows).equals(found)


def test_a_file_without_means_has_its_intercept_as_the_baseline():
    model = jlr.load(FOLDER / "binary.v1.jlr")
    assert_allclose(model.explain(X[0]), [model.theta * [1, *X[0]]])


def test_gaps_groups_and_a_variable_named_baseline():
    data = FRAME.assign(baseline=FRAME.x.where(FRAME.index % 7 > 0))
    model = jlr.fit_formula("y ~ baseline | g", data, missing="indicate")
    new = {"baseline": [1, None, 1], "g": ["a", "b", None]}
    found = model.explain(new)
    assert list(found) == ["baseline_", "baseline", "g"] and found.iloc[2].isna().all()
    assert_allclose(found.sum(axis=1, skipna=False), model.decision_function(new))
