"""Plain NumPy versions of the mathematics, and simulated data. Nothing here uses jaxlogreg."""

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp, softmax

SOLVERS = ["auto", "gd", "newton", "cg", "newton-cg", "bfgs", "lbfgs"]


def simulate(n_rows=200, n_columns=3, seed=0, n_classes=2, intercept=-0.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    if n_classes == 2:
        eta = intercept + X @ rng.normal(size=n_columns) / max(n_columns, 1) ** 0.5
        return X, (rng.random(n_rows) < expit(eta)).astype(int)
    eta = X @ rng.normal(size=(n_columns, n_classes)) / n_columns**0.5
    return X, (eta + rng.gumbel(size=eta.shape)).argmax(1)


def with_ones(X):
    X = X.toarray() if sparse.issparse(X) else np.asarray(X, float)
    return np.column_stack([np.ones(len(X)), X])


def derivatives(theta, X, y, alpha=0.0, weights=1.0, offset=0.0):
    """The summed cost, gradient and Hessian of a binary model."""
    Z, ridge = with_ones(X), alpha * (np.arange(len(theta)) > 0)
    eta = Z @ theta + offset
    cost = np.sum(weights * (np.logaddexp(0, eta) - y * eta)) + ridge @ theta**2 / 2
    gradient = Z.T @ (weights * (expit(eta) - y)) + ridge * theta
    hessian = (Z.T * (weights * expit(eta) * expit(-eta))) @ Z + np.diag(ridge)
    return cost, gradient, hessian


def optimum(X, y, **options):
    """Iteratively reweighted least squares, as R's glm does it."""
    theta = np.zeros(X.shape[1] + 1)
    for _ in range(30):
        _, gradient, hessian = derivatives(theta, X, y, **options)
        theta -= np.linalg.solve(hessian, gradient)
    return theta


def assert_at_optimum(theta, X, y, **options):
    """The documented accuracy: cost within 1e-8, coefficients within 0.001 standard errors."""
    cost, gradient, hessian = derivatives(theta, X, y, **options)
    step = np.linalg.solve(hessian, gradient)
    assert gradient @ step / 2 <= 1e-8 * cost
    assert (abs(step) <= 1e-3 * np.sqrt(np.diag(np.linalg.inv(hessian)))).all()


def loss_gradient(theta, X, y, weights=1.0, offset=0.0):
    """The summed loss and its gradient, for a binary or a softmax theta."""
    eta = X @ theta[..., 1:].T + theta[..., 0] + offset
    if theta.ndim == 1:
        losses, residual = np.logaddexp(0, eta) - y * eta, expit(eta) - y
    else:
        marks = np.eye(len(theta))[y]
        losses, residual = logsumexp(eta, 1) - (marks * eta).sum(1), (softmax(eta, 1) - marks).T
    residual = residual * weights
    gradient = np.concatenate([residual.sum(-1, keepdims=True), residual @ X], -1)
    return np.sum(weights * losses), gradient
