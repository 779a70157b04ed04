"""Recorded experience in memory.

Learners differ on a last step with no observation after it. `bc` and `dt` use it, and `iql` uses it
if it is a termination. From such a termination, `dreamer` and `mbmpo` learn the reward and the end,
but no change of state.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from gymnasium import Space

from rlyard.system.errors import UserError


@dataclass(frozen=True)
class Episode:
    """An episode is a sequence of consecutive steps, with actions in the environment's scale.

    Many logs don't record the observation after an episode's last action. No value is made up for
    it: `observations` is then one row shorter, while the last action and its reward are kept.
    """

    observations: np.ndarray  # (steps + 1, ...), or (steps, ...) without the last observation
    actions: np.ndarray  # (steps, ...)
    rewards: np.ndarray  # (steps,)
    terminated: bool = False  # If False, it was truncated by a time limit or by the recording.
    source: str = ""  # The policy that acted.
    has_last_observation: bool = True
    # True for steps from a shuffled log that could not be rejoined into an episode. The sum of
    # their rewards is not a return.
    is_fragment: bool = False

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def next_observations(self) -> np.ndarray:
        return self.observations[1:]

    @property
    def padded_observations(self) -> np.ndarray:
        """Return `steps + 1` observations, repeating the last one if the final one is missing.

        The repeated row is only padding, so don't learn from it.
        """
        rows = self.observations
        return rows if self.has_last_observation else np.concatenate([rows, rows[-1:]])

    @property
    def terminals(self) -> np.ndarray:
        return (np.arange(len(self)) == len(self) - 1) & self.terminated

    @property
    def truncations(self) -> np.ndarray:
        return (np.arange(len(self)) == len(self) - 1) & (not self.terminated)

    def whole_transitions(self) -> Episode:
        """Return the episode without its last step, if the log doesn't say where that step led."""
        if self.has_last_observation:
            return self
        return replace(
            self,
            actions=self.actions[:-1],
            rewards=self.rewards[:-1],
            terminated=False,
            has_last_observation=True,
        )

    def pieces(self, length: int) -> list[Episode]:
        """Split the episode into episodes of `length` steps. The last one may be shorter."""
        return [
            Episode(
                self.observations[start : start + length + 1],
                self.actions[start : start + length],
                self.rewards[start : start + length],
                self.terminated and start + length >= len(self),
                self.source,
                self.has_last_observation or start + length < len(self),
                self.is_fragment,
            )
            for start in range(0, len(self), length)
        ]


@dataclass(frozen=True)
class Dataset:
    episodes: list[Episode]
    observation_space: Space
    action_space: Space
    observation_names: tuple[str, ...] = ()
    # The period of each cyclic observation, by name.
    periods: dict[str, int] = field(default_factory=dict)
    conditions: dict[str, Any] = field(default_factory=dict)  # The task, its rules and reward.
    action_names: tuple[str, ...] = ()  # Empty unless an imported file names the actions.
    # If not empty, the only actions within the `Box` that may be taken, such as three set points.
    action_values: tuple[tuple[float, ...], ...] = ()
    # True while a file is imported whose writer may have scaled the actions to [-1, 1].
    actions_may_be_scaled: bool = False

    @property
    def steps(self) -> int:
        return sum(map(len, self.episodes))

    def whole_transitions(self) -> Dataset:
        """Return the data for a learner that needs the observation after every step."""
        episodes = (each.whole_transitions() for each in self.episodes)
        return replace(self, episodes=[each for each in episodes if len(each)])

    def with_known_outcomes(self) -> Dataset:
        """Return the steps that have an observation after them, or that are terminations.

        A termination needs no next state, and often has the only reward that matters.
        """
        episodes = (each if each.terminated else each.whole_transitions() for each in self.episodes)
        return replace(self, episodes=[each for each in episodes if len(each)])

    def check_whole_episodes(self, needed_by: str, remedy: str) -> None:
        """Raise `UserError` if any steps are fragments, which `needed_by` can't learn from."""
        if sources := [each.source for each in self.episodes if each.is_fragment]:
            raise UserError(
                f"{needed_by} needs whole episodes, but the rows of {sources[0] or 'the log'} are "
                "in no order, and their observations don't join them into whole ones. Give the "
                f"log every step, with the columns episode and step, or {remedy}."
            )
