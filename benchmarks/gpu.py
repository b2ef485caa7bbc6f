"""Times fits on a GPU beside PyTorch and scikit-learn. All find their data already on the card."""

import argparse
import math
import os
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.turns import in_fresh_process, in_turns, parse

ACCURACY = 1e-8
BLOCK_ELEMENTS = 2**28
CHECKED_CLASSES = 4


class Job(NamedTuple):
    """X is (n, d), or a stack (k, n, d). With several `n_classes`, one-vs-all."""

    X: torch.Tensor
    y: torch.Tensor
    alpha: float
    n_classes: int = 1

    def targets(self, dtype: torch.dtype) -> torch.Tensor:
        """(models, n)."""
        if self.n_classes == 1:
            return self.y.reshape(-1, self.y.shape[-1]).to(dtype)
        return (self.y == torch.arange(self.n_classes, device=self.y.device)[:, None]).to(dtype)


def correlated(n: int, d: int) -> torch.Tensor:
    """Standard normal float32 columns with correlation 0.8^|i-j|."""
    lags = abs(torch.arange(d) - torch.arange(d)[:, None])
    return torch.randn(n, d) @ torch.linalg.cholesky(0.8**lags).T


def tall(n: int, d: int) -> Job:
    X = correlated(n, d)
    return Job(X, torch.bernoulli(torch.sigmoid(X @ (0.2 * torch.randn(d)) - 1)), 1.0)


def many(k: int, n: int, d: int) -> Job:
    X = torch.randn(k, n, d)
    return Job(X, torch.rand(k, n) < torch.sigmoid(X @ (0.4 * torch.randn(k, d, 1)))[..., 0], 0.0)


def one_vs_all(n: int, d: int, n_classes: int) -> Job:
    X = correlated(n, d)
    eta = X @ torch.randn(d, n_classes) * 2 / d**0.5
    return Job(X, torch.multinomial(eta.softmax(1), 1)[:, 0], 1.0, n_classes)


def derivatives(X: torch.Tensor, y: torch.Tensor, theta: torch.Tensor, alpha: float) -> tuple:
    """The summed cost, its gradient and its Hessian, for a stack X and in the dtype of `theta`."""
    ridge = torch.full_like(theta[0], alpha)
    ridge[0] = 0
    cost, gradient, hessian = (ridge * theta**2).sum(1) / 2, ridge * theta, ridge.diag()
    step = max(BLOCK_ELEMENTS // X[:, 0].numel(), 256)
    for rows, labels in zip(X.split(step, 1), y.split(step, 1), strict=True):
        Z = torch.nn.functional.pad(rows.to(theta.dtype), (1, 0), value=1.0)
        eta = (Z @ theta[..., None])[..., 0]
        p = eta.sigmoid()
        cost = cost + (torch.logaddexp(eta, eta.new_zeros(())) - labels * eta).sum(1)
        gradient = gradient + ((p - labels)[:, None] @ Z)[:, 0]
        hessian = hessian + Z.mT @ (Z * (p * (1 - p))[..., None])
    return cost, gradient, hessian


def newton_step(gradient: torch.Tensor, hessian: torch.Tensor) -> torch.Tensor:
    return torch.linalg.solve_ex(hessian, gradient[..., None])[0][..., 0]


def gap(job: Job, theta: np.ndarray) -> float:
    """The worst relative distance of a cost from its optimum, by Newton's decrement in float64."""
    found, y = torch.tensor(theta, dtype=torch.float64), job.targets(torch.float32)
    X, gaps = job.X.reshape(-1, *job.X.shape[-2:]), []
    if job.n_classes > 1:
        parts = [(X, slice(k, k + 1)) for k in range(0, len(y), len(y) // CHECKED_CLASSES or 1)]
    else:
        parts = [(X[k : k + 2**16], slice(k, k + 2**16)) for k in range(0, len(X), 2**16)]
    for rows, models in parts:
        cost, gradient, hessian = derivatives(rows, y[models], found[models], job.alpha)
        gaps.append(((gradient * newton_step(gradient, hessian)).sum(1) / 2 / cost).abs().max())
    return torch.stack(gaps).max().item()


def ours(job: Job) -> np.ndarray:
    import jaxlogreg as jlr

    fit = jlr.fit_many if job.X.ndim == 3 else jlr.fit
    theta = fit(job.X, job.y, alpha=job.alpha, multiclass="ovr").theta
    return theta.reshape(-1, theta.shape[-1])


def torch_newton(job: Job, dtype: torch.dtype, tol: float) -> np.ndarray:
    """With derivatives by hand, and no line search or check."""
    X, y = job.X.reshape(-1, *job.X.shape[-2:]), job.targets(dtype)
    theta = torch.zeros(len(X), 1 + X.shape[2], dtype=dtype)
    for _ in range(25):
        cost, gradient, hessian = derivatives(X, y, theta, job.alpha)
        theta -= (step := newton_step(gradient, hessian))
        if ((gradient * step).sum(1) / cost).max() < tol:
            break
    return theta.cpu().numpy()


def torch_lbfgs(job: Job, dtype: torch.dtype, tol: float) -> np.ndarray:
    """One-vs-all is one optimisation over all classes, so that they share each product."""
    X, targets = job.X.to(dtype), job.targets(dtype).T.contiguous()
    theta = X.new_zeros((1 + X.shape[1], job.n_classes), requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [theta],
        max_iter=1000,
        tolerance_grad=tol,
        tolerance_change=torch.finfo(dtype).eps * 1e-3,
        history_size=20,
        line_search_fn="strong_wolfe",
    )

    def cost() -> torch.Tensor:
        optimiser.zero_grad()
        loss = torch.nn.functional.binary_cross_entropy_with_logits(
            X @ theta[1:] + theta[0], targets, reduction="sum"
        )
        value = (loss + job.alpha / 2 * theta[1:].square().sum()) / len(X)
        value.backward()
        return value

    optimiser.step(cost)
    return theta.detach().cpu().numpy().T


def scikit_learn(solver: str, job: Job, dtype: torch.dtype, tol: float) -> np.ndarray:
    import sklearn
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(alpha=job.alpha, solver=solver, tol=tol, max_iter=1000)
    with sklearn.config_context(array_api_dispatch=True), torch.device("cpu"):
        model.fit(job.X.to(dtype), job.y)
    return torch.hstack([model.intercept_[:, None], model.coef_]).cpu().numpy()


PEERS = {
    "PyTorch, Newton by hand": torch_newton,
    "PyTorch L-BFGS": torch_lbfgs,
    "scikit-learn `lbfgs`": partial(scikit_learn, "lbfgs"),
    "scikit-learn `newton-cg`": partial(scikit_learn, "newton-cg"),
}
WORKLOADS = {
    "gpu-tall": (tall, (20_000_000, 100), (300, 3), list(PEERS)),
    "gpu-many": (many, (1_000_000, 200, 10), (5, 100, 3), ["PyTorch, Newton by hand"]),
    "gpu-ovr": (one_vs_all, (1_000_000, 512, 100), (300, 3, 3), ["PyTorch L-BFGS"]),
}


def seconds(call: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def accurate_settings(job: Job, peer: Callable[..., np.ndarray]) -> Iterator[partial]:
    """In each precision, the loosest tolerance that passes."""
    for dtype in (torch.float32, torch.float64):
        gaps = [math.inf] * 3
        for digits in range(2, 13):
            call = partial(peer, job, dtype, 10.0**-digits)
            gaps.append(gap(job, call()))
            if gaps[-1] <= ACCURACY:
                yield call
            if gaps[-1] <= ACCURACY or gaps[-1] > gaps[-4] / 2:
                break


def measure(name: str, rounds: int, n_sides: int) -> str:
    make, shape, tiny, peers = WORKLOADS[name]
    warnings.simplefilter("ignore")  # the check judges convergence, not the contender
    torch.set_default_device("cuda")
    torch.manual_seed(0)
    ours(make(*tiny))
    job = make(*shape)
    first, found = seconds(partial(ours, job)), gap(job, ours(job))
    if not found <= ACCURACY:
        raise SystemExit(f"{name}: the cost is {found:.1e} above its optimum")
    rivals = [
        (title, call)
        for title in peers * (n_sides - 1)
        for call in accurate_settings(job, PEERS[title])
    ]
    torch.cuda.empty_cache()
    calls = [partial(ours, job), *(call for _, call in rivals)]
    warm, *theirs = in_turns([partial(seconds, call) for call in calls], rounds)
    lines = [f"{name}: first call {first:.3g} s, warm {warm:.3g} s, gap {found:.0e}"]
    for (title, call), own in zip(rivals, theirs, strict=True):
        dtype, tol = call.args[-2:]
        ratios = f"{own / first:.2g}× and {own / warm:.2g}×"
        lines.append(f"  {title}, {dtype}, tol {tol:.0e}: {own:.3g} s; {ratios}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    options = parse(parser, list(WORKLOADS))
    # JAX must leave memory for the others, and scikit-learn takes tensors only with the second.
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", SCIPY_ARRAY_API="1")
    for name in options.jobs:
        print(in_fresh_process(measure, name, options.rounds, options.n_sides), flush=True)


if __name__ == "__main__":
    main()
