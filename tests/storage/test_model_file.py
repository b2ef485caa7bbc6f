import json
import os
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import jaxlogreg as jlr
from jaxlogreg.results.loading import load
from jaxlogreg.results.storage import writing
from tests.storage.kinds import FOLDER, FRAME, KINDS, X, answers, fitted


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.jlr"


@pytest.mark.parametrize("kind", KINDS)
def test_committed_files_open_with_their_stored_answers(kind):
    found = answers(load(FOLDER / f"{kind}.v1.jlr"), kind)
    stored = json.loads((FOLDER / f"{kind}.v1.json").read_text())
    for name in ("status", "labels", "summary"):
        assert found.pop(name) == stored[name]
    for name, values in found.items():
        np.testing.assert_allclose(values, stored[name], rtol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_model_is_the_same_bit_for_bit(kind, path):
    model, rows = fitted(kind), KINDS[kind][1]
    model.save(path)
    loaded, content = load(path), path.read_bytes()
    assert loaded.predict_proba(rows).tobytes() == model.predict_proba(rows).tobytes()
    np.testing.assert_array_equal(loaded.predict(rows), model.predict(rows), strict=True)
    assert str(loaded.summary()) == str(model.summary())
    assert loaded.table().equals(model.table())
    assert (loaded.aliased, loaded.separated) == (model.aliased, model.separated)
    np.testing.assert_array_equal(loaded.history.cost, model.history.cost)
    np.testing.assert_equal(loaded.cv and vars(loaded.cv), model.cv and vars(model.cv))
    values = np.setdiff1d(X, model._means)  # a level's share may equal a value by chance
    assert not any(value.tobytes() in content for value in values if value % 1)
    loaded.save(path)
    assert path.read_bytes() == content


@pytest.mark.parametrize("kind", ["formula", "counts"])
def test_a_loaded_model_takes_data_for_the_rest(kind):
    model, loaded = fitted(kind), load(FOLDER / f"{kind}.v1.jlr")
    np.testing.assert_allclose(loaded.predict_interval(FRAME), model.predict_interval(FRAME), 1e-6)
    np.testing.assert_allclose(loaded.leverage(data=FRAME), model.leverage(), 1e-6)
    with pytest.raises(ValueError, match="not what the model was fitted on"):
        loaded.leverage(data=FRAME[1:])


@pytest.mark.parametrize(
    "labels",
    [
        np.array([-1, 1], np.int8),
        np.array([1.0, 2.0], np.float32),
        np.array(["nein", "jä\n"]),
        np.array([b"no", b"yes"]),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]").astype(object),
    ],
)
def test_labels_keep_their_type(labels, path):
    replace(load(FOLDER / "binary.v1.jlr"), classes=labels).save(path)
    np.testing.assert_array_equal(load(path).classes, labels, strict=True)


def test_a_wide_model_keeps_its_table_but_not_its_covariance(path, monkeypatch):
    monkeypatch.setattr(writing, "MAX_COVARIANCE_ENTRIES", 24)
    model = fitted("binary")
    model.save(path)
    loaded = load(path)
    assert str(loaded.summary()) == str(model.summary())
    with pytest.raises(ValueError, match="data="):
        loaded.covariance()
    np.testing.assert_allclose(loaded.covariance(data=(X, FRAME.y == 1)), model.covariance())


def test_damage_is_reported_or_harmless(path):
    content, expected = (FOLDER / "formula.v1.jlr").read_bytes(), load(FOLDER / "formula.v1.jlr")
    for position in range(0, len(content), 7):
        path.write_bytes(content[:position])
        with pytest.raises(ValueError, match="damaged"):
            load(path)
        path.write_bytes(
            content[:position] + bytes([content[position] ^ 4]) + content[position + 1 :]
        )
        try:
            loaded = load(path)
        except ValueError as error:
            assert "damaged" in str(error)
        else:
            assert loaded.rows() == expected.rows()
            np.testing.assert_array_equal(loaded.covariance(), expected.covariance())


def edited(path, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(FOLDER / "counts.v1.jlr") as source:
        members = {name: source.read(name) for name in source.namelist()}
    document = json.loads(members["model.json"])
    change(document)
    with zipfile.ZipFile(path, "w", compression) as target:
        for name, content in (members | {"model.json": json.dumps(document)}).items():
            target.writestr(name, content)
    return path


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d.update(version=5), "version 5 .* Upgrade"),
        (lambda d: d.update(format="other"), "not a jaxlogreg model"),
        (lambda d: d.pop("classes"), "lacks 'classes'"),
        (lambda d: d.update(event=5), "damaged"),
        (lambda d: d.update(kind="softmax"), "do not agree"),
        (lambda d: d["inputs"].update(n_columns=10**12), "damaged"),
        (lambda d: d["classes"].update(type="V1000000000"), "unknown type"),
        (lambda d: d["fits"][0].update(aliased=[99]), "damaged"),
    ],
)
def test_wrong_content_gets_a_clear_error(change, cause, path):
    with pytest.raises(ValueError, match=cause):
        load(edited(path, change))


def test_compressed_members_are_refused_and_unknown_keys_ignored(path):
    with pytest.raises(ValueError, match="compressed"):
        load(edited(path, lambda d: None, zipfile.ZIP_DEFLATED))
    assert load(edited(path, lambda d: d.update(later="addition"))).converged


def test_a_file_cannot_run_code(path, tmp_path):
    source = f"open({str(tmp_path / 'written')!r}, 'w')"
    with pytest.raises(ValueError, match="damaged"):
        load(edited(path, lambda d: d["inputs"]["encoder"]["factors"][1].update(expression=source)))
    with pytest.raises(ValueError, match="open"):
        load(edited(path, lambda d: d["inputs"].update(formula=f"{source} ~ x"))).leverage(
            data=FRAME
        )
    assert not (tmp_path / "written").exists()


def test_a_failed_save_leaves_the_old_file(path, tmp_path, monkeypatch):
    path.write_text("old")
    own_function = jlr.fit_formula("y ~ f(x) + z + g", FRAME, context={"f": np.tanh})
    with pytest.raises(ValueError, match="cannot be saved"):
        own_function.save(path)

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*model\.jlr"):
        fitted("binary").save(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
