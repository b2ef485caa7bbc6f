import subprocess
import sys

CODE = """
import sys
from concurrent.futures import ThreadPoolExecutor

import jaxlogreg
import jaxlogreg.cli.fit

assert "jax" not in sys.modules
assert set(jaxlogreg.__all__) <= set(dir(jaxlogreg))
with ThreadPoolExecutor(4) as threads:
    list(threads.map(lambda name: getattr(jaxlogreg, name), ["fit", "analytic", "Family", "load"]))
loaded = set(sys.modules)
from jaxlogreg import *
assert set(sys.modules) == loaded and analytic.check_gradient is check_gradient
"""


def test_jax_waits_for_the_first_name_and_that_loads_everything():
    subprocess.run([sys.executable, "-c", CODE], check=True, timeout=120)


SCORING = """
import sys
from jaxlogreg.cli.process import run

for model in sys.argv[1:]:
    assert run(["predict", model, "loans.csv", "--unseen", "missing"]) == 0
    assert run(["evaluate", model, "loans.csv"]) == 0
assert "jax" not in sys.modules
"""


def test_scoring_needs_no_jax(cli, loans):
    fits = {
        "plain": ["--target", "default", "--missing", "indicate", "--min-level-count", "50"],
        "classes": ["--formula", "housing ~ ns(age, df=2)"],
        "probit": ["--formula", "I(age > 40) ~ income", "--family", "probit"],
        "groups": ["--formula", "default ~ balance | housing"],
    }
    for name, options in fits.items():
        cli("fit", "loans.csv", *options, "--save", name)
    subprocess.run([sys.executable, "-c", SCORING, *fits], check=True, timeout=120)
