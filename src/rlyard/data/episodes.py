"""Recorded experience in memory."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import Space


@dataclass(frozen=True)
class Episode:
    """Consecutive steps of one stream. Actions are in the environment's own scale."""

    observations: np.ndarray  # (steps + 1, ...): the last is where the last action led
    actions: np.ndarray  # (steps, ...)
    rewards: np.ndarray  # (steps,)
    terminated: bool = False  # If False, it was truncated by a time limit or by the recording.
    source: str = ""  # The policy that acted.

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def next_observations(self) -> np.ndarray:
        return self.observations[1:]

    @property
    def terminals(self) -> np.ndarray:
        return (np.arange(len(self)) == len(self) - 1) & self.terminated

    @property
    def truncations(self) -> np.ndarray:
        return (np.arange(len(self)) == len(self) - 1) & (not self.terminated)

    def pieces(self, length: int) -> list[Episode]:
        """Cut into episodes of `length` steps. The last may be shorter."""
        return [
            Episode(
                self.observations[start : start + length + 1],
                self.actions[start : start + length],
                self.rewards[start : start + length],
                self.terminated and start + length >= len(self),
                self.source,
            )
            for start in range(0, len(self), length)
        ]


@dataclass(frozen=True)
class Dataset:
    episodes: list[Episode]
    observation_space: Space
    action_space: Space
    observation_names: tuple[str, ...] = ()
    periods: dict[str, int] = field(default_factory=dict)  # Of cyclic observations, by name.
    conditions: dict[str, Any] = field(default_factory=dict)  # The task, its rules and reward.
    action_names: tuple[str, ...] = ()  # Where an imported file gives them.

    @property
    def steps(self) -> int:
        return sum(map(len, self.episodes))
