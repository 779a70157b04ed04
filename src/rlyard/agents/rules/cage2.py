"""The scripted defenders that are the baselines of `cage2`."""

from __future__ import annotations

import numpy as np
from gymnasium.spaces import Discrete

from rlyard.agents.rules.simple import NoControl, observation_column
from rlyard.learning.algorithm import Rule
from rlyard.tasks.cage2.action_set import FEWER_MOVES
from rlyard.tasks.cage2.scenario import BLUE_MOVES, FOOTHOLD
from rlyard.tasks.interface import Context, Policy

_NEEDS = frozenset({"flagged hosts"})


class RestoreRule:
    """Restores the first host that is flagged as user or privileged, but never red's foothold."""

    ignores_rewards = True
    remembers = ()

    def reset(self, context: Context) -> None:
        moves = BLUE_MOVES if context.action_space == Discrete(len(BLUE_MOVES)) else FEWER_MOVES
        hosts = [host for kind, host in moves if kind == "Restore" and host != FOOTHOLD]
        self._actions = np.array([moves.index(("Restore", host)) for host in hosts])
        self._flags = [
            observation_column(context, f"{host}.user_or_privileged", "restore_rule")
            for host in hosts
        ]

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        flagged = observations[:, self._flags] > 0
        return np.where(flagged.any(axis=1), self._actions[flagged.argmax(axis=1)], 0)


class Sleep(Rule):
    """Declares the defender that always takes action 0, which is Sleep."""

    name, title, needs = "sleep", "Sleep", _NEEDS
    uses = ("tasks/cage2", "agents/rules/simple.py")

    def policy_class(self) -> type[Policy]:
        return NoControl


class Restore(Rule):
    """Declares `RestoreRule`."""

    name, title, needs = "restore_rule", "Restore rule", _NEEDS

    def policy_class(self) -> type[Policy]:
        return RestoreRule
