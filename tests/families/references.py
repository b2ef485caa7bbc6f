"""The new row losses in plain NumPy, and their optima by SciPy."""

import numpy as np
from scipy import optimize, special

rng = np.random.default_rng(1)
X = rng.normal(size=(240, 3))
WEIGHTS, OFFSET = rng.uniform(0.5, 2, 240), rng.normal(0, 0.4, 240)
LATENT = X @ [0.9, -0.6, 0] + rng.logistic(size=240)
LABELS = {"probit": 1 * (LATENT > 0.3), "cloglog": 1 * (LATENT > 0.3)}
LABELS["ordinal"] = np.digitize(LATENT, [-1, 0.2, 1.5])


def probabilities(family, theta, X, offset=0.0):
    first, eta = theta[: -X.shape[1]], X @ theta[-X.shape[1] :] + offset
    if family == "ordinal":
        return np.diff(special.expit(first - eta[:, None]), prepend=0, append=1)
    event = special.ndtr(first + eta) if family == "probit" else -np.expm1(-np.exp(first + eta))
    return np.column_stack([1 - event, event])


def losses(family, theta, X, y, offset=0.0):
    return -np.log(probabilities(family, theta, X, offset)[np.arange(len(y)), y])


def slopes(function, theta, step=1e-5):
    """By central differences, along the last axis of the result."""
    moves = step * np.eye(len(theta))
    return np.stack([function(theta + h) - function(theta - h) for h in moves], -1) / (2 * step)


def root_of_slopes(cost, near):
    return optimize.root(lambda theta: slopes(cost, theta), near, tol=1e-9).x


def optimum(family, alpha=0.0, weights=1.0, offset=0.0):
    def cost(theta):
        loss = (weights * losses(family, theta, X, LABELS[family], offset)).sum()
        return loss + alpha / 2 * theta[-3:] @ theta[-3:]

    return root_of_slopes(cost, np.r_[[-1, 0.2, 1.5] if family == "ordinal" else 0, 0.5, -0.4, 0])
