"""Scoring a controller on the district: its score's terms, its bills, and CityLearn as referee."""

from __future__ import annotations

import copy
import logging
import threading
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.referee import confirm
from rlyard.tasks.district.reward import Reward
from rlyard.tasks.district.savings import Watched, bills_of, outcome_of, setting_of
from rlyard.tasks.district.task import DistrictTask
from rlyard.tasks.interface import BatchEnv, Policy
from rlyard.tasks.rollout import Outcome, play
from rlyard.tasks.scorer import REFEREE_SCORE, Played, Scorer

log = logging.getLogger(__name__)


def play_as_trained(env: DistrictEnv, policy: Policy, seed: int = 0) -> Outcome:
    """Play with the reward that the policy was trained on, which it may take as an input."""
    conditions = getattr(policy, "conditions", {})
    if conditions.get("rules", env.rules.name) != env.rules.name:
        log.warning(
            "This policy was made for %s rules, not %s.", conditions["rules"], env.rules.name
        )
    usual = env.reward
    env.reward = Reward.parse(conditions["reward"], "policy") if "reward" in conditions else usual
    try:
        return play(env, policy, seed)
    finally:
        env.reward = usual


class DistrictScorer(Scorer):
    referee_name = "CityLearn"
    task: DistrictTask

    def describe(self) -> dict[str, Any]:
        with self.task.make_env("test") as env:
            return setting_of(env)

    def play(self, env: BatchEnv, policy: Policy, split: str, agent: str = "") -> Played:
        assert isinstance(env, DistrictEnv)
        outcome = play_as_trained(env, watched := Watched(policy, env))
        (result,), is_real = outcome.results, env.engine.name == "citylearn"
        confirmed = result["score"] if is_real else None
        measures = result | {REFEREE_SCORE: confirmed, "rules": self.task.rules}
        if split != "test":
            return Played(measures)
        # A reset gives the environment a new history, so the copy keeps this one.
        referee = partial(self._replay, agent, copy.copy(env), outcome.actions)
        details = outcome_of(env, watched)
        return Played(measures | bills_of(env), details, None if is_real else referee)

    def _replay(
        self, agent: str, played: DistrictEnv, actions: np.ndarray, stop: threading.Event
    ) -> float:
        with self.task.make_env("test", engine="citylearn") as real:
            return confirm(agent, played, takewhile(lambda _: not stop.is_set(), actions), real)
