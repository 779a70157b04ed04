"""The real CityLearn, run in its side environment."""

from __future__ import annotations

import copy
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.system.errors import UserError
from rlyard.system.side_envs import SideProcess
from rlyard.tasks.district.columns import new_observation_name
from rlyard.tasks.district.coverage import (
    BATTERY,
    beyond_fast_engine,
    beyond_release_1,
    has_release_2_dynamics,
)
from rlyard.tasks.district.engine import EngineStep, Layout
from rlyard.tasks.district.equipment import Equipment
from rlyard.tasks.district.rules import (
    CHALLENGE_2022,
    CHALLENGE_2023,
    CITYLEARN_3,
    EngineName,
    Rules,
)
from rlyard.tasks.district.schema import District, has_battery
from rlyard.tasks.district.thermal.coverage import check_suits_2023

_WORKER = Path(__file__).with_name("real_worker.py")
# Release 1.3.6 divides by the battery's capacity, even in a building that has none.
_NEGLIGIBLE_BATTERY = {
    "type": "citylearn.energy_model.Battery",
    "attributes": {"capacity": 1e-12, "nominal_power": 1e-12, "capacity_loss_coefficient": 0.0},
}
_STEPS_A_MESSAGE = 500
_NEWER_ATTRIBUTES = ("depth_of_discharge", "random_seed")  # That release fails on them.


class RealEngine:
    name: EngineName = "citylearn"

    def __init__(self, district: District, rules: Rules, copies: int) -> None:
        check_real_engine_covers(district, rules)
        plain = not beyond_fast_engine(district)
        if rules is CHALLENGE_2022:
            district = _for_release_1(district)
        self._process = SideProcess(rules.side_environment, _WORKER)
        # Release 2.1b12 reads its LSTMs again at every reset.
        self._folder = tempfile.TemporaryDirectory(prefix="rlyard-")
        try:
            schema = district.write(Path(self._folder.name), old_spelling=rules is not CITYLEARN_3)
            buildings = self._process.call(
                "open", schema=str(schema), copies=copies, source=str(district.path)
            )
            self.idle_net = np.array(self._process.call("idle_net", plain=plain)).T
        except BaseException:
            self.close()
            raise
        self.observations = Layout.of(
            [list(map(new_observation_name, each["observations"])) for each in buildings],
            district.schema["observations"],
        )
        self.actions = Layout.of(
            [each["actions"] for each in buildings], district.schema["actions"]
        )
        self.action_low = self.actions.spread([each["low"] for each in buildings])
        self.action_high = self.actions.spread([each["high"] for each in buildings])
        self.equipment = [Equipment(**each["equipment"]) for each in buildings]

    def _batch(self, copies: list[Any]) -> np.ndarray:
        return np.stack([self.observations.spread(rows) for rows in copies], dtype=np.float32)

    def reset(self) -> np.ndarray:
        return self._batch(self._process.call("reset"))

    @property
    def comfort(self) -> np.ndarray:
        """Under challenge-2023 rules, the last row's `Comfort`, whose baseline is NaN."""
        return np.transpose(self._process.call("comfort"), (2, 0, 1))

    def scores_of_2023(self) -> list[dict[str, float | None]]:
        """The release's own score of each copy's finished episode, and its terms."""
        return self._process.call("scores_of_2023")

    def _own_actions(self, actions: np.ndarray) -> list[Any]:
        """(..., buildings, action) as lists of each building's own."""
        bounded = np.clip(actions, self.action_low, self.action_high).tolist()
        return [
            [[row[i] for i in own] for row, own in zip(rows, self.actions.columns, strict=True)]
            for rows in bounded
        ]

    def replay(self, actions: Iterable[np.ndarray]) -> np.ndarray:
        """The net consumption (steps, buildings) of one copy, with many steps to a message."""
        self.reset()
        remaining, nets = iter(actions), []
        while steps := list(islice(remaining, _STEPS_A_MESSAGE)):
            nets += self._process.call("nets_after", steps=self._own_actions(np.array(steps)))
        return np.array(nets)

    def step(self, step: int, actions: np.ndarray) -> EngineStep:
        own = self._own_actions(actions)
        observations, net, charge = zip(*self._process.call("step", actions=own), strict=True)
        return EngineStep(self._batch(list(observations)), np.array(net), np.array(charge))

    def briefing(self) -> list[dict[str, Any]]:
        """For each building, what the 2022 challenge told an agent. Only its rules have this."""
        return [
            each | {"observations": list(map(new_observation_name, each["observations"]))}
            for each in self._process.call("briefing")
        ]

    def close(self) -> None:
        self._process.close()
        self._folder.cleanup()


def check_real_engine_covers(district: District, rules: Rules) -> None:
    """Refuse a schema that these rules' release would simulate wrongly, or can't read."""
    if rules is CHALLENGE_2023:
        check_suits_2023(district)
    elif has_release_2_dynamics(district):
        raise UserError(
            f"{district.path} uses dynamics: LSTM models of indoor temperature, in the form "
            f"of CityLearn 2.1, which {rules.release} can't run. Use the challenge-2023 rules."
        )
    if rules is CHALLENGE_2022 and (unknown := beyond_release_1(district)):
        raise UserError(
            f"{district.path} uses {', '.join(unknown)}, which CityLearn 1.3.6 would ignore. "
            "Use the citylearn-3 rules."
        )


def _for_release_1(district: District) -> District:
    buildings = copy.deepcopy(district.buildings)
    for building in buildings.values():
        if not has_battery(building):
            building[BATTERY] = _NEGLIGIBLE_BATTERY
        for device, attribute in product((BATTERY, "pv"), _NEWER_ATTRIBUTES):
            ((building[device] or {}).get("attributes") or {}).pop(attribute, None)
    return replace(district, schema=district.schema | {"buildings": buildings})
