"""A level stays the same level in a column of another type, or else is refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxlogreg as jlr
from tests.tabular.test_sql import check

OPTIONS = {"missing": "indicate", "min_level_count": 10}
rng = np.random.default_rng(0)
GROUP, GAP = rng.integers(0, 3, 300), np.arange(300) % 10 == 0
DATA = pd.DataFrame(
    {
        "x": rng.normal(size=300),
        "y": rng.random(300) < 0.2 + 0.3 * GROUP,
        "id": pd.Series(2**60 + GROUP, dtype="Int64").mask(GAP),
        "flag": pd.Series(GROUP > 0, dtype="boolean").mask(GAP),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(GROUP, "D"),
        "dose": np.float32([0.1, 0.2, 0.7])[GROUP],
        "zip": np.where(np.arange(300) < 4, "77", np.array(["01", "02", "10"])[GROUP]),
    }
)


@pytest.mark.parametrize("terms", ["C(id)", "1 | id"])
def test_long_ids_stay_apart_beside_a_gap(terms):
    model = jlr.fit_formula(f"y ~ x + {terms}", DATA)
    small = DATA.assign(id=DATA.id - 2**60)
    expected = jlr.fit_formula(f"y ~ x + {terms}", small).predict_proba(small)
    for new in (DATA, dict(DATA.items()), DATA.to_dict("list"), DATA.to_dict("records")):
        assert_allclose(model.predict_proba(new), expected, rtol=1e-6)


@pytest.mark.parametrize("terms", ["(1 | day)", "(1 | dose)", "C(dose)"])
def test_days_and_single_precision(terms):
    model = jlr.fit_formula(f"y ~ x + {terms}", DATA)
    for dose in (DATA.dose, DATA.dose.astype(float), DATA.dose.astype(float).round(3)):
        assert_allclose(model.predict_proba(DATA.assign(dose=dose)), model.predict_proba(DATA))
        check(model, DATA.assign(dose=dose))


def test_boolean_groups_are_the_same_with_and_without_a_gap():
    model = jlr.fit_formula("y ~ x + (1 | flag)", DATA)
    assert_allclose(model.predict_proba(DATA[~GAP]), model.predict_proba(DATA)[~GAP])


@pytest.mark.parametrize("words", [("False", "True"), ("0", "1"), ("0.0", "1.0")])
def test_a_boolean_with_a_level_for_gaps_may_come_as_text(words):
    model = jlr.fit_formula("y ~ C(flag) + I(flag * x)", DATA, **OPTIONS)
    new = DATA.assign(flag=pd.Series(np.take(words, GROUP > 0)).mask(GAP))
    assert_allclose(model.predict_proba(new, unseen="missing"), model.predict_proba(DATA))


@pytest.mark.parametrize("new", [{"zip": 1}, {"zip": [10, 1]}])
def test_a_code_that_lost_its_zeros_is_not_pooled(new):
    model = jlr.fit_formula("y ~ zip", DATA, **OPTIONS)
    with pytest.raises(ValueError, match="holds 1, where the model has the level '01'"):
        model.predict_proba(new)
    assert_allclose(model.predict_proba({"zip": [5]}), model.predict_proba({"zip": "1"}))


def test_a_fold_that_cannot_learn_is_named():
    rows = np.arange(300)
    with pytest.raises(ValueError, match=r"Fold 0 learns .* reference level '77'"):
        jlr.fit_cv("y ~ C(zip, ref='77')", DATA, cv=[(rows[50:], rows[:50])], **OPTIONS)
