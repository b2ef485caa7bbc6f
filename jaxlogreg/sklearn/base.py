"""What both estimators share: scikit-learn's rules for input, and its names for options."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn import exceptions, linear_model
from sklearn.utils import check_scalar
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, validate_data

import jaxlogreg.exceptions
from jaxlogreg.engine.absent import solve_present
from jaxlogreg.engine.batches import solve_problem
from jaxlogreg.families import family_for
from jaxlogreg.fitting import reporting
from jaxlogreg.inputs.dataset import Dataset, read_features
from jaxlogreg.inputs.labels import Labels
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.results.model import Model
from jaxlogreg.solvers.rules import SOLVERS

UNSET = "deprecated"
"""scikit-learn's default for an option that another one has replaced."""
SKLEARN_SOLVERS = (
    "auto",
    "lbfgs",
    "liblinear",
    "newton-cd",
    "newton-cd-gram",
    "newton-cg",
    "newton-cholesky",
    "sag",
    "saga",
)
DEFAULT_MAX_ITER = 100
TINY = 10_000
"""scikit-learn wants equivalent fits to agree to seven digits. Up to this size that is cheap."""
PENALTIES = {UNSET: None, "elasticnet": None, "l1": 1.0, "l2": 0.0, None: 0.0}
"""The L1 share that each name stands for, where it fixes one."""


class ConvergenceWarning(jaxlogreg.exceptions.ConvergenceWarning, exceptions.ConvergenceWarning):
    """Caught by a filter on either library's warning."""


def is_default(value: Any, default: Any) -> bool:
    return np.ndim(value) == 0 and value in (default, UNSET)


class Estimator(linear_model.LogisticRegression):
    """Predictions are scikit-learn's own code, on `coef_` and `intercept_`."""

    def _fixed_l1_ratio(self) -> float | None:
        if self.penalty not in list(PENALTIES):
            raise ValueError(
                f"penalty must be 'l1', 'l2', 'elasticnet' or None, not {self.penalty!r}"
            )
        return PENALTIES[self.penalty]

    def _settings(self, alpha: float, l1_ratio: float) -> Settings:
        """scikit-learn's defaults would stop short of the optimum, so they stand for `fit`'s."""
        check_scalar(self.tol, "tol", Real, min_val=0)
        check_scalar(self.max_iter, "max_iter", Integral, min_val=0)
        if isinstance(self.solver, str) and self.solver not in (*SKLEARN_SOLVERS, *SOLVERS):
            names = ", ".join(map(repr, sorted({*SKLEARN_SOLVERS, *SOLVERS})))
            raise ValueError(f"solver must be one of {names}, not {self.solver!r}")
        solver = "auto" if self.solver in SKLEARN_SOLVERS else self.solver
        is_limited = self.max_iter < DEFAULT_MAX_ITER or (
            solver != "auto" and self.max_iter > DEFAULT_MAX_ITER
        )
        return Settings(
            solver=solver,
            max_iter=self.max_iter if is_limited else None,
            # scikit-learn's tolerance is on the gradient, and ours on the cost: its square.
            tol=None if self.tol > 1e-8 else max(self.tol**2, 1e-20),
            alpha=alpha,
            l1_ratio=l1_ratio,
            fit_intercept=self.fit_intercept,
            class_weight=self.class_weight,
        )

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, np.ndarray, Dataset]:
        """The checked X, the class indices, and both as a dataset."""
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=[np.float64, np.float32])
        check_classification_targets(y)
        classes, index = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(
                "This solver needs samples of at least 2 classes in the data, but the data "
                f"contains only one class: {classes[0]}"
            )
        weights = None
        if sample_weight is not None or self.class_weight is not None:
            weights = _check_sample_weight(
                sample_weight, X, dtype=np.float64, ensure_non_negative=True
            )
        if self.class_weight is not None:
            with np.errstate(divide="ignore"):  # balancing a class that has no weight
                factors = compute_class_weight(
                    self.class_weight, classes=classes, y=y, sample_weight=weights
                )
            weights = np.where(weights == 0, 0, factors[index]) * weights
            if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
                raise ValueError("class_weight must be finite, not negative and not all zero")
        matrix, schema = read_features(X, Settings())
        if hasattr(self, "feature_names_in_"):
            import pandas as pd

            row = pd.DataFrame(np.zeros((1, X.shape[1])), columns=self.feature_names_in_)
            schema = read_features(row, Settings())[1]
        self.classes_ = classes
        labels = Labels(index.astype(np.int32), classes, None)
        if len(classes) == 2:
            labels = replace(labels, y=index == 1, event=1)
        return X, index, Dataset(matrix, labels, schema, weights)

    def _fit_model(self, data: Dataset, settings: Settings, start: Any = None) -> Model:
        """Unlike in `fit`, a class whose rows have no weight stays a class."""
        problem = data.problem(settings)
        is_unsteered = settings.solver == "auto" and settings.max_iter is None
        if is_unsteered and problem.job.is_smooth and problem.n_rows * problem.n_columns <= TINY:
            settings = replace(settings, tol=1e-18)
        result = solve_present(
            problem, lambda own: solve_problem(own, settings, start if own is problem else None)
        )
        reporting.raise_for_bad_data(result.status, data)
        model = Model(result, data.labels.classes, data.labels.event, data.schema, settings, data)
        if model.status == "separated":
            reporting.warn_about(model)
        elif not model.converged:
            remedy = "the penalty" if settings.max_iter is None else "max_iter or the penalty"
            reporting.warn(
                f"The fit did not converge in {model.n_iter:,} iterations. Raise {remedy}.",
                ConvergenceWarning,
            )
        return model

    def _keep(self, theta: np.ndarray, dtype: Any) -> None:
        theta = np.atleast_2d(theta)
        self.coef_, self.intercept_ = theta[:, 1:].astype(dtype), theta[:, 0].astype(dtype)
        self.solver_ = self.solver

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Finite even where a probability rounds to zero."""
        eta = self.decision_function(X)
        return family_for(len(self.classes_)).log_probabilities(eta)

    def set_callbacks(self, *callbacks: Any) -> Any:
        """There are none."""
        if callbacks:
            reporting.warn(f"{type(self).__name__} ignores callbacks", UserWarning)
        return self

    def __sklearn_tags__(self) -> Any:
        # The parent's own tags describe the limits of its solvers.
        tags = super(linear_model.LogisticRegression, self).__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
