"""What cross-validation found."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """Held-out scores over a range of penalties. Losses and errors are best low, the others high.

    alphas          (A,): in the order given, which by default is descending
    scores          (folds, A): NaN where a fold has no score. Leave-one-out has one row, the mean
    mean, standard_error   (A,): over the folds, each counted by its held-out weight
    scoring         the name of the score, such as "log_loss"
    best_alpha      the largest alpha with the best mean
    one_standard_error_alpha   the largest alpha whose mean is within a standard error of the best
    by_l1_ratio     of several that were tried, what each found. A model file does not keep it
    """

    alphas: np.ndarray
    scores: np.ndarray
    mean: np.ndarray
    standard_error: np.ndarray
    scoring: str
    best_alpha: float
    one_standard_error_alpha: float
    by_l1_ratio: dict[float, CrossValidation] | None = None
