"""Reads the deferrable appliances of a real CityLearn 3 district. Runs in the side environment."""

from __future__ import annotations

from typing import Any


def due_cycles(env: Any) -> list[dict[str, Any]]:
    """Return the fields of `appliances.Cycle` for each cycle that must run, and that can.

    The environment must have just played an episode that started every cycle as early as allowed.
    """
    first, rows = env.episode_tracker.episode_start_time_step, env.time_steps
    return [
        {
            "building": number,
            "appliance": place,
            "name": cycle["cycle_id"],
            # CityLearn starts no cycle that would reach the episode's last row.
            "last_start": min(
                cycle["latest_start_time_step"] - first, rows - 1 - cycle["duration_steps"]
            ),
            "kwh": cycle["total_energy_kwh"],
        }
        for number, building in enumerate(env.buildings)
        for place, appliance in enumerate(getattr(building, "deferrable_appliances", None) or ())
        for cycle in appliance.deferrable_appliance_simulation.flexibility_schedule
        if cycle["must_run"] and has_started(env, number, place, cycle["cycle_id"])
    ]


def has_started(env: Any, building: int, appliance: int, name: str) -> bool:
    states = env.buildings[building].deferrable_appliances[appliance].cycle_state
    return states[name] in ("running", "completed")
