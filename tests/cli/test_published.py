"""Public files as they are, against published values, and the worked studies."""

import runpy
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

EXAMPLES = Path(__file__).parents[2] / "examples"
MONOMIALS = " + ".join(
    f"I(column1^{degree - j} * column2^{j})" for degree in range(1, 7) for j in range(degree + 1)
)
# Arguments; the first estimates; their standard errors; fields of the record.
CASES = {
    "ex2data1.txt": (
        ["--target", "last"],
        [-25.16133, 0.2062317, 0.2014716],
        [],
        {"cost": 0.2034977, "accuracy": 0.89},
    ),
    "ex2data2.txt": (
        ["--formula", f"column3 ~ {MONOMIALS}", "--alpha", "1"],
        [1.2727395],
        [],
        {"cost": 0.5290027, "accuracy": 98 / 118},
    ),
    "Credit_Data.csv": (
        ["--target", "DEFAULT", "--features", "BALANCE,INCOME,STUDENT"],
        [-10.869045, 0.005737, 0.000003, -0.646776],
        [0.492273, 0.000232, 0.000008, 0.236257],
        {},
    ),
    "binary.csv": (
        ["--target", "admit", "--text", "rank"],
        [-3.989979, 0.002264, 0.804038, -0.675443, -1.340204, -1.551464],
        [1.139951, 0.001094, 0.331819, 0.316490, 0.345306, 0.417832],
        {"deviance": 458.52, "null_deviance": 499.98, "aic": 470.52},
    ),
    "titanic.csv": (
        ["--formula", "Survived ~ C(Pclass) + Sex + Age"],
        [3.777013, -1.309799, -2.580625, -2.522781, -0.036985],
        [0.401123, 0.278066, 0.281442, 0.207391, 0.007656],
        {"n_obs": 714},
    ),
    "menarche.csv": (
        ["--target", "Menarche", "--trials", "Total"],
        [-21.22639, 1.63197],
        [0.77068, 0.05895],
        {"deviance": 26.7035, "null_deviance": 3693.884, "aic": 114.755},
    ),
    "endometrial.csv": (
        ["--target", "HG", "--firth"],
        [3.77456, 2.92927, -0.03475, -2.60416],
        [1.48869, 1.55076, 0.03958, 0.77602],
        {},
    ),
    "sex2.csv": (["--target", "case", "--firth"], [0.120254, -1.105981], [0.485542], {}),
    "anes96.csv": (
        ["--formula", "PID ~ log(popul + 0.1) + selfLR + age + educ + income"],
        [],
        [],
        {"log_likelihood": -1461.922747},
    ),
    "bank.csv": (["--target", "y"], [], [], {"deviance": 2173.65134}),
}


@pytest.mark.parametrize("name", CASES)
def test_reference_values(cli, public_data, name):
    arguments, estimates, errors, fields = CASES[name]
    record = cli.json("fit", public_data / "classic" / name, *arguments)
    for key, expected in {"estimate": estimates, "std_error": errors}.items():
        found = [row[key] for row in record["terms"][: len(expected)]]
        assert_allclose(found, expected, rtol=1e-4, atol=5e-6)
    assert {key: record[key] for key in fields} == pytest.approx(fields, rel=2e-5)


def test_heart_disease(cli, public_data):
    arguments = ("--target", "chd", "--features", "tobacco,ldl,famhist,age")
    terms = cli.json("fit", public_data / "classic" / "SAheart.csv", *arguments)["terms"]
    assert [round(row["estimate"], 3) for row in terms] == [-4.204, 0.081, 0.168, 0.924, 0.044]


def test_adult_is_fitted_saved_and_predicted(cli, public_data):
    train, test = (public_data / "bench" / f"adult-{part}.csv.gz" for part in ("train", "test"))
    assert cli.json("fit", train, "--target", "last", "--save", "model")["n_obs"] == 30_162
    table = cli.table("predict", "model", test)
    assert (len(table), len(table.drop_nulls())) == (16_281, 15_060)
    assert 0.84 < cli.json("evaluate", "model", test)["accuracy"] < 0.86


@pytest.mark.parametrize(
    ("script", "file", "phrases"),
    [
        ("admissions.py", "ex2data1.txt", ["89%", "0.7763", "cost 0.2034977"]),
        ("credit_default.py", "Credit_Data.csv", ["balance of 1,937", "income alone it never"]),
    ],
)
def test_studies(public_data, tmp_path, capsys, script, file, phrases):
    runpy.run_path(EXAMPLES / script)["study"](public_data / "classic" / file, tmp_path)
    printed = capsys.readouterr().out
    assert [phrase for phrase in phrases if phrase not in printed] == []
    assert len(list(tmp_path.glob("*.png"))) == 2
