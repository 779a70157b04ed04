"""Scoring a defender, with the report's details and the referee's replay of some episodes."""

from __future__ import annotations

import functools
import threading
from collections import Counter
from contextlib import closing
from typing import Any

import numpy as np

from rlyard.tasks.cage2.engine import Engine
from rlyard.tasks.cage2.env import ScoringEnv
from rlyard.tasks.cage2.referee.simulator import Checked, Disagreement, Referee
from rlyard.tasks.cage2.scenario import CASE_NAMES, CASES, LENGTHS, REDS
from rlyard.tasks.cage2.task import Cage2Task
from rlyard.tasks.interface import BatchEnv, Policy
from rlyard.tasks.rollout import play
from rlyard.tasks.scorer import Played, Sample, Scorer

FORMAT_VERSION = 1
_REPLAYED_ROUNDS = 4
_OPENING_STEPS = 2  # Until then, blue can see nothing of any red.


class Cage2Scorer(Scorer):
    task: Cage2Task
    referee_name, referee_key = "CybORG", "confirmed_episodes"

    def describe(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, "config": self.task.config.model_dump()}

    def play(self, env: BatchEnv, policy: Policy, split: str, agent: str = "") -> Played:
        assert isinstance(env, ScoringEnv)
        actions = play(env, policy).actions  # (time, streams)
        returns = env.returns_by_case()
        sample, means = Sample(returns.sum(axis=1), "episodes"), returns.mean(axis=0).tolist()
        measures = {"score": sample.score, **dict(zip(CASE_NAMES, means, strict=True))}
        if split != "test":
            return Played(measures, sample=sample)
        first = np.s_[: _REPLAYED_ROUNDS * len(CASES)]
        replay = functools.partial(self._replay, actions[:, first].copy(), env.returns[first])
        return Played(measures, _habits(env, actions), replay, sample)

    def _replay(self, actions: np.ndarray, returns: np.ndarray, stop: threading.Event) -> float:
        """Have the referee repeat the first test episodes with their dice. Return their number."""
        both = Checked(Engine(), Referee())
        rounds = len(returns) // len(CASES)
        with closing(ScoringEnv(self.task.config, "test", rounds, simulator=both)) as env:
            env.reset()
            for each in actions:
                if stop.is_set():
                    return 0
                env.step(each)
        if not np.array_equal(env.returns, returns):
            raise Disagreement(f"The replay gave the returns {env.returns}, and not {returns}.")
        return len(returns)


def _habits(env: ScoringEnv, actions: np.ndarray) -> dict[str, Any]:
    """Return the commonest opening, and each move's mean count in the longest episodes, by red."""
    moves, counts = env.view.moves, {}
    for red in REDS:
        own = actions[:, env.cases == CASES.index((red, max(LENGTHS)))]
        means = np.bincount(own.ravel(), minlength=len(moves)) / own.shape[1]
        counts[red] = [[*move, mean] for move, mean in zip(moves, means.tolist(), strict=True)]
    ((opening, times),) = Counter(map(tuple, actions[:_OPENING_STEPS].T.tolist())).most_common(1)
    return {
        "moves": counts,
        "opening": [moves[action] for action in opening],
        "opening_share": times / actions.shape[1],
    }
