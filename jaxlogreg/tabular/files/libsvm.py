"""LIBSVM text: a label, then index:value pairs, on each line."""

from typing import Any

import numpy as np

from .source import FileName, errors_naming, import_extra, local_path, open_bytes


def read_libsvm(path: FileName, n_features: int | None = None) -> tuple[Any, np.ndarray]:
    """A SciPy CSR matrix and its labels. To predict, pass the model's width as `n_features`.

    Indices start at 1, as the format says. Guessing the base from each file would shift the
    columns of a test file that happens to lack the first feature.
    """
    datasets = import_extra("sklearn.datasets", "Reading LIBSVM files")
    with errors_naming(path), open_bytes(local_path(path)) as stream:
        try:
            X, y = datasets.load_svmlight_file(stream, n_features=n_features, zero_based=False)
        except (ValueError, OverflowError) as error:
            raise ValueError(
                f"cannot read this as LIBSVM text with indices from 1 ({error}). "
                "Pass --format if it is something else."
            ) from error
        if not len(y):
            raise ValueError("the file has no rows of data.")
    is_whole = np.array_equal(y, np.round(y)) and np.abs(y).max() < 2**53
    return X, y.astype(np.int64) if is_whole else y
