"""Searching for a reward: who acts and who learns, until the replay shows what to do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rlyard.agents.dreamer.agent import Learners
from rlyard.agents.dreamer.config import DreamerConfig
from rlyard.agents.dreamer.replay import Arrays
from rlyard.learning.discovery import findings

_STEPS_BETWEEN_LOOKS = 250
_LONGEST_HOLD = 64


@dataclass
class Search:
    """The state of the search that `expl_until_found` asks for.

    While all steps have had one reward and no episode has terminated, only the explorer acts and
    learns. After that the task's actor learns too, and plays every other episode. The search is
    over once there are enough findings, or there is something to learn and half the steps are gone.
    """

    is_over: bool = False
    has_signal: bool = False
    looked_at: int = 0  # The step of the last look at the replay.
    held: list[int] = field(default_factory=list)  # How long each stream has held a random action.

    def is_due(self, steps: int) -> bool:
        return not self.is_over and steps >= self.looked_at + _STEPS_BETWEEN_LOOKS

    def look(self, episodes: Sequence[Arrays], steps: int, config: DreamerConfig) -> None:
        """Update the state from all of the replay's episodes."""
        rewards, terminals = (
            np.concatenate([each[key][1:] for each in episodes])
            for key in ("reward", "is_terminal")
        )
        self.looked_at = steps
        self.has_signal = bool(np.ptp(rewards) or terminals.any())
        has_enough = findings(rewards, terminals).sum() >= config.expl_until_found
        self.is_over = bool(has_enough or (self.has_signal and 2 * steps >= config.steps))

    @property
    def learners(self) -> Learners:
        return Learners(task=self.is_over or self.has_signal, explorer=not self.is_over)

    def explorer_plays(self, episode: int) -> bool:
        return not self.is_over and not (self.has_signal and episode % 2)

    def holds(self, streams: int, is_first: bool, rng: np.random.Generator) -> np.ndarray:
        """Return which streams repeat their last random action, once plain draws have failed.

        An action lasts for n steps or more with a probability of 1/n, as in Dabney et al. (2021).
        """
        is_stuck = self.looked_at > 0 and not self.is_over
        held = np.array(self.held if is_stuck and not is_first else [0] * streams)
        keeps = (rng.random(streams) * (held + 1) < held) & (held < _LONGEST_HOLD)
        self.held = (held * keeps + 1).tolist()
        return keeps
