"""Logistic regression on JAX: right by default, and fast."""
# ruff: noqa: F405

import importlib
from typing import TYPE_CHECKING, Any

__all__ = [
    "Bootstrap",
    "Comparison",
    "ConvergenceWarning",
    "Family",
    "History",
    "MixedModels",
    "Model",
    "Models",
    "SeparationWarning",
    "Solution",
    "Status",
    "analytic",
    "bootstrap",
    "check_gradient",
    "compare",
    "cost",
    "decide",
    "fit",
    "fit_cv",
    "fit_formula",
    "fit_groups",
    "fit_many",
    "fit_path",
    "fit_stream",
    "gradient",
    "hessian",
    "linear_predictor",
    "load",
    "log_likelihood",
    "lr_test",
    "probability",
    "scan",
    "shard_rows",
    "sigmoid",
    "solve",
]

_WITHOUT_JAX = {
    "ConvergenceWarning": "exceptions",
    "Model": "results.model",
    "SeparationWarning": "exceptions",
    "load": "results.loading",
}

if TYPE_CHECKING:
    from jaxlogreg.public import *  # noqa: F403
else:  # Hidden from type checkers, which would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        """JAX loads on first use: scoring needs none, and the commands parse a file meanwhile."""
        if name not in __all__:
            raise AttributeError(f"module 'jaxlogreg' has no attribute {name!r}")
        if name in _WITHOUT_JAX:
            module = importlib.import_module(f"jaxlogreg.{_WITHOUT_JAX[name]}")
            return globals().setdefault(name, getattr(module, name))
        # Threads queue at this one module's lock, so none holds a lock that another needs.
        public = importlib.import_module("jaxlogreg.public")
        globals().update({own: getattr(public, own) for own in __all__})
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, *(name for name in globals() if name.startswith("__"))]
