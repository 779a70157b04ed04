"""The logged steps as flat arrays, with a tenth of them held out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete, Space

# With fewer episodes, stretches of them are held out, and any step may be a start.
FEWEST_EPISODES = 10
_STRETCHES, _HELD_OUT_SHARE = 40, 0.1


class Steps(NamedTuple):
    states: np.ndarray
    actions: np.ndarray  # One-hot, if they are discrete.
    rewards: np.ndarray
    next_states: np.ndarray
    terminals: np.ndarray
    has_next: np.ndarray  # False where the file gave no observation after an episode's last step.
    remaining: np.ndarray  # How many steps follow in the same episode, or stretch of one.
    held_out: np.ndarray
    episode_lengths: np.ndarray

    def only(self, rows: np.ndarray) -> Steps:
        return Steps(*(each[rows] for each in self))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Sample row indices, half uniformly over steps and half uniformly over episodes.

        This gives weight to short episodes, which are often the only examples of failure.
        """
        by_episode = 1 / self.episode_lengths
        chances = (by_episode / by_episode.sum() + 1 / len(by_episode)) / 2
        return rng.choice(len(chances), count, p=chances)


def as_vectors(actions: np.ndarray, space: Space) -> np.ndarray:
    if isinstance(space, Discrete):
        return np.eye(int(space.n), dtype=np.float32)[actions.ravel().astype(int) - space.start]
    return actions.reshape(len(actions), -1).astype(np.float32)


def steps_of(episodes: Sequence[Any], action_space: Space, rng: np.random.Generator) -> Steps:
    lengths = np.array([len(each) for each in episodes])
    seen = [e.padded_observations.reshape(len(e) + 1, -1).astype(np.float32) for e in episodes]
    last, total = np.cumsum(lengths) - 1, int(lengths.sum())
    # Many files mark a time limit as `done`. The longest episodes then all end at one step.
    at_limit = (lengths == lengths.max()) & ((lengths == lengths.max()).sum() > 1)
    at_limit &= not any(each.is_fragment for each in episodes)
    terminals, has_next = np.zeros(total, bool), np.ones(total, bool)
    terminals[last] = np.array([each.terminated for each in episodes]) & ~at_limit
    has_next[last] = [each.has_last_observation for each in episodes]
    if all((each[-1] == each[-2]).all() for each in seen):  # The log's writer filled them in.
        has_next[last] = False

    groups = np.repeat(np.arange(len(episodes)), lengths)
    if len(episodes) < FEWEST_EPISODES:
        groups = groups + np.arange(total) * _STRETCHES // total
    names, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    held = rng.choice(names, max(round(_HELD_OUT_SHARE * len(names)), 1), replace=False)
    return Steps(
        np.concatenate([each[:-1] for each in seen]),
        as_vectors(np.concatenate([each.actions for each in episodes]), action_space),
        np.concatenate([each.rewards for each in episodes]).astype(np.float32),
        np.concatenate([each[1:] for each in seen]),
        terminals,
        has_next,
        np.repeat(firsts + sizes, sizes) - np.arange(total) - 1,
        np.isin(groups, held),
        np.repeat(lengths, lengths),
    )
