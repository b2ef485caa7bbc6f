"""How much each term moves the log-odds of the training rows, whatever its units and coding."""

from typing import Any

import numpy as np

from jaxlogreg.inference.fitted import term_columns
from jaxlogreg.inference.labels import readable_labels
from jaxlogreg.inference.training import training_data
from jaxlogreg.inference.variables import TrainingVariables, absorbed_variables, variable_uses
from jaxlogreg.inputs.arrays import is_sparse

MOST_ENTRIES = 2**23


def some_rows(model: Any) -> Any:
    """Of the training rows' X, or None if the model does not hold it."""
    X = getattr(model.data, "X", None)
    if X is None or len(X.shape) != 2:
        return None
    kept = MOST_ENTRIES / max(X.size, 1)  # A sparse matrix's size counts its entries.
    return X if kept >= 1 else X[np.random.default_rng(0).random(X.shape[0]) < kept]


def spread(X: Any) -> np.ndarray:
    """Each column's standard deviation."""
    X = X.astype(np.float64)
    if not is_sparse(X):
        return X.std(0)
    return np.sqrt(np.maximum(X.multiply(X).mean(0) - X.mean(0) ** 2, 0))


def round_steps(X: Any) -> np.ndarray:
    """A power of ten near each column's spread: per dollar, every odds ratio would look like 1."""
    # A level's slope in an interaction keeps its variable's unit, however rare the level is.
    X = X.astype(np.float64)
    sizes = spread(X) * np.sqrt(X.shape[0] / np.maximum((X != 0).sum(0), 1))
    is_flag = abs((X.multiply(X) if is_sparse(X) else X * X) - X).sum(0) == 0
    return 10.0 ** np.round(np.log10(np.where(is_flag | ~(sizes > 0), 1, sizes)))


def by_term(path: Any, X: Any) -> tuple[list[str], np.ndarray]:
    """Each term's name, and for each model the standard deviation of its part of the log-odds.

    A term of one column keeps its coefficient's sign.
    """
    labels = readable_labels(path)[1:]
    terms, coef = [list(own) for own in term_columns(path.schema).values() if own], path.coef
    names = [labels[own[0]].text for own in terms]
    sizes = (coef * spread(X))[:, [own[0] for own in terms]]
    for index, columns in enumerate(terms):
        if len(columns) > 1:
            part = X[:, columns]
            names[index] = labels[columns[0]].term
            sizes[:, index] = [(part @ own).std() for own in coef[:, columns]]
    return names, sizes


def basis_columns(model: Any) -> set[int]:
    """Those of splines and polynomials, whose coefficients mean nothing alone."""
    if (encoder := model.schema.encoder) is None:
        return set()
    is_basis = [own.levels is None and len(own.names(True)) > 1 for own in encoder.factors]
    found = set()
    for term in encoder.structure:
        if any(is_basis[index] for index, _ in term):
            name = ":".join(encoder.factors[index].expression.source for index, _ in term)
            found.update(encoder.terms.get(name, ()))
    return found


def curve_points(model: Any, basis: set[int], data: Any) -> dict[str, tuple[int, list[float]]]:
    """For each curved number that is in no interaction: its first column, its median, and then its
    10th and 90th percentiles where they differ from that."""
    uses, found = variable_uses(model.schema), {}
    if not basis or (model.data is None and data is None):
        return {}
    variables = TrainingVariables(model.schema, training_data(model, data))
    for name in uses.keys() - absorbed_variables(model.schema):
        own = uses[name]
        others = {column for key, other in uses.items() if key != name for column in other.all}
        if variables.levels[name] is None and basis & set(own.all) and not others & set(own.all):
            values = variables.values(name)[variables.training.weights > 0].astype(np.float64)
            values = values[~np.isnan(values)]
            points = np.quantile(values, [0.5, 0.1, 0.9], method="nearest")
            # As few digits as tell the points apart.
            digits = 1 - int(np.floor(np.log10(np.ptp(points) or 1)))
            rounded = points.round(digits).clip(values.min(), values.max())
            found[name] = min(own.all), list(dict.fromkeys((rounded + 0.0).tolist()))
    return found
