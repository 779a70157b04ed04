"""A district on either engine, as a batch with one stream for each building."""

from __future__ import annotations

import logging
import os
from contextlib import closing
from typing import Any, Self, get_args

import numpy as np
from gymnasium.spaces import Box

from rlyard.system.errors import UserError, suggestion
from rlyard.tasks.district.cars import Cars
from rlyard.tasks.district.coverage import BATTERY, beyond_fast_engine, has_release_2_dynamics
from rlyard.tasks.district.engine import Engine
from rlyard.tasks.district.fast_engine import FastEngine
from rlyard.tasks.district.real_engine import RealEngine, check_real_engine_covers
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
    EngineName,
    Rules,
    rules_named,
)
from rlyard.tasks.district.schema import District, read_district
from rlyard.tasks.district.score import Scorer
from rlyard.tasks.district.sources import find_schema
from rlyard.tasks.district.team import DistrictTeam
from rlyard.tasks.district.thermal.coverage import beyond_any_fast_engine
from rlyard.tasks.district.thermal.engine import ComfortEngine, TankEngine
from rlyard.tasks.district.thermal.reward import ComfortReward
from rlyard.tasks.district.thermal.score import Comfort, ComfortScorer
from rlyard.tasks.features.definition import Features
from rlyard.tasks.formulas import Formulas
from rlyard.tasks.interface import BuildingInfo, Context, Step
from rlyard.tasks.rollout import legal_actions
from rlyard.tasks.teams import Team

log = logging.getLogger(__name__)

PERIODS = {"month": 12, "day_type": 7, "hour": 24}


def _open_engine(district: District, rules: Rules, name: str, copies: int) -> Engine:
    if name not in get_args(EngineName):
        raise UserError(f"There is no engine {name}. {suggestion(name, get_args(EngineName))}")
    if rules is CHALLENGE_2022:
        for building, values in district.buildings.items():
            attributes = (values[BATTERY] or {}).get("attributes") or {}
            if attributes.get("depth_of_discharge") not in (None, 1):
                log.warning("%s: %s rules ignore depth_of_discharge.", building, rules.name)
    if name == "fast":
        check_real_engine_covers(district, rules)
        if not beyond_fast_engine(district):
            return FastEngine(district, rules, copies)
        if not (gaps := beyond_any_fast_engine(district, rules)):
            return (ComfortEngine if rules is CHALLENGE_2023 else TankEngine)(district, copies)
        log.warning(
            "The fast engine doesn't cover %s%s, so CityLearn %s runs %s.",
            ", ".join(gaps[:3]),
            " and more" if len(gaps) > 3 else "",
            rules.release,
            district.path,
        )
    return RealEngine(district, rules, copies)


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
    """`copies` independent copies of a district. Stream c * buildings + b is building b of copy c.

    `district` is a `District`, a schema's path, or the name of a CityLearn data set. If `rules` is
    None, they are those of the challenge that suits it. `reward` is a `Reward`, or a value of
    `district.reward`. After a step, `net` and `charge` hold that row's kWh, (copies, buildings).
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
        self.engine = _open_engine(district, self.rules, engine, copies)
        self.scorer = Scorer(
            self.engine.idle_net,
            district.series("electricity_pricing"),
            district.series("carbon_intensity"),
            district.hours_per_row,
        )
        self.comfort_scorer = ComfortScorer(district) if self.rules is CHALLENGE_2023 else None
        self.steps = district.rows - 1
        stays = self.engine.stays if isinstance(self.engine, RealEngine) else []
        self.cars = Cars(stays, self.steps, len(district.buildings)) if stays else None
        self.context = self._describe()
        self._step = self.steps  # No episode is under way until the first reset.
        self._history: np.ndarray | None = None

    @property
    def formulas(self) -> Formulas:
        """Return the reward as a formula. A model has to learn the cars' part, or the user's."""
        if self.cars or type(self.reward) not in (Reward, ComfortReward):
            return Formulas()
        assert isinstance(self.reward, Reward)
        return self.reward.formulas(self.context.observation_names, self.rules)

    def _describe(self) -> Context:
        engine, hours = self.engine, self.district.hours_per_row
        buildings = tuple(
            BuildingInfo(
                name,
                *(e.capacity, e.power, e.pv_power, e.action_energy(self.rules, hours)),
                *(engine.observations.names_of(b), engine.actions.names_of(b)),
                *(e.cooling_power, e.hot_water_capacity),
            )
            for b, (name, e) in enumerate(
                zip(self.district.buildings, engine.equipment, strict=True)
            )
        )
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
        if self.cars:
            self.cars.reset(self.copies)
        if self.comfort_scorer:
            self._comfort = np.empty((len(Comfort._fields), *self._history.shape))
            self._history[0] *= 1 - self._record_comfort(0).outage
        return observations.reshape(self.context.batch_size, -1)

    def _rewarder_in_use(self) -> Rewarder:
        """Return the one for `reward`, which a caller may have replaced since the last episode."""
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
        comfort, shortfall = self._record_comfort(row) if self.comfort_scorer else None, None
        if self.cars and isinstance(self.engine, RealEngine):
            shortfall = self.cars.step(row, self.engine.held_by_cars(row))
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
        """(rows, copies, buildings): the finished episode's kWh, the uncontrolled row included."""
        if self._history is None or self._step < self.steps:
            raise RuntimeError("The episode has not finished.")
        return self._history

    def comfort(self, copy: int = 0) -> Comfort:
        """Under challenge-2023 rules, the finished episode's, with arrays of (rows, buildings)."""
        self.net_consumption()
        return Comfort(*self._comfort[:, :, copy])

    def results(self) -> list[dict[str, float | None]]:
        """Each copy's `score`, and its terms."""
        nets = self.net_consumption().swapaxes(0, 1)
        if cars := self.cars:
            return [self.scorer.score_with_cars(n, cars.shortfall(c)) for c, n in enumerate(nets)]
        if not self.comfort_scorer:
            return [self.scorer.score(net) for net in nets]
        if isinstance(self.engine, RealEngine):
            return self.engine.scores_of_2023()
        return [self.comfort_scorer.score(net, self.comfort(c)) for c, net in enumerate(nets)]

    def as_team(self, share: bool, features: Features | None = None) -> Team:
        """One agent per building. With `share`, buildings with the same spaces share a role."""
        return DistrictTeam(self, share, features)

    def close(self) -> None:
        if self._rewarder:
            self._rewarder.close()
        self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
