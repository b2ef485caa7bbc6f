import pytest

import jaxlogreg as jlr


def test_odds_ratios_and_reference_levels(births, crossed):
    crude = jlr.fit_formula("low ~ C(race, ref='black')", births, cov="HC0")
    table = jlr.compare({"crude": crude, "adjusted": crossed})
    frame, odds = table.to_frame(), crossed.odds_ratios().set_index("term").loc["race[T.black]"]
    cell = f"{odds.odds_ratio:.2f} ({odds.conf_low:.2f}, {odds.conf_high:.2f})"
    assert frame.loc["race: black"].tolist() == ["1 (ref.)", cell]
    assert frame.loc["race: white", "adjusted"] == "1 (ref.)"
    assert frame.loc["smoke × race: other", "crude"] == "" and "Intercept" not in frame.index
    assert frame.loc["Standard errors"].tolist() == ["HC0", "classical"]
    assert frame.loc["AIC", "adjusted"] == f"{crossed.aic:.2f}"
    for text in (str(table), table.to_markdown(), table.to_html(), table.to_latex()):
        assert cell in text and "OR (95" in text


def test_every_kind_of_model(frame, X, softmax):
    models = {
        "probit": jlr.fit_formula("y ~ x", frame, family="probit"),
        "softmax": softmax,
        "ovr": jlr.fit_formula("k ~ x", frame, multiclass="ovr"),
        "ordinal": jlr.fit_formula("trials ~ x", frame, family="ordinal"),
        "random": jlr.fit_formula("y ~ x + (1 | school)", frame),
        "ridge": jlr.fit(X, frame.y, alpha=1),
    }
    found, row = jlr.compare(models).to_frame(), softmax.rows()[1]
    assert found.loc["q vs p, x", "softmax"] == f"{row['estimate']:.2f} ({row['std_error']:.2f})"
    assert found.loc["x0", "ridge"] == f"{models['ridge'].coef[0]:.2f}"
    assert found.loc["1|2", "ordinal"] and found.loc["p vs the rest, x", "ovr"]
    with pytest.raises(ValueError, match="'probit' has no odds ratios"):
        jlr.compare(models, scale="odds_ratio")
    with pytest.raises(TypeError, match="dict of models"):
        jlr.compare([softmax])


def test_text_stays_text(frame):
    text = "<b>|$5_%&\\x\n"
    table = jlr.compare({text: jlr.fit_formula("y ~ g", frame.replace({"g": {"b": text}}))})
    assert str(table).count(r"<b>|$5_%&\x\n") == 2
    assert "<b>" not in table.to_html()
    assert table.to_markdown().count(r"\<b\>\|\$5\_%\&\\x\\n") == 2
    assert table.to_latex().count(r"$<$b$>$$|$\$5\_\%\&\textbackslash{}x\textbackslash{}n") == 2
