"""A reward for leaving the known states, for as long as a task's own reward shows no way."""

from __future__ import annotations

import torch
from torch import Tensor

from rlyard.agents.mbmpo.experience import Transitions
from rlyard.learning.discovery import findings

LANDMARKS = 128  # The real states that a batch of roll-outs is compared with.
# In standardised units. Without a limit, a member's slightest chance of passing through a wall
# would be worth more than any place that can really be reached.
_FARTHEST = 0.5


def has_finding(data: Transitions) -> bool:
    return bool(findings(data.rewards.numpy(), data.terminals.numpy()).any())


def novelty(features: Tensor, landmarks: Tensor) -> Tensor:
    """Return the distance from each of (..., features) to the nearest of (count, features).

    The landmarks are drawn afresh from the real states, so a state that is rare there is novel.
    """
    flat = features.flatten(0, -2)
    squares = torch.addmm(landmarks.square().sum(1), flat, landmarks.T, alpha=-2).amin(1)
    distances = (squares + flat.square().sum(1)).clamp(0, _FARTHEST**2).sqrt()
    return distances.view(features.shape[:-1])
