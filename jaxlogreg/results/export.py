"""A model as a plain scikit-learn estimator, which serves predictions without JAX."""

from typing import Any

import numpy as np
lazy from sklearn.linear_model import LogisticRegression
lazy from sklearn.multiclass import OneVsRestClassifier
lazy from sklearn.preprocessing import LabelBinarizer

from jaxlogreg.extras import import_extra


def to_sklearn(model: Any) -> Any:
    """A fitted estimator with the predictions of `model`, whose features must be plain numbers.

    It is a `LogisticRegression`, or for one-vs-all a `OneVsRestClassifier` of them. Its classes
    are sorted, as scikit-learn's always are. Only the predictions carry over, not the options.
    """
    import_extra("sklearn", "to_sklearn")
    schema, encoder = model.schema, model.schema.encoder
    if model.family.kind not in ("binary", "softmax", "one-vs-all") or schema.grouping:
        raise ValueError("scikit-learn's estimator is a plain logit, which this model is not")
    if schema.has_offset or (encoder is not None and encoder.offsets):
        raise ValueError("The model has an offset, which scikit-learn's estimators cannot take")
    if encoder and (tuple(encoder.variables) != schema.feature_names or encoder.has_handling):
        raise ValueError(
            "The model encodes or transforms its columns, which a plain estimator cannot do. "
            "Fit it on numeric columns."
        )
    names = None if encoder is None else np.array(schema.feature_names, dtype=object)
    order = np.argsort(model.classes)
    classes, n_iter = model.classes[order], model.n_iter
    if model.is_binary:
        sign = 1 if model.event_index == order[1] else -1
        return fitted_estimator(sign * model.theta[None], classes, names, n_iter)
    if model.family.n_fits == 1:
        return fitted_estimator(model.theta[order], classes, names, n_iter)

    whole = OneVsRestClassifier(LogisticRegression())
    whole.estimators_ = [
        fitted_estimator(theta[None], np.arange(2), names, n_iter) for theta in model.theta[order]
    ]
    whole.label_binarizer_ = LabelBinarizer(sparse_output=True).fit(classes)
    return _describe_input(whole, classes, schema.n_columns, names)


def fitted_estimator(
    theta: np.ndarray, classes: np.ndarray, names: np.ndarray | None = None, n_iter: int = 0
) -> Any:
    """scikit-learn's `LogisticRegression` with these rows of `[intercept, *coef]`."""
    estimator = LogisticRegression()
    estimator.coef_, estimator.intercept_ = theta[:, 1:].copy(), theta[:, 0].copy()
    estimator.n_iter_ = np.array([n_iter], np.int32)
    return _describe_input(estimator, classes, theta.shape[1] - 1, names)


def _describe_input(
    estimator: Any, classes: np.ndarray, n_columns: int, names: np.ndarray | None
) -> Any:
    estimator.classes_, estimator.n_features_in_ = classes, n_columns
    if names is not None:
        estimator.feature_names_in_ = names
    return estimator
