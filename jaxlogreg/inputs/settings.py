"""The options of a fit that are not data, and their checks."""

import math
from dataclasses import dataclass, fields
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np

from jaxlogreg.families import MULTICLASS, Family, Logit, family_for, named_family
from jaxlogreg.inputs.grouping import KINDS
from jaxlogreg.planning.plan import Options
lazy from jaxlogreg.solvers.rules import check_nonsmooth_solver, check_solver
lazy from jaxlogreg.tabular.gaps import Handling

FIRTH_STANDS_ALONE = "firth is a penalty of its own: it takes no alpha, path of alphas or bounds"
THRESHOLDS_ARE_INTERCEPTS = "An ordinal model's thresholds are its intercepts, so it must have one"
L1_NEEDS_ALPHA = "l1_ratio divides a penalty: also pass its strength as alpha, or use fit_cv"


@dataclass(frozen=True)
class Settings(Options):
    """See `fit` for what each one means. `alpha` is an array only for a batch.

    An `alpha` that is not given becomes 0.
    """

    alpha: Any = None
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    family: Any = None
    soft_labels: bool = False
    multiclass: str = "softmax"
    event: Any = None
    weight_kind: str | None = None
    class_weight: Any = None
    penalty_factor: Any = None
    standardize: bool = False
    lower: Any = None
    upper: Any = None
    firth: bool | str = False
    missing: str | None = None
    min_level_count: int | None = None

    def __post_init__(self) -> None:
        # The solvers need JAX, and the settings of a saved model have none to check.
        if has_solver := self.solver != "auto" or self.learning_rate is not None:
            check_solver(self.solver, self.learning_rate)
        if lacks_alpha := self.alpha is None:
            object.__setattr__(self, "alpha", 0.0)
        if np.ndim(self.alpha) == 0:
            _check_number("alpha", self.alpha, "zero or more", lambda value: value >= 0)
        _check_number("l1_ratio", self.l1_ratio, "between 0 and 1", lambda value: 0 <= value <= 1)
        for name in ("tol", "learning_rate"):
            if (value := getattr(self, name)) is not None:
                _check_number(name, value, "positive", lambda value: value > 0)
        if self.max_iter is not None and not (
            isinstance(self.max_iter, Integral) and 0 <= self.max_iter < 2**31
        ):
            raise ValueError(f"max_iter must be a whole number, not {self.max_iter!r}")
        if has_solver and (self.l1_ratio or self.lower is not None or self.upper is not None):
            check_nonsmooth_solver(self.solver)
        if self.l1_ratio and lacks_alpha:
            raise ValueError(L1_NEEDS_ALPHA)
        _check_choice("multiclass", self.multiclass, tuple(MULTICLASS))
        _check_choice("weight_kind", self.weight_kind, (None, "frequency", "sampling"))
        for name in ("fit_intercept", "standardize", "keep_iterates", "soft_labels"):
            _check_choice(name, getattr(self, name), (True, False))
        _check_choice("compile", self.compile, (None, True, False))
        _check_choice("firth", self.firth, (True, False, "separated"))
        _check_choice("missing", self.missing, (None, "indicate"))
        if (count := self.min_level_count) is not None and (
            isinstance(count, bool) or not isinstance(count, Integral) or count < 1
        ):
            raise ValueError(f"min_level_count must be a whole number, 1 or more, not {count!r}")
        has_bounds = self.lower is not None or self.upper is not None
        if self.firth and (has_bounds or np.any(self.alpha)):
            raise ValueError(FIRTH_STANDS_ALONE)
        if self.family is not None or self.soft_labels:
            self._check_family(named_family(self.family))

    def _check_family(self, family: Family) -> None:
        is_other, is_ordered = type(family) is not Logit, family.is_ordered
        is_ovr, is_soft = self.multiclass == "ovr", self.soft_labels
        refusals = {
            "firth applies only to the logit; use a penalty (alpha > 0)": self.firth and is_other,
            "multiclass='ovr' applies only to the logit, on labels": is_ovr
            and (is_other or is_soft),
            THRESHOLDS_ARE_INTERCEPTS: is_ordered and not self.fit_intercept,
            "event does not apply to ordered classes": is_ordered and self.event is not None,
            "soft_labels does not go with an ordinal model, firth, event or class_weight": is_soft
            and (
                is_ordered or self.firth or self.event is not None or self.class_weight is not None
            ),
        }
        for message in filter(refusals.get, refusals):
            raise ValueError(message)

    @property
    def is_ordered(self) -> bool:
        return self.family is not None and named_family(self.family).is_ordered

    @property
    def has_handling(self) -> bool:
        return self.missing is not None or self.min_level_count is not None

    @property
    def handling(self) -> Handling:
        return Handling(self.missing is not None, int(self.min_level_count or 1))

    def refuse_handling(self) -> None:
        """For an X that is no frame."""
        if self.has_handling:
            raise ValueError(
                "missing= and min_level_count= apply to the columns of a data frame, and X is "
                "none. Pass pandas.DataFrame(X)."
            )

    def family_for(self, n_classes: int, event: int | None = 1) -> Family:
        return family_for(n_classes, self.family, self.multiclass, event, self.soft_labels)

    def refuse_soft_labels(self, where: str) -> None:
        if self.soft_labels:
            raise ValueError(
                f"soft_labels applies to fit, fit_formula and fit_path, not to {where}"
            )

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> Settings:
        known = [field.name for field in fields(cls)]
        for name in keywords.keys() & KINDS.keys():
            raise TypeError(f"{name}= is an option of fit alone. In fit_formula, it is a term.")
        for name in keywords.keys() - set(known):
            hint = "".join(
                f" Did you mean {match!r}?" for match in get_close_matches(name, known, 1)
            )
            raise TypeError(f"Unknown option {name!r}.{hint}")
        return cls(**keywords)


def _check_number(name: str, value: Any, wanted: str, holds: Any) -> None:
    if not isinstance(value, Real) and not (np.ndim(value) == 0 and hasattr(value, "dtype")):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not (math.isfinite(value) and holds(value)):
        raise ValueError(f"{name} must be finite and {wanted}, not {value!r}")


def _check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
