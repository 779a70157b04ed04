"""MB-MPO's policy for ONNX. It has no memory."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from rlyard.agents.mbmpo.policy import MBMPOPolicy
from rlyard.learning.policy_step import PolicyStep, mask_input
from rlyard.learning.scaling import masked


class MBMPOStep(PolicyStep):
    """One step of MB-MPO's policy, for ONNX."""

    def __init__(self, policy: MBMPOPolicy) -> None:
        super().__init__()
        self.actor, self.interface = policy.actor, policy.actor.interface
        self._conditions = policy.conditions

    def inputs(self, rows: int) -> dict[str, Tensor]:
        inputs = {"observations": torch.zeros(rows, *self.interface.observation_shape)}
        return inputs | mask_input(self._conditions, self.interface, rows)

    def facts(self) -> dict[str, Any]:
        return {"observation_names": self.interface.observation_names}

    def forward(self, observations: Tensor, masks: Tensor | None = None) -> tuple[Tensor, ...]:
        actor = self.actor
        features = actor.features(observations[:, None].flatten(1)[:, actor.columns])
        centre = masked(actor.centre(actor.weights(), features[None])[0], masks)
        actions = actor.scale.to_action(centre if actor.discrete else actor.within_bounds(centre))
        return (actions.reshape(-1, *self.interface.action_shape),)
