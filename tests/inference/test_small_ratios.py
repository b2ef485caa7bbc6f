import numpy as np

import jaxlogreg as jlr


def test_a_summary_does_not_round_an_odds_ratio_to_one():
    """The odds triple over a million units, so the ratio for one is 1.0000011."""
    X = np.repeat([0.0, 1e6], 400)[:, None]
    y = np.r_[np.arange(400) < 200, np.arange(400) < 300]
    row = next(line for line in str(jlr.fit(X, y).summary()).splitlines() if line.startswith("x0"))
    assert row.split()[-3:] == ["1.000001"] * 3
