"""Scoring a controller on the district: its score's terms, its bills, and CityLearn as referee."""

from __future__ import annotations

import copy
import logging
import threading
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from statistics import fmean
from typing import Any

import numpy as np

from rlyard.system.errors import UserError
from rlyard.tasks.district import CITYLEARN_SCORE
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.own_rewards.definition import ClassReward
from rlyard.tasks.district.own_rewards.finding import code_hash, sources_of
from rlyard.tasks.district.referee import confirm
from rlyard.tasks.district.rewarding import AnyReward, reward_class, stored_reward
from rlyard.tasks.district.rules import rules_named
from rlyard.tasks.district.savings import Watched, bills_of, outcome_of, setting_of
from rlyard.tasks.district.sets import DistrictSets, parts_of
from rlyard.tasks.district.task import DistrictTask
from rlyard.tasks.interface import BatchEnv, Policy, ignores_rewards
from rlyard.tasks.rollout import Outcome, play
from rlyard.tasks.scorer import Played, Sample, Scorer

log = logging.getLogger(__name__)


def play_as_trained(env: DistrictEnv | DistrictSets, policy: Policy, seed: int = 0) -> Outcome:
    """Play with the reward that the policy was trained on, which it may take as an input."""
    conditions, parts = getattr(policy, "conditions", {}), parts_of(env)
    rules, usual = parts[0].rules, parts[0].reward
    made_for = rules_named(conditions.get("rules") or rules.name)
    if made_for is not rules:
        log.warning("This policy was made for %s rules, not %s.", made_for.name, rules.name)
    reward = usual
    if "reward" in conditions:
        trained_on = stored_reward(conditions["reward"], made_for, "policy")
        if isinstance(trained_on, ClassReward) or reward_class(made_for) is reward_class(rules):
            reward = trained_on
    if isinstance(reward, ClassReward) and ignores_rewards(policy):
        reward = reward_class(rules).model_validate({})  # The class would only slow the play.
    elif reward is not usual:
        _check_unchanged(reward)
    for each in parts:
        each.reward = usual if reward == usual else reward
    try:
        return play(env, policy, seed)
    finally:
        for each in parts:
            each.reward = usual


def _check_unchanged(reward: AnyReward) -> None:
    if isinstance(reward, ClassReward) and code_hash(sources_of(reward)) != reward.code:
        raise UserError(
            f"This policy is fed the reward {reward.title}, whose code is missing or has changed "
            "since the policy was trained. Put that version back, or train the policy again."
        )


def _daily_scores(env: DistrictEnv) -> np.ndarray:
    """Return a value for each day of the finished episode. Their mean is its score."""
    net = env.net_consumption()[:, 0]
    comfort = env.comfort_scorer
    rows = comfort.by_row(net, env.comfort()) if comfort else env.scorer.by_row(net)
    # The terms for unmet needs fall on the rows in which they went unmet.
    unmet = env.needs.unmet_kwh[:, 0] if env.needs else np.zeros(len(rows))
    shares = unmet / unmet.sum() if unmet.sum() > 0 else np.full(len(rows), 1 / len(rows))
    rows = rows + shares * ((env.results()[0]["score"] or 0) - rows.sum())
    each_day = max(round(24 / env.district.hours_per_row), 1)
    starts = each_day * np.arange(max(len(rows) // each_day, 1))
    return np.add.reduceat(rows, starts) * len(starts)


def _by_day(env: DistrictEnv | DistrictSets) -> Sample:
    """Return the score by day. Buildings and sets share their weather, so aren't parts."""
    return Sample(np.mean([_daily_scores(each) for each in parts_of(env)], axis=0), "days")


class DistrictScorer(Scorer):
    """Scores controllers on a district, and has the real CityLearn confirm the scores.

    Where test has several sets, the report's details are those of the first.
    """

    referee_name, referee_key = "CityLearn", CITYLEARN_SCORE
    task: DistrictTask

    def describe(self) -> dict[str, Any]:
        with self.task.make_scoring_env("test") as env:
            return setting_of(parts_of(env)[0])

    def play(self, env: BatchEnv, policy: Policy, split: str, agent: str = "") -> Played:
        assert isinstance(env, DistrictEnv | DistrictSets)
        parts = parts_of(env)
        outcome = play_as_trained(env, watched := Watched(policy, parts[0]))
        (result,), is_real = outcome.results, all(e.engine.name == "citylearn" for e in parts)
        confirmed = result["score"] if is_real else None
        measures = result | {CITYLEARN_SCORE: confirmed, "rules": self.task.rules}
        days = _by_day(env)
        if split != "test":
            return Played(measures, sample=days)
        # A reset gives an environment a new history, so the copies keep this one.
        referee = partial(self._replay, agent, [*map(copy.copy, parts)], outcome.actions)
        bills = bills_of(parts[0]) if len(parts) == 1 else {}
        details = self.details(parts, watched)
        return Played(measures | bills, details, None if is_real else referee, days)

    def sample(self, env: BatchEnv, policy: Policy) -> Sample:
        assert isinstance(env, DistrictEnv | DistrictSets)
        play_as_trained(env, policy)
        return _by_day(env)

    def details(self, parts: Sequence[DistrictEnv], watched: Watched) -> dict[str, Any]:
        return outcome_of(parts[0], watched)

    def _replay(
        self, agent: str, played: list[DistrictEnv], actions: np.ndarray, stop: threading.Event
    ) -> float:
        scores = []
        for ours, own in zip(played, np.split(actions, len(played), axis=1), strict=True):
            with DistrictEnv(ours.district, self.task.rules, "citylearn", "score") as real:
                scores.append(
                    confirm(agent, ours, takewhile(lambda _: not stop.is_set(), own), real)
                )
        return fmean(scores)
