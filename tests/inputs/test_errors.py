import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import jaxlogreg as jlr
from tests.reference import simulate

X, y = simulate()


def holding(values, place, value):
    changed = np.array(values, dtype=object if value is None or value is pd.NA else float)
    changed[place] = value
    return changed


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"X": holding(X, (17, 2), np.nan)}, r"X has a missing value \(NaN\) in row 17, column 2"),
        ({"X": holding(X, (5, 0), -np.inf)}, "X has an infinite value in row 5, column 0"),
        ({"X": holding(X, (5, 1), np.inf), "l1_ratio": 1, "alpha": 1}, "row 5, column 1"),
        ({"X": sparse.csr_array(holding(X, (9, 1), np.nan))}, "row 9, column 1"),
        ({"X": pd.DataFrame(holding(X, (9, 1), np.inf), columns=[*"abc"])}, "'b'"),
        ({"X": np.ma.masked_greater(X, 2.5)}, "missing value"),
        ({"X": X * 1e200}, "overflow"),
        ({"X": X[:0], "y": y[:0]}, "X has no rows"),
        ({"X": X[None]}, "fit_many"),
        ({"X": np.full((200, 1), "a")}, "X must be an array of real numbers"),
        ({"X": X + 1j}, "X must be an array of real numbers"),
        ({"X": np.ones((200, 6000))}, "limit is 5,000. Set alpha"),
        ({"y": y[1:]}, "X has 200 rows, but y has 199"),
        ({"y": np.ones((200, 2))}, "y must hold one value for each row"),
        ({"y": holding(y, 3, np.nan)}, "y has a missing value .*in row 3"),
        ({"y": holding(y, 4, None)}, "y has a missing value in row 4"),
        ({"y": holding(y, 4, pd.NA)}, "y has a missing value in row 4"),
        ({"y": ["a", 1] * 100}, "y mixes text"),
        ({"y": ["yes"] * 200}, "only one class: every label is 'yes'"),
        ({"weights": y}, "only one class"),
        ({"y": X[:, 0]}, "y looks continuous: row 0"),
        ({"y": y / 2}, "trials="),
        ({"y": np.arange(200)}, "200 different values in 200 rows"),
        ({"y": 3 * y, "trials": 2}, "between 0 and trials"),
        ({"y": y / 2, "trials": 2}, "whole counts"),
        ({"y": 0 * y, "trials": 2}, "only one class"),
        ({"weights": holding(np.ones(200), 8, -2)}, "weights must not be negative, but row 8"),
        ({"weights": holding(np.ones(200), 8, np.inf)}, "weights has an infinite value in row 8"),
        ({"weights": np.zeros(200)}, "weights are all zero"),
        ({"weights": np.ones(3)}, "but weights has 3"),
        ({"weights": np.full(200, 0.5), "weight_kind": "frequency"}, "whole numbers"),
        ({"offset": holding(np.ones(200), 6, np.nan)}, "offset has a missing value .* row 6"),
        ({"event": "yes"}, r"event is 'yes', but the classes are \[0, 1\]"),
        ({"solver": "sag"}, "solver must be one of 'auto'"),
        ({"solver": "gd", "l1_ratio": 0.5}, "L1 penalty or bounds need"),
        ({"learning_rate": 0.1}, "only to solver='gd'"),
        ({"solver": "gd", "learning_rate": 0}, "learning_rate must be finite and positive"),
        ({"alpha": -1}, "alpha must be finite and zero or more"),
        ({"alpha": np.nan}, "alpha must be finite"),
        ({"alpha": "1"}, "alpha must be a number"),
        ({"alpha": [1, 2]}, "fit_path"),
        ({"l1_ratio": 1}, "also pass its strength as alpha"),
        ({"l1_ratio": 2}, "l1_ratio must be"),
        ({"max_iter": 1.5}, "max_iter must be a whole number"),
        ({"multiclass": "multinomial"}, "multiclass must be one of"),
        ({"start": [0, 0]}, r"start must have shape \(4,\)"),
        ({"penalty_factor": [1, 1]}, "each of the 3 columns"),
        ({"lower": 1, "upper": 0}, "leave no value for column 0"),
        ({"class_weight": {2: 1.0}}, "class_weight names 2"),
        ({"C": 1}, "'C'"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jlr.fit(**{"X": X, "y": y, **changes})


def test_a_mistyped_option_gets_the_nearest_match():
    with pytest.raises(TypeError, match="Did you mean 'alpha'"):
        jlr.fit_many(X, y, alhpa=1)
