"""Effects in a model that fills gaps, against its own predictions for changed frames."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxlogreg as jlr
from tests.tabular.test_gaps import DATA, OPTIONS

ROWS = DATA.assign(flag=(DATA["z"] > 0.5).astype(float).where(DATA.index % 7 > 0))


@pytest.mark.parametrize("terms", [None, "ns(x, df=2) * plan + flag + z + city + I(city == 'h')"])
def test_effects_are_means_over_the_rows_that_have_the_value(terms):
    if terms:
        model, data = jlr.fit_formula(f"y ~ {terms}", ROWS, **OPTIONS), ROWS
    else:
        model = jlr.fit(*(data := (ROWS.drop(columns="y"), ROWS["y"])), **OPTIONS)

    def change(name, low, high):
        low, high = (model.predict_proba(ROWS.assign(**{name: own}))[:, 1] for own in (low, high))
        return (high - low)[ROWS[name].notna()].mean()

    expected = [
        change("x", ROWS["x"] - 1e-6, ROWS["x"] + 1e-6) / 2e-6,
        change("z", ROWS["z"], ROWS["z"] + 1),
        change("flag", 0, 1),
        change("plan", "free", "paid"),
    ]
    asked = {"x": None, "z": 1, "flag": None, "plan": None}
    found = model.marginal_effects(variables=asked)
    assert_allclose(found["estimate"], expected, rtol=1e-6)
    ratios = model.marginal_effects(variables=["x", "flag"], by="plan", scale="ratio")
    assert len(ratios) == 4 and (ratios["std_error"] > 0).all()
    again = pickle.loads(pickle.dumps(model)).marginal_effects(variables=asked, data=data)
    assert_allclose(again["std_error"], found["std_error"])
    assert np.isfinite(model.crossing("x", at={"plan": "free"}))
