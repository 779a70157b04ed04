"""Playing every controller on every split."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from rlyard.evaluation.referee import confirm
from rlyard.tasks.district.config import SPLITS
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.reward import Reward
from rlyard.tasks.district.task import DistrictTask
from rlyard.tasks.interface import Policy
from rlyard.tasks.loading import Task
from rlyard.tasks.rollout import Outcome, mean_score, play

log = logging.getLogger(__name__)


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


def score_entrants(task: Task, entrants: Sequence[Entrant]) -> Iterator[dict[str, Any]]:
    """One record for each entrant on each split. A referee's disagreement raises."""
    if isinstance(task, DistrictTask):
        yield from _score_on_district(task, entrants)
        return
    for split in SPLITS:
        with task.make_env(split) as env:
            for entrant in entrants:
                score = mean_score(env, entrant.make_policy(split))
                yield {"agent": entrant.agent, "seed": entrant.seed, "split": split, "score": score}


def _score_on_district(task: DistrictTask, entrants: Sequence[Entrant]) -> Iterator[dict[str, Any]]:
    for split in SPLITS:
        with ExitStack() as stack:
            env, real = stack.enter_context(task.make_env(split)), None
            for entrant in entrants:
                outcome = play_as_trained(env, entrant.make_policy(split))
                (result,) = outcome.results
                confirmed = result["score"] if env.engine.name == "citylearn" else None
                if entrant.refereed and split == "test" and confirmed is None:
                    real = real or stack.enter_context(task.make_env(split, engine="citylearn"))
                    confirmed = confirm(entrant.agent, env, outcome.actions, real)
                identity = {"agent": entrant.agent, "seed": entrant.seed, "split": split}
                yield identity | result | {"citylearn_score": confirmed, "rules": task.rules}
