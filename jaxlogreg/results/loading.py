"""Opening a saved model."""

import os
import warnings

from jaxlogreg.exceptions import ConvergenceWarning
from jaxlogreg.inference.fitted import is_unfinished
from jaxlogreg.results.model import Model
lazy from jaxlogreg.results.storage.reading import read_model


def load(path: str | os.PathLike[str]) -> Model:
    """Read what `Model.save` wrote. Nothing in the file is run as code.

    A file that is damaged, or from a newer release, raises ValueError.
    """
    model = Model(**read_model(path))
    if is_unfinished(model):
        warnings.warn(
            f"The model in {os.fspath(path)} did not converge ({model.status} after "
            f"{model.n_iter:,} iterations), so its results are not those of the optimum.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return model
