import jaxlogreg as jlr


def test_the_summary_is_readable_and_its_names_can_be_tested(births):
    race = "C(race, ref='white')"
    model = jlr.fit_formula(f"low ~ {race} * smoke + ns(age, df=2)", births)
    header, *body = model.summary().cells
    row, odds = dict(zip(header, body[1], strict=True)), model.odds_ratios().iloc[1]
    assert (row["term"], odds.term) == ("race: black", f"{race}[T.black]")
    assert body[-1][0] == "race: other × smoke"
    assert row["log-odds"] == f"{model.coef[0]:.6g}" and row["OR 2.5%"] == f"{odds.conf_low:.4g}"
    for short, full in {
        "race": race,
        "race: black": odds.term,
        "race:smoke": f"{race}:smoke",
        "age": "ns(age, df=2)",
    }.items():
        assert model.wald_test(short) == model.wald_test(full)


def test_thresholds_are_no_odds_ratios(births):
    model = jlr.fit_formula("I(pmin(ftv, 2)) ~ age", births, family="ordinal")
    assert model.odds_ratios().term.tolist() == ["age"]
    header, *body = model.summary().cells
    assert [bool(row[header.index("odds ratio")]) for row in body] == [False, False, True]


def test_soft_labels_have_no_likelihood(births):
    model = jlr.fit_formula("I(bwt / 5000) ~ smoke", births, soft_labels=True)
    for text in (str(model.summary()), str(jlr.compare({"soft": model}))):
        assert not any(word in text for word in ("ikelihood", "AIC", "BIC"))
