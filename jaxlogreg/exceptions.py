"""Warnings for fits that have no ordinary answer."""


class ConvergenceWarning(UserWarning):
    """A fit ended before it reached the optimum."""


class SeparationWarning(UserWarning):
    """Some terms predict the outcome perfectly, so their estimates are infinite."""
