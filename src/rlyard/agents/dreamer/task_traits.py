"""What the first episodes show about a task, for the settings that suit only some tasks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from rlyard.agents.dreamer.replay import Arrays


def changes_slowly(episodes: Sequence[Arrays], keys: Iterable[str]) -> bool:
    """Return whether a step moves the median observation by under half of its deviation."""
    shares: list[float] = []
    for key in keys:
        variances = np.concatenate([each[key] for each in episodes]).var(0)
        changes = np.concatenate([np.diff(each[key], axis=0) for each in episodes])
        varies = variances > 0
        shares += (np.square(changes).mean(0)[varies] / variances[varies]).tolist()
    return bool(shares) and bool(np.median(shares) < 0.5**2)


def can_end(episodes: Sequence[Arrays]) -> bool:
    """Return whether any episode has ended before its time limit."""
    return any(episode["is_terminal"][-1] for episode in episodes)


def pays_for_surviving(episodes: Sequence[Arrays]) -> bool:
    """Return whether episodes can end, while the usual step pays something."""
    rewards = np.concatenate([episode["reward"][1:] for episode in episodes])
    return can_end(episodes) and bool(np.median(rewards) > 0)
