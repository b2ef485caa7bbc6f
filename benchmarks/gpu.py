"""The workloads for a GPU. Every contender finds its data already on the card."""

import functools
import subprocess
import sys
from functools import partial
from typing import Any

import numpy as np

from benchmarks.data import draw_labels, scaled
from benchmarks.problem import Answer, Problem, Run, stack_theta


@functools.cache
def has_card() -> bool:
    """Asked in another process, because JAX keeps most of the card's memory once it has looked."""
    command = [sys.executable, "-c", "import jax; jax.devices('gpu')"]
    return subprocess.run(command, capture_output=True).returncode == 0


def correlated(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    """Standard normal float32 columns with correlation 0.8^|i-j|."""
    lags = abs(np.arange(d) - np.arange(d)[:, None])
    root = np.linalg.cholesky(0.8**lags).astype(np.float32)
    return rng.standard_normal((n, d), np.float32) @ root.T


def tall(scale: float) -> Problem:
    rng = np.random.default_rng(0)
    X = correlated(rng, scaled(20_000_000, scale), 100)
    y = draw_labels(rng, X @ rng.normal(0, 0.2, 100).astype(np.float32) - 1)
    return Problem("binary", X, y.astype(np.float32), alpha=1.0, on_card=True)


def many(scale: float) -> Problem:
    rng = np.random.default_rng(0)
    k = scaled(1_000_000, scale, 20)
    X = rng.standard_normal((k, 200, 10), np.float32)
    y = draw_labels(rng, np.einsum("knd,kd->kn", X, rng.normal(0, 0.4, (k, 10)).astype(X.dtype)))
    return Problem("many", X, y.astype(bool), on_card=True)


def one_vs_all(scale: float) -> Problem:
    rng = np.random.default_rng(0)
    X = correlated(rng, scaled(1_000_000, scale, 2000), 512)
    eta = X @ rng.normal(0, 2 / np.sqrt(512), (512, 100)).astype(np.float32)
    y = (eta + rng.gumbel(size=eta.shape)).argmax(1)
    return Problem("ovr", X, y, alpha=1.0, on_card=True)


def some_models(theta: np.ndarray, p: Problem) -> Answer:
    """The reference optimum runs on the CPU, so it checks a spread of the models."""
    members = range(0, p.n_models, max(p.n_models // (500 if p.job == "many" else 4), 1))
    return Answer(theta[:: members.step], members)


def ours(p: Problem, **options: Any) -> Run:
    import jax

    import jaxlogreg as jlr

    X, y = jax.block_until_ready(jax.device_put((p.X, p.y)))
    fit = jlr.fit_many if p.job == "many" else jlr.fit
    return Run(
        partial(fit, X, y, alpha=p.alpha, multiclass="ovr", **options),
        lambda model: some_models(stack_theta(model.intercept, model.coef), p),
    )


def _tensors(p: Problem) -> tuple[Any, Any]:
    import torch

    return torch.as_tensor(p.X, device="cuda"), torch.as_tensor(p.y, device="cuda")


def torch_lbfgs(p: Problem, s: Any) -> Run:
    """One-vs-all is one optimisation over all classes, so that they share each product."""
    import torch

    given, y = _tensors(p)
    events = torch.arange(p.n_models, device="cuda") if p.job == "ovr" else 1

    def call() -> np.ndarray:
        X = given.double() if s.to_float64 else given
        targets = (y[:, None] == events).to(X.dtype)
        theta = X.new_zeros((1 + X.shape[1], p.n_models), requires_grad=True)
        optimiser = torch.optim.LBFGS(
            [theta],
            max_iter=10_000,
            tolerance_grad=s.tol,
            tolerance_change=torch.finfo(X.dtype).eps * 1e-3,
            history_size=20,
            line_search_fn="strong_wolfe",
        )

        def cost() -> Any:
            optimiser.zero_grad()
            loss = torch.nn.functional.binary_cross_entropy_with_logits(
                X @ theta[1:] + theta[0], targets, reduction="sum"
            )
            value = (loss + p.alpha / 2 * theta[1:].square().sum()) / len(X)
            value.backward()
            return value

        optimiser.step(cost)
        return theta.detach().cpu().numpy().T

    return Run(call, lambda theta: some_models(theta, p))


def scikit_learn(solver: str, p: Problem, s: Any) -> Run:
    import sklearn
    from sklearn.linear_model import LogisticRegression

    X, y = _tensors(p)

    def call() -> np.ndarray:
        model = LogisticRegression(alpha=p.alpha, solver=solver, tol=s.tol, max_iter=10_000)
        with sklearn.config_context(array_api_dispatch=True):
            model.fit(X.double() if s.to_float64 else X, y)
        return stack_theta(model.intercept_.cpu().numpy(), model.coef_.cpu().numpy())

    return Run(call, lambda theta: some_models(theta, p))
