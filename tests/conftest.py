import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, with `classic/` and `bench/` in it."""
    folder = os.environ.get("JAXLOGREG_DATA")
    if not folder:
        pytest.skip("JAXLOGREG_DATA is not set")
    return Path(folder)
