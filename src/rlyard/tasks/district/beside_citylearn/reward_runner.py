"""Runs reward classes inside the real CityLearn, in a side environment."""

from __future__ import annotations

import importlib
import inspect
import os
import sys
import traceback
from importlib.metadata import version
from typing import Any

import numpy as np

RELEASE = version("citylearn")
IS_RELEASE_1 = RELEASE.startswith("1.")
USES = ("cooling", "heating", "dhw")


class Fault(Exception):
    """A problem with a reward class. Its message follows the class's name."""


class _Recorder:
    """Stands in as an environment's reward function, to keep what CityLearn gives one."""

    def reset(self) -> None:
        self.observations: Any = None

    def calculate(self, observations: Any = None) -> list[float]:
        self.observations = observations
        return [0.0]


class RewardRunner:
    """Runs the reward classes, with an instance for each copy, since a class may keep state."""

    def __init__(self, envs: list[Any]) -> None:
        self._envs, self._reference = envs, ""

    def answer(self, request: str, **arguments: Any) -> dict[str, Any]:
        try:
            return {"value": getattr(self, request)(**arguments)}
        except Fault as fault:
            return {"fault": f"The reward {self._reference} {fault}"}
        except (Exception, SystemExit) as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            where = (
                "" if place.filename == __file__ else f" ({place.filename}, line {place.lineno})"
            )
            failure = f"failed in CityLearn {RELEASE}: {error!r}{where}"
            return {"fault": f"The reward {self._reference} {failure}"}

    def load(
        self,
        reward: dict[str, Any],
        copies: int,
        folders: list[str],
        library: str,
        environment: str,
    ) -> bool:
        """Make the instances. Returns False if release 1 is too old for the classes."""
        sys.path.extend(
            each for each in [*folders, *library.split(os.pathsep)] if each not in sys.path
        )
        self._environment, self._is_central = environment, reward["central_agent"]
        for env in self._envs:
            env.reward_function = _Recorder()
        classes, names = reward["classes"], [b.name for b in self._envs[0].buildings]
        self._is_per_building = reward["is_per_building"]
        keys = names if self._is_per_building else ["default"]
        self._named = [classes.get(key, classes["default"]) for key in keys]
        if IS_RELEASE_1 and (self._is_per_building or not self._suits_release_1()):
            return False
        self._instances = [[self._make(each) for each in self._named] for _ in range(copies)]
        return True

    def _find(self, reference: str) -> Any:
        from rlyard.system.file_notes import note_own_module

        self._reference = reference
        module_name, _, name = reference.partition(":")
        if not module_name.startswith("citylearn."):
            note_own_module(module_name)  # So that a stage's record has all that the class reads.
        try:
            module = importlib.import_module(module_name)
        except ModuleNotFoundError as error:
            raise Fault(
                f"can't be used: there is no module named {error.name}. Put yours in the "
                "workspace, in controllers/ or beside the schema. List a package in "
                f"envs/{self._environment}/extra.txt."
            ) from None
        if not hasattr(found := getattr(module, name, None), "calculate"):
            known = [key for key, value in vars(module).items() if hasattr(value, "calculate")]
            raise Fault(
                f"can't be used: under CityLearn {RELEASE}, {module_name} has no class {name} with "
                f"a method calculate. It has: {', '.join(known) or 'none'}."
            )
        return found

    def _suits_release_1(self) -> bool:
        reference = self._named[0]["reference"]
        if reference.startswith("citylearn."):  # Release 1 has few of them, and its MARL fails.
            return False
        try:
            found = self._find(reference)
        except Exception:
            return False  # It may import what only release 3 has. That release reports any fault.
        return not _takes(found.calculate, 2) and "env_metadata" not in _parameters(found)

    def _make(self, named: dict[str, Any]) -> Any:
        found = self._find(named["reference"])
        if not _takes(found.calculate, 2) and "env" in _parameters(found):
            raise Fault(
                "takes the whole environment, as in CityLearn 1.4 to 2.0, which no rules use. "
                "Give it __init__(self, env_metadata) and calculate(self, observations)."
            )
        if IS_RELEASE_1:
            agents = 1 if self._is_central else len(self._envs[0].buildings)
            return found(agent_count=agents, **named["attributes"])
        if not _takes(found.calculate, 2):
            raise Fault(
                "has the interface of CityLearn 1.3.6. Use the challenge-2022 rules, or give it "
                "__init__(self, env_metadata) and calculate(self, observations)."
            )
        return found(None, **named["attributes"])

    def begin(self) -> None:
        """Start an episode. The environments have just been reset."""
        if IS_RELEASE_1:
            return
        for instances in self._instances:
            title = "MultiBuildingRewardFunction" if instances[1:] else type(instances[0]).__name__
            own = {"central_agent": self._is_central, "reward_function": title}
            metadata = self._envs[0].get_metadata() | own
            for instance, named in zip(instances, self._named, strict=True):
                self._reference, instance.env_metadata = named["reference"], metadata
                if hasattr(instance, "reset"):
                    instance.reset()

    def rewards(self) -> list[list[float]]:
        """Return each copy's rewards for the step that it has just taken."""
        if IS_RELEASE_1:
            pairs = zip(self._envs, self._instances, strict=True)
            return [self._of_release_1(env, instance) for env, (instance,) in pairs]
        return self._rewards_for([env.reward_function.observations for env in self._envs])

    def _of_release_1(self, env: Any, instance: Any) -> list[float]:
        recorder, env.reward_function = env.reward_function, instance
        env.central_agent = self._is_central
        try:
            return self._for_each(env.get_reward(), len(env.buildings))
        finally:
            env.reward_function, env.central_agent = recorder, False

    def states(self) -> list[list[dict[str, float]]]:
        """Return the observations of release 1's buildings, in each copy, by today's names."""
        return [[_state_in_release_1(b) for b in env.buildings] for env in self._envs]

    def rewards_in(self, states: list[list[dict[str, float]]]) -> list[list[float]]:
        """Return the rewards for the next row, where `states` has all that actions change."""
        recorded = []
        for building in self._envs[0].buildings:
            building.next_time_step()
            recorded.append(building.observations(include_all=True))
        return self._rewards_for(
            [[row | own for row, own in zip(recorded, copy, strict=True)] for copy in states]
        )

    def _rewards_for(self, copies: list[Any]) -> list[list[float]]:
        rewards = []
        for observations, instances in zip(copies, self._instances, strict=True):
            groups = [[each] for each in observations] if self._is_per_building else [observations]
            own: list[float] = []
            for group, instance, named in zip(groups, instances, self._named, strict=True):
                self._reference = named["reference"]
                if self._is_per_building:  # CityLearn passes them by name only to a single class.
                    own += self._for_each(instance.calculate(group), 1)
                else:
                    own += self._for_each(instance.calculate(observations=group), len(group))
            rewards.append(own)
        return rewards

    def _for_each(self, given: Any, buildings: int) -> list[float]:
        """Return a reward for each building. All get the one reward of a central agent."""
        values = np.asarray(given, dtype=float).ravel().tolist()
        if given is None or len(values) not in (buildings, 1 if self._is_central else buildings):
            raise Fault(
                f"returned {given!r:.80}, but should return a number for each of the {buildings} "
                "buildings, or a single one if the schema has central_agent."
            )
        return values * (buildings // len(values))


def _parameters(function: Any) -> list[str]:
    return list(inspect.signature(function).parameters)


def _takes(function: Any, count: int) -> bool:
    return len(_parameters(function)) >= count


def _state_in_release_1(building: Any) -> dict[str, float]:
    row, battery = building.time_step, building.electrical_storage
    data, recorded = building.energy_simulation, vars(building.weather) | vars(building.pricing)
    # Releases before 2.2 name the forecasts by their hours, and classes of that time do too.
    state = {name: values[row] for name, values in recorded.items() if name.endswith("h")}
    state |= {
        "non_shiftable_load": data.non_shiftable_load[row],
        "solar_generation": building.pv.get_generation(data.solar_generation[row]),
        "net_electricity_consumption": building.net_electricity_consumption[row],
        "electrical_storage_soc": battery.soc[row] / battery.capacity_history[row - 1],
        "electrical_storage_electricity_consumption": battery.electricity_consumption[row],
    }
    for use in USES:
        tank, device = (getattr(building, f"{use}_{part}") for part in ("storage", "device"))
        outdoor = building.weather.outdoor_dry_bulb_temperature[row]
        conditions = (outdoor, use != "cooling") if hasattr(device, "get_cop") else ()
        consumption = f"{use}_electricity_consumption"
        state |= {
            f"{use}_demand": getattr(data, f"{use}_demand")[row],
            f"{use}_storage_soc": tank.soc[row] / tank.capacity,
            f"{use}_storage_electricity_consumption": device.get_input_power(
                tank.energy_balance[row], *conditions
            ),
            consumption: getattr(building, consumption)[row],
        }
    return {name: float(value) for name, value in state.items()}
