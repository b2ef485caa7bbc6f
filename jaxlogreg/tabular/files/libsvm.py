"""LIBSVM text: a label, then index:value pairs, on each line."""

from typing import Any

import numpy as np

from jaxlogreg.extras import import_extra

from .source import FileName, errors_naming, local_path, open_bytes, reading_as


def read_libsvm(
    path: FileName, n_features: int | None = None, first_index: int = 1
) -> tuple[Any, np.ndarray]:
    """A SciPy CSR matrix and its labels. To predict, pass the model's width and first index."""
    datasets = import_extra("sklearn.datasets", "Reading LIBSVM files")
    with errors_naming(path), open_bytes(local_path(path)) as stream:
        with reading_as(f"LIBSVM text with indices from {first_index}", ValueError, OverflowError):
            X, y = datasets.load_svmlight_file(stream, zero_based=first_index == 0)
        if not len(y):
            raise ValueError("the file has no rows of data.")
    X.resize(len(y), n_features or X.shape[1])
    is_whole = np.array_equal(y, np.round(y)) and np.abs(y).max() < 2**53
    return X, y.astype(np.int64) if is_whole else y
