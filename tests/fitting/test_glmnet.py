"""Paths and cross-validation against glmnet's, which tests/r/glmnet.R stores."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxlogreg as jlr
from jaxlogreg.fitting.cross_validation import fit_cv

R = json.loads((Path(__file__).parents[1] / "r" / "glmnet.json").read_text())
X, FOLD, LAMBDA = np.array(R["X"]), np.array(R["fold"]), np.array(R["lambda"])
FACTORS = np.array([0, 2, 0.5, 1, 3, 1])
PATHS = {
    "lasso": {},
    "elastic_net": {"l1_ratio": 0.4},
    "ridge": {"l1_ratio": 0},
    "weights": {"weights": R["weights"]},
    "offset": {"offset": R["offset"]},
    # glmnet rescales the factors to a mean of 1.
    "factors": {"penalty_factor": FACTORS / FACTORS.mean(), "l1_ratio": 0.7},
    "bounds": {"lower": [-np.inf, -0.1, 0, -1, -1, -0.2], "upper": [0.6, 1, 1, 0.2, np.inf, 0]},
    "standardize": {"standardize": True, "weights": R["weights"], "l1_ratio": 0.7},
    "no_intercept": {"fit_intercept": False},
    "softmax": {},
    "softmax_elastic_net": {"l1_ratio": 0.5, "standardize": True},
}
FOLDS = {
    "lasso": {},
    "ridge": {"l1_ratio": 0, "standardize": True, "weights": R["weights"]},
    "standardize": {"standardize": True, "weights": R["weights"]},
    "offset": {"offset": R["offset"]},
    "auc": {"scoring": "auc"},
    "accuracy": {"scoring": "accuracy"},
    "softmax": {},
}


def labels_and_weight(name, options):
    return R["y3" if "softmax" in name else "y"], np.sum(options.get("weights", len(X)))


@pytest.mark.parametrize("name", PATHS)
def test_path(name):
    y, total = labels_and_weight(name, PATHS[name])
    expected = np.array(R["paths"][name]["theta"])
    path = jlr.fit_path(X, y, alphas=LAMBDA * total, **PATHS[name])
    assert_allclose(path.theta, expected, atol=2e-5)
    assert_array_equal(path.coef == 0, expected[..., 1:] == 0)
    single = jlr.fit(X, y, alpha=LAMBDA[3] * total, **{"l1_ratio": 1, **PATHS[name]})
    assert_allclose(single.theta, expected[3], atol=2e-6)


# glmnet's first penalty ignores bounds.
@pytest.mark.parametrize("name", [name for name in PATHS if name != "bounds"])
def test_first_penalty(name):
    y, total = labels_and_weight(name, PATHS[name])
    path = jlr.fit_path(X, y, alphas=6, **PATHS[name])
    assert_allclose(path.alpha[0] / total, R["paths"][name]["largest"], rtol=2e-4)


@pytest.mark.parametrize("name", FOLDS)
def test_cross_validation(name):
    y, total = labels_and_weight(name, FOLDS[name])
    pairs = [(np.flatnonzero(fold != FOLD), np.flatnonzero(fold == FOLD)) for fold in range(4)]
    model = fit_cv(X, y, alphas=LAMBDA * total, cv=pairs, one_standard_error=True, **FOLDS[name])
    found, expected = model.cv, R["folds"][name]
    # glmnet reports the deviance and the error rate.
    scale = 2 if found.scoring == "log_loss" else 1
    mean = 1 - found.mean if name == "accuracy" else scale * found.mean
    assert_allclose(mean, expected["mean"], rtol=1e-5)
    assert_allclose(scale * found.standard_error, expected["error"], atol=1e-5)
    assert_allclose(found.best_alpha / total, expected["best"])
    assert_allclose(model.alpha / total, expected["cautious"])
