"""Opening a saved model."""

import os

from jaxlogreg.results.model import Model


def load(path: str | os.PathLike[str]) -> Model:
    """Read what `Model.save` wrote. Nothing in the file is run as code.

    A file that is damaged, or from a newer release, raises ValueError.
    """
    from jaxlogreg.results.storage.reading import read_model

    return Model(**read_model(path))
