"""A PI thermostat, with a level for each store that follows the time of day."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from rlyard.learning.stored_policy import StoredPolicy
from rlyard.system.errors import UnsupportedSpaceError, UserError
from rlyard.tasks.district.columns import SET_POINT
from rlyard.tasks.interface import Context

_BLOCKS = 8  # Of three hours each.
# Each setting's plain value, and the spread with which a search starts.
SETTINGS = {
    "proportional": (0.1, 0.03),  # Of the cooling's power, for each °C.
    "integral": (0.05, 0.02),
    "offset": (0.0, 0.2),  # °C above the set point.
    "battery_rate": (0.3, 0.1),  # The share of the gap to its level that closes in an hour.
    "tank_rate": (0.3, 0.1),
    "outage_discharge": (0.2, 0.08),  # Of the battery's capacity.
    "outage_discharge_in_sun": (0.2, 0.1),
    "outage_cooling": (1.0, 0.3),  # The most cooling in an outage, as a share of full power.
    **{f"battery_level_{block}": (1.0, 0.15) for block in range(_BLOCKS)},
    **{f"tank_level_{block}": (1.0, 0.3) for block in range(_BLOCKS)},
}
PLAIN, SPREAD = np.transpose(list(SETTINGS.values()))
_NEEDED = ("hour", "indoor_dry_bulb_temperature", SET_POINT)
_OPTIONAL = ("electrical_storage_soc", "dhw_storage_soc", "power_outage", "solar_generation")
_ACTIONS = ("cooling_device", "electrical_storage", "dhw_storage")
_SUNNY = 0.5  # kWh of PV in an hour.


class Thermostat(StoredPolicy):
    """A PI thermostat that also steers the battery and the tank.

    By default, it keeps both full. `values` are in the order of `SETTINGS`, and may have a row for
    each stream.
    """

    algorithm = "tuned_thermostat"
    ignores_rewards = True
    remembers = ("_integral",)

    def __init__(
        self, values: np.ndarray = PLAIN, conditions: dict[str, Any] | None = None
    ) -> None:
        super().__init__(conditions)
        self.values = values

    def reset(self, context: Context) -> None:
        names = context.observation_names
        if _ACTIONS[0] not in context.action_names:
            raise UnsupportedSpaceError(f"The thermostat needs the action {_ACTIONS[0]}.")
        if missing := [name for name in _NEEDED if name not in names]:
            raise UnsupportedSpaceError(f"The thermostat needs the observation {missing[0]}.")
        # An observation that is lacking reads as zero.
        self._reads = np.equal.outer(np.array(names), (*_NEEDED, *_OPTIONAL)).astype(float)
        self._writes = np.equal.outer(_ACTIONS, np.array(context.action_names)).astype(float)
        self._values = np.broadcast_to(self.values, (context.batch_size, len(SETTINGS))).T
        self._integral = np.zeros(context.batch_size)

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        hour, temperature, set_point, charge, tank, outage, pv = (observations @ self._reads).T
        own, is_out = dict(zip(SETTINGS, self._values, strict=True)), outage > 0
        gap = temperature - set_point - own["offset"]
        # It doesn't wind up while there is no power to cool with.
        self._integral = np.clip(self._integral + own["integral"] * gap * ~is_out, 0, 1)
        cooling = self._integral + own["proportional"] * gap
        cooling = np.where(is_out, np.minimum(cooling, own["outage_cooling"]), cooling)

        block = hour.astype(int) % 24 * _BLOCKS // 24
        levels = self._values[-2 * _BLOCKS :].reshape(2, _BLOCKS, -1)[
            :, block, np.arange(len(block))
        ]
        discharge = np.where(pv > _SUNNY, own["outage_discharge_in_sun"], own["outage_discharge"])
        battery = np.where(is_out, -discharge, own["battery_rate"] * (levels[0] - charge))
        hot_water = np.where(is_out, -1, own["tank_rate"] * (levels[1] - tank))
        return np.stack([cooling.clip(0, 1), battery, hot_water], axis=1) @ self._writes

    def to_stored(self) -> dict[str, Any]:
        return {"settings": dict(zip(SETTINGS, self.values.tolist(), strict=True))}

    @classmethod
    def from_stored(cls, stored: dict[str, Any], source: str) -> Self:
        try:
            return cls(np.array([stored["settings"][name] for name in SETTINGS], float))
        except (TypeError, ValueError):
            raise UserError(f"{source}: every setting must be a number.") from None
