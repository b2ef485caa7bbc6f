"""A smooth function of one shift of the linear predictor, at many shifts for the price of a few."""

import numpy as np

ACCURACY = 1e-10
"""For a logistic mean. A cloglog's is then good to about 1e-7 at worst."""


def nodes_for(shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where to take the function, and the weights (shifts, nodes) that give it at each shift.

    Each stretch of width 2 gets Chebyshev's interpolant, if that has fewer nodes than shifts.
    """
    stretch, nodes, blocks = np.round(shifts / 2), [], []
    for key in np.unique(stretch):
        own, place = np.unique(shifts[stretch == key], return_inverse=True)
        middle, reach = (own[-1] + own[0]) / 2, (own[-1] - own[0]) / 2
        # The error falls at a rate that is set by the logistic function's poles, at ±πi.
        count = int(-np.log(ACCURACY) / np.arcsinh(np.pi / max(reach, 1e-4))) + 1
        if len(own) <= count:
            weights = np.eye(len(own))
        else:
            degrees, wanted = np.arange(count), np.arccos(np.clip((own - middle) / reach, -1, 1))
            angles = np.pi * (degrees + 0.5) / count
            own = middle + reach * np.cos(angles)
            weights = np.cos(np.outer(wanted, degrees))
            weights = weights @ np.linalg.inv(np.cos(np.outer(angles, degrees)))
        nodes.append(own)
        blocks.append(np.zeros((len(shifts), len(own))))
        blocks[-1][stretch == key] = weights[place]
    return np.concatenate(nodes), np.hstack(blocks)
