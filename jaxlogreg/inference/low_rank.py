"""The delta method for thousands of gradients that are alike but for one entry each.

The levels of a category differ only in their own entry and in a smooth function of their
coefficient. A few directions then span the rest, which spares a product of two square matrices.
"""

import numpy as np

from jaxlogreg.inference.covariance import Covariance
from jaxlogreg.rows.threads import Arithmetic

RANK = 64
WORTH_FROM = 24 * RANK
N_PROBES = 4
TOLERANCE = 1e-9
"""A gradient of which the directions leave a larger share goes the plain way."""


def variances(covariance: Covariance, gradients: np.ndarray, own: np.ndarray) -> np.ndarray:
    """As `Covariance.of_gradients`. `own` (Q,) is the place of each gradient's odd entry."""
    if len(gradients) > 1 or gradients.shape[2] > 1 or min(gradients.shape[1::2]) < WORTH_FROM:
        return covariance.of_gradients(gradients)
    matrix, rest, rows = covariance.flat[0], covariance.centred(gradients)[0], np.arange(len(own))
    entries = gradients[0, rows, 0, own]
    rest[rows, own] -= entries
    rest[is_unknown := ~np.isfinite(rest.sum(1))] = 0
    unit = np.sqrt(abs(matrix.diagonal()))
    rest *= unit
    sizes, generator = np.sqrt(np.einsum("qp,qp->q", rest, rest)), np.random.default_rng(0)
    mixes = generator.normal(size=(RANK, len(own))) / np.where(sizes > 0, sizes, 1)
    with Arithmetic():  # BLAS's threads slow a narrow factorisation down
        basis = np.linalg.qr((mixes @ rest).T)[0]
    probes = generator.normal(size=(len(unit), N_PROBES))
    shares, left = np.split(
        rest @ np.hstack([basis, probes - basis @ (basis.T @ probes)]), [RANK], 1
    )
    basis /= np.where(unit > 0, unit, np.inf)[:, None]
    across = matrix @ basis
    found = (shares * (shares @ (basis.T @ across) + 2 * entries[:, None] * across[own])).sum(1)
    found += entries**2 * matrix[own, own]
    is_plain = is_unknown | (abs(left).max(1) > TOLERANCE * sizes) | ~(found > 0)
    if is_plain.any():
        found[is_plain] = covariance.of_gradients(gradients[:, is_plain])[0]
    return found[None]
