"""The steps that PPO learns from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Rows(NamedTuple):
    """This holds one role's steps, with a row for each."""

    observations: np.ndarray
    features: np.ndarray
    states: np.ndarray  # What the critic gets.
    masks: np.ndarray
    distributions: np.ndarray
    actions: np.ndarray  # As drawn: on the network's scale, and not clipped.
    rewards: np.ndarray
    advantages: np.ndarray
    returns: np.ndarray
    memories: np.ndarray  # The actor's and then the critic's, before the step.
    moves: np.ndarray  # False while the agent waits for its turn.
    numbers: np.ndarray  # Consecutive for an agent's successive steps.
