"""Playing every controller on every split."""

from __future__ import annotations

import copy
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np

from rlyard.evaluation.amounts import Watched, bills_of, outcome_of
from rlyard.evaluation.referee import confirm
from rlyard.system.cores import usable_cores
from rlyard.tasks.district.config import SPLITS
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.reward import Reward
from rlyard.tasks.district.task import DistrictTask
from rlyard.tasks.interface import Policy
from rlyard.tasks.loading import Task
from rlyard.tasks.rollout import Outcome, mean_score, play

log = logging.getLogger(__name__)

_MOST_REFEREES = 8  # Each is a process with its own CityLearn.


@dataclass(frozen=True)
class Entrant:
    agent: str
    make_policy: Callable[[str], Policy]  # Given the split. A new one each time, so nothing leaks.
    seed: int | None = None  # A learner's.
    refereed: bool = False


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


def validation_score(task: Task, policy: Policy) -> float:
    with task.make_env("validation") as env:
        if isinstance(env, DistrictEnv):
            return float(play_as_trained(env, policy).results[0]["score"] or 0)
        return mean_score(env, policy)


def score_entrants(
    task: Task, entrants: Sequence[Entrant], outcomes: list[dict[str, Any]] | None = None
) -> Iterator[dict[str, Any]]:
    """One record for each entrant on each split. A referee's disagreement raises.

    On the district, each entrant's amounts on the test split are added to `outcomes`.
    """
    if isinstance(task, DistrictTask):
        yield from _score_on_district(task, entrants, [] if outcomes is None else outcomes)
        return
    for split in SPLITS:
        with task.make_env(split) as env:
            for entrant in entrants:
                score = mean_score(env, entrant.make_policy(split))
                yield {"agent": entrant.agent, "seed": entrant.seed, "split": split, "score": score}


def _score_on_district(
    task: DistrictTask, entrants: Sequence[Entrant], outcomes: list[dict[str, Any]]
) -> Iterator[dict[str, Any]]:
    """Test is played first, so that CityLearn's slow replays run beside the rest."""

    def score(entrant: Entrant, split: str, env: DistrictEnv) -> tuple[dict[str, Any], np.ndarray]:
        outcome = play_as_trained(env, watched := Watched(entrant.make_policy(split), env))
        (result,) = outcome.results
        confirmed = result["score"] if env.engine.name == "citylearn" else None
        identity = {"agent": entrant.agent, "seed": entrant.seed, "split": split}
        if split == "test":
            outcomes.append(identity | outcome_of(env, watched))
            result = result | bills_of(env)
        return identity | result | {
            "citylearn_score": confirmed,
            "rules": task.rules,
        }, outcome.actions

    def referee(agent: str, played: DistrictEnv, actions: np.ndarray) -> float:
        with task.make_env("test", engine="citylearn") as real:
            return confirm(agent, played, takewhile(lambda _: not stop.is_set(), actions), real)

    stop, referees = threading.Event(), ThreadPoolExecutor(min(usable_cores(), _MOST_REFEREES))
    try:
        tests = []
        with task.make_env("test") as env:
            for entrant in entrants:
                record, actions = score(entrant, "test", env)
                verdict = None
                if entrant.refereed and record["citylearn_score"] is None:
                    # A reset gives the environment a new history, so the copy keeps this one.
                    verdict = referees.submit(referee, entrant.agent, copy.copy(env), actions)
                tests.append((record, verdict))
        for split in SPLITS[:-1]:
            with task.make_env(split) as env:
                yield from (score(entrant, split, env)[0] for entrant in entrants)
        for record, verdict in tests:
            yield record | ({"citylearn_score": verdict.result()} if verdict else {})
    finally:
        stop.set()
        referees.shutdown(cancel_futures=True)
