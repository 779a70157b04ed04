"""Drives the real CityLearn for `RealEngine`. Runs in a side environment, without rlyard."""

from __future__ import annotations

import json
import os
import sys
from contextlib import nullcontext
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

sys.path.append(str(Path(__file__).with_name("beside_citylearn")))
import appliance_cycles
import charging_on_arrival
import ideal_load
import release_adjustments
import reward_runner
import schema_faults

RELEASE_1, RELEASE_2, RELEASE_3 = (version("citylearn").startswith(f"{n}.") for n in (1, 2, 3))
TERMS_OF_2023 = {
    "discomfort": "discomfort_proportion",
    "emission": "carbon_emissions_total",
    "ramping": "ramping_average",
    "load_factor": "daily_one_minus_load_factor_average",
    "daily_peak": "daily_peak_average",
    "peak": "annual_peak_average",
    "outage_discomfort": "one_minus_thermal_resilience_proportion",
    "unserved_energy": "power_outage_normalized_unserved_energy_total",
    "score": "average_score",
}
USES = ("cooling", "heating", "dhw")


class Worker:
    source = "the schema"
    _stays: tuple[dict[str, Any], ...] = ()
    _controlled: list[dict[str, Any]]
    schema: dict[str, Any]

    def open(self, schema: str, copies: int, source: str) -> list[dict[str, Any]]:
        self.source, self.schema = source, json.loads(Path(schema).read_bytes())
        self.schema["root_directory"] = str(Path(schema).parent)
        schema_faults.check_blocks(self.schema)
        open_environment = release_adjustments.open_environment
        self.envs = [open_environment(schema, self.schema) for _ in range(copies)]
        schema_faults.check_observations(self.envs[0])
        return [
            {
                "observations": building.active_observations,
                "actions": building.active_actions,
                "low": building.action_space.low,
                "high": building.action_space.high,
                "equipment": _equipment(building),
            }
            for building in self.envs[0].buildings
        ]

    def briefing(self) -> list[dict[str, Any]]:
        """Return what release 1 tells an agent about each building.

        That release gives buildings random ids, so their names stand in for those.
        """
        env = self.envs[0]
        names, known = {b.uid: b.name for b in env.buildings}, env.get_building_information()
        return [
            {
                "observations": b.active_observations,
                "actions": b.active_actions,
                "observation_space": [b.observation_space.low, b.observation_space.high],
                "action_space": [b.action_space.low, b.action_space.high],
                "info": {
                    key: {names[k]: v for k, v in value.items()}
                    if isinstance(value, dict)
                    else value
                    for key, value in known[b.uid].items()
                },
            }
            for b in env.buildings
        ]

    def idle_net(self, plain: bool) -> list[np.ndarray]:
        """Return each building's net consumption in the episode that scores 1.

        In it the stores are idle, cars are charged on arrival, appliances start as early as
        allowed, and heating and cooling meet the files' demand. `plain` says that the district has
        batteries and PV alone.
        """
        env = self.envs[0]
        _reset(env)
        self._controlled = ideal_load.controlled_buildings(env) if RELEASE_3 else []
        if RELEASE_2:
            return [_recorded_net(b) for b in env.buildings]
        if plain:
            return [
                np.array(
                    b.energy_simulation.non_shiftable_load
                    - b.pv.get_generation(b.energy_simulation.solar_generation),
                    dtype=np.float64 if RELEASE_1 else np.float32,
                )
                for b in env.buildings
            ]
        idle_actions = partial(ideal_load.idle_actions, env, self._controlled)
        if charging_on_arrival.chargers_of(env):
            self._stays = tuple(charging_on_arrival.play(env, idle_actions))
        else:
            for row in range(env.time_steps - 1):
                env.step([list(own.values()) for own in idle_actions(row)])
        if not RELEASE_1:  # Release 3 stops short of the last row, which the score includes.
            last = [list(own.values()) for own in idle_actions(env.time_steps - 1)]
            for b, actions in zip(env.buildings, env._parse_actions(last), strict=True):
                b.next_time_step()
                b.apply_actions(**actions)
                b.update_variables()
        return [np.array(b.net_electricity_consumption) for b in env.buildings]

    def reset(self) -> list[Any]:
        return list(map(_reset, self.envs))

    def stays(self) -> tuple[dict[str, Any], ...]:
        """Return the cars' stays, which `idle_net` has found."""
        return self._stays

    def held_by_cars(self, row: int) -> list[list[float]]:
        return [charging_on_arrival.held_by_cars(env, row) for env in self.envs]

    def controlled_buildings(self) -> list[dict[str, Any]]:
        """Return the controlled heating and cooling, which `idle_net` has found."""
        return self._controlled

    def indoors(self, row: int) -> list[Any]:
        return [ideal_load.indoors(env, row) for env in self.envs]

    def due_cycles(self) -> list[dict[str, Any]]:
        """Return the appliances' due cycles, which the episode of `idle_net` has just shown."""
        return appliance_cycles.due_cycles(self.envs[0]) if RELEASE_3 else []

    def has_started(self, **cycle: Any) -> list[bool]:
        return [appliance_cycles.has_started(env, **cycle) for env in self.envs]

    def own_reward(self, request: str, **arguments: Any) -> dict[str, Any]:
        """Pass a request on to the user's reward classes."""
        if request == "load":
            self._runner = reward_runner.RewardRunner(self.envs)
        return self._runner.answer(request, **arguments)

    def step(self, actions: list[Any]) -> list[Any]:
        answers = []
        for env, own in zip(self.envs, actions, strict=True):
            row = env.time_step + (not RELEASE_3)
            observations = env.step(own)[0]
            net = [b.net_electricity_consumption[row] for b in env.buildings]
            batteries = [b.electrical_storage for b in env.buildings]
            charge = [float(b.soc[row]) * (1 if RELEASE_1 else b.capacity) for b in batteries]
            answers.append((observations, net, charge))
        return answers

    def nets_after(self, steps: list[Any]) -> list[Any]:
        """Take several steps, and return the first copy's net consumption at each."""
        with release_adjustments.without_observations(self.envs[0]) if RELEASE_1 else nullcontext():
            return [self.step([actions])[0][1] for actions in steps]

    def comfort(self) -> list[Any]:
        return [[_comfort(b) for b in env.buildings] for env in self.envs]

    def scores_of_2023(self) -> list[dict[str, float | None]]:
        scores = []
        for env in self.envs:
            found = env.evaluate_citylearn_challenge()
            values = {name: np.float64(found[own]["value"]) for name, own in TERMS_OF_2023.items()}
            scores.append({name: None if np.isnan(v) else float(v) for name, v in values.items()})
        return scores


def _reset(env: Any) -> Any:
    if charging_on_arrival.chargers_of(env):
        # The episode's number seeds what a car uses while it is away. Every episode is the first.
        env.episode_tracker.reset_episode_index()
    return env.reset()[0] if RELEASE_3 else env.reset()


def _comfort(building: Any) -> list[float]:
    def latest(name: str) -> float:
        return float(getattr(building, name)[-1])

    expected = sum(latest(f"{use}_demand") for use in USES) + latest("non_shiftable_load")
    parts = (f"energy_from_{use}_{part}" for use in USES for part in ("device", "storage"))
    served = sum(map(latest, parts)) + latest("energy_to_non_shiftable_load")
    outage = float(building.power_outage)
    return [latest("indoor_dry_bulb_temperature"), outage, expected, served, np.nan]


def _recorded_net(building: Any) -> np.ndarray:
    """Return a building's net consumption in release 2, with no storage and no outage."""
    data, outdoor = building.energy_simulation, building.weather.outdoor_dry_bulb_temperature
    net = data.non_shiftable_load - building.pv.get_generation(data.solar_generation)
    for use in USES:
        device = getattr(building, f"{use}_device")
        conditions = (outdoor, use != "cooling") if hasattr(device, "get_cop") else ()
        net = net + device.get_input_power(getattr(data, f"{use}_demand"), *conditions)
    return net


def _equipment(building: Any) -> dict[str, Any]:
    battery = building.electrical_storage
    hours = battery.seconds_per_time_step / 3600
    minimum = 0.0 if RELEASE_1 else (1 - battery.depth_of_discharge) * battery.capacity
    initial = battery.initial_soc * (1 if RELEASE_1 else battery.capacity)
    thermal = {
        "cooling_power": building.cooling_device.nominal_power,
        "hot_water_capacity": building.dhw_storage.capacity,
    }
    return (thermal if RELEASE_2 else {}) | {
        "capacity": battery.capacity,
        "power": battery.nominal_power / (hours if RELEASE_1 else 1),
        "standby_loss": battery.loss_coefficient / hours,
        "wear": battery.capacity_loss_coefficient,
        "initial_charge": initial if RELEASE_2 else max(initial, minimum),
        "minimum_charge": minimum,
        "efficiency_exponent": battery.efficiency_scaling if RELEASE_1 else 0.5,
        "efficiency_curve": battery.power_efficiency_curve.T,
        "power_curve": battery.capacity_power_curve.T,
        "pv_power": building.pv.nominal_power,
    }


def main() -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # A context here would take up an exclusive card.
    # CityLearn prints; keep the real standard output for answers alone.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    worker = Worker()
    for line in sys.stdin:
        request = json.loads(line)
        try:
            answer = {"result": getattr(worker, request.pop("method"))(**request)}
        except Exception as error:
            release, fault = version("citylearn"), schema_faults.explain(error, worker.schema)
            answer = {"error": f"CityLearn {release} can't run {worker.source}: {fault}"}
        print(json.dumps(answer, default=lambda array: array.tolist()), file=answers, flush=True)


if __name__ == "__main__":
    main()
