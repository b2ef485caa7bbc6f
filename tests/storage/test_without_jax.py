"""A saved model of any family is loaded and scored by a process that cannot import JAX."""

import pickle
import subprocess
import sys

import numpy as np

import jaxlogreg as jlr
from tests.storage.kinds import FRAME

SCRIPT = """
import pathlib, pickle, sys
sys.modules["jax"] = None
import jaxlogreg as jlr

folder, found = pathlib.Path(sys.argv[1]), []
assert jlr.load(folder / "0").predict({"x": 1, "g": "a"}).size
assert not {"pandas", "scipy", "narwhals"} & sys.modules.keys()
rows = pickle.loads((folder / "rows").read_bytes())
for index in range(int(sys.argv[2])):
    model = jlr.load(folder / str(index))
    model.predict(rows), model.decision_function(rows), model.explain(rows), model.evaluate(rows)
    if "strata" not in model.schema.formula:
        model.to_sql(event=model.classes[0])
    found.append(model.predict_proba(rows))
(folder / "found").write_bytes(pickle.dumps(found))
"""
MODELS = [
    ("y ~ x + g", {"missing": "indicate", "min_level_count": 2, "alpha": 1.0, "l1_ratio": 1}),
    ("y ~ ns(x, df=2) + offset(o)", {"family": "probit"}),
    ("y ~ x", {"family": "cloglog"}),
    ("k ~ x", {"family": "ordinal"}),
    ("k ~ x", {}),
    ("k ~ x", {"multiclass": "ovr"}),
    ("y ~ x", {"soft_labels": True}),
    ("y ~ x | g", {}),
    ("y ~ x + (1 | g)", {}),
    ("y ~ x + strata(g)", {}),
]


def test_every_saved_family(tmp_path):
    frame = FRAME.assign(k=np.unique(FRAME.k, return_inverse=True)[1])
    models = [jlr.fit_formula(formula, frame, **options) for formula, options in MODELS]
    for index, model in enumerate(models):
        model.save(tmp_path / str(index))
    (tmp_path / "rows").write_bytes(pickle.dumps(frame))
    subprocess.run([sys.executable, "-c", SCRIPT, tmp_path, str(len(models))], check=True)
    for model, own in zip(models, pickle.loads((tmp_path / "found").read_bytes()), strict=True):
        np.testing.assert_array_equal(own, model.predict_proba(frame))


HALF_IMPORTED = """
import sys, threading, time
import jaxlogreg as jlr

def pause(event, arguments):
    if event == "import" and arguments[0] == inner and not halfway.is_set():
        halfway.set(), time.sleep(0.2)

model, inner = jlr.load(sys.argv[1]), None
sys.addaudithook(pause)
for package, inner, rows in [
    ("scipy.sparse", "scipy.sparse._base", [[1.0]]), ("pandas", "pandas.compat", {"x": [None]})
]:
    halfway = threading.Event()
    threading.Thread(target=__import__, args=[package]).start()
    assert halfway.wait(60)
    model.predict_proba(rows)
"""


def test_scoring_while_another_thread_imports(tmp_path):
    jlr.fit_formula("y ~ x", FRAME).save(tmp_path / "model")
    subprocess.run([sys.executable, "-c", HALF_IMPORTED, tmp_path / "model"], check=True)
