"""Choosing, at the fit, the errors that a model gives unasked."""

from dataclasses import replace
from typing import Any

from jaxlogreg.inference import robust
from jaxlogreg.results.model import Model

ERROR_OPTIONS = ("cov", "cluster")


def with_errors(model: Model, cov: str | None, cluster: Any) -> Model:
    if cov is None and cluster is None:
        return model
    return replace(model, statistics=robust.with_default(model, cov, cluster))
