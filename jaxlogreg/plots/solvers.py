"""How solvers reach the optimum. `models` maps a name to a fit of one and the same problem."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import ScalarFormatter

from jaxlogreg.engine.batches import solve_problem
from jaxlogreg.families import derivatives
from jaxlogreg.inference.fitted import INTERCEPT
from jaxlogreg.inference.training import training_data
from jaxlogreg.inputs.arrays import is_sparse
from jaxlogreg.planning.hardware import ON_HOST
from jaxlogreg.plots.style import colour, legend_beside, marker, plain, prepare
from jaxlogreg.results.model import Model
from jaxlogreg.tabular.levels import suggest

GRID = 48
MOST_ENTRIES = 200_000
_ROUNDING = 1e-15


def convergence(models: Mapping[str, Model], *, ax: Axes | None = None) -> Axes:
    """The cost above the lowest that any of the models reached, by iteration."""
    ax = prepare(ax, "Iteration", "Cost above the lowest reached")
    histories = {name: model.history for name, model in models.items()}
    best = min(history.cost.min() for history in histories.values())
    for index, (name, history) in enumerate(histories.items()):
        excess = np.maximum(history.cost - best, _ROUNDING)
        ax.plot(history.iteration, excess, **_line(index, name, len(excess)))
    ax.set_yscale("log")
    if max(model.n_iter for model in models.values()) > 60:
        ax.set_xscale("symlog", linthresh=10)
        ax.xaxis.set_major_formatter(ScalarFormatter())
        ax.set_xlim(left=-0.3)
    else:
        ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    legend_beside(ax)
    return ax


def cost_surface(
    models: Mapping[str, Model], terms: Sequence[str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Contours of the cost over two coefficients, by default the last two, and each solver's path.

    At each point the other coefficients take their best values. Fit with `keep_iterates=True`.
    """
    best = min(models.values(), key=lambda model: model.cost)
    if reason := why_no_surface(best):
        raise ValueError(f"cost_surface {reason}")
    names = [INTERCEPT, *best.feature_names]
    terms = names[-2:] if terms is None else terms
    for term in set(terms) - set(names):
        raise ValueError(f"The model has no term {term!r}. {suggest(term, names)}")
    if len(terms) != 2 or terms[0] == terms[1]:
        raise ValueError("terms must name two different coefficients")
    pair = [names.index(term) for term in terms]
    paths = {}
    for name, model in models.items():
        if (iterates := model.history.theta) is None:
            raise ValueError(f"Fit {name!r} with keep_iterates=True to draw its path")
        paths[name] = iterates[:, pair]

    visited = np.concatenate(list(paths.values()))
    margin = np.where(np.ptp(visited, axis=0) > 0, 0.2 * np.ptp(visited, axis=0), 1)
    axes = np.linspace(visited.min(0) - margin, visited.max(0) + margin, GRID)
    grid = np.stack(np.meshgrid(*axes.T), -1)
    costs = np.array([profile_cost(best, pair, row) for row in grid])
    ax = prepare(ax, *(t if t == INTERCEPT else f"Coefficient of {plain(t, 30)}" for t in terms))
    levels = best.cost + (np.quantile(costs, 0.9) - best.cost) * np.linspace(0.1, 1, 8) ** 2
    contours = ax.contour(*axes.T, costs, levels, colors="0.7", linewidths=0.7)
    ax.clabel(contours, fmt="%.3g", fontsize=7, colors="0.4")
    for index, (name, path) in enumerate(paths.items()):
        ax.plot(*path.T, **_line(index, name, len(path)))
    ax.plot(*best.theta[pair], "k*", markersize=11, label="Lowest cost")
    legend_beside(ax)
    return ax


def why_no_surface(model: Model) -> str | None:
    settings = model.settings
    if model.data is None or not model.is_binary or not model.feature_names:
        return "needs models of two classes with a feature, fitted in this process"
    if model.schema.grouping:
        return "does not draw models with strata, absorbed effects or a random intercept"
    if settings.firth or not model.data.problem(settings).job.is_smooth:
        return "does not draw Firth's penalty, an L1 penalty or bounds"
    if np.prod(model.data.X.shape) > MOST_ENTRIES:
        return f"takes a matrix of at most {MOST_ENTRIES:,} entries"
    return None


def profile_cost(model: Model, pair: Sequence[int], points: np.ndarray) -> np.ndarray:
    """The lowest cost with the two coefficients `pair` fixed at each of `points`."""
    problem = training_data(model).problem
    X = problem.X.toarray() if is_sparse(problem.X) else problem.X
    X = np.column_stack([np.ones(len(X)), X])
    theta = np.zeros((len(points), X.shape[1]))
    theta[:, pair] = points
    offset = 0 if problem.offset is None else problem.offset[0, 0]
    free = problem.free & ~model.result.aliased
    free[:, pair] = False
    if free.any():
        # The fixed coefficients become each model's offset.
        fixed = (theta @ X.T + offset)[:, None]
        batch = replace(problem.repeated(len(theta)), free=free, offset=fixed)
        theta += free * solve_problem(batch, ON_HOST).theta[:, 0]
    eta = theta @ X.T + offset
    losses = derivatives.loss(problem.family, eta[:, None], problem.y.astype(float))[:, 0]
    weights = np.ones(len(X)) if problem.weights is None else problem.weights[0]
    return (losses @ weights + (problem.ridge * theta**2).sum(1) / 2) / weights.sum()


def _line(index: int, name: str, n_points: int) -> dict:
    return {
        "color": colour(index),
        "marker": marker(index) if n_points < 60 else None,
        "markersize": 3.5,
        "linewidth": 1.2,
        "label": plain(name, 24),
    }
