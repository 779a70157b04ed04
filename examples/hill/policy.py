"""A linear policy."""

from typing import Any, Self

import numpy as np
import torch
from torch import nn

from rlyard.learning.scaling import ActionScale, Interface, masked
from rlyard.learning.stored_policy import NetworkPolicy
from rlyard.tasks.interface import Context


class LinearPolicy(NetworkPolicy):
    algorithm = "hill"
    ignores_rewards = True
    networks: nn.Linear

    def __init__(self, interface: Interface) -> None:
        super().__init__()
        self.interface, self._scale = interface, ActionScale(interface)
        self.networks = nn.Linear(int(np.prod(interface.observation_shape)), self._scale.size)

    def reset(self, context: Context) -> None:
        self.interface.check(context)
        self._action_mask = context.action_mask

    @torch.inference_mode()
    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        flat = torch.tensor(observations.reshape(len(observations), -1))
        outputs = self.networks(flat.to(self.networks.weight)).tanh().cpu()
        actions = self._scale.to_action(masked(outputs, self._action_mask()))
        return actions.numpy().reshape(-1, *self.interface.action_shape)

    def to_stored(self) -> dict[str, Any]:
        return {"interface": self.interface.model_dump()}

    @classmethod
    def from_stored(cls, stored: dict[str, Any], source: str) -> Self:
        return cls(Interface.parse(stored["interface"], source))
