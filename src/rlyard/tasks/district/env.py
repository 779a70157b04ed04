"""A district on either engine, as a batch with one stream for each building."""

from __future__ import annotations

import os
from contextlib import closing
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box

from rlyard.system.errors import UserError
from rlyard.tasks.district.coverage import has_release_2_dynamics
from rlyard.tasks.district.engine_choice import open_engine
from rlyard.tasks.district.fast_engine import FastEngine
from rlyard.tasks.district.needs import Needs
from rlyard.tasks.district.real_engine import RealEngine
from rlyard.tasks.district.reward import Reward
from rlyard.tasks.district.rewarding import (
    AnyReward,
    Rewarder,
    RowOutcome,
    needs_real_engine,
    reward_for,
)
from rlyard.tasks.district.rewarding import reward_class as reward_class
from rlyard.tasks.district.rules import (
    CHALLENGE_2022,
    CHALLENGE_2023,
    rules_named,
)
from rlyard.tasks.district.schema import District, read_district
from rlyard.tasks.district.score import Scorer
from rlyard.tasks.district.sources import find_schema
from rlyard.tasks.district.team import DistrictTeam
from rlyard.tasks.district.thermal.engine import ComfortEngine, TankEngine
from rlyard.tasks.district.thermal.reward import ComfortReward
from rlyard.tasks.district.thermal.score import Comfort, ComfortScorer
from rlyard.tasks.district.thermostats import can_use_thermostat
from rlyard.tasks.features.definition import Features
from rlyard.tasks.formulas import Formulas
from rlyard.tasks.interface import BuildingInfo, Context, Step
from rlyard.tasks.rollout import legal_actions
from rlyard.tasks.teams import Team

PERIODS = {"month": 12, "day_type": 7, "hour": 24}


class Briefing:
    """Asks CityLearn 1.3.6 what the 2022 challenge told an agent, when one first wants to know."""

    def __init__(self, district: District) -> None:
        self._district, self._buildings = district, list[dict[str, Any]]()

    def __call__(self) -> list[dict[str, Any]]:
        if not self._buildings:
            with closing(RealEngine(self._district, CHALLENGE_2022, copies=1)) as engine:
                self._buildings = engine.briefing()
        return self._buildings


class DistrictEnv:
    """An environment that steps several independent copies of a district at once.

    Stream c * buildings + b is building b of copy c. `district` is a `District`, a schema's path,
    or the name of a CityLearn data set. If `rules` is None, the rules are those of the challenge
    that suits the district. `reward` is a `Reward`, or a value of `district.reward`. After a step,
    `net` and `charge` hold that row's kWh, (copies, buildings).
    """

    def __init__(
        self,
        district: District | str | os.PathLike[str],
        rules: str | None = "challenge-2022",
        engine: str = "fast",
        reward: AnyReward | str = "auto",
        copies: int = 1,
    ) -> None:
        if copies < 1:
            raise UserError(f"copies is {copies}, but should be at least 1.")
        if not isinstance(district, District):
            district = read_district(find_schema(os.fspath(district)))
        usual = CHALLENGE_2023 if has_release_2_dynamics(district) else CHALLENGE_2022
        self.rules = usual if rules is None else rules_named(rules)
        self.reward = reward_for(reward, district, self.rules)
        self._rewarder: Rewarder | None = None  # It is made for the first episode that needs it.
        self.district, self.copies = district, copies
        self.engine = open_engine(district, self.rules, engine, copies)
        self.scorer = Scorer(
            self.engine.idle_net,
            district.series("electricity_pricing"),
            district.series("carbon_intensity"),
            district.hours_per_row,
        )
        self.comfort_scorer = ComfortScorer(district) if self.rules is CHALLENGE_2023 else None
        self.steps = district.rows - 1
        self.needs = Needs.of(district, self.engine)
        self.cars = self.needs.cars if self.needs else None
        self.rooms = self.needs.rooms if self.needs else None
        self.appliances = self.needs.appliances if self.needs else None
        self.context = self._describe()
        self._step = self.steps  # No episode is under way until the first reset.
        self._history: np.ndarray | None = None

    @property
    def formulas(self) -> Formulas:
        """Return the reward as a formula. With `needs` or a user's class there is none."""
        if self.needs or type(self.reward) not in (Reward, ComfortReward):
            return Formulas()
        assert isinstance(self.reward, Reward)
        return self.reward.formulas(self.context.observation_names, self.rules)

    def _describe_building(self, number: int) -> BuildingInfo:
        engine, equipment = self.engine, self.engine.equipment[number]
        observations, actions = (
            engine.observations.names_of(number),
            engine.actions.names_of(number),
        )
        controlled = self.rooms.controlled if self.rooms else ()
        hvac = next((each for each in controlled if each.building == number), None)
        needs_load = not can_use_thermostat(observations, actions)
        return BuildingInfo(
            name=list(self.district.buildings)[number],
            battery_capacity=equipment.capacity,
            battery_power=equipment.power,
            pv_power=equipment.pv_power,
            action_energy=equipment.action_energy(self.rules, self.district.hours_per_row),
            observation_names=observations,
            action_names=actions,
            cooling_power=equipment.cooling_power,
            hot_water_capacity=equipment.hot_water_capacity,
            controls_temperature=hvac is not None,
            ideal_load=tuple(hvac.ideal_load) if hvac and needs_load else (),
        )

    def _describe(self) -> Context:
        engine, hours = self.engine, self.district.hours_per_row
        buildings = tuple(map(self._describe_building, range(len(engine.equipment))))
        names = engine.observations.names
        return Context(
            # No bounds: the data's extremes would leak future information to a controller.
            observation_space=Box(-np.inf, np.inf, (len(names),), np.float32),
            action_space=Box(
                engine.action_low.min(axis=0).astype(np.float32),
                engine.action_high.max(axis=0).astype(np.float32),
            ),
            batch_size=self.copies * len(buildings),
            observation_names=names,
            action_names=engine.actions.names,
            periods={name: period for name, period in PERIODS.items() if name in names},
            buildings=buildings * self.copies,
            is_random=False,
            hours_per_step=hours,
            briefing=Briefing(self.district),
        )

    def reset(self, seed: int | None = None) -> np.ndarray:
        """Start from the first row with new batteries. Nothing is random, so `seed` is unused."""
        self._step = 0
        idle = self.scorer.idle_net
        self._history = np.empty((len(idle), self.copies, idle.shape[1]))
        # One of these two rows has no action applied to it.
        self._history[[0, -1]] = idle[[0, -1], None]
        observations = self.engine.reset()
        self._rewarder_in_use().reset()
        if self.needs:
            self.needs.reset(self.copies)
        if self.comfort_scorer:
            self._comfort = np.empty((len(Comfort._fields), *self._history.shape))
            self._history[0] *= 1 - self._record_comfort(0).outage
        return observations.reshape(self.context.batch_size, -1)

    def _rewarder_in_use(self) -> Rewarder:
        """Return the rewarder for `reward`, which a caller may replace between episodes."""
        if self._rewarder is None or self._rewarder.reward is not self.reward:
            if self._rewarder:
                self._rewarder.close()
            self._rewarder = Rewarder(
                self.reward, self.district, self.rules, self.engine, self.copies
            )
        return self._rewarder

    @property
    def can_start_later(self) -> bool:
        return not (isinstance(self.engine, RealEngine) or needs_real_engine(self.reward))

    def _record_comfort(self, rows: int | slice) -> Comfort:
        assert isinstance(self.engine, ComfortEngine | RealEngine)
        latest = self.engine.comfort
        self._comfort.swapaxes(0, 1)[rows] = latest
        return Comfort(*latest)

    def reset_at(self, step: int) -> np.ndarray:
        """Start with new batteries after `step` idle steps, on the fast engine."""
        if not (
            isinstance(self.engine, FastEngine | TankEngine | ComfortEngine)
            and self.can_start_later
            and 0 <= step < self.steps
        ):
            raise UserError(f"Only the fast engine starts later, at steps below {self.steps}.")
        self.reset()
        assert self._history is not None
        self._step, self._history[: step + 1] = step, self.scorer.idle_net[: step + 1, None]
        observations = self.engine.reset(step)
        if self.comfort_scorer:
            self._record_comfort(slice(step + 1))
        return observations.reshape(self.context.batch_size, -1)

    def step(self, actions: np.ndarray) -> Step:
        if self._history is None or self._step == self.steps:
            raise RuntimeError("No episode is under way. Call reset() first.")
        size, row = self.context.batch_size, self._step + self.rules.delay
        actions = legal_actions(actions, self.context)
        actions = actions.reshape(self.copies, *self.engine.action_low.shape)
        observations, self.net, self.charge = self.engine.step(self._step, actions)
        self._history[row] = self.net
        comfort = self._record_comfort(row) if self.comfort_scorer else None
        shortfall = self.needs.step(row) if self.needs else None
        outcome = RowOutcome(row, self.net, self._history[row - 1], comfort, shortfall)
        rewards = self._rewarder_in_use().step(
            self._step, actions, outcome, self.scorer, self.comfort_scorer
        )
        self._step += 1
        # The data ends but the buildings don't, so the end is a truncation.
        truncated = np.full(size, self._step == self.steps)
        return Step(
            observations.reshape(size, -1), rewards.ravel(), np.zeros(size, bool), truncated
        )

    def net_consumption(self) -> np.ndarray:
        """Return the finished episode's net consumption in kWh, (rows, copies, buildings).

        It includes the row that no action applies to.
        """
        if self._history is None or self._step < self.steps:
            raise RuntimeError("The episode has not finished.")
        return self._history

    def comfort(self, copy: int = 0) -> Comfort:
        """Return one copy's temperatures, outages and energies under challenge-2023 rules.

        The episode must have finished. The arrays are (rows, buildings).
        """
        self.net_consumption()
        return Comfort(*self._comfort[:, :, copy])

    def results(self) -> list[dict[str, float | None]]:
        """Return each copy's `score` for the finished episode, with its terms."""
        nets = self.net_consumption().swapaxes(0, 1)
        if self.needs:
            return [self.needs.score(self.scorer, net, copy) for copy, net in enumerate(nets)]
        if not self.comfort_scorer:
            return [self.scorer.score(net) for net in nets]
        if isinstance(self.engine, RealEngine):
            return self.engine.scores_of_2023()
        return [self.comfort_scorer.score(net, self.comfort(c)) for c, net in enumerate(nets)]

    def as_team(self, share: bool, features: Features | None = None) -> Team:
        """Return the district as a team with one agent for each building.

        With `share`, buildings that have the same spaces share a role.
        """
        return DistrictTeam(self, share, features)

    def close(self) -> None:
        if self._rewarder:
            self._rewarder.close()
        self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
