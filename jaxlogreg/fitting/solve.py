"""`solve`: a whole fit as one pure function."""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from jaxlogreg.backend import Array, default_rules, is_traced
from jaxlogreg.families import Family
from jaxlogreg.inputs.settings import L1_NEEDS_ALPHA, THRESHOLDS_ARE_INTERCEPTS
from jaxlogreg.objective.cost import (
    as_block,
    check_factor,
    check_theta,
    family_of,
    float_dtype,
    theta_shape,
)
from jaxlogreg.objective.objective import NullModel, Objective, prepare
from jaxlogreg.penalties.nonsmooth import Nonsmooth
from jaxlogreg.planning.costs import Shape
from jaxlogreg.planning.partition import program_block_rows
from jaxlogreg.planning.plan import choose_metric, choose_patience
from jaxlogreg.rows.block import Rows
from jaxlogreg.rows.devices import median_row
from jaxlogreg.rows.pieces import Piece
from jaxlogreg.solvers import rules
from jaxlogreg.solvers.history import History, as_history
from jaxlogreg.solvers.implicit import differentiable_optimum
from jaxlogreg.solvers.loop import Method, Outcome, minimise
from jaxlogreg.solvers.metric import conditioning_of_columns
from jaxlogreg.solvers.proximal import minimise_proximal
from jaxlogreg.solvers.start import GivenStart, start_or_default
from jaxlogreg.solvers.status import Status
from jaxlogreg.solvers.stopping import Limits, default_tolerance

SMOOTH_TOLERANCE = 1e-14
"""Close enough for finite differences of the optimum, at the cost of about one more step."""


class Solution(NamedTuple):
    """What `solve` found. `status` holds a `Status`; `converged` is true only at the optimum."""

    theta: Array
    coef: Array
    intercept: Array
    cost: Array
    n_iter: Array
    status: Array
    converged: Array
    history: History

    @property
    def thresholds(self) -> Array:
        """Those of an ordinal model, with which its `theta` begins."""
        return self.theta[..., : self.theta.shape[-1] - self.coef.shape[-1]]


class _Inputs(NamedTuple):
    block: Any
    alpha: Array
    l1_ratio: Array | None
    factor: Array | None
    start: Array | None
    method: Method
    limits: Limits


@default_rules()
def solve(
    X: Array,
    y: Array,
    *,
    family: Any = None,
    solver: Any = "auto",
    alpha: Array | None = None,
    l1_ratio: Array = 0.0,
    penalty_factor: Array | None = None,
    weights: Array | None = None,
    offset: Array | None = None,
    n_classes: int | None = None,
    fit_intercept: bool = True,
    start: Array | None = None,
    max_iter: Array | None = None,
    tol: Array | None = None,
    learning_rate: Array | None = None,
    keep_iterates: bool = False,
) -> Solution:
    """Minimise `cost` in one compiled loop, in the dtype of `X`.

    Works under `jit`, `vmap` and `grad` in any order, and never raises on values: trouble shows in
    `status`. `y` lies in [0, 1], or holds class indices when `n_classes` is given, or is (n, K)
    with each class's probability. The optimum is differentiable with respect to `X`, `y`, `alpha`,
    `penalty_factor`, `weights` and `offset`. The rows may be sharded over a mesh, and the result
    is then the same on all its devices.

    >>> import jax.numpy as jnp
    >>> from jaxlogreg import solve
    >>> X, y = jnp.array([[0.0], [0.0], [1.0], [1.0], [1.0]]), jnp.array([0, 1, 0, 1, 1])
    >>> print(f"{jnp.exp(solve(X, y).coef[0]):.3f}")
    2.000
    """
    rules.check_solver(solver, learning_rate)
    if hasattr(X, "todense"):
        raise TypeError(
            "solve needs a dense X. Pass X.todense(), or give fit a SciPy sparse matrix."
        )
    numbers = {"alpha": alpha, "l1_ratio": l1_ratio, "tol": tol, "max_iter": max_iter}
    for name, value in (numbers | {"learning_rate": learning_rate}).items():
        if value is not None and np.ndim(value):
            raise ValueError(f"{name} must be one number. For several, use jax.vmap over solve.")
    X = jnp.asarray(X)
    dtype = float_dtype(X)
    if X.ndim != 2 or len(X) == 0:
        raise ValueError(f"X must have two axes and at least one row, not shape {X.shape}")
    n_rows, n_columns = X.shape
    family = family_of(family, n_classes, y := jnp.asarray(y))
    if family.is_ordered and not fit_intercept:
        raise ValueError(THRESHOLDS_ARE_INTERCEPTS)
    if start is not None:
        check_theta(start := jnp.asarray(start, dtype), n_columns, family, "start")
        start = family.private(start)
    if penalty_factor is not None:
        check_factor(penalty_factor := jnp.asarray(penalty_factor), n_columns)
    width, n_cuts = n_columns + family.n_own, family.n_cuts
    shape = Shape(n_rows, width, n_columns, family.n_outputs, n_cuts=n_cuts)
    if is_traced(l1_ratio) or l1_ratio != 0:
        rules.check_nonsmooth_solver(solver)
        if alpha is None:
            raise ValueError(L1_NEEDS_ALPHA)
        solver = "newton"
    else:
        l1_ratio, alpha = None, 0.0 if alpha is None else alpha
    may_diverge = (not is_traced(alpha) and alpha == 0) or penalty_factor is not None
    kind = choose_metric(solver, shape, may_diverge)
    rule = rules.rule_for(solver, kind, learning_rate)
    if tol is None:
        tol = default_tolerance(dtype, n_rows)
        if dtype == np.float64 and rule.ends_with_newton_step:
            tol = min(tol, SMOOTH_TOLERANCE)
    limits = Limits(
        tol=tol,
        max_iter=rule.max_iter if max_iter is None else max_iter,
        patience=choose_patience(solver, shape, kind) if rule.searches else np.inf,
        may_diverge=True,
    )
    method = Method(
        rule,
        kind,
        shape.head_size * (kind == "pooled"),
        keep_iterates=keep_iterates,
        probes=kind == "exact" and family.is_convex,
    )
    data = tuple(None if a is None else jnp.asarray(a) for a in (X, y, weights, offset))
    run = functools.partial(_solve, family=family, fit_intercept=fit_intercept)
    mesh = jax.typeof(X).sharding.mesh
    if mesh.explicit_axes:
        # Products over sharded rows need to be told their layout, unless the compiler chooses it.
        mesh = mesh if is_traced(X) else X.sharding.mesh
        everywhere = NamedSharding(mesh, PartitionSpec())
        run = jax.sharding.auto_axes(run, axes=mesh.explicit_axes, out_sharding=everywhere)
    return run(data, alpha, l1_ratio, penalty_factor, start, method, limits)


@functools.partial(jax.jit, static_argnames=("family", "fit_intercept"))
def _solve(
    data: tuple[Any, Any, Any, Any],
    alpha: Array,
    l1_ratio: Array | None,
    factor: Array | None,
    start: Array | None,
    method: Method,
    limits: Limits,
    family: Family,
    fit_intercept: bool,
) -> Solution:
    dtype, n_columns = float_dtype(data[0]), data[0].shape[1]
    free = np.append(fit_intercept, np.ones(n_columns + family.n_own, bool))[None]

    def set_up(inputs: _Inputs, is_blocked: bool) -> tuple[Objective, NullModel, Array | None]:
        by_column = jnp.full(n_columns, 1 if inputs.factor is None else inputs.factor, dtype)
        by_column = jnp.pad(inputs.alpha * by_column, (1, family.n_own))
        strength = jnp.tile(by_column, family.n_outputs)[None]
        lasso = None if inputs.l1_ratio is None else strength * inputs.l1_ratio
        ridge = strength if lasso is None else strength - lasso
        matrix: Any = inputs.block.X
        center = (
            jax.lax.stop_gradient(median_row(matrix.values[0], inputs.block.weights[0]))
            * fit_intercept
        )
        block = inputs.block._replace(X=replace(matrix, center=center))
        center = jnp.pad(center, ((0, 0), (0, family.n_own)))
        return *prepare(
            _blocked(block) if is_blocked else block, family, ridge, free, center
        ), lasso

    def optimise(inputs: _Inputs) -> Outcome:
        objective, null, lasso = set_up(inputs, is_blocked=True)
        is_bare = (inputs.alpha == 0) | (inputs.factor is not None and (inputs.factor == 0).any())
        method, limits = inputs.method, inputs.limits._replace(may_diverge=is_bare)
        if method.metric == "exact" and not (start is None and inputs.block.offset is None):
            limits = limits._replace(known_conditioning=conditioning_of_columns(objective))
        if inputs.block.offset is not None:  # what it alone takes off the cost shows no separation
            without_intercept = objective.by_output(null.theta).at[..., 0].set(0).reshape(1, -1)
            null = null._replace(cost=jnp.fmin(null.cost, objective.evaluate(without_intercept)[1]))
        if inputs.start is None:
            return descend(
                objective, null, lasso, start_or_default(null, method.rule, None), method, limits
            )
        given = GivenStart(
            objective, null, method.rule, inputs.start.reshape(1, -1), limits.max_iter
        )
        limits = limits._replace(max_iter=limits.max_iter - given.is_left)
        outcome = descend(objective, null, lasso, given.theta, method, limits)
        n_iter, record = given.counted(outcome.n_iter, outcome.record)
        return outcome._replace(n_iter=n_iter, record=record)

    def descend(
        objective: Objective, null: NullModel, lasso: Array, theta: Array, *how: Any
    ) -> Outcome:
        if lasso is None:
            return minimise(objective, null, theta, *how)
        null = null._replace(invalid=null.invalid | (lasso < 0).any())
        unbounded = jnp.full_like(lasso, np.inf)
        penalty = Nonsmooth(lasso, -unbounded, unbounded)
        outcome = minimise_proximal(objective, null, penalty, theta, *how)
        return outcome._replace(theta=penalty.canonical(family, outcome.theta, objective.ridge))

    def as_dtype(tree: Any) -> Any:
        return jax.tree.map(lambda value: jnp.asarray(value, dtype), tree)

    optimum = differentiable_optimum(
        optimise, lambda inputs: set_up(inputs, is_blocked=False)[::2], method
    )
    limits = limits._replace(tol=as_dtype(limits.tol))
    block = as_block(*data, dtype)
    alpha, l1_ratio, factor, start, method = as_dtype((alpha, l1_ratio, factor, start, method))
    outcome = optimum(_Inputs(block, alpha, l1_ratio, factor, start, method, limits))

    shape, status = theta_shape(family, n_columns), outcome.status[0, 0]
    theta, history = outcome.theta.reshape(shape), as_history(outcome.record[0], shape)
    if history.theta is not None:
        history = history._replace(theta=family.public(history.theta))
    converged, linear = status == Status.CONVERGED, family.linear(theta)
    return Solution(
        theta=family.public(theta),
        coef=linear[..., 1:],
        intercept=linear[..., 0],
        cost=outcome.cost[0, 0],
        n_iter=outcome.n_iter[0, 0],
        status=status if family.is_convex else jnp.where(converged, Status.LOCAL_OPTIMUM, status),
        converged=converged,
        history=history,
    )


def _blocked(block: Any) -> Rows:
    """On a lone CPU, go through large data in blocks that stay in the cache."""
    _, n_rows, n_columns = block.X.values.shape
    if jax.default_backend() != "cpu" or jax.device_count() > 1:
        return block
    return Piece(
        *block, None, program_block_rows(Shape(n_rows, n_columns, n_columns), n_rows, None)
    )  # type: ignore[call-arg]
