"""The plain thermostats with which the battery rules run heating and cooling."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from rlyard.system.errors import UserError
from rlyard.tasks.district.columns import COOLING_SET_POINT, HEATING_SET_POINT
from rlyard.tasks.district.rooms import HEATING_SIGNS
from rlyard.tasks.district.thermal.lstm import TEMPERATURE
from rlyard.tasks.interface import Context

_PROPORTIONAL, _INTEGRAL = 0.1, 0.05  # Shares of full power, for each °C and each °C hour.
# A strong device would swing around the set point with those gains. So a loop's gains fall after
# each swing of about this many °C to either side, and then recover by a little each hour.
_SWING, _AFTER_A_SWING, _RECOVERY = 0.5, 0.6, 1.005
# For cooling and then heating: the set point, the observed distance above it, and the action.
_SIDES = (
    (COOLING_SET_POINT, f"{TEMPERATURE}_cooling_delta", "cooling_device"),
    (HEATING_SET_POINT, f"{TEMPERATURE}_heating_delta", "heating_device"),
)
_BOTH = "cooling_or_heating_device"


def can_use_thermostat(observations: Collection[str], actions: Collection[str]) -> bool:
    """Return whether a building observes its distance from each set point that it must keep."""
    return all(
        delta in observations or (TEMPERATURE in observations and set_point in observations)
        for set_point, delta, action in _SIDES
        if action in actions or _BOTH in actions
    )


class Thermostats:
    """Runs a PI loop for each building's cooling, and one for its heating, through one episode.

    A building that observes too little for that follows its `ideal_load`.
    """

    remembers = ("_integrals", "_step", "_errors", "_gains")

    def __init__(self, context: Context) -> None:
        names, self._hours = context.observation_names, context.hours_per_step
        # The weights that give each loop's error from the observations: (side, batch, observation).
        self._weights = np.zeros((2, context.batch_size, len(names)))
        self._signs = np.zeros((context.batch_size, len(context.action_names)))
        self._ideal_loads: dict[int, tuple[float, ...]] = {}
        for stream, building in enumerate(context.buildings):
            if not building.controls_temperature:
                continue
            actions, observed = building.action_names, building.observation_names
            for action in HEATING_SIGNS.keys() & actions:
                self._signs[stream, context.action_names.index(action)] = HEATING_SIGNS[action]
            if building.ideal_load:
                self._ideal_loads[stream] = building.ideal_load
                continue
            if not can_use_thermostat(observed, actions):
                raise UserError(f"{building.name} observes too little to run a thermostat.")
            for side, (set_point, delta, action) in enumerate(_SIDES):
                if action in actions or _BOTH in actions:
                    terms = {delta: 1} if delta in observed else {TEMPERATURE: 1, set_point: -1}
                    for name, weight in terms.items():
                        weight *= -HEATING_SIGNS[action]
                        self._weights[side, stream, names.index(name)] = weight
        self._integrals, self._step = np.zeros((2, context.batch_size)), 0
        self._errors, self._gains = np.zeros_like(self._integrals), np.ones_like(self._integrals)

    def added_to(self, actions: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """Return the step's `actions` (batch, action), with heating and cooling filled in."""
        if not self._signs.any():
            return actions
        errors = np.einsum("sbo,bo->sb", self._weights, observations)
        has_swung, self._errors = errors * self._errors < -(_SWING**2), errors
        self._gains *= np.where(has_swung, _AFTER_A_SWING, _RECOVERY**self._hours)
        self._gains = self._gains.clip(0.02, 1)
        scaled = self._gains * errors
        self._integrals = np.clip(self._integrals + _INTEGRAL * self._hours * scaled, 0, 1)
        cooling, heating = np.clip(self._integrals + _PROPORTIONAL * scaled, 0, 1)
        filled = np.where(self._signs, self._signs * (heating - cooling)[:, None], actions)
        for stream, ideal_load in self._ideal_loads.items():
            filled[stream, self._signs[stream] != 0] = ideal_load[self._step]
        self._step += 1
        return filled
