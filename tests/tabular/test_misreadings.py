"""Files that can be read in more than one way, against the values that were written."""

import datetime
import json
import uuid

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file

import jaxlogreg as jlr
from jaxlogreg.cli.process import run
from jaxlogreg.tabular.files import ReadOptions, delimited, read_chunks, read_libsvm, read_table


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """The output of a command that succeeds, as JSON for `fit`; else its message."""

    def cli(command):
        is_fit = command.startswith("fit")
        status = run([*command.split(), *["--json"] * is_fit])
        out, cli.err = capsys.readouterr()
        if status:
            return cli.err
        return json.loads(out) if is_fit else pl.read_csv(out.encode())

    return cli


def save(cells, separator=";", name="a.csv"):
    rows = [["x", "y"], *([cell, i % 2] for i, cell in enumerate(cells))]
    if name.endswith("xlsx"):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(name)
    else:
        pd.DataFrame(rows).to_csv(name, sep=separator, header=False, index=False)
    return name


def read(path, **options):
    whole = read_table(path, ReadOptions(**options))["x"].to_list()
    assert pl.concat(read_chunks(path, ReadOptions(**options), rows=2))["x"].to_list() == whole
    return whole


def terms(fitted):
    return {row["term"]: row["estimate"] for row in fitted["terms"]}


def logit(events, others):
    return np.log(events / others)


@pytest.mark.parametrize(
    ("separator", "name"), [(";", "a.csv"), ("\t", "a.csv"), (",", "a.csv"), ("", "a.xlsx")]
)
@pytest.mark.parametrize("mark", ".,")
def test_a_mark_before_three_digits_is_ambiguous(separator, name, mark):
    path = save([f"48{mark}200", "532", f"-1{mark}500"], separator, name)
    with pytest.raises(ValueError, match=f"2 has '48{mark}200'.*--thousands '{mark}'"):
        read(path)
    assert read(path, thousands=mark) == [48200, 532, -1500]
    assert read(path, decimal=mark) == [48.2, 532, -1.5]


def test_semicolons_alone_raise_the_doubt():
    with pytest.raises(ValueError, match="ambiguous"):
        read(save(["48.213", "1.507"]))
    assert read(save(["48.213", "1.507"], ",")) == [48.213, 1.507]
    assert read(save(["48.200", "532", "0.125"])) == [48.2, 532, 0.125]
    pl.DataFrame({"x": [48.213, 1.507], "z": [0.5, 1]}).write_csv("b.csv", separator=";")
    assert read("b.csv") == [48.213, 1.507]


def test_a_doubt_far_down_the_file(monkeypatch):
    monkeypatch.setattr(delimited, "SAMPLE_BYTES", 256)
    path = save(["532"] * 500 + ["1.500"])
    with pytest.raises(ValueError, match=r"line 502 has '1\.500'"):
        read(path)
    assert read(path, thousands=".")[-1] == 1500
    assert read_table(path, columns=["y"]).height == 501


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        *(([f"48{mark}200", f"1{mark}234{mark}567.5"], {}) for mark in " \u00a0\u202f'’,"),
        (["48,200", "12,34,567.5"], {}),
        (["48 200", "1 234 567,5"], {"decimal": ","}),
        (["48.200", "1.234.567,5"], {"decimal": ","}),
    ],
)
def test_thousands_that_leave_no_doubt(cells, options):
    assert read(save(cells), **options) == [48200, 1234567.5]


@pytest.mark.parametrize("cell", ["1,5", "0,125", "1234,567"])
def test_a_thousands_mark_stands_only_between_groups(cell):
    with pytest.raises(ValueError, match=f"line 3 has '{cell}'"):
        read(save(["48,200", cell]), thousands=",")


def test_true_numbers_in_a_workbook_have_no_marks():
    assert read(save([48.213, "48.213"], name="a.xlsx"), thousands=".") == [48.213, 48213]


def test_ids_that_floats_would_merge():
    ids = [str(2**53 + 4), str(2**53 + 5), "7"]
    assert read(save(ids)) == ids


@pytest.mark.parametrize("labels", [(0, 1), ("no", "yes")])
@pytest.mark.parametrize("stream", ["", " --stream"])
def test_a_full_stop_is_missing(cli, labels, stream):
    no, yes = labels
    rows = {"x": [0] * 4 + [1] * 4 + [".", 1], "y": [no, no, yes, ".", no, yes, yes, yes, no, "."]}
    pd.DataFrame(rows).to_csv("a.csv", index=False)
    fitted = cli("fit a.csv --target y" + stream)
    assert (fitted["classes"], fitted["n_dropped"]) == (list(labels), 3)
    assert terms(fitted)["x"] == pytest.approx(logit(3, 1) - logit(1, 2), abs=1e-4)


@pytest.mark.parametrize("mark", [".a", "-", ".."])
def test_other_marks_among_numbers_are_no_class(mark):
    with pytest.raises(ValueError, match=f"--missing '{mark}'"):
        read(save(["0", "1", mark] * 3))


def test_a_models_own_levels_are_never_missing_or_merged():
    levels = [".", "NA", "A", "a", "B"]
    path = save([*levels, "a ", "b", "?"])
    with pytest.warns(UserWarning, match="'B' and 'b'"):
        (chunk,) = read_chunks(path, columns=["x"], text_columns={"x": levels})
    assert chunk["x"].to_list() == [*levels, "a", "B", None]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize(("one", "other"), [("A", "a"), ("MW", "mW"), ("B2", "b2")])
def test_codes_that_differ_by_case(name, one, other):
    path = save([one, other, "C", one], name=name)
    with pytest.raises(ValueError, match=f"'{one}' and '{other}'.*--match-case.*--ignore-case"):
        read(path)
    assert read(path, match_case=True) == [one, other, "C", one]
    with pytest.warns(UserWarning, match="merged"):
        assert read(path, match_case=False) == [one, one, "C", one]


def test_words_are_merged_with_a_note(cli):
    save(["Yes", "Yes", "yes", "No", "No", "no"])
    assert list(terms(cli("fit a.csv --target y"))) == ["Intercept", "x[T.Yes]"]
    assert "'Yes' and 'yes'" in cli.err


def test_parquet_labels_are_never_merged(cli):
    labels = ["A", "a", "A ", "Yes", "yes", "2", "2.0"]
    y = [int(copy <= i) for copy in range(8) for i in range(7)]
    pl.DataFrame({"x": labels * 8, "y": y}).write_parquet("a.parquet")
    assert read("a.parquet") == labels * 8
    cli("fit a.parquet --target y --save model")
    assert_allclose(cli("predict model a.parquet")["p_1"][:7], np.arange(1, 8) / 8, atol=1e-5)


@pytest.fixture
def graded():
    """Good in 1 of 4 rows of grade 2, in 2 of grade 3 and in 3 of grade 10."""
    y = ["good" if copy <= i else "bad" for copy in range(4) for i in range(3)]
    columns = {"k": pd.Categorical([2, 3, 10] * 4), "y": pd.Categorical(y, ["good", "?", "bad"])}
    return pd.DataFrame(columns, pd.Index(np.arange(12) // 2, name="id")).iloc[::-1]


@pytest.mark.parametrize("way", ["--target y", "--target y --stream", "--formula y~."])
@pytest.mark.parametrize("dtype", [int, float])
def test_parquet_from_pandas(cli, graded, way, dtype):
    graded["k"] = graded["k"].astype(dtype).astype("category")
    graded.to_parquet("a.parquet", row_group_size=5)
    fitted = cli(f"fit a.parquet {way} --save model")
    assert fitted["event"] == "bad"
    expected = {"Intercept": logit(3, 1), "k[T.3]": -logit(3, 1), "k[T.10]": -2 * logit(3, 1)}
    assert terms(fitted) == pytest.approx(expected, abs=1e-4)
    graded.to_csv("a.csv")
    for chances in (
        cli("predict model a.parquet --keep id")["p_bad"],
        cli("predict model a.csv")["p_bad"],
        jlr.load("model").predict_proba(graded)[:, 1],
    ):
        assert_allclose(chances, [0.25, 0.5, 0.75] * 4, atol=1e-4)


def test_a_categorical_of_flags_keeps_its_classes(cli, graded):
    graded.assign(y=graded["y"].eq("bad").astype(int).astype("category")).to_parquet("a.parquet")
    assert cli("fit a.parquet --target y")["classes"] == [0, 1]


def test_an_index_serves_on_request(cli, graded):
    graded.to_parquet("a.parquet")
    assert list(terms(cli("fit a.parquet --target y --features id"))) == ["Intercept", "id"]
    assert cli("fit a.parquet --target y --cluster id --event good")["event"] == "good"
    assert cli("fit a.parquet --target y --alpha 1 --test-share 0.3")["n_obs"] == 8
    assert cli("fit a.parquet --target y --missing 10")["n_dropped"] == 4


def test_a_slope_still_reads_a_categorical_of_integers(cli, graded):
    model = jlr.fit(graded[["k"]].astype(int), graded["y"])
    model.save("model")
    graded.to_parquet("a.parquet")
    eta = model.intercept + model.coef[0] * np.array([10, 3, 2] * 4)
    assert_allclose(cli("predict model a.parquet")["p_bad"], 1 / (1 + np.exp(-eta)))


DAYS = [datetime.datetime(2024, 1, day, 8 + day, 30) for day in (1, 2, 3)] * 4
SPELLINGS = ["%F", "%FT%TZ", "%F %R", "%d/%m/%Y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%R"]


@pytest.mark.parametrize(
    ("cells", "name"),
    [
        *(([day.strftime(spelling) for day in DAYS], "a.csv") for spelling in SPELLINGS),
        (DAYS, "a.xlsx"),
        ([day.date() for day in DAYS], "a.xlsx"),
        ([day.time() for day in DAYS], "a.xlsx"),
    ],
)
def test_dates_are_features_only_on_request(cli, cells, name):
    save(cells, name=name)
    assert "'x' holds dates or times" in cli(f"fit {name} --target y")
    assert len(terms(cli(f"fit {name} --target y --text x"))) == 3
    assert len(terms(cli(f"fit {name} --formula y~1 --cluster x"))) == 1


@pytest.mark.parametrize("levels", [["1:10", "1:20"], ["10-19", "20-29"], ["May", "June"]])
def test_labels_that_are_no_dates(cli, levels):
    save(np.repeat(levels, 2))
    assert len(terms(cli("fit a.csv --target y"))) == 2


def test_uuids_in_parquet_serve_as_clusters(cli, graded):
    graded.assign(u=[uuid.UUID(int=i) for i in graded.index]).to_parquet("a.parquet")
    by_uuid, by_id = (cli(f"fit a.parquet --formula y~k --cluster {c}") for c in ("u", "id"))
    assert by_uuid["terms"] == by_id["terms"]


@pytest.mark.parametrize("first", [0, 1])
def test_libsvm_takes_the_width_and_first_index_of_a_model(first):
    dump_svmlight_file(np.array([[0, 2, 3], [0, 0, 4]]), [0, 1], "a.txt", zero_based=first == 0)
    assert read_libsvm("a.txt", 2, first)[0].toarray().tolist() == [[0, 2], [0, 0]]
    assert read_libsvm("a.txt", 4, first)[0].toarray().tolist() == [[0, 2, 3, 0], [0, 0, 4, 0]]


@pytest.mark.parametrize("zero_based", [True, False])
def test_a_model_remembers_where_libsvm_indices_start(cli, zero_based):
    X = np.repeat([[1, 0], [0, 1], [0, 0]], 4, axis=0)
    dump_svmlight_file(X, [0, 0, 0, 1, 0, 1, 1, 1, 0, 0, 1, 1], "a.txt", zero_based=zero_based)
    assert len(terms(cli("fit a.txt --save model"))) == 3
    dump_svmlight_file(np.array([[0, 1, 5], [0, 0, 5]]), [0, 1], "b.txt", zero_based=zero_based)
    assert_allclose(cli("predict model b.txt")["p_1"], [0.75, 0.5], atol=1e-5)
