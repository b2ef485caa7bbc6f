"""One row as a dict gets the answers and the errors of the same row in a frame."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import jaxlogreg as jlr
from jaxlogreg.tabular.one_row import RowReader

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": np.where(rng.random(300) < 0.1, np.nan, rng.normal(size=300)),
        "g": rng.choice(["a", "b", "2", "rare"], 300, p=[0.3, 0.3, 0.38, 0.02]),
        "k": rng.choice([1, 2, 3, 9], 300, p=[0.3, 0.3, 0.38, 0.02]),
        "flag": rng.random(300) < 0.5,
        "y": rng.random(300) < 0.5,
    }
)
ROW = {"x": 0.5, "g": "b", "k": 2, "flag": True, "unused": [1, 2]}
VALUES = [None, np.nan, pd.NA, np.inf, 1, 2.0, np.float32(0.1), 10**400, False, "a", "1", "2", "n"]


def outcome(model, row, unseen):
    try:
        return model.predict_proba(row, unseen=unseen).tobytes()
    except (ValueError, TypeError, OverflowError) as error:
        return repr(error)


@pytest.mark.parametrize("options", [{}, {"missing": "indicate", "min_level_count": 20}])
@pytest.mark.parametrize("terms", ["x + g + C(k) + flag", "x:flag + g * C(k, ref=2) + x:g - 1"])
def test_the_answers_and_errors_are_those_of_a_frame(terms, options):
    model = jlr.fit_formula(f"y ~ {terms}", DATA, alpha=1.0, **options)
    assert RowReader(model.schema.encoder)(ROW, "error") is not None
    rows = [ROW | {name: value} for name in list(ROW)[:4] for value in VALUES] + [{"x": 1}]
    for row, unseen in product(rows, ["error", "missing"]):
        general = type("Row", (dict,), {})(row)  # only a plain dict takes the short way
        assert outcome(model, row, unseen) == outcome(model, general, unseen), row
