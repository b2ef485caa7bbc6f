"""The likelihoods with groups by brute force, and data for them."""

import itertools

import numpy as np
import pandas as pd
from scipy import special


def simulate(seed, n_groups=30, sizes=(2, 9), sd=1.0):
    rng = np.random.default_rng(seed)
    g = rng.permutation(np.arange(n_groups).repeat(rng.integers(*sizes, n_groups)))
    x, z, o = rng.normal(size=(3, len(g)))
    latent = 0.8 * x - 0.5 * z + sd * rng.normal(size=n_groups)[g] + rng.logistic(size=len(g))
    h, k = rng.integers([[4], [3]], size=(2, len(g)))
    return pd.DataFrame({"y": 1 * (latent > 0), "x": x, "z": z, "o": o, "g": g, "h": h, "k": k})


def conditional_losses(frame, coef):
    """By stratum, over every way to choose its events."""
    eta, losses = frame[["x", "z"]].to_numpy() @ coef + frame.o.to_numpy(), []
    for rows in frame.groupby("g").indices.values():
        y = frame.y.to_numpy()[rows]
        choices = [sum(own) for own in itertools.combinations(eta[rows], y.sum())]
        losses.append(special.logsumexp(choices) - eta[rows] @ y)
    return np.array(losses)


def marginal_losses(frame, theta, log_cdf=special.log_expit):
    """By group, on a fine grid of effects. `theta` ends with their standard deviation."""
    grid = np.linspace(-8, 8, 1601)
    eta = theta[0] + frame[["x", "z"]].to_numpy() @ theta[1:3]
    logs = log_cdf((2 * frame[["y"]].to_numpy() - 1) * (eta[:, None] + theta[3] * grid))
    by_group = pd.get_dummies(frame.g).to_numpy(float).T @ logs - grid**2 / 2
    return special.logsumexp(-(grid**2) / 2) - special.logsumexp(by_group, 1)
