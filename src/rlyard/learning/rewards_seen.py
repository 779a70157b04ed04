"""A running summary of the rewards that a learner has met, which shows if it found any."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from rlyard.data.episodes import Episode

LOWEST, HIGHEST = "rewards/lowest", "rewards/highest"
STEPS, TERMINATIONS = "rewards/steps", "rewards/terminations"


def with_rewards(
    seen: Mapping[str, float], rewards: ArrayLike, terminated: ArrayLike
) -> dict[str, float]:
    """Return the summary `seen` with more steps added. The summary of no steps is empty."""
    rewards = np.asarray(rewards)
    if not rewards.size:
        return dict(seen)
    return {
        LOWEST: min(float(rewards.min()), seen.get(LOWEST, np.inf)),
        HIGHEST: max(float(rewards.max()), seen.get(HIGHEST, -np.inf)),
        STEPS: seen.get(STEPS, 0) + rewards.size,
        TERMINATIONS: seen.get(TERMINATIONS, 0) + int(np.count_nonzero(terminated)),
    }


def rewards_in(episodes: Iterable[Episode]) -> dict[str, float]:
    """Return the summary of recorded episodes."""
    seen: dict[str, float] = {}
    for episode in episodes:
        seen = with_rewards(seen, episode.rewards, episode.terminated)
    return seen
