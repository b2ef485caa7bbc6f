import pickle

import numpy as np
import pandas as pd
import pytest

import jaxlogreg as jlr
from jaxlogreg.inference import batched


def assert_like_single_fits(models, singles, **options):
    expected = pd.concat([own.table(**options) for own in singles], ignore_index=True)
    found = models.table(**options).drop(columns="model")
    pd.testing.assert_frame_equal(found, expected, rtol=1e-5, check_dtype=False)
    for name in ("log_likelihood", "null_deviance", "aic", "bic", "n_obs"):
        np.testing.assert_allclose(getattr(models, name), [getattr(s, name) for s in singles])


def test_each_model_has_its_own_kind_of_weights(frame, X):
    weights = np.stack([frame.copies > 1, frame.w, np.ones(len(X))])
    models = jlr.fit_many(X, frame.y, weights=weights)
    singles = [jlr.fit(X, frame.y, weights=own) for own in weights]
    for options in ({}, {"cov": "HC0"}, {"cov": "classical"}, {"cluster": frame.school}):
        assert_like_single_fits(models, singles, **options)
    copy = pickle.loads(pickle.dumps(models))
    assert copy.data is None and copy.table().equals(models.table())
    assert str(copy[1].summary()) == str(models[1].summary())


def test_groups_of_unequal_size_with_counts_and_an_offset(frame):
    formula, data = "wins ~ x + z + w + copies + offset(o)", frame.drop(columns="y")
    models = jlr.fit_groups(data, formula, by="g", trials="trials")
    assert models.table().model.tolist() == [*"aaaaabbbbbccccc"]
    singles = [jlr.fit_formula(formula, own, trials="trials") for _, own in data.groupby("g")]
    assert_like_single_fits(models, singles)
    with pytest.raises(ValueError, match="Pass the labels"):
        models.table(cluster="school")


@pytest.mark.parametrize("multiclass", ["softmax", "ovr"])
def test_several_classes(frame, X, multiclass):
    Y = np.stack([frame.k, frame.k[::-1]])
    singles = [jlr.fit(X, y, multiclass=multiclass) for y in Y]
    assert_like_single_fits(jlr.fit_many(X, Y, multiclass=multiclass), singles)


def test_only_the_unpenalised_end_of_a_path_has_errors(frame, X):
    path = jlr.fit_path(X, frame.y, alphas=[5, 1, 0], l1_ratio=0)
    assert_like_single_fits(path, [jlr.fit(X, frame.y, alpha=alpha) for alpha in (5, 1, 0)])
    assert path.table().p_value.notna().tolist() == [False] * 10 + [True] * 5


def test_a_flagged_model_has_empty_rows_and_spoils_no_other(frame, X):
    with pytest.warns(jlr.ConvergenceWarning):
        table = jlr.fit_many(X, [frame.y, 0 * frame.y, frame.y * np.nan]).table(cov="HC1")
    np.testing.assert_allclose(table.std_error[:5], jlr.fit(X, frame.y).table("HC1").std_error)
    assert table.iloc[5:, 2:].isna().all().all()


def test_many_models_are_measured_in_groups(X, monkeypatch):
    models = jlr.fit_many(X, np.random.default_rng(0).random((2000, len(X))) < 0.5)
    calls, measure = [], batched.measure_problem
    monkeypatch.setattr(batched, "measure_problem", lambda *a: calls.append(1) or measure(*a))
    # No column bears on these labels, so one test in twenty should reject.
    assert 0.04 < (models.table().p_value < 0.05).mean() < 0.06
    assert len(calls) <= 2000 / 16
