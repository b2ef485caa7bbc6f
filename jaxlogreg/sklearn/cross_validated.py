"""`LogisticRegressionCV`."""

import inspect
from copy import copy
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import sklearn
from sklearn import linear_model
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, check_scalar  # both are documented as public
from sklearn.utils.metadata_routing import process_routing

from jaxlogreg.engine.absent import NEVER
from jaxlogreg.families import family_for
from jaxlogreg.fitting.folds import FoldPaths
from jaxlogreg.fitting.scoring import held_out_scores
from jaxlogreg.inputs.dataset import Dataset
from jaxlogreg.inputs.folds import from_pairs
from jaxlogreg.results.export import fitted_estimator
from jaxlogreg.sklearn.base import (
    DEFAULT_MAX_ITER,
    UNSET,
    ConvergenceWarning,
    Estimator,
    is_default,
)

FAST_SCORERS = {
    None: ("accuracy", 1),
    "warn": ("accuracy", 1),
    "accuracy": ("accuracy", 1),
    "neg_log_loss": ("log_loss", -1),
    "roc_auc": ("auc", 1),
}


def _with_labels(scorer: Any, classes: np.ndarray) -> Any:
    """A scorer that is told of all classes, which a fold may lack, if its metric takes `labels`.

    No public name leads from a scorer to its metric. Without these two it is used as it is.
    """
    metric, given = getattr(scorer, "_score_func", None), getattr(scorer, "_kwargs", None)
    if metric is None or given is None or "labels" not in inspect.signature(metric).parameters:
        return scorer
    scorer = copy(scorer)
    scorer._kwargs = {"labels": classes, **given}
    return scorer


class LogisticRegressionCV(Estimator, linear_model.LogisticRegressionCV):
    """scikit-learn's `LogisticRegressionCV`, fitted by jaxlogreg. `model_` is the refitted `Model`.

    Give the penalties as `Cs` or as `alphas`. As in scikit-learn, and unlike in `fit_cv`, every
    fold takes them as they are, and counts the same in the mean score.
    """

    def __init__(
        self,
        *,
        Cs: Any = 10,
        alphas: Any = 10,
        l1_ratios: Any = (0.0,),
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str | None = UNSET,
        scoring: Any = None,
        solver: Any = "auto",
        tol: float = 1e-4,
        max_iter: int = DEFAULT_MAX_ITER,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool = False,
        device: Any = None,
    ) -> None:
        self.Cs = Cs
        self.alphas = alphas
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes
        self.device = device

    # Properties, because the parent's are.
    @property
    def C_(self) -> Any:
        return self._C

    @property
    def Cs_(self) -> np.ndarray:
        return self._Cs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        alphas, Cs = self._grid()
        candidates = [self._settings(1.0, l1_ratio) for l1_ratio in self._l1_ratios()]
        X, y, data = self._read(X, y, sample_weight)
        split_params, score_params = self._route(data, params)
        folds = from_pairs(
            check_cv(self.cv, y, classifier=True).split(X, y, **split_params), len(y)
        )

        n_outputs = 1 if len(self.classes_) == 2 else len(self.classes_)
        grid = (len(folds), len(candidates), len(alphas))
        thetas = np.empty((*grid, n_outputs, 1 + X.shape[1]))
        self.scores_, self.n_iter_ = np.empty(grid), np.empty(grid, np.int32)
        for ratio, settings in enumerate(candidates):
            paths = FoldPaths(data, *self._prepare(data, settings), folds, alphas, False)
            for index, result in paths.solve(ConvergenceWarning):
                thetas[index, ratio], self.n_iter_[index, ratio] = result.theta, result.n_iter
                self.scores_[index, ratio] = self._score_fold(
                    X, y, data, folds[index].test, result.theta, score_params
                )
        self.alphas_, self._Cs = alphas, Cs
        self.l1_ratios_ = np.array([settings.l1_ratio for settings in candidates], float)

        step, place = self._best()
        self.alpha_, self._C = float(alphas[step].mean()), float(Cs[step].mean())
        self.l1_ratio_ = float(self.l1_ratios_[place].mean())
        if self.refit:
            self.model_ = self._fit_model(data, replace(candidates[place[0]], alpha=self.alpha_))
            self._keep(self.model_.theta, X.dtype)
        else:
            self.__dict__.pop("model_", None)
            best = thetas[np.arange(len(folds)), place, step]
            has_class = abs(best[..., :1]) < -NEVER
            self._keep(best.mean(0, where=has_class | ~has_class.any(0)), X.dtype)
            if is_default(self.Cs, 10):
                self._C = 1 / self.alpha_ if self.alpha_ else np.inf
            else:
                self.alpha_ = 1 / self._C
        self.coefs_paths_ = np.roll(thetas, -1, -1) if self.fit_intercept else thetas[..., 1:]
        if self.use_legacy_attributes is True:
            self._use_legacy_shapes()
        return self

    def _grid(self) -> tuple[np.ndarray, np.ndarray]:
        """The alphas and the Cs."""
        if not is_default(self.Cs, 10) and not is_default(self.alphas, 10):
            raise ValueError("You must set either 'alphas' or 'Cs', but not both.")
        name = "alphas" if is_default(self.Cs, 10) else "Cs"
        given = getattr(self, name)
        if isinstance(given, Integral):
            Cs = np.logspace(-4, 4, check_scalar(given, name, Integral, min_val=1))
            return 1 / Cs, Cs
        values = np.asarray(given, np.float64)
        with np.errstate(divide="ignore"):
            alphas, Cs = (1 / values, values) if name == "Cs" else (values, 1 / values)
        if values.ndim != 1 or not len(values) or not (np.isfinite(alphas) & (values >= 0)).all():
            raise ValueError(f"{name} must be a count or positive numbers, not {given!r}")
        return alphas, Cs

    def _has_l1_ratios(self) -> bool:
        return self.l1_ratios is not None and not isinstance(self.l1_ratios, str)

    def _l1_ratios(self) -> list[float]:
        fixed = self._fixed_l1_ratio()
        if self.penalty is None:
            raise ValueError("penalty=None leaves nothing to cross-validate")
        if fixed is not None or not (self._has_l1_ratios() or self.penalty == "elasticnet"):
            return [fixed or 0.0]
        if np.ndim(self.l1_ratios) != 1 or not len(self.l1_ratios):
            raise ValueError(f"l1_ratios must be numbers between 0 and 1, not {self.l1_ratios!r}")
        return list(self.l1_ratios)

    def _route(self, data: Dataset, params: dict[str, Any]) -> tuple[Any, Any]:
        """The keywords for the splitter, and those for the scorer."""
        weights = data.weights
        if sklearn.get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", sample_weight=weights, **params)
            return routed.splitter.split, routed.scorer.score
        if params:
            raise ValueError(f"Passing {sorted(params)} to fit needs enable_metadata_routing=True")
        if weights is None or np.isscalar(weights):  # one weight for all rows changes no score
            return {}, {}
        return {}, {"sample_weight": np.asarray(weights, np.float64)}

    def _score_fold(
        self, X: Any, y: np.ndarray, data: Dataset, rows: np.ndarray, thetas: Any, params: Any
    ) -> np.ndarray:
        params = {
            name: _safe_indexing(own, rows) if np.shape(own)[:1] == y.shape else own
            for name, own in params.items()
        }
        weights = params.get("sample_weight")
        is_named = self.scoring is None or isinstance(self.scoring, str)
        if is_named and self.scoring in FAST_SCORERS and params.keys() <= {"sample_weight"}:
            scoring, sign = FAST_SCORERS[self.scoring]
            weights = np.ones(len(rows)) if weights is None else np.asarray(weights, np.float64)
            if scoring == "log_loss" and len(self.classes_) > 2:  # as in `fit_cv`
                weights = weights * (thetas[0, :, 0] > NEVER)[y[rows]]
            if abs(thetas[0, :, 0]).max() >= -NEVER and len(self.classes_) == 2:
                return np.full(len(thetas), np.nan)
            return sign * held_out_scores(
                data, rows, weights, thetas, scoring, family_for(len(self.classes_))
            )
        classes, X, y = np.arange(len(self.classes_)), X[rows], y[rows]
        scorer = _with_labels(
            get_scorer("accuracy" if self.scoring in (None, "warn") else self.scoring), classes
        )
        return np.array([scorer(fitted_estimator(own, classes), X, y, **params) for own in thetas])

    def _best(self) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the best alpha and l1_ratio: overall, or without a refit for each fold."""
        scores = self.scores_.swapaxes(1, 2)
        scored = ~np.isnan(scores).all((1, 2))
        if not scored.any():
            raise ValueError("No fold can be scored: each needs rows of at least two classes")
        overall = scores[scored].sum(0)
        scores = overall[None] if self.refit else np.where(scored[:, None, None], scores, overall)
        flat = np.nan_to_num(scores, nan=-np.inf).reshape(len(scores), -1)
        return np.divmod(flat.argmax(1), scores.shape[2])

    def _use_legacy_shapes(self) -> None:
        """Dictionaries by class, with an axis for l1_ratios only where the user gave some."""
        labels = self.classes_[-len(self.coef_) :]

        def legacy(values: np.ndarray) -> np.ndarray:
            return values.swapaxes(1, 2) if self._has_l1_ratios() else values[:, 0]

        paths = np.moveaxis(self.coefs_paths_, 3, 0)
        self.coefs_paths_ = dict(zip(labels, map(legacy, paths), strict=True))  # type: ignore[assignment]
        self.scores_ = {label: legacy(self.scores_) for label in labels}  # type: ignore[assignment]
        self.n_iter_ = legacy(self.n_iter_)[None]
        for name in ("alpha_", "_C", "l1_ratio_"):
            setattr(self, name, np.full(len(labels), getattr(self, name)))
