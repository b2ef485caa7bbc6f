import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxlogreg as jlr

NUMBERS = ["estimate", "std_error"]


def test_contrasts_equal_r_on_saved_models(paper, crossed, curved, tmp_path):
    for model, name, sides, at in [
        (crossed, "smoke", ({"smoke": 1}, {"smoke": 0}), {"race": ["black", "other"]}),
        (curved, "age", ({"age": 30}, {"age": 20}), None),
    ]:
        model.save(tmp_path / name)
        row = jlr.load(tmp_path / name).contrast(*sides, at=at).iloc[0]
        assert_allclose([row.estimate, row.std_error], paper["contrast"][name], 1e-6)
        assert_allclose(row.odds_ratio_high, np.exp(row.conf_high))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("k ~ x + z", {}),
        ("k ~ x + z", {"multiclass": "ovr"}),
        ("trials ~ x + z", {"family": "ordinal"}),
        ("y ~ x + z + strata(school)", {}),
        ("y ~ x + z + (1 | school)", {}),
        ("y ~ x + z | g", {"cluster": "school"}),
    ],
)
def test_one_unit_is_the_coefficient(frame, formula, options):
    model = jlr.fit_formula(formula, frame, **options)
    expected = model.table().query("term == 'x'")[NUMBERS]
    assert_allclose(model.contrast({"x": 3}, {"x": 2})[NUMBERS], expected)


def test_arrays_references_and_offsets(frame, X, softmax):
    model = jlr.fit(X, frame.y)
    assert_allclose(model.contrast({"x1": 2}, {"x1": 0}).estimate, 2 * model.coef[1])
    found = softmax.contrast({"g": "b"}, {"g": "a"}, reference="q")
    expected = softmax.table(reference="q").query("term == 'g[T.b]'")
    assert found["class"].tolist() == ["p", "r"]
    assert_allclose(found[NUMBERS], expected[NUMBERS])
    model = jlr.fit_formula("y ~ x + z + offset(log(z))", frame)
    assert_allclose(model.contrast({"z": 2}, {"z": 1}).estimate, model.coef[1] + np.log(2))


def test_what_the_data_does_not_determine(frame):
    with pytest.warns(jlr.SeparationWarning):
        model = jlr.fit_formula("y ~ g", frame.assign(y=frame.y * (frame.g != "a")))
    assert model.contrast({"g": "b"}, {"g": "a"}).estimate[0] == np.inf
    assert np.isfinite(model.contrast({"g": "b"}, {"g": "c"}).conf_low[0])
    model = jlr.fit_formula("y ~ x + twice", frame.assign(twice=2 * frame.x))
    with pytest.warns(UserWarning, match="cannot be estimated"):
        assert np.isnan(model.contrast({"x": 1}, {"x": 0}).estimate[0])


def test_mistakes(crossed, frame):
    for first, second, message in [
        ({"smoke": 1}, {"smoke": 0}, "depends on 'race'"),
        ({"age": 1}, {"lwt": 0}, "'age' needs a value on both sides"),
        ({"age": 1}, {"age": 1}, "the same"),
        ({"agee": 1}, {"agee": 0}, "Did you mean 'age'"),
        ({"age": None}, {"age": 0}, "finite number"),
        ({"race": "blue"}, {"race": "white"}, "no level 'blue'"),
    ]:
        with pytest.raises(ValueError, match=message):
            crossed.contrast(first, second)
    with pytest.raises(ValueError, match="no odds ratios"):
        jlr.fit_formula("y ~ x", frame, family="probit").contrast({"x": 1}, {"x": 0})
