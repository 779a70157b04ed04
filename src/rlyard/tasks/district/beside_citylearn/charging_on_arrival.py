"""Reads the cars of a real CityLearn 3 district. Runs in the side environment, without rlyard."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

_PLUGGED_IN = 1  # A value of `electric_vehicle_charger_state`.
_SURPLUS = 1.05  # A little more is asked for than a car lacks, so that one step is enough.


def play(env: Any, idle_actions: Callable[[int], list[dict[str, float]]]) -> list[dict[str, Any]]:
    """Play an episode in which each car is charged from its arrival until it has what it needs.

    `idle_actions` gives the other actions of a row. Returns the cars' stays, with the fields of
    `cars.Stay`.
    """
    chargers, steps = chargers_of(env), env.time_steps - 1
    stays = [
        {"building": building, "charger": number} | stay
        for number, (building, charger) in enumerate(chargers)
        for stay in _stays_at(charger.charger_simulation, steps)
    ]
    stay_at = {(s["charger"], row): s for s in stays for row in range(s["first"], s["last"] + 1)}
    for row in range(steps):
        actions = idle_actions(row)
        for number, (building, charger) in enumerate(chargers):
            if charger.connected_electric_vehicle is None:
                continue
            stay, action = stay_at[number, row], f"electric_vehicle_storage_{charger.charger_id}"
            if row == stay["first"]:
                stay |= _on_arrival(charger, stay.pop("required_share"))
            if action in actions[building]:
                actions[building][action] = _action_to_reach(stay["required"], charger)
        env.step([list(own.values()) for own in actions])
        for number, held in enumerate(held_by_cars(env, row)):
            if (number, row) in stay_at:
                stay_at[number, row]["reached"] = held
    # CityLearn plugs in no car that the schema leaves out.
    return [stay for stay in stays if "required" in stay]


def chargers_of(env: Any) -> list[tuple[int, Any]]:
    """Return each charger of the district, with its building's number."""
    return [
        (number, charger)
        for number, building in enumerate(env.buildings)
        for charger in getattr(building, "electric_vehicle_chargers", None) or ()
    ]


def held_by_cars(env: Any, row: int) -> list[float]:
    """Return the kWh in the car on each charger at the end of a row, and zero where none is."""
    cars = (charger.past_connected_evs[row] for _, charger in chargers_of(env))
    return [float(car.battery.soc[row]) * car.battery.capacity if car else 0.0 for car in cars]


def _stays_at(timetable: Any, steps: int) -> Iterator[dict[str, Any]]:
    """Yield a charger's stays. `steps_left` is how long one goes on after the episode's end."""
    is_plugged_in = timetable.electric_vehicle_charger_state == _PLUGGED_IN
    cars = list(map(str, timetable.electric_vehicle_id))
    sessions = list(map(str, timetable.electric_vehicle_session_id))
    countdown = timetable.electric_vehicle_departure_time
    required = timetable.electric_vehicle_required_soc_departure
    first = 0
    for row in range(steps):
        if not is_plugged_in[row]:
            first = row + 1
            continue
        leaves = (
            not is_plugged_in[row + 1]
            or (cars[row], sessions[row]) != (cars[row + 1], sessions[row + 1])
            or (0 <= countdown[row] <= 1 and countdown[row + 1] > countdown[row])
        )
        if leaves or row == steps - 1:
            given = [float(share) for share in required[first : row + 1] if share >= 0]
            steps_left = max(int(countdown[row]), 1) if countdown[row] >= 0 else steps
            yield {
                "first": first,
                "last": row,
                "steps_left": 0 if leaves else steps_left,
                "required_share": given[-1] if given else None,
            }
            first = row + 1


def _on_arrival(charger: Any, required_share: float | None) -> dict[str, float]:
    """Describe the car that has just come. With no requirement, it needs what it came with."""
    battery = charger.connected_electric_vehicle.battery
    arrival, efficiency = float(battery.energy_init), float(charger.get_efficiency(1.0, True))
    power = min(charger.max_charging_power * efficiency, battery.nominal_power)
    return {
        "capacity": battery.capacity,
        "arrival": arrival,
        "required": arrival if required_share is None else required_share * battery.capacity,
        "most_a_step": power * charger.seconds_per_time_step / 3600,
        "efficiency": _efficiency(charger),
    }


def _efficiency(charger: Any) -> float:
    """Return the least share of a kWh from the grid that the car stores, at full power."""
    round_trip = np.min(charger.connected_electric_vehicle.battery.power_efficiency_curve[1])
    return max(float(charger.get_efficiency(1.0, True) * np.sqrt(round_trip)), 0.1)


def _action_to_reach(required: float, charger: Any) -> float:
    lacking = required - float(charger.connected_electric_vehicle.battery.energy_init)
    if lacking <= 0 or charger.max_charging_power <= 0:
        return 0.0
    power = lacking / _efficiency(charger) * 3600 / charger.seconds_per_time_step
    # A charger ignores a request for less than its least power.
    return min(_SURPLUS * max(power, charger.min_charging_power) / charger.max_charging_power, 1.0)
