"""What both estimators share: scikit-learn's rules for input, and its names for options."""

from copy import copy
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn import exceptions, linear_model
from sklearn.utils import check_scalar
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data
lazy import pandas as pd

import jaxlogreg.exceptions
from jaxlogreg.engine.batches import solve_problem
from jaxlogreg.families import family_for
from jaxlogreg.fitting import reporting
from jaxlogreg.inputs.arrays import as_amounts, as_column, as_numbers
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.labels import Labels
from jaxlogreg.inputs.reading import read_features
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.planning.hardware import name_of
from jaxlogreg.planning.problem import Problem
from jaxlogreg.results.model import Model
from jaxlogreg.routes.smooth import tolerance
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
DEFAULT_MAX_ITER = 20_000
"""No solver's own limit is higher. scikit-learn's 100 would stop hard fits short."""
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

    device: Any = None

    def _fixed_l1_ratio(self) -> float | None:
        if self.penalty not in list(PENALTIES):
            raise ValueError(
                f"penalty must be 'l1', 'l2', 'elasticnet' or None, not {self.penalty!r}"
            )
        return PENALTIES[self.penalty]

    def _settings(self, alpha: float, l1_ratio: float) -> Settings:
        check_scalar(self.tol, "tol", Real, min_val=0)
        check_scalar(self.max_iter, "max_iter", Integral, min_val=0)
        if isinstance(self.solver, str) and self.solver not in (*SKLEARN_SOLVERS, *SOLVERS):
            names = ", ".join(map(repr, sorted({*SKLEARN_SOLVERS, *SOLVERS})))
            raise ValueError(f"solver must be one of {names}, not {self.solver!r}")
        return Settings(
            solver="auto" if self.solver in SKLEARN_SOLVERS else self.solver,
            max_iter=None if self.max_iter == DEFAULT_MAX_ITER else min(self.max_iter, 2**31 - 1),
            alpha=alpha,
            l1_ratio=l1_ratio,
            fit_intercept=self.fit_intercept,
            class_weight=self.class_weight,
            device=self.device,
        )

    def _prepare(self, data: Dataset, settings: Settings) -> tuple[Problem, Settings]:
        """The fit is as accurate as `fit`'s, or more where `tol` on the gradient needs that."""
        if data.weights is not None and not (data.weights % 1).any():
            settings = replace(settings, weight_kind="frequency")
        problem = data.problem(settings)
        # The gradient's square is at most the gap in the cost times a column's mean square.
        some = data.X[:: 1 + problem.n_rows // 256].astype(np.float64)
        tol = max(self.tol**2 / max((some * some).mean(0).max(), 1), 1e-22)
        is_tight = tol < tolerance(problem, settings).min()
        return problem, replace(settings, tol=tol) if is_tight else settings

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, np.ndarray, Dataset]:
        """The checked X, the class indices, and both as a dataset."""
        # scikit-learn would read the values under a mask.
        X = as_numbers(X, "X") if np.ma.is_masked(X) else X
        y = as_column(y, "y", len(y))[0] if np.ma.is_masked(y) else y
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=[np.float64, np.float32])
        check_classification_targets(y)
        classes, index = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(
                "This solver needs samples of at least 2 classes in the data, but the data "
                f"contains only one class: {classes[0]}"
            )
        weights = as_amounts(sample_weight, "sample_weight", len(y))
        if self.class_weight is not None:
            weights = np.ones(len(y)) if weights is None else weights
            with np.errstate(divide="ignore"):  # balancing a class that has no weight
                factors = compute_class_weight(
                    self.class_weight, classes=classes, y=y, sample_weight=weights
                )
            weights = np.where(weights == 0, 0, factors[index]) * weights
            if not (np.isfinite(weights).all() and weights.min() >= 0):
                raise ValueError("class_weight must be finite and not negative")
        if weights is not None and not (totals := np.bincount(index, weights)).all():
            raise ValueError(
                f"The weights of class {classes.tolist()[totals.argmin()]!r} are all zero, so its "
                "intercept would be infinite. Leave out its rows, or give them weight."
            )
        matrix, schema = read_features(X, Settings())
        if hasattr(self, "feature_names_in_"):
            row = pd.DataFrame(np.zeros((1, X.shape[1])), columns=self.feature_names_in_)
            schema = read_features(row, Settings())[1]
        self.classes_ = classes
        labels = Labels(index.astype(np.int32), classes, None)
        if len(classes) == 2:
            labels = replace(labels, y=index == 1, event=1)
        return X, index, Dataset(matrix, labels, schema, weights)

    def _fit_model(self, data: Dataset, settings: Settings, start: Any = None) -> Model:
        problem, settings = self._prepare(data, settings)
        is_tiny = problem.job.is_smooth and problem.n_rows * problem.n_columns <= TINY
        if is_tiny and settings.solver == "auto" and self.max_iter >= 100:
            settings = replace(settings, tol=min(settings.tol or 1, 1e-18))
        result = solve_problem(problem, settings, start)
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

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"device": name_of(self.device)}

    def __sklearn_clone__(self) -> Any:
        # A clone takes deep copies of the parameters, which a JAX device refuses.
        without = copy(self).set_params(device=None)
        return super(Estimator, without).__sklearn_clone__().set_params(device=self.device)

    def __sklearn_tags__(self) -> Any:
        # The parent's own tags describe the limits of its solvers.
        tags = super(linear_model.LogisticRegression, self).__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
