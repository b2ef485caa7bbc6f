"""L1 penalties and bounds on all of a problem's columns at once, by proximal Newton."""

from functools import partial

import numpy as np

from jaxlogreg.planning.plan import Options, choose_patience
from jaxlogreg.planning.problem import Problem
from jaxlogreg.routes import compiled, direct, sketch
from jaxlogreg.routes.smooth import tolerance, trusted_conditioning
from jaxlogreg.solvers import proximal
from jaxlogreg.solvers.loop import Method, Outcome
from jaxlogreg.solvers.start import is_far_out, unless_overflowing
from jaxlogreg.solvers.status import Status
from jaxlogreg.solvers.stopping import Limits

SKETCH_ITERATIONS = 25
"""If a solve needs more on a sketch's Hessians, the sketch is at fault."""


def optimise(problem: Problem, options: Options, method: Method, start: np.ndarray) -> Outcome:
    """`start` is (M, P), and NaN where there is none."""
    outcome = _from(problem, options, method, start)
    # From a start so far out that it has no curvature, a fit looks invalid or separated.
    has_failed = (outcome.status != Status.CONVERGED) & (outcome.status != Status.MAX_ITER)
    is_lost = has_failed & is_far_out(outcome.cost, problem.family) & ~np.isnan(start[:, :1])
    if is_lost.any():
        return _from(problem, options, method, np.where(is_lost, np.nan, start))
    return outcome


def _from(problem: Problem, options: Options, method: Method, start: np.ndarray) -> Outcome:
    plan = problem.plan(options, may_reduce=False)
    limits = Limits(
        tol=tolerance(problem, options),
        max_iter=proximal.MAX_ITER if options.max_iter is None else options.max_iter,
        patience=choose_patience("proximal", problem.shape, "exact"),
        may_diverge=problem.penalty.may_diverge & (problem.penalty.strikes > 0),
        known_conditioning=1.0,  # whatever makes it poor deserves a closer look
        strikes=max(problem.penalty.strikes, 1),
        least_gap=problem.X.least_gap if problem.has_source else 0.0,
    )
    if plan.route == "compiled":
        return compiled.run(
            compiled.whole_proximal_fit, problem, problem.nonsmooth, start, method, limits
        )
    objective, null = direct.objective_of(problem)
    if plan.route == "stream":
        start = unless_overflowing(objective, null, start)
    run = problem.nonsmooth, start, method
    if plan.float32:
        rows = (
            sketch.rounded(problem, objective)
            if plan.stride == 1
            else sketch.Sample(problem, objective, plan.stride).objective
        )
        few = limits._replace(
            max_iter=min(limits.max_iter, SKETCH_ITERATIONS),
            overweight=plan.stride,
            min_conditioning=trusted_conditioning(problem, "exact"),
        )
        measure = partial(proximal.curvature_at, rows, np.float32)
        outcome = proximal.minimise_proximal(objective, null, *run, few, measure)
        if (outcome.status == Status.CONVERGED).all():
            return outcome
    return proximal.minimise_proximal(objective, null, *run, limits)
