"""The examples and the Python in the docs run as written."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from tests.reference import derivatives, optimum

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


@pytest.mark.parametrize("page", [name for name, blocks in PAGES.items() if blocks])
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(PAGES[page]), page, "exec"), {"__name__": "__main__"})


def test_tuning_finds_the_best_alpha_of_a_grid():
    found = runpy.run_path(f"{ROOT}/examples/tune_alpha.py")
    grid = np.geomspace(0.1, 100, 60)
    losses = [
        derivatives(optimum(*found["training"], alpha=alpha), *found["validation"])[0]
        for alpha in grid
    ]
    assert found["alpha"] == pytest.approx(grid[np.argmin(losses)], rel=0.15)


def test_the_most_harmful_rows_are_mostly_the_flipped_ones():
    found = runpy.run_path(f"{ROOT}/examples/find_mislabelled.py")
    assert np.isin(found["suspects"], found["flipped"]).sum() >= 14


def test_the_database_scores_every_new_loan_as_the_model_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = runpy.run_path(f"{ROOT}/examples/scoring_model.py")
    model, new = found["model"], found["new"]
    assert new.isna().any(axis=None) and model.evaluate(new).auc > 0.8
    np.testing.assert_allclose(found["risks"], model.predict_proba(new)[:, 0], equal_nan=False)
