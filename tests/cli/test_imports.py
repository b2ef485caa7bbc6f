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
