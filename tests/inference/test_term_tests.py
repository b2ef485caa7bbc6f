import pytest
from numpy.testing import assert_allclose

import jaxlogreg as jlr


def test_type_2_equals_anova(paper, births, crossed):
    robust = jlr.fit_formula(crossed.schema.formula, births, cov="HC3")
    for name, model in {"lr": crossed, "wald": robust}.items():
        found, expected = model.drop_terms(type=2), paper["anova"][name]
        assert found.term.tolist() == ["smoke", "race", "age", "lwt", "smoke:race"]
        assert found.df.tolist() == expected["df"] and ("test" in found) == (name == "wald")
        assert_allclose(found.statistic, expected["statistic"], 1e-6)
    assert_allclose(robust.drop_terms(test="lr").statistic, paper["anova"]["lr"]["statistic"][2:])
    with pytest.raises(ValueError, match="type must be 2"):
        crossed.drop_terms(type=3)


def test_one_vs_all_is_told_which_test_it_has(frame):
    with pytest.raises(ValueError, match="test='lr'"):
        jlr.fit_formula("k ~ x", frame, multiclass="ovr", cov="HC0").drop_terms()


@pytest.mark.parametrize(
    ("formula", "family"),
    [("k ~ {}", None), ("trials ~ {}", "ordinal"), ("y ~ {} + strata(school)", None)],
)
def test_type_2_compares_models_without_the_interaction(frame, formula, family):
    small, large, whole = (
        jlr.fit_formula(formula.format(own), frame, family=family) for own in ("g", "x+g", "x*g")
    )
    found = whole.drop_terms(type=2).iloc[0]
    assert_allclose([found.statistic, found.df], jlr.lr_test(small, large)[:2], 1e-6)
