"""A batch whose models lie on an accelerator, or are sharded over several devices."""

from typing import Any

import jax
import numpy as np

from jaxlogreg.inputs.resident import home_of, leading_axes, stays_on_device
from jaxlogreg.inputs.settings import Settings
from jaxlogreg.planning import hardware


def model_homes(values: Any, n_axes: int, settings: Settings) -> list[Any] | None:
    """The device of each equal run of models, if `values` has a model axis and stays put."""
    if not stays_on_device(values, settings) or values.ndim != n_axes:
        return None
    if not values.is_fully_addressable:
        raise ValueError(
            "Models in different processes have nothing to exchange: call fit_many in each "
            "process, on its own models"
        )
    if leading_axes(values, "models")[0] is None:
        return [home_of(values, settings.device)]
    return [part.device for part in _parts(values)]


def _parts(values: Any) -> list[Any]:
    by_start = {shard.index[0].start or 0: shard.data for shard in values.addressable_shards}
    return [by_start[start] for start in sorted(by_start)]


class DeviceStack:
    """X (k, n, d). A group of models is taken from the one device that holds it."""

    ndim = 3

    def __init__(self, X: Any) -> None:
        self.shape, self._parts = X.shape, _parts(X)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        """A group that an accelerator is to fit stays there. Anything else comes to the host."""
        if isinstance(index, slice):
            index = np.arange(*index.indices(len(self)))
        home, own = np.divmod(index, len(self._parts[0]))
        if np.ptp(home):
            by_home = np.concatenate([self[index[home == each]] for each in np.unique(home)])
            return by_home[home.argsort(kind="stable").argsort()]
        part = self._parts[np.min(home)]
        stays = np.ndim(index) and hardware.current().memory is not None
        if not stays and part.device.platform == "cpu":
            return np.asarray(part)[own]
        with jax.enable_x64(True):
            return _take(part, own) if stays else np.asarray(_take(part, own))


@jax.jit
def _take(X: Any, index: Any) -> Any:
    """One program, where indexing outside `jit` would compile seven."""
    return X[index]
