"""The objective as solvers see it: a cost over flat parameters, for a batch of models.

Parameters are (M, P) with P = K·(1 + d), and a number per model is a column (M, 1).
"""

from dataclasses import replace
from typing import NamedTuple, cast

from jaxlogreg.backend import Array, dot, namespace, pytree
from jaxlogreg.design.rows import Rows
from jaxlogreg.objective import firth, terms
from jaxlogreg.objective.terms import Likelihood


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


@pytree
class Objective:
    """(Σ weight·loss + ½ Σ ridge·θ²) / total_weight, over the parameters that are `free`.

    `ridge` is (M, P) and `free` is (M, 1 + d), the same for every output. `center` (M, d) is any
    point among the rows of X. It and `sample`, rows whose sums estimate those of all rows, serve
    only for curvature: they change the speed, never the answer.

    With Firth's penalty the sum gains ½(`firth_ceiling` − log det of the information). Curvature
    stays that of the loss, which is positive even where the whole cost is not convex.
    """

    rows: Rows
    likelihood: Likelihood
    ridge: Array
    free: Array
    center: Array
    total_weight: Array
    sample: Rows | None = None
    firth_ceiling: Array = None

    @property
    def n_outputs(self) -> int:
        return self.likelihood.loss.n_outputs

    @property
    def curvature_rows(self) -> Rows:
        return self.rows if self.sample is None else self.sample

    def without_rows(self) -> "Objective":
        """What a kernel can take even where the rows are held by the host."""
        return replace(self, rows=cast(Rows, None), sample=None)

    def by_output(self, flat: Array) -> Array:
        return flat.reshape(len(flat), self.n_outputs, -1)

    def evaluate(self, theta: Array, is_rough: bool = False) -> Point:
        likelihood, shaped = self.likelihood, self.by_output(theta)
        if isinstance(likelihood, firth.FirthLikelihood):
            loss, slope = firth.loss_and_gradient(self.rows, likelihood, shaped, self.center)
            loss = loss + self.firth_ceiling / 2
        elif is_rough:
            term = terms.rough_loss_and_gradient
            loss, slope = self.rows.sum(term, likelihood, shaped, self.center)
        else:
            loss, slope = self.rows.sum(terms.loss_and_gradient, likelihood, shaped)
        pull = self.ridge * theta
        cost = (loss + dot(pull, theta) / 2) / self.total_weight
        return Point(theta, cost, self._with_penalty(slope, pull))

    def hessian_times(self, theta: Array, vector: Array) -> Array:
        product = self.rows.sum(
            terms.hessian_times, self.likelihood, self.by_output(theta), self.by_output(vector)
        )
        return self._with_penalty(product, self.ridge * vector)

    def reach(self, *changes: Array) -> list[Array]:
        """For each change of theta, a close upper bound on how far a linear predictor moves."""
        sums = self.curvature_rows.sum(terms.reach, *map(self.by_output, changes))
        return [power_sum ** (1 / terms.REACH_POWER) for power_sum in sums]

    def _with_penalty(self, of_loss: Array, of_penalty: Array) -> Array:
        total = (of_loss + self.by_output(of_penalty)) * self.free[:, None]
        return total.reshape(len(total), -1) / self.total_weight


def prepare(
    rows: Rows, likelihood: Likelihood, ridge: Array, free: Array, center: Array
) -> tuple[Objective, NullModel]:
    """Read the labels and weights once. The number of models is that of `ridge`."""
    totals = rows.sum(terms.totals, likelihood)
    xp = namespace(totals)
    per_model = xp.ones_like(ridge[:, :1])
    total_weight = totals.class_weights.sum(-1, keepdims=True) * per_model
    shares = totals.class_weights / total_weight
    has_intercept = free[:, :1]
    lacks_class = (shares <= 0).any(-1, keepdims=True)
    intercept = likelihood.loss.intercept_for(shares) - totals.offset / total_weight
    if likelihood.loss.n_outputs > 1:
        intercept -= intercept.mean(-1, keepdims=True)
    intercept = xp.where(has_intercept & xp.isfinite(intercept), intercept, 0)
    theta = intercept[:, :, None] * (xp.arange(free.shape[-1]) == 0)
    null = NullModel(
        theta=theta.reshape(ridge.shape),
        cost=xp.where(lacks_class, 1, -dot(shares, xp.log(shares))),
        invalid=(totals.n_invalid > 0) | ~(total_weight > 0) | (ridge < 0).any(-1, keepdims=True),
        lacks_class=lacks_class & has_intercept,
    )
    objective = Objective(rows, likelihood, ridge, free, center, total_weight)
    if isinstance(likelihood, firth.FirthLikelihood):
        # A driver may have added empty columns, so that programs are shared between widths.
        n_empty = free.shape[-1] - likelihood.modelled.shape[-1]
        likelihood = replace(
            likelihood, modelled=xp.pad(likelihood.modelled, ((0, 0), (0, n_empty)))
        )
        ceiling = firth.ceiling(rows, likelihood, center, per_model)
        objective = replace(objective, likelihood=likelihood, firth_ceiling=ceiling)
    return objective, null
