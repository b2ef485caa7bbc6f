"""One file for each model: its row loss, its labels, its probabilities and its start."""

from jaxlogreg.families.family import Family
from jaxlogreg.families.logit import Logit
from jaxlogreg.families.one_vs_all import OneVsAll
from jaxlogreg.families.softmax import Softmax

MULTICLASS: dict[str, type[Family]] = {"softmax": Softmax, "ovr": OneVsAll}


def family_for(n_classes: int, multiclass: str = "softmax", event: int | None = 1) -> Family:
    """Of two classes, `event` is the index of the one that the linear predictor favours."""
    return Logit(event=int(event != 0)) if n_classes == 2 else MULTICLASS[multiclass](n_classes)
