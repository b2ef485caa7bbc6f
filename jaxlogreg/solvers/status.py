"""How a solve ended."""

import enum


class Status(enum.IntEnum):
    """`Solution.status` holds these values, and `Model.status` their names in lower case."""

    CONVERGED = 0
    """At the optimum, by the shared stopping rule."""
    MAX_ITER = 1
    """Out of iterations."""
    SEPARATED = 2
    """The cost keeps falling along some direction, so there is no finite optimum."""
    STALLED = 3
    """No step lowers the cost any further, although the optimum is not reached."""
    INVALID = 4
    """NaN or infinity, a label out of range, a negative weight or penalty, or no weight at all."""
    ONE_CLASS = 5
    """A class has no rows, so its intercept is infinite."""
    ILL_CONDITIONED = 6
    """The Hessian is worse than `Limits.min_conditioning`. The engine acts on this."""
    RUNNING = 7
    LOCAL_OPTIMUM = 8
    """What users see in place of CONVERGED where the loss is not convex."""
