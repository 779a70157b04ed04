"""What rlyard changes in a CityLearn release: model files, row lengths and one observation.

None of it changes the physics of a schema with hourly rows.
"""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial, wraps
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_USES = ("cooling", "heating", "dhw")
_COLUMNS_OF_RELEASE_1 = 12
# The parts of the decision trees with which CityLearn's occupants change the set point.
_PARTS_OF_TREES = {
    ("sklearn.tree._classes", "DecisionTreeClassifier"),
    ("sklearn.tree._tree", "Tree"),
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy.core.multiarray", "_reconstruct"),
    ("numpy.core.multiarray", "scalar"),
    ("numpy.core.numeric", "_frombuffer"),
}


def open_environment(schema_file: str, schema: dict[str, Any]) -> Any:
    """Return the release's environment for this schema, with its devices fitted to the rows."""
    from citylearn.citylearn import CityLearnEnv

    release = int(version("citylearn").split(".")[0])
    _adjust_classes(release)
    env = CityLearnEnv(schema_file, **({"offline": True} if release == 3 else {}))
    hours = schema["seconds_per_time_step"] / 3600
    if hours != 1:
        for building in env.buildings:
            if release == 1:
                _fit_battery_to_rows(building, hours)
            else:
                _fit_thermal_devices_to_rows(building, schema["buildings"][building.name], hours)
    return env


@contextmanager
def without_observations(env: Any) -> Iterator[None]:
    """Spare release 1's steps their observations, which take a quarter of its time.

    Nothing in that release's physics reads them.
    """
    kind = type(env)
    observations, kind.observations = kind.observations, None
    try:
        yield
    finally:
        kind.observations = observations


@cache
def _adjust_classes(release: int) -> None:
    from citylearn import building, data, utilities

    if find_spec("torch"):
        _load_weights_only()
    simulation = data.EnergySimulation
    if release == 1:
        simulation.__init__ = _with_minutes(simulation.__init__)
    if release == 3:
        simulation.__init__ = _with_rows_as_steps(simulation.__init__)
        utilities.FileHandler.read_pickle = staticmethod(_read_decision_trees)
        kind = building.LSTMDynamicsBuilding
        kind.update_indoor_dry_bulb_temperature = _observed(kind.update_indoor_dry_bulb_temperature)


def _load_weights_only() -> None:
    """Make torch refuse any file that holds more than weights, whatever the user's variables."""
    import torch

    os.environ.pop("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", None)
    os.environ["TORCH_FORCE_WEIGHTS_ONLY_LOAD"] = "1"
    torch.load = partial(torch.load, map_location="cpu", weights_only=True)


class _TreeUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy._core.", "numpy.core.")
        if (module, name) not in _PARTS_OF_TREES:
            raise pickle.UnpicklingError(f"it holds {module}.{name}")
        return super().find_class(module, name)


def _read_decision_trees(path: str) -> Any:
    """Read an occupant's model. Nothing but decision trees and arrays is ever unpickled."""
    with Path(path).open("rb") as file:
        try:
            return _TreeUnpickler(file).load()
        except (pickle.UnpicklingError, EOFError) as error:
            name = Path(path).name
            raise ValueError(f"{name} is not a file of decision trees alone: {error}") from None


def _with_minutes(construct: Callable[..., None]) -> Callable[..., None]:
    """Let release 1.3.6 observe the minutes, if they follow the columns that it knows."""

    @wraps(construct)
    def construct_with_minutes(self: Any, *columns: Any) -> None:
        construct(self, *columns[:_COLUMNS_OF_RELEASE_1])
        if len(columns) > _COLUMNS_OF_RELEASE_1:
            self.minutes = columns[_COLUMNS_OF_RELEASE_1]

    return construct_with_minutes


def _with_rows_as_steps(construct: Callable[..., None]) -> Callable[..., None]:
    """Stop release 3.0.2 from rescaling all energies by the clock times of the first two rows.

    Those mislead it where the hour turns between them. rlyard has checked that a row is a step.
    """

    @wraps(construct)
    def construct_unscaled(self: Any, *columns: Any, **named: Any) -> None:
        construct(self, *columns, **named)
        self.time_step_ratios = [1.0]

    return construct_unscaled


def _observed(update_temperature: Callable[[Any], None]) -> Callable[[Any], None]:
    """Show the LSTM's latest temperature in the next observation.

    Release 3.0.2 would show the file's, on which no action has any effect. The LSTM doesn't read
    the value that is set here, and replaces it in the next step.
    """

    @wraps(update_temperature)
    def update_and_show(building: Any) -> None:
        update_temperature(building)
        temperatures = building.energy_simulation.indoor_dry_bulb_temperature
        row = building.time_step
        temperatures[row + 1 : row + 2] = temperatures[row]

    return update_and_show


def _fit_battery_to_rows(building: Any, hours: float) -> None:
    """Scale a battery's power, standby loss and action to rows of this many hours.

    Release 1.3.6 would apply an hour's amounts to every row.
    """
    battery, charge = building.electrical_storage, building.update_electrical_storage
    battery.nominal_power *= hours
    battery.loss_coefficient *= hours
    building.update_electrical_storage = lambda action=0: charge(action * hours)


def _fit_thermal_devices_to_rows(building: Any, described: dict[str, Any], hours: float) -> None:
    """Scale a building's heat pumps, heaters and tanks to rows of this many hours.

    Release 3.0.2 would take a device's kW as its kWh in a row. It also sizes devices and tanks by
    the demand of a row, and not of an hour.
    """
    for use in _USES:
        if (described.get(f"{use}_device") or {}).get("autosize"):
            getattr(building, f"{use}_device").nominal_power /= hours
        if (described.get(f"{use}_storage") or {}).get("autosize"):
            getattr(building, f"{use}_storage").capacity /= hours
    building.action_space = building.estimate_action_space()
    for use in _USES:
        getattr(building, f"{use}_device").nominal_power *= hours
    building.algorithm_action_based_time_step_hours_ratio = 1.0  # It scales cooling alone by this.
