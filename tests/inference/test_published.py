"""Published tables: see the README of the public data for their sources."""

import numpy as np
import pandas as pd
import pytest

import jaxlogreg as jlr

TABLES = [
    (
        "Credit_Data.csv",
        "DEFAULT ~ BALANCE",
        "-10.651331 0.361169  0.005499 0.000220",
    ),
    (
        "Credit_Data.csv",
        "DEFAULT ~ BALANCE + INCOME + STUDENT",
        "-10.869045 0.492273  0.005737 0.000232  0.000003 0.000008  -0.646776 0.236257",
    ),
    (
        "binary.csv",
        "admit ~ gre + gpa + C(rank)",
        "-3.989979 1.139951  0.002264 0.001094  0.804038 0.331819  -0.675443 0.316490 "
        "-1.340204 0.345306  -1.551464 0.417832",
    ),
    (
        "titanic.csv",
        "Survived ~ C(Pclass) + Sex + Age",
        "3.777013 0.401123  -1.309799 0.278066  -2.580625 0.281442  -2.522781 0.207391 "
        "-0.036985 0.007656",
    ),
    (
        "SAheart.csv",
        "chd ~ tobacco + ldl + famhist + age",
        "-4.204 0.498  0.081 0.026  0.168 0.054  0.924 0.223  0.044 0.010",
    ),
]


def assert_to_digits(values, published, rtol=0.0):
    for value, text in zip(np.atleast_1d(values), published, strict=True):
        half_a_digit = 0.5001 * 10.0 ** -len(text.partition(".")[2])
        assert abs(value - float(text)) <= half_a_digit + rtol * abs(value), (value, text)


def assert_table(table, published):
    assert_to_digits(table.estimate, published.split()[::2])
    assert_to_digits(table.std_error, published.split()[1::2], rtol=1e-4)


@pytest.fixture
def read(public_data):
    return lambda name, **options: pd.read_csv(public_data / "classic" / name, **options)


@pytest.mark.parametrize(("name", "formula", "published"), TABLES)
def test_table(read, name, formula, published):
    assert_table(jlr.fit_formula(formula, read(name, skipinitialspace=True)).table(), published)


def test_fit_statistics(read):
    model = jlr.fit_formula(TABLES[2][1], read("binary.csv"))
    found = [model.deviance, model.null_deviance, model.aic]
    assert_to_digits(found, ["458.52", "499.98", "470.52"])
    assert jlr.fit_formula(TABLES[3][1], read("titanic.csv")).n_obs == 714
    bank = jlr.fit_formula("y ~ .", read("bank.csv", sep=";"))
    assert len(bank.table()) == 43
    assert_to_digits(bank.deviance, ["2173.65134"])


def test_counts(read):
    model = jlr.fit_formula("Menarche ~ Age", read("menarche.csv"), trials="Total")
    assert_table(model.table(), "-21.22639 0.77068  1.63197 0.05895")
    found = [model.deviance, model.null_deviance, model.aic]
    assert_to_digits(found, ["26.703", "3693.884", "114.76"])


def test_quasi_separation(read):
    with pytest.warns(jlr.SeparationWarning):
        table = jlr.fit_formula("HG ~ NV + PI + EH", read("endometrial.csv")).table()
    assert table.estimate[1] == np.inf
    assert_table(table.drop(1), "4.30452 1.63730  -0.04218 0.04433  -2.90261 0.84555")


def test_seven_classes(read):
    data = read("anes96.csv", sep="\t", quotechar="'")
    model = jlr.fit_formula("PID ~ log(popul + 0.1) + selfLR + age + educ + income", data)
    assert_to_digits(model.log_likelihood, ["-1461.922747"])
    published = "-12.105751 -0.14088069 2.0700801 -0.00943265 0.3219257 0.10889408"
    # The eighth digit is at the default tolerance.
    assert_to_digits(model.table().estimate[-6:], published.split(), rtol=1e-7)


def test_default_passes_one_half_on_balance_but_not_on_income(read):
    data = read("Credit_Data.csv")
    assert round(jlr.fit_formula("DEFAULT ~ BALANCE", data).crossing("BALANCE")) == 1937
    on_income = jlr.fit_formula("DEFAULT ~ INCOME", data)
    assert_to_digits(on_income.theta, ["-3.09415", "-0.000008353"])
    assert np.isnan(on_income.crossing("INCOME"))
