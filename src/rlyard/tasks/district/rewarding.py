"""Giving a district's steps their rewards, whether the reward is ours or the user's."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rlyard.tasks.district.engine import Engine
from rlyard.tasks.district.own_rewards.choosing import choose_reward
from rlyard.tasks.district.own_rewards.definition import ClassReward
from rlyard.tasks.district.own_rewards.running import (
    RealRewards,
    checked_rewards,
    in_our_form,
    naming_faults,
)
from rlyard.tasks.district.reward import Reward
from rlyard.tasks.district.rules import CHALLENGE_2023, Rules
from rlyard.tasks.district.schema import District
from rlyard.tasks.district.score import Scorer
from rlyard.tasks.district.thermal.reward import ComfortReward
from rlyard.tasks.district.thermal.score import Comfort, ComfortScorer

log = logging.getLogger(__name__)

AnyReward = Reward | ClassReward


def reward_class(rules: Rules) -> type[Reward]:
    return ComfortReward if rules is CHALLENGE_2023 else Reward


def stored_reward(stored: Mapping[str, Any], rules: Rules, source: str) -> AnyReward:
    """Return the reward that a prepared task or a policy has stored."""
    kind = ClassReward if stored.get("name") == "class" else reward_class(rules)
    return kind.parse(stored, source)


def reward_for(given: AnyReward | str, district: District, rules: Rules) -> AnyReward:
    """Return a reward that suits the rules. A text is a value of `district.reward`."""
    if isinstance(given, str):
        chosen, notice = choose_reward(given, district)
        if notice and given == "auto":
            log.warning("%s", notice)
        return (
            stored_reward({"name": chosen}, rules, "reward") if isinstance(chosen, str) else chosen
        )
    if type(given) is Reward and rules is CHALLENGE_2023:
        return stored_reward(given.model_dump(), rules, "reward")
    return given


def needs_real_engine(reward: AnyReward) -> bool:
    return isinstance(reward, ClassReward) and reward.form == "citylearn"


class RowOutcome(NamedTuple):
    """What happened in the row that a step's actions applied to. Arrays are (copies, buildings)."""

    row: int
    net: np.ndarray
    before: np.ndarray  # The net consumption of the row before.
    comfort: Comfort | None  # Under challenge-2023 rules.
    # The kWh that were not drawn for the district's needs, where it has any.
    shortfall: np.ndarray | None


class Rewarder:
    """Computes one reward on one environment."""

    def __init__(
        self, reward: AnyReward, district: District, rules: Rules, engine: Engine, copies: int
    ) -> None:
        self.reward = reward
        self._source: Reward | RealRewards
        if not isinstance(reward, ClassReward):
            self._source = reward
        elif needs_real_engine(reward):
            self._source = RealRewards(reward, district, rules, engine, copies)
        else:
            self._source = in_our_form(reward)

    def reset(self) -> None:
        if isinstance(self._source, RealRewards):
            self._source.reset()

    def step(
        self,
        step: int,
        actions: np.ndarray,
        outcome: RowOutcome,
        scorer: Scorer,
        comfort_scorer: ComfortScorer | None,
    ) -> np.ndarray:
        """Return the rewards (copies, buildings) for the step that has just been taken."""
        if isinstance(self._source, RealRewards):
            return self._source.step(step, actions)
        if not isinstance(self.reward, ClassReward):
            return _of_outcome(self._source, outcome, scorer, comfort_scorer)
        with naming_faults(self.reward):
            rewards = _of_outcome(self._source, outcome, scorer, comfort_scorer)
            return checked_rewards(rewards, self.reward, outcome.net.shape)

    def close(self) -> None:
        if isinstance(self._source, RealRewards):
            self._source.close()


def _of_outcome(
    reward: Reward, outcome: RowOutcome, scorer: Scorer, comfort_scorer: ComfortScorer | None
) -> np.ndarray:
    row, net, before, comfort, shortfall = outcome
    if isinstance(reward, ComfortReward) and comfort_scorer and comfort:
        return reward.of_comfort(comfort_scorer, row, net, before, comfort)
    rewards = reward.of_row(scorer, row, net, before)
    return rewards if shortfall is None else rewards - reward.cost_of_shortfall(scorer) * shortfall
