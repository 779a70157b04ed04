"""The battery model of each set of rules, compiled with Numba.

Both models step one battery through one row. They return its new charge and capacity in kWh, the
energy that it drew (negative on discharge), and the state of charge that a controller observes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numba import njit

from rlyard.tasks.district.equipment import Equipment
from rlyard.tasks.district.rules import CHALLENGE_2022, Rules

_SCALARS = ("capacity", "power", "standby_loss", "wear", "minimum_charge", "efficiency_exponent")
CAPACITY, POWER, STANDBY_LOSS, WEAR, MINIMUM, EXPONENT, EFFICIENCY_POINTS, POWER_POINTS = range(8)
EFFICIENCY_CURVE, POWER_CURVE = 0, 1

Actions = TypeVar("Actions", bound=Any)  # An array or a tensor.

# Checks for division by zero would cost more than the physics. No divisor here can be zero.
_compiled = njit(cache=True, error_model="numpy")
_inlined = njit(error_model="numpy", forceinline=True)


class Batteries(NamedTuple):
    """A district's batteries as arrays."""

    values: np.ndarray  # (buildings, 8), indexed by the constants above
    curves: np.ndarray  # (buildings, 2 curves, points, x and y)
    initial_charge: np.ndarray  # (buildings,)
    challenge: bool
    hours: float  # The length of a row. The power and the standby loss in `values` are a row's.

    @classmethod
    def of(cls, equipment: Sequence[Equipment], rules: Rules, hours: float = 1.0) -> Batteries:
        equipment = [each.in_rows_of(hours) for each in equipment]
        pairs = [(each.efficiency_curve, each.power_curve) for each in equipment]
        curves = np.zeros((len(pairs), 2, max(len(c) for pair in pairs for c in pair), 2))
        for building, pair in enumerate(pairs):
            for which, curve in enumerate(pair):
                curves[building, which, : len(curve)] = curve
        values = [
            [*(getattr(each, name) for name in _SCALARS), *map(len, pair)]
            for each, pair in zip(equipment, pairs, strict=True)
        ]
        charge = np.array([each.initial_charge for each in equipment], dtype=np.float64)
        return cls(
            np.array(values, dtype=np.float64), curves, charge, rules is CHALLENGE_2022, hours
        )

    def action_energy(self, state: np.ndarray) -> np.ndarray:
        """Return the kWh that action 1 asks of each battery in this state, (copies, buildings)."""
        if self.challenge:
            return state[1] * self.hours
        return np.broadcast_to(self.values[:, POWER], state[1].shape)

    def for_a_row(self, actions: Actions) -> Actions:
        """Return the actions scaled to a row's length, where the law needs that.

        The challenge's law takes an action as the share of the capacity to move in one row.
        """
        return actions * self.hours if self.challenge and self.hours != 1 else actions

    def new_state(self, copies: int = 1) -> np.ndarray:
        """Return the charge and capacity of new batteries in kWh, (2, copies, buildings)."""
        state = np.stack([self.initial_charge, self.values[:, CAPACITY]])
        return np.repeat(state[:, None], copies, axis=1)

    def step(self, state: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Advance `state` by a row, in place.

        Returns the kWh drawn and the observed state of charge, (2, copies, buildings).
        """
        return _step(self.values, self.curves, self.challenge, state, self.for_a_row(actions))

    def run(self, state: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Advance one copy through actions (time, buildings). Returns the energy drawn."""
        actions = np.ascontiguousarray(self.for_a_row(actions))
        return _run(self.values, self.curves, self.challenge, state, actions)


@_inlined
def look_up(
    values: np.ndarray, curves: np.ndarray, b: int, which: int, x: float, challenge: bool
) -> float:
    """Return the value at `x` of one of building b's curves, by linear interpolation.

    Past a curve's end, release 3.0.2 extends its last segment, and 1.3.6 its first.
    """
    last = int(values[b, EFFICIENCY_POINTS + which]) - 1
    right = 1
    while right < last and x > curves[b, which, right, 0]:
        right += 1
    if challenge and x > curves[b, which, last, 0]:
        right = 1
    x0, y0 = curves[b, which, right - 1, 0], curves[b, which, right - 1, 1]
    x1, y1 = curves[b, which, right, 0], curves[b, which, right, 1]
    return y0 + (y1 - y0) * (x - x0) / (x1 - x0)


@_inlined
def _challenge_law(
    values: np.ndarray, curves: np.ndarray, b: int, charge: float, capacity: float, action: float
) -> tuple[float, float, float, float]:
    power = values[b, POWER]
    kept = charge * (1.0 - values[b, STANDBY_LOSS])
    limit = power * look_up(values, curves, b, POWER_CURVE, kept / capacity, True)
    asked = min(action * capacity, limit) if action >= 0 else max(action * capacity, -limit)
    efficiency = look_up(values, curves, b, EFFICIENCY_CURVE, abs(asked) / power, True)
    exponent = values[b, EXPONENT]
    efficiency = np.sqrt(efficiency) if exponent == 0.5 else efficiency**exponent
    if asked >= 0:
        charge = min(kept + asked * efficiency, capacity)
    else:
        charge = max(kept + asked / efficiency, 0.0)
    drawn = (charge - kept) / efficiency if charge >= kept else (charge - kept) * efficiency
    worn = values[b, WEAR] * values[b, CAPACITY] * abs(drawn) / (2.0 * capacity)
    return charge, capacity - worn, drawn, charge / capacity


@_inlined
def _release_3_law(
    values: np.ndarray, curves: np.ndarray, b: int, charge: float, capacity: float, action: float
) -> tuple[float, float, float, float]:
    """Step one battery through one row as release 3.0.2 does.

    The charge, as given and as returned, is that after standby loss. The release stores it as
    float32.
    """
    size, power, minimum = values[b, CAPACITY], values[b, POWER], values[b, MINIMUM]
    kept = max(minimum, np.float64(np.float32(charge / size)) * size)
    limit = max(power * look_up(values, curves, b, POWER_CURVE, kept / size, False), 0.0)
    wanted = min(abs(action) * power, limit)
    amount, efficiency = wanted, 1.0
    for _ in range(2):  # The room left depends on the efficiency, which depends on the amount.
        load = min(amount / power, 1.0)
        efficiency = np.sqrt(look_up(values, curves, b, EFFICIENCY_CURVE, load, False))
        room = (capacity - kept) / efficiency if action >= 0 else (kept - minimum) * efficiency
        amount = min(wanted, max(room, 0.0))
    if action >= 0:
        charge = min(kept + amount * efficiency, size)
    else:
        charge = max(kept - amount / efficiency, minimum)
    drawn = (charge - kept) / efficiency if charge >= kept else (charge - kept) * efficiency
    worn = values[b, WEAR] * size * abs(drawn) / (2.0 * max(capacity, 1e-6))
    seen = np.float64(np.float32(charge / size))
    charge = max(seen * (1.0 - values[b, STANDBY_LOSS]) * size, minimum)
    return charge, max(capacity - worn, 0.0), drawn, seen


@_compiled
def _step(
    values: np.ndarray, curves: np.ndarray, challenge: bool, state: np.ndarray, actions: np.ndarray
) -> np.ndarray:
    result = np.zeros_like(state)
    for c in range(state.shape[1]):
        for b in range(state.shape[2]):
            if values[b, CAPACITY] == 0.0:
                continue
            charge, capacity, action = state[0, c, b], state[1, c, b], actions[c, b]
            if challenge:
                after = _challenge_law(values, curves, b, charge, capacity, action)
            else:
                after = _release_3_law(values, curves, b, charge, capacity, action)
            state[0, c, b], state[1, c, b], result[0, c, b], result[1, c, b] = after
    return result


@_compiled
def _run(
    values: np.ndarray, curves: np.ndarray, challenge: bool, state: np.ndarray, actions: np.ndarray
) -> np.ndarray:
    drawn = np.empty(actions.shape)
    for t in range(len(actions)):
        drawn[t] = _step(values, curves, challenge, state, actions[t : t + 1])[0, 0]
    return drawn
