"""The real CityLearn, run in its side environment."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.system.side_envs import SideProcess
from rlyard.tasks.district.appliances import Cycle
from rlyard.tasks.district.cars import Stay
from rlyard.tasks.district.columns import new_observation_name
from rlyard.tasks.district.coverage import beyond_fast_engine
from rlyard.tasks.district.engine import EngineStep, Layout
from rlyard.tasks.district.equipment import Equipment
from rlyard.tasks.district.releases import (
    check_real_engine_covers,
    in_form_of_release,
    side_environment_of,
)
from rlyard.tasks.district.rooms import Hvac
from rlyard.tasks.district.rules import CITYLEARN_3, EngineName, Rules
from rlyard.tasks.district.schema import District

WORKER = Path(__file__).with_name("real_worker.py")
_STEPS_A_MESSAGE = 500


class RealEngine:
    name: EngineName = "citylearn"

    def __init__(self, district: District, rules: Rules, copies: int) -> None:
        check_real_engine_covers(district, rules)
        plain = not beyond_fast_engine(district)
        district = in_form_of_release(district, rules)
        self.process = SideProcess(side_environment_of(district, rules), WORKER)
        # Release 2.1b12 reads its LSTMs again at every reset.
        self._folder = tempfile.TemporaryDirectory(prefix="rlyard-")
        try:
            schema = district.write(Path(self._folder.name), old_spelling=rules is not CITYLEARN_3)
            buildings = self.process.call(
                "open", schema=str(schema), copies=copies, source=str(district.path)
            )
            self.idle_net = np.array(self.process.call("idle_net", plain=plain)).T
            self.stays = [Stay(**each) for each in self.process.call("stays")]
            self.hvac = [Hvac(**each) for each in self.process.call("controlled_buildings")]
            self.cycles = [Cycle(**each) for each in self.process.call("due_cycles")]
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
        return self._batch(self.process.call("reset"))

    @property
    def comfort(self) -> np.ndarray:
        """Return the latest row's `Comfort` under challenge-2023 rules. Its baseline is NaN."""
        return np.transpose(self.process.call("comfort"), (2, 0, 1))

    def held_by_cars(self, row: int) -> np.ndarray:
        """Return the kWh in the car on each charger at the end of a row, (copies, chargers)."""
        return np.array(self.process.call("held_by_cars", row=row))

    def indoors(self, row: int) -> np.ndarray:
        """Return a row's temperature, cooling and heating set points, (3, copies, buildings)."""
        return np.swapaxes(self.process.call("indoors", row=row), 0, 1)

    def has_started(self, cycle: Cycle) -> np.ndarray:
        """Return, for each copy, whether an appliance has started this cycle."""
        place = {"building": cycle.building, "appliance": cycle.appliance, "name": cycle.name}
        return np.array(self.process.call("has_started", **place))

    def scores_of_2023(self) -> list[dict[str, float | None]]:
        """Return the release's own score of each copy's finished episode, with its terms."""
        return self.process.call("scores_of_2023")

    def _own_actions(self, actions: np.ndarray) -> list[Any]:
        """Clip actions (..., buildings, action), and return lists of each building's own."""
        bounded = np.clip(actions, self.action_low, self.action_high).tolist()
        return [
            [[row[i] for i in own] for row, own in zip(rows, self.actions.columns, strict=True)]
            for rows in bounded
        ]

    def replay(self, actions: Iterable[np.ndarray]) -> np.ndarray:
        """Play one copy through these actions, and return its net consumption (steps, buildings).

        Many steps go in each message, which is faster than calling `step`.
        """
        self.reset()
        remaining, nets = iter(actions), []
        while steps := list(islice(remaining, _STEPS_A_MESSAGE)):
            nets += self.process.call("nets_after", steps=self._own_actions(np.array(steps)))
        return np.array(nets)

    def step(self, step: int, actions: np.ndarray) -> EngineStep:
        own = self._own_actions(actions)
        observations, net, charge = zip(*self.process.call("step", actions=own), strict=True)
        return EngineStep(self._batch(list(observations)), np.array(net), np.array(charge))

    def briefing(self) -> list[dict[str, Any]]:
        """Return what the 2022 challenge told an agent about each building.

        Only the challenge-2022 rules have this.
        """
        return [
            each | {"observations": list(map(new_observation_name, each["observations"]))}
            for each in self.process.call("briefing")
        ]

    def close(self) -> None:
        self.process.close()
        self._folder.cleanup()
