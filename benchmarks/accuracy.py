"""Judges an answer, ours or a peer's, against the reference optimum."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks import reference
from benchmarks.problem import Answer, Problem

COST_LIMIT = 1e-8
PATH_LIMIT = 1e-6  # also for the validation loss of a chosen alpha
STD_ERROR_LIMIT = 1e-3
SCAN_STRIDE = 100


class Verdict(NamedTuple):
    gap: float  # the worst relative distance of a model's cost from its optimum
    fault: str  # empty where the answer is accurate


@np.errstate(invalid="ignore")  # a NaN in an answer is a verdict, not a warning
def judge(problem: Problem, answer: Answer, known: dict[str, Any]) -> Verdict:
    """`known` keeps the optima found so far for this problem, as plain JSON values."""
    members = answer.members or range(problem.n_models)
    theta = answer.theta
    if answer.eta is not None:
        theta = [reference.theta_from_predictor(problem.X, np.asarray(answer.eta, float))]
    theta = np.asarray(theta, float)
    if problem.job == "softmax":
        theta = theta.T[None]
    if len(theta) != len(members):
        return Verdict(np.inf, f"{len(theta)} models in place of {len(members)}")

    gaps, misses = [], [0.0]
    for row, i in enumerate(members):
        if problem.job == "scan" and i % SCAN_STRIDE:
            continue
        gap, optimum = member_gap(problem, answer, i, theta[row], known)
        if optimum is None:  # separated: there is no optimum to be near
            continue
        gaps.append(gap)
        if "std_error" in optimum:
            given = np.atleast_1d(answer.std_error[row])
            misses.extend(np.abs(given / optimum["std_error"][-len(given) :] - 1))

    worst = float(np.max(gaps))  # unlike the built-in, this keeps a NaN
    if not worst <= (PATH_LIMIT if problem.job == "path" else COST_LIMIT):
        return Verdict(worst, "cost")
    if not np.max(misses) <= STD_ERROR_LIMIT:
        return Verdict(worst, "standard errors")
    if problem.job == "cv" and not regret(problem, answer.alpha, known) <= PATH_LIMIT:
        return Verdict(worst, "choice of alpha")
    return Verdict(worst, "")


def member_gap(
    problem: Problem, answer: Answer, i: int, theta: np.ndarray, known: dict[str, Any]
) -> tuple[float, dict[str, Any] | None]:
    X, y = problem.member(i)
    if answer.counts:
        rows = np.repeat(np.arange(len(problem.y)), np.asarray(answer.counts(i), int))
        X, y, known = problem.X[rows], problem.y[rows], {}
    alpha = problem.alphas[i] if problem.job == "path" else answer.alpha or problem.alpha
    cost = partial(reference.cost, X, y, alpha=alpha, l1_ratio=float(problem.job == "path"))
    if problem.job == "firth":
        cost = partial(reference.firth_cost, X, y)

    key = f"{i} at {float(alpha)}"
    if key not in known:
        best = find_optimum(problem.job, X, y, alpha, theta)
        known[key] = None if best is None else {"cost": cost(best)}
        if best is not None and problem.job in ("scan", "table", "formula"):
            known[key] |= {"last": best[-1], "std_error": reference.std_errors(X, best).tolist()}
    optimum = known[key]
    if optimum is None:
        return np.nan, None
    if problem.job == "scan":
        # A scan gives one coefficient. Its distance in standard errors sets the profiled cost.
        excess = ((theta[-1] - optimum["last"]) / optimum["std_error"][-1]) ** 2 / 2
    else:
        excess = cost(theta) - optimum["cost"]
    return abs(excess / optimum["cost"]), optimum


def find_optimum(job: str, X: Any, y: np.ndarray, alpha: float, start: np.ndarray) -> Any:
    match job:
        case "softmax":
            return reference.softmax_optimum(X, y, alpha, start)
        case "path":
            return reference.lasso_optimum(X, y, alpha, start)
        case "firth":
            return reference.firth_optimum(X, y, start)
        case "scan":
            start = np.zeros(X.shape[1] + 1)
    return reference.binary_optimum(X, y, alpha, start)


def regret(problem: Problem, alpha: Any, known: dict[str, Any]) -> float:
    """How far the true validation loss at the chosen alpha lies above the best, relatively."""
    if "validation" not in known:
        arguments = problem.X, problem.y, problem.alphas, problem.labels
        known["validation"] = reference.validation_losses(*arguments).tolist()
    losses = np.array(known["validation"])
    return losses[np.isclose(problem.alphas, alpha)].min(initial=np.inf) / losses.min() - 1
