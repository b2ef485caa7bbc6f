"""What an update rule is given, and what it has to provide."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from jaxlogreg.backend import Array, Each
from jaxlogreg.objective.objective import Objective, Point
from jaxlogreg.solvers.metric import Metric


class View(NamedTuple):
    """The objective around the current point, in whitened coordinates.

    `step` is the last step and `change` what it did to `gradient`; both are zero under a new
    metric. Only the `active` models' directions are used. `target` is the value of
    ½‖gradient‖² at which the solve may stop.
    """

    each: Each
    objective: Objective
    metric: Metric
    point: Point
    gradient: Array
    step: Array
    change: Array
    active: Array
    target: Array


class Rule(ABC):
    """Chooses directions. The shared loop finds step lengths and decides when to stop."""

    searches: ClassVar[bool] = True
    """Whether steps go through the line search, or are taken as given."""
    slope_tolerance: ClassVar[float | None] = None
    """If set, a first trial that leaves more than this share of the slope is refined once."""
    whitened: ClassVar[bool] = True
    """Whether directions are in whitened coordinates, or in the user's own."""
    ends_with_newton_step: ClassVar[bool] = False
    """Whether to add the Newton step that the stopping rule has computed anyway."""
    takes_opening_step: ClassVar[bool] = False
    """Whether the first step is the family's `opening_step`, which needs the exact metric."""
    max_iter: ClassVar[int] = 1000

    def init(self, each: Each, zero: Array) -> Any:
        """The rule's memory under a new metric. `zero` has the gradient's shape."""
        return ()

    @abstractmethod
    def direction(self, view: View, memory: Any) -> tuple[Array, Any]: ...
