"""The planner: a pure function from a job's description to the way it is run.

A plan changes only the speed. Tolerances are in `solvers.stopping`, and verdicts in `degenerate`.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from jaxlogreg.planning.costs import HEAD_PASSES, Shape
from jaxlogreg.planning.partition import KEPT_ELEMENTS

MAX_PARAMETERS = 10**8
"""A solver holds about 30 vectors of this length."""
MAX_DENSE_PARAMETERS = 5000
"""Beyond this, a dense Hessian is refused: with its factors it would take gigabytes."""
COMPILING_REPAYS_FROM = 50_000
"""Fixed steps. Compiling takes a second, and saves each step on small data about 40 µs."""
ACCELERATOR_REPAYS_FROM = 2**36
"""The work of a pass. The host ends a smaller job before a card's program has been compiled."""
SMALL_ELEMENTS = 2**16
"""Up to this size of X, a pass takes no longer than the Python around it."""
STREAM_HESSIAN_PASSES = 60
"""Reading a stream takes so long that a Hessian of this cost is worth having in each pass."""

SAMPLE_ROWS_PER_COLUMN = 50
"""With these, a sample's Hessian removes all but a few percent of the gap in each step."""
AMPLE_SAMPLE = 16_384
"""Rows. A smaller sample would save little, unless it is still a quarter of all rows."""
FEWEST_SAMPLED = 1500
"""Below this, the steps on a sample cost more in Python than they save in arithmetic."""
LARGEST_STRIDE = 11
"""A prime, so that it seldom meets a period in the rows. A thinner sample saves no more."""
FLOAT32_GRAM_FROM = 2**23
"""Multiply-adds in a Hessian, from which halving them repays a float32 copy."""
WIDEST_ROUNDED_SPARSE = 512
"""Columns. With more, the factor is most of the work, and float32 would seldom be trusted."""
FLOAT32_PASSES_FROM = 2**22
"""The work of a pass, from which halving it repays a second solve."""
ROUGH_METRIC_STEPS, HESSIANS_IN_A_FIT = 200, 8
"""What a hard problem takes under a metric that suits it, and under its own Hessian."""
AMPLE_ITERATIONS = 100
"""A `max_iter` from here on is a safeguard, and asks for no particular steps."""

TINY, DENSE_SHARE = 2**17, 3
"""A sparse matrix is faster as an array if that is tiny, or takes at most twice the memory."""
ENTRIES_PER_EMPTY = 30
"""With more entries to a column, even empty columns add little to a pass."""
USED_SHARE = 0.8
"""If no more of the columns have an entry, leaving out the others repays a copy."""

NARROW_PARAMETERS = 96
"""Up to here, an L1 penalty takes all columns at once: a working set would cost more."""
CHEAP_HESSIAN_WORK = 2**20
"""A Hessian this small takes no longer than the rest of a step, so each step has its own."""

FIRTH_IS_CLOSE_FROM = 4096
"""Rows. With these, Firth's penalty adds little to the curvature of the loss."""


@dataclass(frozen=True)
class Options:
    """How the user wants it solved. None stands for a default that depends on the problem."""

    solver: Any = "auto"
    max_iter: int | None = None
    tol: float | None = None
    learning_rate: float | None = None
    keep_iterates: bool = False
    device: Any = None
    compile: bool | None = None

    @property
    def is_steered(self) -> bool:
        """Whether the user asked for particular steps, and not just for the optimum."""
        return self.max_iter is not None or self.learning_rate is not None

    @property
    def is_watched(self) -> bool:
        """Whether the steps are kept or may be cut short, so that cheaper ones will not do."""
        return self.keep_iterates or (
            self.max_iter is not None and self.max_iter < AMPLE_ITERATIONS
        )

    def unsteered(self) -> Options:
        """For a fit to full accuracy on the side, which is not worth a program of its own."""
        return Options(keep_iterates=self.keep_iterates, compile=self.compile and None)


class Job(NamedTuple):
    """What a plan depends on. The rows' `place` is "memory", "device", "stream" or "groups".

    X `is_plain` if it is one dense array in memory. A penalty `is_ridge` if it is L2 alone, on
    every column, and differs between models only by a factor. With `has_own_rows`, each model has
    its own labels, weights or offset.
    """

    shape: Shape
    n_models: int = 1
    place: str = "memory"
    is_stacked: bool = False
    is_plain: bool = True
    has_own_rows: bool = False
    may_diverge: bool = False
    is_smooth: bool = True
    is_ridge: bool = False
    has_prior: bool = False

    def with_models(self, count: int) -> Job:
        shape = self.shape._replace(n_sharing=1 if self.is_stacked else count)
        return self._replace(shape=shape, n_models=count)


class Plan(NamedTuple):
    """How a fit runs, and why.

    route    "direct": Python drives the loop, and BLAS or SciPy reads X where it lies
             "compiled": the loop is one XLA program
             "stream": as "direct", on rows that are read again for each pass
             "groups": as "direct", on a likelihood that takes each group's rows together
    solver   "auto", the name of a method, "optax", or "proximal" for an L1 penalty or bounds
    metric   "exact", "pooled" or "diagonal": see `solvers.metric`
    reduction   "rows" to solve in the span of the rows, "columns" on working sets, "entries" on
             the columns that are not empty, or None
    stride   the first Hessian, and the start, come from one row in this many
    float32  what is in float32 while that can be trusted: None, "hessians" or "early passes"
    """

    route: str
    reason: str
    solver: str
    metric: str
    reduction: str | None = None
    stride: int = 1
    float32: str | None = None

    def __str__(self) -> str:
        auto = "quasi-Newton" if self.metric == "exact" else "L-BFGS"
        method = {"auto": auto, "proximal": "proximal Newton"}.get(self.solver, self.solver)
        reductions = {
            "rows": "in the span of the rows",
            "columns": "on working sets of columns",
            "entries": "without the empty columns",
        }
        parts = [
            f"{method} with the {self.metric} Hessian",
            self.reduction and reductions[self.reduction],
            self.stride > 1 and f"started on 1 row in {self.stride}",
            self.float32 and f"{self.float32} in float32",
        ]
        return f"{self.route}: {self.reason}\n{'; '.join(filter(None, parts))}"  # type: ignore[arg-type]


def plan_for(job: Job, options: Options, on_accelerator: bool, may_reduce: bool = True) -> Plan:
    """A job that is already reduced from another is planned without `may_reduce`."""
    shape, (route, reason) = job.shape, _route(job, options, on_accelerator)
    solver = options.solver if isinstance(options.solver, str) else "optax"
    is_dear = route == "groups" or (route == "stream" and _affords_hessians(shape))
    if is_dear and solver == "auto":  # a pass costs so much that each should give a Hessian
        solver = "newton"
    reduction = None
    if job.is_smooth:
        metric = choose_metric(solver, shape, job.may_diverge or route == "groups")
        if job.is_ridge and job.is_plain and route == "direct" and _suits_row_space(shape, options):
            reduction = "rows"
    else:
        solver, metric = "proximal", "exact"
        reduction = "columns" if may_reduce and shape.n_parameters > NARROW_PARAMETERS else None
    is_sketched = (
        route == "direct"
        and not (job.has_prior or reduction or options.learning_rate)
        and solver != "newton"
        and (job.is_smooth or not job.may_diverge)
    )
    if not is_sketched:
        return Plan(route, reason, solver, metric, reduction)
    stride = _stride(shape) if job.is_plain and metric != "diagonal" else 1
    return Plan(route, reason, solver, metric, None, stride, _float32(job, options, metric, stride))


def needs_device(job: Job, options: Options) -> bool:
    """Where the user has named no device: whether to turn to JAX's own, or stay on the host."""
    work = job.shape.pass_work * (job.n_models if job.is_stacked else 1)
    return work >= ACCELERATOR_REPAYS_FROM or _route(job, options, False)[0] == "compiled"


def _route(job: Job, options: Options, on_accelerator: bool) -> tuple[str, str]:
    is_optax = not isinstance(options.solver, str)
    if is_optax and options.compile is False:
        raise ValueError("An optax optimiser runs only in a compiled loop: leave out compile=False")
    if job.place == "stream":
        return "stream", "the rows are read again for each pass, which no compiled loop can do"
    if job.place == "groups":
        return "groups", "each group's rows are taken together, on the host"
    if job.place != "memory":
        return "compiled", "the data stays on the devices that hold it"
    if options.compile is not None:
        return "compiled" if options.compile else "direct", f"compile={options.compile}"
    if is_optax:
        return "compiled", "an optax optimiser is JAX code"
    if on_accelerator:
        return "compiled", "an accelerator is fast only inside a program"
    is_long = options.learning_rate and (options.max_iter or 0) >= COMPILING_REPAYS_FROM
    if is_long and job.shape.n_rows * job.shape.row_entries <= SMALL_ELEMENTS:
        return "compiled", f"up to {options.max_iter:,} small steps repay the compilation"
    return "direct", "on a CPU, compiling would take longer than it saves"


def _affords_hessians(shape: Shape) -> bool:
    fits = shape.n_parameters <= MAX_DENSE_PARAMETERS
    return fits and shape.metric_cost("exact") <= STREAM_HESSIAN_PASSES


def choose_metric(solver: Any, shape: Shape, may_diverge: bool) -> str:
    """Without a penalty only each model's own Hessian can vouch that an optimum exists."""
    too_wide = shape.n_parameters > MAX_DENSE_PARAMETERS
    if too_wide and solver in ("newton", "bfgs"):
        raise ValueError(
            f"solver={solver!r} keeps a dense matrix over all {shape.n_parameters:,} parameters, "
            f"and the limit is {MAX_DENSE_PARAMETERS:,}. Use solver='auto'."
        )
    if solver == "newton" or (may_diverge and not too_wide):
        return "exact"
    # A fit takes a few Hessians, or else some dozens of passes under a poorer metric.
    affordable = 4 if shape.n_sharing > 1 else 25 if shape.n_outputs > 1 else 150
    if shape.metric_cost("exact") <= affordable and not too_wide:
        return "exact"
    can_pool = shape.n_vectors > 1 and shape.n_columns <= MAX_DENSE_PARAMETERS and not shape.n_cuts
    is_cheap = shape.metric_cost("pooled") <= 60 and shape.whitening_cost <= 1 / 4
    return "pooled" if can_pool and is_cheap else "diagonal"


def choose_patience(solver: str, shape: Shape, metric: str) -> float:
    """How many more iterations are worth a new metric."""
    if solver == "proximal":
        is_cheap = shape.n_rows * shape.n_parameters**2 <= CHEAP_HESSIAN_WORK
        return 0.0 if is_cheap else shape.metric_cost(metric)
    if solver == "newton":
        return 0.0
    if solver == "newton-cg":
        return 4.0  # each of its steps is many passes
    if metric == "pooled" and solver in ("auto", "lbfgs"):
        # With many rows to a column, the models' Hessians are all close to the Gram matrix.
        return 20.0 if shape.n_rows > SAMPLE_ROWS_PER_COLUMN * shape.n_columns else 7.0
    cost = 2 * HEAD_PASSES if metric == "pooled" else shape.metric_cost(metric)
    # A method that learns the curvature loses its memory with each new metric.
    return cost + 1 if solver == "auto" and metric == "exact" else 2 * cost + 16


def rough_metric_budget(shape: Shape, plan: Plan, options: Options) -> int | None:
    """The iterations after which each model's own Hessian would have been the better choice."""
    if plan.metric == "exact" or plan.solver != "auto" or options.max_iter is not None:
        return None
    if shape.n_parameters > MAX_DENSE_PARAMETERS or plan.route != "direct":
        return None
    return int(ROUGH_METRIC_STEPS + HESSIANS_IN_A_FIT * shape.metric_cost("exact"))


def _suits_row_space(shape: Shape, options: Options) -> bool:
    # The factors take some 20·n³ steps, and the passes that they save some 3,000·n·d.
    is_wide = shape.n_columns >= max(2 * shape.n_rows, shape.n_rows**2 / 150, 200)
    return is_wide and options.solver == "auto" and not options.keep_iterates


def _stride(shape: Shape) -> int:
    # Among several classes or models, some have few events.
    n_effective = shape.n_columns * min(max(shape.n_vectors / 2, 1), 8)
    wanted = max(SAMPLE_ROWS_PER_COLUMN * n_effective, min(AMPLE_SAMPLE, shape.n_rows / 4))
    stride = min(round(shape.n_rows / max(wanted, FEWEST_SAMPLED)), LARGEST_STRIDE)
    is_small = shape.n_rows * shape.n_columns <= SMALL_ELEMENTS
    return 1 if stride < 3 or is_small else stride


def _float32(job: Job, options: Options, metric: str, stride: int) -> str | None:
    shape = job.shape
    is_unwatched = options.solver == "auto" and not options.is_watched
    is_dense = job.place == "memory" and not shape.is_sparse
    if is_dense and job.is_smooth and is_unwatched and stride == 1:
        # A copy that is too large to keep costs each pass as much as a few vectors do.
        has_gain = shape.n_vectors >= 8 or shape.n_rows * shape.n_columns <= KEPT_ELEMENTS
        if (
            has_gain
            and shape.pass_work * (job.n_models if job.is_stacked else 1) >= FLOAT32_PASSES_FROM
        ):
            return "early passes"
    if metric == "diagonal" or (shape.is_sparse and shape.n_columns > WIDEST_ROUNDED_SPARSE):
        return None
    is_large = shape.n_rows * shape.n_sharing * shape.n_parameters**2 >= FLOAT32_GRAM_FROM
    return "hessians" if stride > 1 or (is_large and (job.is_plain or shape.is_sparse)) else None


def may_skip_columns(job: Job, options: Options) -> bool:
    """Whether to look for empty columns. Without a penalty they must be named as aliased."""
    shape = job.shape
    is_wide = ENTRIES_PER_EMPTY * shape.n_columns > shape.n_rows * shape.row_entries
    is_free = job.place == "memory" and not (job.may_diverge or options.keep_iterates)
    return shape.is_sparse and is_wide and is_free


def check_size(job: Job, is_penalised: bool) -> None:
    shape = job.shape
    if shape.n_parameters > MAX_PARAMETERS:
        raise ValueError(
            f"{shape.n_outputs:,} outputs by {shape.n_columns:,} columns make "
            f"{shape.n_parameters:,} parameters; the limit is {MAX_PARAMETERS:,}. Use fewer "
            "columns, or multiclass='ovr', which fits a few classes at a time."
        )
    if shape.n_parameters > MAX_DENSE_PARAMETERS and job.place == "groups":
        raise ValueError(
            f"Beside its groups the model has {shape.n_parameters:,} parameters, and the limit is "
            f"{MAX_DENSE_PARAMETERS:,}. Absorb the variables with many levels: y ~ x | a + b."
        )
    if shape.n_parameters > MAX_DENSE_PARAMETERS and not is_penalised:
        raise ValueError(
            f"Without a penalty, {shape.n_parameters:,} parameters are too many to check for "
            f"dependent columns and separation; the limit is {MAX_DENSE_PARAMETERS:,}. "
            "Set alpha > 0, or absorb the variables with many levels: y ~ x | a + b."
        )
