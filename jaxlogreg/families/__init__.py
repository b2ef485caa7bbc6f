"""One file for each model: its row loss, its labels, its probabilities and its start."""

from dataclasses import replace
from typing import Any

from jaxlogreg.families.cloglog import Cloglog
from jaxlogreg.families.family import Family
from jaxlogreg.families.logit import Logit
from jaxlogreg.families.one_vs_all import OneVsAll
from jaxlogreg.families.ordinal import Ordinal
from jaxlogreg.families.probit import Probit
from jaxlogreg.families.softmax import Softmax, SoftSoftmax

FAMILIES: dict[str, Family] = {
    "logit": Logit(),
    "probit": Probit(),
    "cloglog": Cloglog(),
    "ordinal": Ordinal(),
}
MULTICLASS: dict[str, type[Family]] = {"softmax": Softmax, "ovr": OneVsAll}
"""What the logit becomes beyond two classes."""


def named_family(choice: Any) -> Family:
    """From the option `family`. It does not know its classes yet."""
    if isinstance(choice, Family):
        return choice
    if choice is not None and not (isinstance(choice, str) and choice in FAMILIES):
        hint = "Family.from_loss(loss)" if callable(choice) else "a Family"
        names = ", ".join(map(repr, FAMILIES))
        raise ValueError(f"family must be one of {names} or {hint}, not {choice!r}")
    return FAMILIES[choice or "logit"]


def family_for(
    n_classes: int,
    choice: Any = None,
    multiclass: str = "softmax",
    event: int | None = 1,
    has_soft_labels: bool = False,
) -> Family:
    """Of two classes, `event` is the index of the one that the linear predictor favours."""
    family = named_family(choice)
    if n_classes == 2 or type(family) is not Logit:
        family = family.for_classes(n_classes, int(event != 0))
        return replace(family, has_soft_labels=True) if has_soft_labels else family
    return SoftSoftmax(n_classes, True) if has_soft_labels else MULTICLASS[multiclass](n_classes)
