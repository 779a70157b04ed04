"""Telling whether real experience has found anything for a policy to aim at."""

from __future__ import annotations

import numpy as np

_USUAL_SHARE = 0.5  # A reward that fewer of the steps have is not a usual one.


def findings(rewards: np.ndarray, terminals: np.ndarray) -> np.ndarray:
    """Return a mask of the steps that show a policy what to do. Both inputs are (steps,).

    On a sparse task most steps have one usual reward. A step is then a finding if it pays more
    than that, or if it ends an episode whose steps cost something. Where the usual reward is
    positive, an ending shows what to avoid. Where no reward is usual, every step is a finding.
    """
    values, counts = np.unique(rewards, return_counts=True)
    if not len(rewards) or counts.max() < _USUAL_SHARE * len(rewards):
        return np.ones(len(rewards), bool)
    usual = values[counts.argmax()]
    if usual > 0:
        return (rewards != usual) | terminals
    return (rewards > usual) | (terminals & (rewards >= usual) & (usual < 0))
