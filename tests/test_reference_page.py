"""docs/reference.md names everything that is public."""

import inspect
import re
from pathlib import Path

import pytest

import jaxlogreg as jlr
import jaxlogreg.plots
import jaxlogreg.sklearn

PAGE = (Path(__file__).parents[1] / "docs" / "reference.md").read_text()
SECTIONS = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", PAGE, re.DOTALL | re.MULTILINE))


def members(cls):
    """Without the parts that only the package's other layers read."""
    inner = {"data", "event_index", "family", "fit_statistics", "statistics"}
    return {name for name in dir(cls) if not name.startswith("_")} - inner


def formulas():
    found = inspect.getmembers(jlr.analytic, inspect.isfunction)
    own = {name for name, function in found if function.__module__ == jlr.analytic.__name__}
    return {name for name in own if not name.startswith("_")} - {"check_gradient"}


@pytest.mark.parametrize(
    ("section", "names"),
    [
        (None, jlr.__all__),
        ("The options of `fit`", inspect.signature(jlr.fit).parameters.keys() - {"X", "y"}),
        ("`Model`", members(jlr.Model)),
        ("`Models`", members(jlr.Models)),
        ("`jaxlogreg.analytic`", formulas()),
        ("`jaxlogreg.sklearn`", jaxlogreg.sklearn.__all__),
        ("`jaxlogreg.plots`", jaxlogreg.plots.__all__),
    ],
)
def test_no_public_name_is_missing(section, names):
    text = PAGE if section is None else SECTIONS[section]
    assert names and not set(names) - set(re.findall(r"`(\w+)[`(=]", text))
