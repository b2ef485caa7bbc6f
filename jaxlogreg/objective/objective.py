"""The objective as solvers see it: a cost over flat parameters, for a batch of models.

Parameters are (M, P) with P = K·(1 + d), and a number per model is a column as in `backend.Each`.
"""

from typing import Any, NamedTuple, Protocol

import jax

from jaxlogreg.backend import Array, Each, dot, each_of, namespace, pytree, static
from jaxlogreg.families import Family
from jaxlogreg.objective import terms
from jaxlogreg.objective.reach import POWER, Reach, reach_powers
from jaxlogreg.rows.block import Rows


class Point(NamedTuple):
    theta: Array
    cost: Array
    gradient: Array


class NullModel(NamedTuple):
    """The fit of the intercept alone, and what the labels and weights rule out."""

    theta: Array
    cost: Array
    invalid: Array
    lacks_class: Array
    n_own: int = 0


class Prior(Protocol):
    """A penalty that depends on the rows. Curvature stays that of the loss."""

    def prepared(self, rows: Rows, per_model: Array) -> Prior: ...

    def loss_and_gradient(self, objective: Objective, theta: Array) -> tuple[Array, Array]:
        """As `terms.loss_and_gradient`, with the penalty."""


@pytree
class Objective:
    """(Σ weight·loss + ½ Σ ridge·θ²) / total_weight, over the parameters that are `free`.

    `ridge` and `free` are (M, P), `total_weight` is (M, 1), and `center` is that of the rows.
    It `shares_labels` if it is on the host, and has several models with the same X and y.
    """

    rows: Rows
    family: Family
    ridge: Array
    free: Array
    center: Array
    total_weight: Array
    prior: Prior | None = None
    shares_labels: bool = static(default=False)

    @property
    def each(self) -> Each:
        return each_of(self.total_weight)

    @property
    def has_intercept(self) -> Array:
        return self.free[:, :1]

    def by_output(self, flat: Array) -> Array:
        return flat.reshape(len(flat), self.family.n_outputs, -1)

    def sum(self, term: Any, theta: Array, *more: Any) -> Any:
        if self.shares_labels and not more and (theta == theta[0]).all():
            # From a shared start, the rows' own work is done once for all models.
            sums = self.rows.sum(term, self.family, self.by_output(theta[:1]))
            return jax.tree.map(lambda own: own.repeat(len(theta) // len(own), 0), sums)
        return self.rows.sum(term, self.family, self.by_output(theta), *more)

    def evaluate(self, theta: Array) -> Point:
        if self.prior is None:
            loss, slope = self.sum(terms.loss_and_gradient, theta)
        else:
            loss, slope = self.prior.loss_and_gradient(self, self.by_output(theta))
        each, pull = self.each, self.ridge * theta
        weight = each.column(self.total_weight)
        cost = each.divide(each.column(loss) + each.dot(pull, theta) / 2, weight)
        return Point(theta, cost, (slope.reshape(pull.shape) + pull) * self.free / weight)

    def gram(self, sums: Array | None = None) -> Array:
        """From the `sums` of `terms.gram`, with own parameters that depend on no column."""
        sums = self.rows.sum(terms.gram) if sums is None else sums
        xp, width, n_stored = namespace(sums), 1 + self.center.shape[1], sums.shape[1]
        if width == n_stored:
            return sums
        own = xp.diag(xp.arange(width) >= n_stored) * self.total_weight.max()
        return xp.pad(sums, ((0, 0), *[(0, width - n_stored)] * 2)) + own

    def hessian_times(self, theta: Array, vector: Array) -> Array:
        product = self.sum(terms.hessian_times, theta, self.by_output(vector))
        return (product.reshape(vector.shape) + self.ridge * vector) * self.free / self.total_weight

    def reach(self, measured_at: Array, theta: Array, step: Array) -> Reach:
        """That of Newton's `step` from `theta`, under a Hessian that was `measured_at` a point."""
        sums = self.sum(reach_powers, theta, *map(self.by_output, (theta - measured_at, step)))
        return Reach(*[self.each.column(own ** (1 / POWER)) for own in sums])


def prepare(
    rows: Rows, family: Family, ridge: Array, free: Array, center: Array, prior: Prior | None = None
) -> tuple[Objective, NullModel]:
    """Read the labels and weights once. There are as many models as `ridge` has.

    `free` (M, 1 + d) is the same for every output.
    """
    totals = rows.sum(terms.totals, family)
    xp = namespace(totals.class_weights)
    per_model = xp.ones((len(ridge), 1), ridge.dtype)
    total_weight = totals.class_weights.sum(-1, keepdims=True) * per_model
    shares, has_intercept = totals.class_weights / total_weight, free[:, :1]
    lacks_class = (shares <= 0).any(-1, keepdims=True)
    offset = totals.offset[:, : family.n_outputs] / total_weight
    intercept = family.without_shift(family.intercept_for(shares) - offset)
    intercept = xp.where(has_intercept & xp.isfinite(intercept), intercept, 0)
    theta = (intercept[:, :, None] * (xp.arange(free.shape[-1]) == 0)).reshape(ridge.shape)
    if family.n_own:
        theta = xp.concatenate([theta[:, : -family.n_own], family.own_for(shares)], 1)
    null = NullModel(
        theta=theta,
        cost=xp.where(lacks_class, 1, -dot(shares, xp.log(shares))),
        invalid=(totals.n_invalid > 0) | ~(total_weight > 0) | (ridge < 0).any(-1, keepdims=True),
        lacks_class=lacks_class & has_intercept,
        n_own=family.n_own,
    )
    free = xp.concatenate([free] * family.n_outputs, -1)
    prior = prior and prior.prepared(rows, per_model)
    return Objective(rows, family, ridge, free, center, total_weight, prior), null
